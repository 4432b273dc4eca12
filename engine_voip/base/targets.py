"""Whom a speaker addresses, and how a listener comes to hear it. The order of each enum is its code on the wire."""

import unicodedata
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

from engine_voip.base.errors import InputError
from engine_voip.base.players import PlayerId, Vector, check_name, check_player

MAX_DIRECT = 32
MAX_CHANNELS = 16
MAX_CHANNEL_NAME = 24
MAX_GROUP_NAME = 24
MAX_GROUP_PASSWORD = 64


class TargetKind(StrEnum):
    SPATIAL = "spatial"
    TEAM = "team"
    RADIO = "radio"
    DIRECT = "direct"
    ALL = "all"
    GLOBAL = "global"


class Range(StrEnum):
    """How loudly a player speaks. The server sets the metres."""

    NORMAL = "normal"
    WHISPER = "whisper"
    SHOUT = "shout"


class Path(StrEnum):
    """The way a voice reached a listener."""

    SPATIAL = "spatial"
    TEAM = "team"
    RADIO = "radio"
    DIRECT = "direct"
    ALL = "all"
    GLOBAL = "global"
    GROUP = "group"


class Effect(StrEnum):
    """What a zone does to the voices in it."""

    NONE = "none"
    CAVE = "cave"
    MUFFLED = "muffled"
    RADIO = "radio"


class GroupKind(StrEnum):
    """Members of a normal group hear who is near; an open one is also heard nearby; an isolated one, neither."""

    NORMAL = "normal"
    OPEN = "open"
    ISOLATED = "isolated"


def check_channel(name: object) -> str:
    """Return a radio channel's name as it is compared: trimmed and in lower case."""
    plain = unicodedata.normalize("NFC", name.strip().lower()) if isinstance(name, str) else name
    channel = check_name(plain, "radio channel", MAX_CHANNEL_NAME)
    if not channel:
        raise InputError("a radio channel needs a name")
    return channel


def check_group(name: object, password: object) -> None:
    """Raise unless a group can have this name and password. None is no password."""
    if not check_name(name, "group name", MAX_GROUP_NAME).strip():
        raise InputError("a group needs a name")
    if password is not None and not (isinstance(password, str) and len(password) <= MAX_GROUP_PASSWORD):
        raise InputError(f"a group's password is text of at most {MAX_GROUP_PASSWORD} characters")


@dataclass(frozen=True, slots=True)
class Target:
    """The one target of a packet. A direct target with no players reaches nobody."""

    kind: TargetKind = TargetKind.SPATIAL
    channel: str = ""
    players: frozenset[PlayerId] = frozenset()

    @classmethod
    def radio(cls, channel: str) -> Self:
        """The members of a radio channel."""
        return cls(TargetKind.RADIO, channel=check_channel(channel))

    @classmethod
    def direct(cls, *players: PlayerId) -> Self:
        """These players and nobody else."""
        if len(players) > MAX_DIRECT:
            raise InputError(f"a direct whisper goes to at most {MAX_DIRECT} players, not {len(players)}")
        return cls(TargetKind.DIRECT, players=frozenset(map(check_player, players)))


class Placement(NamedTuple):
    """How one listener should hear one voice.

    `offset` leads from the listener to the speaker, in world axes, and is None for a flat voice. The volume is full to
    40% of `range_m` and zero at it. A radio voice with an offset is in earshot too, and is blended.
    """

    path: Path = Path.ALL
    offset: Vector | None = None
    range_m: float = 0.0
    effect: Effect = Effect.NONE
