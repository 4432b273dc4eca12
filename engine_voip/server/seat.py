"""The server's state for one player."""

import math
from collections import deque
from dataclasses import dataclass, field

from engine_voip.base.errors import BadPacket
from engine_voip.base.players import PlayerId
from engine_voip.base.rate import TokenBucket
from engine_voip.base.targets import Range, Target
from engine_voip.net.reliable import BacklogFull, ReliableStream
from engine_voip.protocol.control import ServerControl, Standing
from engine_voip.protocol.signals import encode
from engine_voip.routing.members import Member
from engine_voip.routing.reach import NOBODY, Route
from engine_voip.server.settings import ServerSettings

BURST_S = 3.0
"""Each limit lets this many seconds' worth through at once, for a game or a network that stalls."""
MAX_SPEECH_RATE = 1.25
"""Seconds of speech a second."""
MAX_SIGNALS_PER_S = 200

_COST_OF_SPEECH_MS = 0.001 / MAX_SPEECH_RATE
_COST_OF_SIGNAL = 1 / MAX_SIGNALS_PER_S


class Limits:
    """They belong to the player, not the session, so that starting over does not refill them.

    A message costs the longest of the times that it would take at each permitted rate, so one bucket holds them all.
    """

    __slots__ = ("_byte_s", "_packet_s", "_signals", "_voice", "requests")

    def __init__(self, settings: ServerSettings) -> None:
        self._packet_s, self._byte_s = 1 / settings.max_packets_per_s, 1 / settings.max_bytes_per_s
        self._voice, self._signals = TokenBucket(1.0, BURST_S), TokenBucket(1.0, BURST_S)
        self.requests = TokenBucket(settings.max_requests_per_s, settings.max_requests_per_s * BURST_S)

    def check_voice(self, now: float, size: int, speech_ms: int) -> None:
        cost_s, reason = speech_ms * _COST_OF_SPEECH_MS, "speech_rate"
        if cost_s < self._packet_s:
            cost_s, reason = self._packet_s, "packet_rate"
        if cost_s < size * self._byte_s:
            cost_s, reason = size * self._byte_s, "byte_rate"
        if not self._voice.take(now, cost_s):
            raise BadPacket(reason)

    def check_signal(self, now: float, size: int) -> None:
        bytes_s = size * self._byte_s
        if not self._signals.take(now, bytes_s if bytes_s > _COST_OF_SIGNAL else _COST_OF_SIGNAL):
            raise BadPacket("byte_rate" if bytes_s > _COST_OF_SIGNAL else "signal_rate")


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
    overrun: bool = False
    """A message was lost because the client does not keep up, so the session has to end."""
    position_sequence: int = -1
    told_yaw: float | None = None
    told_yaw_at: float = -math.inf

    def send(self, message: ServerControl) -> None:
        try:
            self.stream.send(encode(message))
        except BacklogFull:
            self.overrun = True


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
    listeners: "list[Seat]" = field(default_factory=list)
    labels: list[bytes] = field(default_factory=list)
    """For each of `listeners`."""
    since: "dict[Seat, int]" = field(default_factory=dict)
    """The first frame that each listener may have."""
    latest_since: int = -1
    running: bool = False
    """Whether it counts in its listeners' `voices`."""
    ended: bool = False

    def drop_route(self) -> None:
        self.route, self.listeners, self.labels = NOBODY, [], []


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
    """What waits to be sent: a label, or b"" for a signal, and then its record, in turn."""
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

    group_given: bool = False
    """The game chose the group while the client was away, which overrules the one that it returns with."""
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
            self.spurt.drop_route()
