"""What the game's client and server tell each other, as MessagePack. Voice travels beside it as opaque blocks."""

from typing import Annotated, TypeVar

import msgspec

from demo_game.maps import Team

T = TypeVar("T")

GAME = "demo_game 1"
DEFAULT_PORT = 27960
GAME_BLOCK, VOICE_BLOCK = 0, 1
"""The two kinds of unreliable payload on the netchannel."""

MAX_NAME = 32
FULL_HEALTH = 3
MAX_MOVE_MS = 50
MAX_MOVES = 16
"""Moves in one datagram. Each is repeated until it is acknowledged, so that a lost datagram loses no step."""

# The bounds also keep NaN out.
_Push = Annotated[float, msgspec.Meta(ge=-1, le=1)]
_Yaw = Annotated[float, msgspec.Meta(ge=0, le=360)]
_Metres = Annotated[float, msgspec.Meta(ge=-1000, le=1000)]
_Point = tuple[_Metres, _Metres]
_Text = Annotated[str, msgspec.Meta(max_length=400)]


class _Record(msgspec.Struct, array_like=True, frozen=True):
    pass


class _Message(_Record, tag=True, frozen=True):
    pass


class Move(_Record, frozen=True):
    """What the player did during one frame."""

    sequence: Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
    ms: Annotated[int, msgspec.Meta(ge=0, le=MAX_MOVE_MS)]
    east: _Push
    north: _Push
    yaw: _Yaw
    fire: bool


class Moves(_Message, frozen=True):
    moves: Annotated[list[Move], msgspec.Meta(max_length=MAX_MOVES)]


class Teleport(_Message, frozen=True):
    position: _Point


class ChooseTeam(_Message, frozen=True):
    team: Team


class UserInfo(_Message, frozen=True):
    """The client's info string has changed since the handshake."""

    info: Annotated[str, msgspec.Meta(max_length=512)]


class Body(_Record, frozen=True):
    number: int
    position: _Point
    yaw: _Yaw
    health: Annotated[int, msgspec.Meta(ge=0, le=FULL_HEALTH)]
    """0 for the tagged-out and for spectators."""


class Shot(_Record, frozen=True):
    number: int
    start: _Point
    end: _Point
    hit: bool


class Snapshot(_Message, frozen=True):
    time_ms: int
    last_move: int
    """The newest of this client's moves that the bodies include."""
    attacker: int | None
    bodies: list[Body]
    shots: list[Shot]


class Entry(_Record, frozen=True):
    player: str
    number: int
    name: _Text
    team: Team
    score: int
    bot: bool


class Roster(_Message, frozen=True):
    map: _Text
    voip: bool
    you: int
    entries: list[Entry]


class Print(_Message, frozen=True):
    text: _Text


class Caption(_Message, frozen=True):
    """The words of the clip that a bot is starting."""

    number: int
    text: _Text


ToServer = Moves | Teleport | ChooseTeam | UserInfo
ToClient = Snapshot | Roster | Print | Caption

encode = msgspec.msgpack.Encoder().encode
TO_SERVER: msgspec.msgpack.Decoder[ToServer] = msgspec.msgpack.Decoder(ToServer)
TO_CLIENT: msgspec.msgpack.Decoder[ToClient] = msgspec.msgpack.Decoder(ToClient)


def decode(decoder: msgspec.msgpack.Decoder[T], data: bytes) -> T | None:
    """The message in `data`, or None if the peer sent something else."""
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def check_name(name: str) -> None:
    if not name.strip() or len(name) > MAX_NAME or not name.isprintable():
        raise ValueError(f"a name is 1 to {MAX_NAME} printable characters")


def clean_name(name: str) -> str:
    """The nearest thing to a peer's `name` that passes `check_name`."""
    return "".join(filter(str.isprintable, name)).strip()[:MAX_NAME] or "Player"
