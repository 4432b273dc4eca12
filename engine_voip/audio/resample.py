"""Changes of sample rate. Samples are float32, shaped (frames,) or (frames, channels)."""

import numpy as np
import samplerate
from numpy.lib.stride_tricks import sliding_window_view

from engine_voip.audio import Block

# 2.5 ms of delay between 8 and 48 kHz, and aliasing at -107 dB.
_CONVERTER = "sinc_fastest"
# Flat up to 90% of the band instead of 80%, for 5.6 ms of delay and three times the work.
_WIDE_CONVERTER = "sinc_medium"
_FLUSH_SAMPLES = 64


def resample(samples: Block, from_rate: int, to_rate: int) -> Block:
    """Convert a whole recording. It keeps its length and its timing."""
    if from_rate == to_rate or not len(samples):
        return samples
    converted: Block = samplerate.resample(samples, to_rate / from_rate, _CONVERTER)
    return converted


class Resampler:
    """Converts a stream piece by piece. It holds back about 20 samples of the lower rate, or 45 if `wide`.

    `wide` keeps more of the highest tones. At 8 kHz those carry consonants.
    """

    def __init__(self, from_rate: int, to_rate: int, channels: int = 1, *, wide: bool = False) -> None:
        self._ratio = to_rate / from_rate
        self._converter = samplerate.Resampler(_WIDE_CONVERTER if wide else _CONVERTER, channels)
        self._owed = 0.0

    def process(self, samples: Block, *, last: bool = False) -> Block:
        """Return what is ready. `last` also returns what was held back, and starts a new stream."""
        if self._ratio == 1:
            return samples
        self._owed += len(samples) * self._ratio
        if last:
            # The binding's own flush has no room for what is held back, so silence pushes it out.
            silence = np.zeros((round(_FLUSH_SAMPLES / min(self._ratio, 1)), *samples.shape[1:]), np.float32)
            samples = np.concatenate((samples, silence))
        converted: Block = self._converter.process(samples, self._ratio)[: round(self._owed)]
        self._owed -= len(converted)
        if last:
            self.reset()
        return converted

    def reset(self) -> None:
        """Forget what is held back."""
        self._converter.reset()
        self._owed = 0.0


class Upsampler:
    """Multiplies the rate of mono frames of one length by a whole number.

    Unlike `Resampler` it returns the same number of samples for every frame, and costs about as much as decoding one.
    """

    _TAPS = 32
    _KAISER_BETA = 7.0
    _CUTOFF = 0.94  # Of the input's Nyquist frequency.

    def __init__(self, factor: int, frame_samples: int) -> None:
        time = np.arange(self._TAPS * factor) / factor - self._TAPS / 2
        low_pass = self._CUTOFF * np.sinc(self._CUTOFF * time) * np.kaiser(len(time) + 1, self._KAISER_BETA)[:-1]
        self._phases = low_pass.reshape(self._TAPS, factor)[::-1].astype(np.float32)
        self._history = np.zeros(self._TAPS - 1 + frame_samples, np.float32)
        self._windows = sliding_window_view(self._history, self._TAPS)

    def process(self, frame: Block) -> Block:
        """Return `frame` at the higher rate, 16 input samples late."""
        kept = self._TAPS - 1
        self._history[:kept] = self._history[-kept:]
        self._history[kept:] = frame
        converted: Block = np.dot(self._windows, self._phases)
        return converted.ravel()

    def reset(self) -> None:
        """Forget earlier frames."""
        self._history[:] = 0
