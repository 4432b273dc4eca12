"""What passes between `Voice`, in the game's process, and the `Engine` that does the work."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from engine_voip.audio import Block
from engine_voip.base.players import Player, PlayerId, Vector
from engine_voip.base.targets import Range, Target
from engine_voip.client.aim import NOBODY
from engine_voip.client.membership import Home, Request
from engine_voip.client.settings import VoiceSettings
from engine_voip.client.state import Event, Speaker, Status
from engine_voip.protocol.control import Standing

if TYPE_CHECKING:
    from engine_voip.client.relay_link import Join

MAX_CLIP_S = 600
"""One sound given to `say`, `play` or `raw_samples`, and all that waits to be said."""


@dataclass(frozen=True)
class Choices:
    """All that the player has chosen. It is enough to start a new engine where a crashed one stopped."""

    settings: VoiceSettings
    ignored: frozenset[PlayerId] = frozenset()
    volumes: Mapping[PlayerId, float] = field(default_factory=dict)
    channels: frozenset[str] = frozenset()
    curve: tuple[float, ...] | None = None


class Frame(NamedTuple):
    """One `Voice.update`. `at` is when it was called, however long it then waited."""

    at: float = -1e9
    talking: bool = False
    target: Target = NOBODY
    range: Range = Range.NORMAL
    yaw: float | None = None
    pitch: float = 0.0
    muffle: Mapping[PlayerId, float] = {}
    position: Vector | None = None
    room: str = ""
    character: str = ""


class Say(NamedTuple):
    """Speak mono samples after those already queued. None drops the queue. `number` counts these commands."""

    samples: Block | None
    rate: int
    number: int


class Play(NamedTuple):
    samples: Block
    rate: int
    gain: float
    offset: Vector | None


class RawSamples(NamedTuple):
    samples: Block
    rate: int


class Connect(NamedTuple):
    """Use a relay. The engine reports one back whenever what it would need to rejoin has changed."""

    join: "Join"


class LinkCode(NamedTuple):
    code: str


class Restart(NamedTuple):
    """The game's connection is a new one."""


Command = bytes | Choices | Frame | Say | Play | RawSamples | Connect | LinkCode | Restart | Request | Home
"""Bytes are a message from the server."""

SOUNDS = (Say, Play, RawSamples)
"""The commands that can be large, and whose arrays are still the game's."""


class Outgoing(NamedTuple):
    at: float
    messages: list[bytes]


class Snapshot(NamedTuple):
    status: Status
    speakers: tuple[Speaker, ...]
    last_say: int


class Players(NamedTuple):
    players: Mapping[PlayerId, Player]


Report = Outgoing | Snapshot | Players | Standing | Connect | Home | Event
