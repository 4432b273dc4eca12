"""Test signals, and measures of what became of them."""

import numpy as np

from tests.support.speech import rms

RATE = 48000


def tone(hertz=440, seconds=1.0, amplitude=0.2, rate=RATE):
    return (amplitude * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def gain_db(heard, reference):
    return 20 * np.log10(rms(heard) / rms(reference) + 1e-12)


def amplitude_at(samples, hertz, rate=RATE):
    """Of the sine at that frequency."""
    window = np.hanning(len(samples))
    wave = np.exp(2j * np.pi * hertz * np.arange(len(samples)) / rate)
    return float(2 * abs((samples * window * wave).sum()) / window.sum())


def roughness(samples):
    """The largest second difference. A low tone has almost none, and a click has about its own height."""
    return float(np.abs(np.diff(samples, 2, axis=0)).max())
