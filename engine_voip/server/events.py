"""What a `VoiceServer` tells the game."""

from collections import Counter, deque
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from engine_voip.base.players import PlayerId, Vector

MAX_EVENTS = 10_000
"""Events kept for a game that does not ask. The oldest go first."""


class Happening(StrEnum):
    CONNECTED = "connected"
    DISCONNECTED = "disconnected"
    """`detail` is "ended", "timeout", "replaced" or "removed"; on a relay it may also be a `net.Reason`."""
    STARTED_TALKING = "started_talking"
    """`detail` is the kind of target."""
    STOPPED_TALKING = "stopped_talking"
    POSITION_LOST = "position_lost"
    MUTED = "muted"
    UNMUTED = "unmuted"
    GROUP_CHANGED = "group_changed"
    """`detail` is the name of the new group, or empty."""


@dataclass(frozen=True)
class ServerEvent:
    kind: Happening
    player: PlayerId
    detail: str = ""


class PlayerInfo(NamedTuple):
    """All that the server knows of a player."""

    player: PlayerId
    name: str
    number: int
    connected: bool
    talking: bool
    silenced: bool
    room: str
    position: Vector | None
    yaw: float | None
    character: str
    team: str | int | None
    alive: bool
    spectator: bool
    guest: bool
    group: str
    channels: tuple[str, ...]
    allowed: tuple[str, ...]


class Journal:
    """Events and counters, which every part of the server writes to."""

    def __init__(self) -> None:
        self.events: deque[ServerEvent] = deque(maxlen=MAX_EVENTS)
        self.dropped: Counter[str] = Counter()
        self.packets_received = 0
        self.packets_delivered = 0

    def note(self, kind: Happening, player: PlayerId, detail: str = "") -> None:
        self.events.append(ServerEvent(kind, player, detail))
