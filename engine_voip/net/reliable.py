"""Ordered messages over datagrams that get lost, repeated and reordered.

Messages are joined into one stream, each behind its length, and the stream is cut into numbered pieces. A segment is

    u16 first piece still missing | u64 bit n: piece (missing + n) has arrived | { u16 number, u8 size, bytes }...
"""

import math
import struct
from dataclasses import dataclass

from engine_voip.base.errors import BadPacket, VoipError
from engine_voip.base.serial import unwrap

MAX_RELIABLE_BYTES = 256 << 10
"""One message."""
MAX_BACKLOG_BYTES = 1 << 20
"""All that waits to be sent."""
WINDOW = 64
MAX_PIECE = 255

_ACKS = struct.Struct(">HQ")
_PIECE = struct.Struct(">HB")
_LENGTH_BYTES = 3

MIN_LIMIT = _ACKS.size + _PIECE.size + MAX_PIECE
"""Any piece fits into a segment of this size. A caller must offer that much now and then."""

_FIRST_RETRY_S = 0.2
_MIN_RETRY_S = 0.05
_MAX_RETRY_S = 1.0


class BacklogFull(VoipError):
    """The peer takes reliable messages more slowly than they are sent, or one message is too long."""


@dataclass(slots=True)
class _Piece:
    data: bytes
    sent_at: float
    retry_at: float
    retries: int = 0


class ReliableStream:
    """One end of a reliable conversation. `due` is when `outgoing` next has something, or infinity when idle."""

    def __init__(self) -> None:
        self.due = math.inf
        self.round_trip_s: float | None = None
        self._unsent = bytearray()
        self._unconfirmed: dict[int, _Piece] = {}  # In order of number.
        self._next_number = 0
        self._missing = 0
        self._early: dict[int, bytes] = {}
        self._received = bytearray()
        self._owes_ack = False

    def send(self, message: bytes) -> None:
        """Queue `message`, or raise `BacklogFull` and queue nothing."""
        if len(message) > MAX_RELIABLE_BYTES:
            raise BacklogFull(f"a reliable message has at most {MAX_RELIABLE_BYTES} bytes, not {len(message)}")
        if len(self._unsent) + len(message) > MAX_BACKLOG_BYTES:
            raise BacklogFull(f"more than {MAX_BACKLOG_BYTES} bytes of reliable messages wait for the peer")
        self._unsent += len(message).to_bytes(_LENGTH_BYTES) + message
        if self._window_open():
            self.due = 0.0

    def outgoing(self, now: float, limit: int) -> bytes:
        """One segment of at most `limit` bytes, or b"" if none is due. Call until it is empty."""
        if now < self.due or limit < _ACKS.size:
            return b""
        pieces = bytearray()
        room = limit - _ACKS.size - _PIECE.size
        for number, piece in self._unconfirmed.items():
            if piece.retry_at <= now and len(pieces) + len(piece.data) <= room:
                piece.retries += 1
                piece.retry_at = now + self._retry_s(piece.retries)
                pieces += _PIECE.pack(number & 0xFFFF, len(piece.data)) + piece.data
        while self._unsent and len(pieces) < room and self._window_open():
            data = bytes(self._unsent[: min(MAX_PIECE, room - len(pieces))])
            del self._unsent[: len(data)]
            self._unconfirmed[self._next_number] = _Piece(data, now, now + self._retry_s(0))
            pieces += _PIECE.pack(self._next_number & 0xFFFF, len(data)) + data
            self._next_number += 1
        if not pieces and not self._owes_ack:
            return b""
        self._owes_ack = False
        self._schedule()
        arrived = sum(1 << (number - self._missing) for number in self._early)
        return _ACKS.pack(self._missing & 0xFFFF, arrived) + pieces

    def receive(self, segment: bytes, now: float) -> list[bytes]:
        """The messages that `segment` completes, in order. A malformed one raises `BadPacket` and changes nothing."""
        if len(segment) < _ACKS.size:
            raise BadPacket("reliable_truncated")
        wire_missing, arrived = _ACKS.unpack_from(segment)
        missing = unwrap(wire_missing, self._next_number)
        if missing + arrived.bit_length() > self._next_number:
            raise BadPacket("reliable_ack_of_unsent")
        pieces = self._parse_pieces(segment)
        self._confirm(missing, arrived, now)
        for number, data in pieces:
            self._owes_ack = True
            if number >= self._missing:
                self._early[number] = data
        while self._missing in self._early:
            self._received += self._early.pop(self._missing)
            self._missing += 1
        self._schedule()
        return self._whole_messages()

    def _parse_pieces(self, segment: bytes) -> list[tuple[int, bytes]]:
        pieces = []
        at = _ACKS.size
        while at < len(segment):
            start = at + _PIECE.size
            if start > len(segment):
                raise BadPacket("reliable_truncated")
            wire_number, size = _PIECE.unpack_from(segment, at)
            at = start + size
            if at > len(segment):
                raise BadPacket("reliable_truncated")
            number = unwrap(wire_number, self._missing)
            if number >= self._missing + WINDOW:
                raise BadPacket("reliable_beyond_window")
            pieces.append((number, segment[start:at]))
        return pieces

    def _confirm(self, missing: int, arrived: int, now: float) -> None:
        for number in [n for n in self._unconfirmed if n < missing or arrived >> (n - missing) & 1]:
            piece = self._unconfirmed.pop(number)
            if not piece.retries:  # Otherwise nobody knows which copy was answered.
                sample_s = now - piece.sent_at
                before_s = sample_s if self.round_trip_s is None else self.round_trip_s
                self.round_trip_s = before_s + (sample_s - before_s) / 8

    def _whole_messages(self) -> list[bytes]:
        messages = []
        received = self._received
        while len(received) >= _LENGTH_BYTES:
            size = int.from_bytes(received[:_LENGTH_BYTES])
            if size > MAX_RELIABLE_BYTES:
                # The stream cannot be followed past this point. Keeping only the length refuses the rest too.
                del received[_LENGTH_BYTES:]
                raise BadPacket("reliable_too_long")
            end = _LENGTH_BYTES + size
            if len(received) < end:
                break
            messages.append(bytes(received[_LENGTH_BYTES:end]))
            del received[:end]
        return messages

    def _window_open(self) -> bool:
        return self._next_number < next(iter(self._unconfirmed), self._next_number) + WINDOW

    def _retry_s(self, retries: int) -> float:
        first_s = _FIRST_RETRY_S if self.round_trip_s is None else 1.5 * self.round_trip_s + _MIN_RETRY_S
        return max(first_s, min(first_s * (1 + retries / 2), _MAX_RETRY_S))

    def _schedule(self) -> None:
        if self._owes_ack or (self._unsent and self._window_open()):
            self.due = 0.0
        else:
            self.due = min((piece.retry_at for piece in self._unconfirmed.values()), default=math.inf)
