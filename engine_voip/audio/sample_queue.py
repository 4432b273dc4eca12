"""Sound at any rate in, blocks at 48 kHz out."""

from collections import deque

import numpy as np

from engine_voip.audio import BLOCK, RATE, Block
from engine_voip.audio.resample import Resampler

_HELD_BACK = 21  # Samples of the lower rate.


class SampleQueue:
    """Mono or stereo. It converts a block's worth at a time, so that a long piece of music stalls nothing."""

    def __init__(self, channels: int) -> None:
        self.waiting_s = 0.0
        self._channels = channels
        self._pieces: deque[tuple[Block, int]] = deque()
        self._ready = self._silence(0)
        self._rate = RATE
        self._resampler: Resampler | None = None
        self._starting = True

    def __bool__(self) -> bool:
        return bool(self._pieces or len(self._ready) or self._resampler)

    def push(self, samples: Block, rate: int) -> None:
        self._pieces.append((samples, rate))
        self.waiting_s += len(samples) / rate

    def pull(self) -> Block:
        """The next block, filled out with silence."""
        while len(self._ready) < BLOCK and self._pieces:
            self._convert()
        starting, self._starting = self._starting, False
        if len(self._ready) < BLOCK:
            if starting:
                # The resampler holds a little back. A caller who pushes just in time needs this one block's lead.
                return self._silence(BLOCK)
            self._flush()
            self._ready = np.concatenate((self._ready, self._silence(max(0, BLOCK - len(self._ready)))))
        block, self._ready = self._ready[:BLOCK], self._ready[BLOCK:]
        return block

    def _convert(self) -> None:
        samples, rate = self._pieces.popleft()
        if rate != self._rate:
            self._flush()
            self._rate = rate
            self._resampler = Resampler(rate, RATE, self._channels) if rate != RATE else None
        count = rate * BLOCK // RATE + 1
        piece = samples[:count]
        if len(samples) > count:
            self._pieces.appendleft((samples[count:], rate))
        self.waiting_s -= len(piece) / rate
        self._ready = np.concatenate((self._ready, self._resampler.process(piece) if self._resampler else piece))

    def _flush(self) -> None:
        if self._resampler:
            held_back = self._resampler.process(self._silence(_HELD_BACK * max(1, -(-self._rate // RATE))))
            self._ready = np.concatenate((self._ready, held_back))
        self._rate, self._resampler = RATE, None

    def _silence(self, frames: int) -> Block:
        return np.zeros(frames if self._channels == 1 else (frames, self._channels), np.float32)
