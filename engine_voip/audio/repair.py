"""Loss repair: how much of it a sender adds, and how long a listener waits for it."""

import math
from typing import NamedTuple

from engine_voip.codec.framing import carries_previous
from engine_voip.codec.opus import DEFAULT_BITRATE
from engine_voip.codec.packet import Packet

MAX_WAIT_MS = 40
"""The most delay that repair adds."""


class Protection(NamedTuple):
    """Opus's bits a second, repeats included; the loss that its error correction expects; repeats of each packet."""

    bitrate: int
    fec_loss_percent: int
    copies: int


CLEAN = Protection(DEFAULT_BITRATE, 0, 0)
# Opus adds no error correction unless it has about 20 kbit/s and expects 10% loss.
CONGESTED = Protection(24_000, 15, 0)
_REPEATING_BITRATE = DEFAULT_BITRATE * 23 // 10
_LADDER = (
    (0.15, Protection(_REPEATING_BITRATE, 0, 3)),
    (0.025, Protection(_REPEATING_BITRATE, 0, 2)),
    (0.01, Protection(DEFAULT_BITRATE, 15, 0)),
)
"""The least loss that calls for each protection. None sends more than 2.5 times the clean rate."""

OVERLOAD_LOSS = 0.45
"""Counts as congestion: a link that polices its rate builds no queue, and answers more bytes with more loss."""

# Reports come only while someone speaks, so they age with speech. The next spurt then starts protected.
_HOLD_SPEECH_MS = 4000
_HOLD_S = 30.0


class RepairPolicy:
    """The sender's side. Protection rises with the first report, and falls once no report has asked for it a while."""

    def __init__(self) -> None:
        self._spoken_ms = 0
        self._asked: dict[Protection, tuple[int, float]] = {}

    def advise(self, loss: float, congested: bool, now: float) -> None:
        expiry = (self._spoken_ms + _HOLD_SPEECH_MS, now + _HOLD_S)
        if congested:
            self._asked[CONGESTED] = expiry
        self._asked.update((protection, expiry) for least, protection in _LADDER if loss >= least)

    def protect(self, speech_ms: int, now: float) -> Protection:
        """The protection for the next `speech_ms`."""
        self._spoken_ms += speech_ms
        if self._asked:
            for protection in (CONGESTED, *(protection for _, protection in _LADDER)):
                until_spoken_ms, until = self._asked.get(protection, (0, -math.inf))
                if self._spoken_ms <= until_spoken_ms and now <= until:
                    return protection
            self._asked.clear()
        return CLEAN


class RepairWait:
    """The listener's side. Only one who loses packets waits for their repair, so a bad link delays nobody else."""

    def __init__(self) -> None:
        self.wait_ms = 0
        self._lossy_ms = 0
        self._offered_ms = 0

    def observe(self, packet: Packet, frame_ms: int, loss: float) -> int:
        """Return the delay to add, given the newest packet and the listener's own loss."""
        if loss:
            self._lossy_ms = _HOLD_SPEECH_MS
        elif self._lossy_ms <= 0:
            self.wait_ms = 0
            return 0
        new_ms = (len(packet.frames) - packet.redundant) * frame_ms
        self._lossy_ms -= new_ms
        self._offered_ms -= new_ms
        # Error correction is absent in pauses, and repeats at the start of a spurt, so an offer is remembered.
        depth = packet.redundant or self._has_correction(packet)
        depth_ms = min(depth * frame_ms, MAX_WAIT_MS) if frame_ms <= MAX_WAIT_MS else 0
        if depth_ms >= self.wait_ms or self._offered_ms <= 0:
            self.wait_ms, self._offered_ms = depth_ms, _HOLD_SPEECH_MS
        return self.wait_ms

    @staticmethod
    def _has_correction(packet: Packet) -> bool:
        return len(packet.frames) == 1 and carries_previous(packet.codec, packet.frames[0])
