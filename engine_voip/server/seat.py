"""The server's state for one player."""

import math
from collections import deque
from dataclasses import dataclass, field

from engine_voip.base.players import PlayerId
from engine_voip.base.rate import TokenBucket
from engine_voip.base.targets import Range, Target
from engine_voip.net.reliable import ReliableStream
from engine_voip.protocol.control import Standing
from engine_voip.routing.members import Member
from engine_voip.routing.reach import NOBODY, Route
from engine_voip.server.settings import ServerSettings

BURST_S = 3.0
"""Each limit lets this many seconds' worth through at once, for a game or a network that stalls."""
MAX_SPEECH_RATE = 1.25
"""Seconds of speech a second."""
MAX_SIGNALS_PER_S = 200


class Limits:
    """They belong to the player, not the session, so that starting over does not refill them."""

    __slots__ = ("bytes", "packets", "requests", "signals", "speech_ms")

    def __init__(self, settings: ServerSettings) -> None:
        rates = settings.max_packets_per_s, settings.max_bytes_per_s, settings.max_requests_per_s
        self.packets, self.bytes, self.requests, self.signals, self.speech_ms = (
            TokenBucket(rate, rate * BURST_S) for rate in (*rates, MAX_SIGNALS_PER_S, MAX_SPEECH_RATE * 1000)
        )


@dataclass(eq=False, slots=True)
class Session:
    id: int
    nonce: int
    heard_at: float
    stream: ReliableStream = field(default_factory=ReliableStream)
    requests: deque[bytes] = field(default_factory=deque)
    """Control messages that wait for the rate limit."""
    standing: Standing | None = None
    """As last sent."""
    known: "dict[Seat, None]" = field(default_factory=dict)
    """Players in the client's roster, oldest first."""
    joined: "list[Seat]" = field(default_factory=list)
    left: list[int] = field(default_factory=list)
    roster_at: float = -math.inf
    refused_at: dict[str, float] = field(default_factory=dict)
    position_sequence: int = -1
    told_yaw: float | None = None
    told_yaw_at: float = -math.inf


@dataclass(eq=False, slots=True)
class Spurt:
    """One generation of a speaker's packets. Sequence numbers here do not wrap."""

    generation: int
    aim: bytes
    target: Target
    loudness: Range
    heard_at: float
    next_sequence: int
    route: Route = NOBODY
    plan: "list[tuple[Seat, bytes]]" = field(default_factory=list)
    """Each listener on `route`, with their label."""
    since: "dict[Seat, int]" = field(default_factory=dict)
    """The first frame that each listener may have."""
    latest_since: int = -1
    running: bool = False
    """Whether it counts in its listeners' `voices`."""
    ended: bool = False


@dataclass(eq=False, slots=True)
class Seat:
    player: PlayerId
    number: int
    member: Member
    handle: int
    limits: Limits
    session: Session | None = None
    wake_at: float = math.inf
    restate: bool = False
    """Whether the player's standing may have changed since it was sent."""

    # As a listener.
    queue: list[bytes] = field(default_factory=list)
    """Records that wait to be sent."""
    opened_at: float = 0.0
    voices: int = 0
    lossy_until: float = -math.inf
    congested: bool = False

    # As a speaker.
    spurt: Spurt | None = None
    reports: "dict[Seat, tuple[float, int, bool]]" = field(default_factory=dict)
    """Each listener's last (time, loss, congested)."""
    advised_at: float = -math.inf
    backing_off: bool = False

    given_room: str | None = None
    reported_room: str = ""
    character: str = ""
    yaw: float | None = None

    @property
    def talking(self) -> bool:
        return self.spurt is not None and self.spurt.running

    def is_heard_by(self, listener: "Seat") -> bool:
        return self.spurt is not None and self.spurt.running and listener in self.spurt.since

    def strike_off(self, listener: "Seat") -> None:
        """Make `listener` a newcomer to this player's voice, should it reach them again."""
        if self.spurt and self.spurt.since.pop(listener, None) is not None:
            listener.voices -= self.spurt.running
            self.spurt.route, self.spurt.plan = NOBODY, []
