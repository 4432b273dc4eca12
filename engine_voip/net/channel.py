"""What is inside a sealed datagram: blocks, each of a kind, so that a reader can skip what it does not know.

last block     u8 kind | body
other blocks   u8 kind + 128 | u16 size | body
"""

import struct
from collections import Counter
from collections.abc import Collection, Iterator
from enum import IntEnum
from typing import Generic, TypeVar

from engine_voip.base.errors import BadPacket, InputError
from engine_voip.base.players import printable
from engine_voip.net.events import Command, Event, Payload, Reason
from engine_voip.net.reliable import ReliableStream
from engine_voip.net.seal import MAX_PLAINTEXT

P = TypeVar("P")

MAX_KIND = 111
"""Kinds from 0 to this are the application's."""
MAX_PAYLOAD = 32 << 10
MAX_WHOLE_PAYLOAD = MAX_PLAINTEXT - 1
"""A longer payload travels in fragments, and is lost if any of them is."""
ECHO_BYTES = 8

_MORE = 0x80
_SIZED = struct.Struct(">BH")
_FRAGMENT = struct.Struct(">BHBB")  # The payload's kind and number; this fragment's index; the count.
_FRAGMENT_BYTES = 1024
_MAX_PARTIAL = 4
_MAX_GOODBYE_BYTES = 800


class Own(IntEnum):
    """The netchannel's own kinds of block."""

    RELIABLE = 112
    FRAGMENT = 113
    PING = 114
    PONG = 115
    ACCEPT = 116
    GOODBYE = 117


def goodbye(reason: Reason, message: str) -> bytes:
    """The plaintext that refuses a join or ends a connection."""
    return bytes([Own.GOODBYE]) + f"{reason} {message}".encode(errors="replace")[:_MAX_GOODBYE_BYTES]


def read_goodbye(body: bytes) -> tuple[Reason, str]:
    code, _, message = printable(body.decode(errors="replace")).partition(" ")
    return Reason(code) if code in list(Reason) else Reason.REFUSED, message


def _split_blocks(plaintext: bytes) -> list[tuple[int, bytes]]:
    blocks = []
    at = 0
    while at < len(plaintext):
        kind = plaintext[at]
        if kind < _MORE:
            blocks.append((kind, plaintext[at + 1 :]))
            return blocks
        start = at + _SIZED.size
        at = start + int.from_bytes(plaintext[at + 1 : start])
        blocks.append((kind - _MORE, plaintext[start:at]))
    raise BadPacket("bad_block")


class Channel(Generic[P]):
    """One end's queues: turns payloads and commands into plaintexts, and plaintexts into events about `peer`."""

    def __init__(self, peer: P, latest_only: Collection[int], dropped: Counter[str]) -> None:
        self.reliable = ReliableStream()
        self._peer = peer
        self._dropped = dropped
        self._latest = dict.fromkeys(latest_only, 0)
        self._blocks: list[tuple[int, bytes]] = []
        self._fragmented = 0
        self._partial: dict[tuple[int, int, int], dict[int, tuple[int, bytes]]] = {}

    @property
    def due(self) -> float:
        return 0.0 if self._blocks else self.reliable.due

    def send(self, kind: int, data: bytes) -> None:
        if not 0 <= kind <= MAX_KIND:
            raise InputError(f"a payload's kind is from 0 to {MAX_KIND}, not {kind!r}")
        if len(data) > MAX_PAYLOAD:
            raise InputError(f"an unreliable payload has at most {MAX_PAYLOAD} bytes, not {len(data)}")
        if len(data) <= MAX_WHOLE_PAYLOAD:
            self._blocks.append((kind, data))
            return
        self._fragmented = number = (self._fragmented + 1) & 0xFFFF
        starts = range(0, len(data), _FRAGMENT_BYTES)
        for index, start in enumerate(starts):
            header = _FRAGMENT.pack(kind, number, index, len(starts))
            self._blocks.append((Own.FRAGMENT, header + data[start : start + _FRAGMENT_BYTES]))

    def send_own(self, kind: Own, body: bytes) -> None:
        self._blocks.append((kind, body))

    def plaintexts(self, now: float) -> Iterator[bytes]:
        """Pack all that is due. Commands go first, since a payload may rely on one that was sent before it."""
        blocks: list[tuple[int, bytes]] = []
        while segment := self.reliable.outgoing(now, MAX_WHOLE_PAYLOAD):
            blocks.append((Own.RELIABLE, segment))
        blocks += self._blocks
        self._blocks = []
        packed = b""
        for index, (kind, body) in enumerate(blocks, start=1):
            room = MAX_WHOLE_PAYLOAD - len(packed) - _SIZED.size - len(body)
            if index < len(blocks) and len(blocks[index][1]) <= room:
                packed += _SIZED.pack(kind + _MORE, len(body)) + body
            else:
                yield packed + bytes([kind]) + body
                packed = b""

    def read(self, plaintext: bytes, sequence: int, now: float, events: list[Event[P]]) -> dict[int, bytes]:
        """Add the payloads and commands in `plaintext` to `events`. Return the blocks that concern the connection."""
        own = {}
        for kind, body in _split_blocks(plaintext):
            if kind <= MAX_KIND:
                self._deliver(kind, body, sequence, events)
            elif kind == Own.RELIABLE:
                events += (Command(self._peer, message) for message in self.reliable.receive(body, now))
            elif kind == Own.FRAGMENT:
                self._reassemble(body, sequence, events)
            elif kind in (Own.PING, Own.PONG) and len(body) != ECHO_BYTES:
                raise BadPacket("bad_block")
            else:
                own[kind] = body
        return own

    def _deliver(self, kind: int, data: bytes, sequence: int, events: list[Event[P]]) -> None:
        sequence &= 0xFFFFFFFF
        if kind in self._latest:
            if sequence < self._latest[kind]:
                self._dropped["overtaken"] += 1
                return
            self._latest[kind] = sequence
        events.append(Payload(self._peer, kind, data, sequence))

    def _reassemble(self, body: bytes, sequence: int, events: list[Event[P]]) -> None:
        if not _FRAGMENT.size < len(body) <= _FRAGMENT.size + _FRAGMENT_BYTES:
            raise BadPacket("bad_fragment")
        kind, number, index, count = _FRAGMENT.unpack_from(body)
        if kind > MAX_KIND or not index < count <= MAX_PAYLOAD // _FRAGMENT_BYTES:
            raise BadPacket("bad_fragment")
        parts = self._partial.setdefault((kind, number, count), {})
        parts[index] = sequence, body[_FRAGMENT.size :]
        if len(parts) == count:
            del self._partial[kind, number, count]
            self._deliver(kind, b"".join(parts[i][1] for i in range(count)), parts[0][0], events)
        elif len(self._partial) > _MAX_PARTIAL:
            del self._partial[next(iter(self._partial))]
            self._dropped["incomplete_payload"] += 1
