"""A voice behind a wall, and on a two-way radio.

OpenAL's own filters click when their gain changes. These never change: the mixer fades to their output instead.
Each takes rows of two blocks, the earlier first, and returns the later. Their slopes are Butterworth's which, unlike a
symmetric filter, add no delay that would comb with the plain voice.
"""

import numpy as np
from numpy.typing import NDArray

from engine_voip.audio import BLOCK, RATE, Block

WALL_HZ = 600
RADIO_LOW_HZ, RADIO_HIGH_HZ = 350, 3200

_RADIO_MAKE_UP = 1.4  # For the energy outside the band.
_RADIO_DRIVE = 2.0

_S = 1j * np.fft.rfftfreq(2 * BLOCK, 1 / RATE)
_WALL = (1 / np.polyval([1, 2**0.5, 1], _S / WALL_HZ)).astype(np.complex64)
_RADIO = (
    (_S / RADIO_LOW_HZ) ** 2
    / np.polyval([1, 2**0.5, 1], _S / RADIO_LOW_HZ)
    / np.polyval([1, 2, 2, 1], _S / RADIO_HIGH_HZ)
).astype(np.complex64)


def wall(rows: Block) -> Block:
    return _filter(rows, _WALL)


def radio(rows: Block) -> Block:
    """A narrow band, a little overdriven."""
    driven = np.tanh(_filter(rows, _RADIO) * (_RADIO_MAKE_UP * _RADIO_DRIVE))
    return np.asarray(driven / _RADIO_DRIVE, np.float32)


def _filter(rows: Block, response: NDArray[np.complex64]) -> Block:
    return np.asarray(np.fft.irfft(np.fft.rfft(rows) * response)[:, BLOCK:], np.float32)
