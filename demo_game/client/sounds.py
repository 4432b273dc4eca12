"""The game's own sounds, made from sine waves. They play on stream 0, where the echo canceller knows them."""

import numpy as np
from numpy.typing import NDArray

RATE = 48000

Sound = NDArray[np.float32]


def _sweep(from_hz: float, to_hz: float, seconds: float, gain: float) -> Sound:
    """A tone that glides and dies away."""
    count = int(seconds * RATE)
    phase = 2 * np.pi * np.cumsum(np.geomspace(from_hz, to_hz, count)) / RATE
    envelope = np.minimum(np.arange(count) / (0.003 * RATE), 1) * np.linspace(1, 0, count) ** 2
    tone: Sound = (gain * envelope * (np.sin(phase) + 0.3 * np.sin(2 * phase))).astype(np.float32)
    return tone


STEP = _sweep(130, 60, 0.06, 0.08)
SHOT = _sweep(1500, 280, 0.16, 0.16)
HIT = _sweep(320, 110, 0.14, 0.3)
OUT = _sweep(520, 70, 0.7, 0.25)
BACK_IN = np.concatenate([_sweep(hz, hz, 0.11, 0.15) for hz in (440, 554, 659)])
