"""Gains that follow the signal or a setting: ramps, the output limiter and levelling."""

import math

import numpy as np

from engine_voip.audio import BLOCK, BLOCK_S, Block

CEILING = 0.95

RAMP: Block = np.linspace(1 / BLOCK, 1, BLOCK, dtype=np.float32)
"""Rises to 1 over a block."""


def share_after(seconds: float, time_constant_s: float) -> float:
    """How much of the way to its goal a value moves in that time."""
    return 1 - math.exp(-seconds / time_constant_s)


class Fader:
    """A gain on stereo blocks that falls quickly and comes back slowly."""

    _FALL = share_after(BLOCK_S, 0.03)
    _RISE = share_after(BLOCK_S, 0.15)

    def __init__(self) -> None:
        self.gain = 1.0

    def step(self, goal: float) -> float | Block:
        """Move towards `goal`, and return what to multiply the next block by."""
        start = self.gain
        if start == goal:
            return goal
        gap = goal - start
        self.gain = goal if abs(gap) < 1e-3 else start + gap * (self._RISE if gap > 0 else self._FALL)
        ramp: Block = start + (self.gain - start) * RAMP[:, None]
        return ramp


class Limiter:
    """Keeps sound under `CEILING`, and leaves quieter sound untouched.

    It looks ahead only within the block at hand, so it adds no delay.
    """

    _RELEASE = share_after(BLOCK_S, 0.25)

    def __init__(self) -> None:
        self._gain = 1.0

    def process(self, samples: Block) -> None:
        """Limit mono or stereo sound of any length, in place."""
        if self._gain == 1 and np.abs(samples).max(initial=0) <= CEILING:
            return
        for start in range(0, len(samples), BLOCK):
            block = samples[start : start + BLOCK]
            self._limit(block if block.ndim == 2 else block[:, None])

    def _limit(self, block: Block) -> None:
        size, ramp = np.abs(block), RAMP[: len(block)]
        start, allowed = self._gain, CEILING / max(float(size.max()), CEILING)
        if allowed < start:
            # The gentlest straight descent that passes under every peak.
            needed = CEILING / np.maximum(np.maximum(size[:, 0], size[:, -1]), CEILING)
            self._gain = allowed
            block *= np.maximum(start + ((needed - start) / ramp).min() * ramp, allowed)[:, None]
        elif start < 1:
            self._gain = min(allowed, start + (1 - start) * self._RELEASE + 1e-4)
            block *= (start + (self._gain - start) * ramp)[:, None]


class Leveller:
    """Finds the gain that brings one voice into the usual range of speech. A voice already there is left alone."""

    _PERIOD_READINGS = 3
    _USUAL_DB = (-27.0, -19.0)
    _MOST_DB = 12.0
    _NOISE_POWER = 10 ** (-48 / 10)
    _PAUSE_SHARE = 10 ** (-20 / 10)  # Of the speech's power.
    _LEARN_PERIODS = 4
    _MEMORY_PERIODS = 40
    _RISE_DB, _FALL_DB = 0.5, 2.0  # In each period.

    def __init__(self) -> None:
        self.gain = 1.0
        self._gain_db = 0.0
        self._power = 0.0
        self._periods = 0
        self._readings: list[float] = []

    def hear(self, power: float) -> bool:
        """Take a reading of the voice's power, about every 30 ms. Returns whether `gain` has changed."""
        self._readings.append(power)
        if len(self._readings) < self._PERIOD_READINGS:
            return False
        before = self.gain
        self._learn(sum(self._readings) / self._PERIOD_READINGS)
        self._readings.clear()
        return self.gain != before

    def _learn(self, power: float) -> None:
        if power < max(self._NOISE_POWER, self._power * self._PAUSE_SHARE):
            if power > self._NOISE_POWER:
                self._power *= 0.98  # It may not be a pause: the player may have moved away from the microphone.
            return
        self._periods += 1
        self._power += (power - self._power) / min(self._periods, self._MEMORY_PERIODS)
        if self._periods >= self._LEARN_PERIODS:
            level_db = 10 * math.log10(self._power)
            low, high = self._USUAL_DB
            wanted_db = _clamp(_clamp(level_db, low, high) - level_db, -self._MOST_DB, self._MOST_DB)
            self._gain_db += _clamp(wanted_db - self._gain_db, -self._FALL_DB, self._RISE_DB)
            self.gain = 10 ** (self._gain_db / 20)


def _clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
