"""What a `Client` reports."""

from dataclasses import dataclass

from engine_voip.audio import Block
from engine_voip.base.players import Vector


@dataclass(frozen=True)
class Player:
    """`team` is free, red, blue or spectator. `position` is in metres, and None while the server does not show it."""

    number: int
    name: str
    team: str
    position: Vector | None


@dataclass(frozen=True)
class Joined:
    """We are in the game as client `number`: at first, on each new map, and after reconnecting."""

    number: int
    map: str


@dataclass(frozen=True)
class Lost:
    """The server has gone, and we are trying to get back."""

    reason: str


@dataclass(frozen=True)
class Notice:
    """Something that the user should know."""

    text: str


@dataclass(frozen=True)
class Talking:
    """Someone has begun to speak: to all around them (`spatial`), to a list that holds us (`direct`), or both."""

    speaker: Player
    spatial: bool
    direct: bool


@dataclass(frozen=True, eq=False)
class Audio:
    """The next of a speaker's sound, mono at 48 kHz, with no distance applied."""

    speaker: Player
    samples: Block


Event = Joined | Lost | Notice | Talking | Audio
