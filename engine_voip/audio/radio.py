"""The sound of a two-way radio: a narrow band, a little overdriven."""

import numpy as np

from engine_voip.audio import BLOCK, RATE, Block

LOW_HZ, HIGH_HZ = 350, 3200

_MAKE_UP = 1.4  # For the energy outside the band.
_DRIVE = 2.0


def _band_pass() -> np.ndarray[tuple[int, ...], np.dtype[np.complex64]]:
    """Butterworth slopes. Unlike a symmetric filter they add no delay, which would comb with the voice in earshot."""
    hertz = 1j * np.fft.rfftfreq(2 * BLOCK, 1 / RATE)
    low, high = hertz / LOW_HZ, hertz / HIGH_HZ
    high_pass = low**2 / (low**2 + 2**0.5 * low + 1)
    low_pass = 1 / ((high + 1) * (high**2 + high + 1))
    return np.asarray(_DRIVE * _MAKE_UP * high_pass * low_pass, np.complex64)


_RESPONSE = _band_pass()


def radio(previous: Block, current: Block) -> Block:
    """Each row of `current` as a radio plays it. `previous` holds the same voices one block earlier."""
    filtered = np.fft.irfft(np.fft.rfft(np.concatenate((previous, current), axis=1)) * _RESPONSE)
    driven: Block = np.tanh(filtered[:, BLOCK:]) / _DRIVE
    return driven
