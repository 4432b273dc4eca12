"""Measures one speaker's link: how unevenly packets arrive, how many do not, and whether a queue is building.

A packet's *transit* is its arrival time less its place in the spurt. Sender and receiver share no clock, so only the
differences between transits of one spurt mean anything.
"""

import heapq
import math
from collections import deque

MAX_MARGIN_MS = 1000.0

# Transits are summed up in slots, so a packet costs a few comparisons.
_SLOT_MS = 300.0
_SLOT_PACKETS = 4
_RECENT_SLOTS = 16
_REMEMBERED_SLOTS = 200
_FLOOR_SLOTS = 64

_FIRST_GUESS_MS = 20.0
_SAFETY_MS = 2.0
_LEAST_ALLOWANCE_MS = 18.0
_MOST_ALLOWANCE_MS = 60.0
_ALLOWED_SHARE = 0.16
_QUEUE_MS = 80.0

_LOSS_MEMORY_MS = 2000.0
_LEAST_LOSS = 0.006


class DelayEstimator:
    """Says how long after its best arrival time a packet should be played.

    The margin covers the worst recent arrival, so a clean link pays almost nothing. It never exceeds the usual jitter
    by more than an allowance, which grows slowly with the stalls: covering each in full would delay all the speech
    between them.
    """

    _low_ms: float
    _high_ms: float
    _lateness_ms: float

    def __init__(self) -> None:
        self.jitter_ms = 0.0
        """The usual spread of arrivals."""
        self.margin_ms = _FIRST_GUESS_MS + _SAFETY_MS
        self.level_ms = math.inf
        """The best transit of this slot and the last. It follows clock drift and changes of route."""
        self._worst_ms = _FIRST_GUESS_MS
        self._peaks: deque[float] = deque(maxlen=_REMEMBERED_SLOTS)
        self._lows: deque[float] = deque(maxlen=_FLOOR_SLOTS)
        self._open_slot(0.0)

    @property
    def queueing(self) -> bool:
        """Whether even the fastest packets now take much longer than they did earlier in the spurt."""
        return bool(self._lows) and self.level_ms - min(self._lows) > _QUEUE_MS

    def stalling(self, transit_ms: float) -> bool:
        """Whether a packet that is still missing at this transit is likely held in a stall that outlasts the margin."""
        return self._worst_ms > self.margin_ms and transit_ms > self.level_ms + self.jitter_ms + _SAFETY_MS

    def restart(self, now_ms: float) -> None:
        """Begin a spurt. The jitter is remembered, but earlier transits cannot be compared with new ones."""
        if self._packets > 1:
            self._close_slot()
        self._lows.clear()
        self.level_ms = math.inf
        self._open_slot(now_ms)

    def observe(self, transit_ms: float, now_ms: float) -> None:
        if now_ms >= self._slot_end_ms and self._packets >= _SLOT_PACKETS:
            self._close_slot()
            self._open_slot(now_ms)
        self._packets += 1
        if transit_ms < self._low_ms:
            self._low_ms = transit_ms
            if transit_ms < self.level_ms:
                self.level_ms = transit_ms
        if transit_ms > self._high_ms:
            self._high_ms = transit_ms
        # Judged on arrival, so a backlog, in which each packet is fresher than the last, shows no lateness.
        if transit_ms - self.level_ms > self._lateness_ms:
            self._lateness_ms = transit_ms - self.level_ms
            self._cover(self._peak_ms())

    def _peak_ms(self) -> float:
        # Packets that are all equally late show a longer route or a pause at the sender, which is not jitter.
        return min(self._lateness_ms, self._high_ms - self._low_ms)

    def _cover(self, peak_ms: float) -> None:
        self._worst_ms = max(self._worst_ms, peak_ms)
        allowance_ms = min(_LEAST_ALLOWANCE_MS + _ALLOWED_SHARE * self._worst_ms, _MOST_ALLOWANCE_MS)
        self.margin_ms = min(self._worst_ms + _SAFETY_MS, self.jitter_ms + allowance_ms, MAX_MARGIN_MS)

    def _open_slot(self, now_ms: float) -> None:
        self._slot_end_ms = now_ms + _SLOT_MS
        self._packets = 0
        self._low_ms, self._high_ms, self._lateness_ms = math.inf, -math.inf, 0.0

    def _close_slot(self) -> None:
        self._peaks.append(self._peak_ms())
        self._lows.append(self._low_ms)
        self.level_ms = self._low_ms
        recent = sorted(list(self._peaks)[-_RECENT_SLOTS:])
        self.jitter_ms = recent[len(recent) * 2 // 3]
        # One hiccup is soon forgiven. Two are a habit.
        self._worst_ms = heapq.nlargest(2, self._peaks)[1] if len(recent) == _RECENT_SLOTS else _FIRST_GUESS_MS
        self._cover(recent[-1])


class LossMeter:
    """The share of about the last two seconds of speech that did not arrive in its own packet."""

    def __init__(self) -> None:
        self.loss = 0.0
        self._missed_ms = 0.0
        self._expected_ms = _LOSS_MEMORY_MS / 4  # So that one early gap does not read as a terrible link.

    def observe(self, arrived_ms: int, advanced_ms: int) -> None:
        """Count a packet that brought `arrived_ms` of new speech and moved the spurt's end on by `advanced_ms`."""
        kept = _LOSS_MEMORY_MS / (_LOSS_MEMORY_MS + advanced_ms)
        self._expected_ms = self._expected_ms * kept + advanced_ms
        self._missed_ms = self._missed_ms * kept + advanced_ms - arrived_ms
        loss = self._missed_ms / self._expected_ms
        self.loss = loss if loss >= _LEAST_LOSS else 0.0
