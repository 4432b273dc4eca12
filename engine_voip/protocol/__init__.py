"""The messages between `Voice` and `VoiceServer`, the same over every carrier.

A message to the server holds one record. A message to a client holds any number, back to back. A record whose first
byte has its top bit set is voice (`voice.py`); any other is a signal (`signals.py`). Signals open a session and carry
its reliable stream of control messages (`control.py`). The carrier may lose, repeat and reorder messages.
"""

from engine_voip.base.errors import InputError

VERSION = 1

MAX_MESSAGE = 1100
"""The largest message in either direction, in bytes. It fits one sealed datagram on any IPv6 path."""


def check_message(data: object) -> bytes:
    """Return a message that a game has handed over as `bytes`. Its content is not checked."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InputError(f"a voice message is bytes, not {type(data).__name__}")
    return bytes(data)
