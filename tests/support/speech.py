"""Real speech, and how much of it survives."""

from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from pystoi import stoi
from scipy import signal

CLIPS = ("novel", "cards", "numbers")


def clip_path(name="novel"):
    return Path(__file__).parents[1] / "speech" / f"{name}.wav"


@cache
def clip(name="novel", rate=48000):
    samples, own_rate = soundfile.read(clip_path(name), dtype="float32")
    samples = signal.resample_poly(samples, rate, own_rate).astype(np.float32)
    samples.flags.writeable = False
    return samples


def rms(samples):
    return float(np.sqrt(np.mean(np.square(samples, dtype=np.float64)))) if len(samples) else 0.0


def mono(samples):
    return samples.mean(axis=1) if samples.ndim == 2 else samples


def locate(reference, heard):
    """Where in `heard` the best copy of `reference` starts. It may be negative."""
    match = signal.correlate(mono(heard), reference, method="fft")
    return int(np.argmax(np.abs(match))) - (len(reference) - 1)


def intelligibility(reference, heard, rate=48000):
    """STOI of the best copy of `reference` in `heard`, from 0 to 1.

    Playout may stretch speech, so each half second is aligned by itself, within 60 ms of the one before.
    """
    step, slack = rate // 2, rate * 60 // 1000
    heard = np.pad(mono(heard), len(reference) + 16 * slack)
    starts = range(0, len(reference), step)
    origin = locate(reference, heard)
    aligned = np.zeros(len(reference))

    def align(start, origin):
        piece = reference[start : start + step]
        window = heard[origin + start - slack : origin + start + len(piece) + slack]
        if window.any() and rms(piece) > 0.2 * rms(reference):
            origin += int(np.argmax(np.abs(signal.correlate(window, piece, "valid", "fft")))) - slack
        aligned[start : start + len(piece)] = heard[origin + start : origin + start + len(piece)]
        return origin

    if not heard.any():
        return 0.0
    for start in starts:
        origin = align(start, origin)
    return float(stoi(reference, aligned, rate))
