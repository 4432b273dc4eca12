"""The bridge's operations for the Simple Voice Chat relay."""

import functools
from collections.abc import Callable

import msgspec

from engine_voip.base.errors import InputError
from engine_voip.compat.simple_voice_chat.post import Message
from engine_voip.compat.simple_voice_chat.relay import SimpleVoiceChatRelay
from engine_voip.relay.bridge import Bridge, Fields, Handler
from engine_voip.relay.feed import update_players
from engine_voip.server.operations import Operation

_METHODS: dict[str, Callable[..., object]] = {
    "join": SimpleVoiceChatRelay.add,
    "leave": SimpleVoiceChatRelay.remove,
    "explain": SimpleVoiceChatRelay.explain,
}


def make_bridge(relay: SimpleVoiceChatRelay) -> Bridge:
    def message(fields: Fields) -> None:
        try:
            player, channel, data = msgspec.convert(list(map(fields.get, Message._fields)), tuple[str, str, bytes])
        except msgspec.ValidationError:
            raise InputError("message takes a player, a channel, and data in base64") from None
        relay.message(player, channel, data)

    def counters(_: Fields) -> Fields:
        reading = relay.reading()
        return {**reading.counters, "dropped": dict(reading.dropped)}

    def events() -> list[Fields]:
        errors = [{"op": "error", "line": None, "reason": reason} for reason in relay.errors()]
        return [*errors, *({"op": "message", **message._asdict()} for message in relay.messages())]

    handlers: dict[str, Handler] = {op: functools.partial(Operation(m, op).run, relay) for op, m in _METHODS.items()}
    handlers |= {"update": functools.partial(update_players, relay), "message": message, "counters": counters}
    return Bridge(handlers, events)
