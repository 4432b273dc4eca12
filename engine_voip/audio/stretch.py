"""Decoded speech on its way out, and the splices that change its length but not its pitch."""

import numpy as np

from engine_voip.audio import BLOCK, RATE, Block
from engine_voip.audio.pacing import MAX_PERIOD_MS, Splice

PER_MS = RATE // 1000

_HISTORY = int(MAX_PERIOD_MS * PER_MS)
_CAPACITY = RATE // 4  # The history, two blocks and a splice, and the longest frame.
_SEARCH_STEP = 4  # Pitch is found at 12 kHz.
_FADE_IN = (np.sin(np.linspace(0, np.pi / 2, BLOCK)) ** 2).astype(np.float32)

# A pause lies 25 dB under the speaker's loud moments, which are forgotten at about 1 dB a second.
_PAUSE_SHARE = 10**-2.5
_LOUDNESS_KEPT = 0.998
_SILENT_POWER = 1e-6


class Tape:
    """Samples are appended at one end and taken in blocks from the other. A little of the past is kept."""

    def __init__(self) -> None:
        self.available = 0
        self._samples = np.zeros(_CAPACITY, np.float32)
        self._head = _HISTORY
        self._loud_power = 0.0

    def clear(self) -> None:
        self._samples[:_HISTORY] = 0
        self._head = _HISTORY
        self.available = 0

    def append(self, samples: Block) -> None:
        end = self._head + self.available
        if end + len(samples) > _CAPACITY:
            kept = self._samples[self._head - _HISTORY : end]
            self._head, end = _HISTORY, len(kept)
            self._samples[:end] = kept
        self._samples[end : end + len(samples)] = samples
        self.available += len(samples)

    def take(self, jump: int = 0) -> Block:
        """The next block. Within it, cross-fade to the sound `jump` samples on, and continue from there."""
        head = self._head
        block = self._samples[head : head + BLOCK].copy()
        if jump:
            block += (self._samples[head + jump : head + jump + BLOCK] - block) * _FADE_IN
        self._head = head + jump + BLOCK
        self.available -= jump + BLOCK
        power = float(block.dot(block)) / BLOCK
        self._loud_power = power if power > self._loud_power else self._loud_power * _LOUDNESS_KEPT
        return block

    def quiet(self, reach: int) -> bool:
        """Whether the next block lies in a pause, with the `reach` samples after it, or before it if negative."""
        around = self._samples[self._head + min(reach, 0) : self._head + min(BLOCK + max(reach, 0), self.available)]
        return float(around.dot(around)) / len(around) < max(self._loud_power * _PAUSE_SHARE, _SILENT_POWER)

    def find_jump(self, splice: Splice) -> int:
        """The best jump that `splice` allows, in samples, or 0 if there is none."""
        least = round(splice.least_ms * PER_MS)
        most = min(round(splice.most_ms * PER_MS), self.available - BLOCK)
        if least >= most:
            return least if least == most else 0
        block = self._samples[self._head : self._head + BLOCK : _SEARCH_STEP]
        region = self._samples[self._head + least : self._head + most + BLOCK : _SEARCH_STEP]
        energies = np.correlate(region * region, np.ones_like(block)) * block.dot(block)
        likeness = np.correlate(region, block) / np.sqrt(energies + 1e-20)
        best = int(likeness.argmax())
        return min(least + best * _SEARCH_STEP, most) if likeness[best] >= splice.likeness else 0
