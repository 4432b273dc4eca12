"""A relay for unmodified Simple Voice Chat 2.6 clients."""

from engine_voip.compat.simple_voice_chat.post import Message
from engine_voip.compat.simple_voice_chat.relay import SimpleVoiceChatRelay
from engine_voip.compat.simple_voice_chat.settings import SimpleVoiceChatSettings

__all__ = ["Message", "SimpleVoiceChatRelay", "SimpleVoiceChatSettings"]
