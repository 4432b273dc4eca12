"""ioquake3's datagrams. Nothing is resent or put in order here, so a late message is a lost one.

sequence u32 (top bit: fragment) | qport u16 (from the client) | checksum u32 | offset u16, length u16 (fragments)
"""

import struct

from engine_voip.base.errors import BadPacket
from engine_voip.compat.ioquake3.messages import MAX_MESSAGE

FRAGMENT_BYTES = 1300
BAD_CHECKSUM = "checksum"

_FRAGMENT = 1 << 31
_FROM_SERVER = struct.Struct("<II")
_FROM_CLIENT = struct.Struct("<IHI")
_PIECE = struct.Struct("<HH")


class Netchan:
    """The client's end. The server knows us by `qport`, because a router may change our UDP port in mid-game."""

    def __init__(self, challenge: int, qport: int) -> None:
        self._challenge = challenge
        self._qport = qport
        self.sent = 0
        self.received = 0
        """The number of the last whole message."""
        self._collecting = 0
        self._collected = b""

    def _checksum(self, sequence: int) -> int:
        return (self._challenge ^ sequence * self._challenge) & 0xFFFFFFFF

    def pack(self, message: bytes) -> list[bytes]:
        self.sent += 1
        if len(message) < FRAGMENT_BYTES:
            return [_FROM_CLIENT.pack(self.sent, self._qport, self._checksum(self.sent)) + message]
        header = _FROM_CLIENT.pack(self.sent | _FRAGMENT, self._qport, self._checksum(self.sent))
        # Only a short piece ends a message, so an exact multiple is followed by an empty one.
        pieces = ((at, message[at : at + FRAGMENT_BYTES]) for at in range(0, len(message) + 1, FRAGMENT_BYTES))
        return [header + _PIECE.pack(at, len(piece)) + piece for at, piece in pieces]

    def unpack(self, datagram: bytes) -> bytes | None:
        """The message that `datagram` completes, if any. Raises `BadPacket`."""
        if len(datagram) < _FROM_SERVER.size:
            raise BadPacket("short datagram")
        marked, checksum = _FROM_SERVER.unpack_from(datagram)
        sequence, body = marked & ~_FRAGMENT, datagram[_FROM_SERVER.size :]
        if checksum != self._checksum(sequence):
            raise BadPacket(BAD_CHECKSUM)
        if sequence <= self.received:
            raise BadPacket("late message")
        if marked & _FRAGMENT:
            if not self._collect(sequence, body):
                return None
            body = self._collected
        if len(body) > MAX_MESSAGE:
            raise BadPacket("oversized message")
        self.received = sequence
        return body

    def _collect(self, sequence: int, body: bytes) -> bool:
        """Add a fragment, and say whether it was the last."""
        if len(body) < _PIECE.size:
            raise BadPacket("short datagram")
        (offset, length), piece = _PIECE.unpack_from(body), body[_PIECE.size :]
        if sequence != self._collecting:
            self._collecting, self._collected = sequence, b""
        if offset != len(self._collected) or length != len(piece):
            raise BadPacket("fragment out of place")
        if offset + length > MAX_MESSAGE:
            raise BadPacket("oversized message")
        self._collected += piece
        return len(piece) < FRAGMENT_BYTES
