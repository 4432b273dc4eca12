"""Small records that may be lost: a big-endian 16-bit length, then a MessagePack array that starts with a tag.

A client repeats `Hello` until `Welcome` gives it a session. A `Hello` with the nonce of the present session is
answered again, and any other replaces the session. The server answers a `Ping` with `Pong`, and any signal that names
another session with `Reset`, after which the client starts over. A side that hears nothing for `TIMEOUT_S` treats the
session as lost. `Hello` and `Welcome` keep their form in every version, so that a mismatch can be named.
"""

from typing import Annotated, TypeVar

import msgspec

from engine_voip.base.errors import BadPacket
from engine_voip.base.players import Vector
from engine_voip.base.targets import Range
from engine_voip.protocol import MAX_MESSAGE

T = TypeVar("T")

PING_INTERVAL_S = 1.0
TIMEOUT_S = 5.0
REPORT_INTERVAL_S = 0.25
MAX_REPORTS = 64
MAX_SEGMENT = MAX_MESSAGE - 16
"""Room for a segment of the reliable stream inside a `Control` record."""

U16 = Annotated[int, msgspec.Meta(ge=0, le=0xFFFF)]
U32 = Annotated[int, msgspec.Meta(ge=0, le=0xFFFFFFFF)]
Percent = Annotated[int, msgspec.Meta(ge=0, le=100)]


class Message(msgspec.Struct, array_like=True, frozen=True):
    """Fields may be added at the end; a reader skips those it does not know."""


class Hello(Message, frozen=True, tag=0):
    version: int
    nonce: U32


class Welcome(Message, frozen=True, tag=1):
    """No session is opened unless `version` is the client's."""

    version: int
    nonce: U32
    session: U32


class Ping(Message, frozen=True, tag=2):
    session: U32


class Pong(Message, frozen=True, tag=3):
    session: U32


class Reset(Message, frozen=True, tag=4):
    session: U32


class Control(Message, frozen=True, tag=5):
    """A segment of the session's `ReliableStream`, in either direction."""

    session: U32
    segment: bytes


class Report(Message, frozen=True, tag=6):
    """A listener's (handle, loss before repair, congested) for each voice that suffers. A clean link sends none."""

    session: U32
    voices: Annotated[list[tuple[U16, Percent, bool]], msgspec.Meta(max_length=MAX_REPORTS)]


class Advice(Message, frozen=True, tag=7):
    """The worst recent report about a speaker, who does not learn whose it is."""

    loss: Percent
    congested: bool


class Position(Message, frozen=True, tag=8):
    """Where a client says it is; None for unknown. It counts only on a server with no feed.

    `sequence` rises through the session, and `player` is the sender's own `player_tag`.
    """

    session: U32
    sequence: U32
    player: bytes
    character: str
    position: Vector | None
    yaw: float
    room: str
    range: Range
    talking: bool


class Facing(Message, frozen=True, tag=9):
    """Which way the server's feed says the listener faces, for a client whose own game does not say."""

    session: U32
    yaw: float


ClientSignal = Hello | Ping | Control | Report | Position
ServerSignal = Welcome | Pong | Reset | Control | Advice | Facing

FROM_CLIENT: msgspec.msgpack.Decoder[ClientSignal] = msgspec.msgpack.Decoder(ClientSignal)
FROM_SERVER: msgspec.msgpack.Decoder[ServerSignal] = msgspec.msgpack.Decoder(ServerSignal)

encode = msgspec.msgpack.Encoder().encode


def decode(decoder: msgspec.msgpack.Decoder[T], data: bytes) -> T:
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise BadPacket("malformed") from None


def write_signal(signal: ClientSignal | ServerSignal) -> bytes:
    body = encode(signal)
    return len(body).to_bytes(2) + body


def read_signal(decoder: msgspec.msgpack.Decoder[T], data: bytes, start: int = 0) -> tuple[T, int]:
    """Return the signal at `start`, and where it ends. `decoder` is `FROM_CLIENT` or `FROM_SERVER`."""
    end = start + 2 + int.from_bytes(data[start : start + 2])
    if end > len(data):
        raise BadPacket("truncated")
    return decode(decoder, data[start + 2 : end]), end
