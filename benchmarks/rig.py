"""What the real-time benchmarks share: speech, a game's frame loop, and finding gaps in a recording."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from engine_voip.audio import RATE, Block
from engine_voip.audio.files import read_sound, to_mono_48k

FRAME_S = 1 / 60

_READINGS = [
    Path("/usr/share/codec2/raw/speech_orig_16k.wav"),
    *sorted(Path("/usr/share/pocketsphinx/test/data/librivox").glob("*.wav")),
]
_GAP_SAMPLES = RATE // 1000


def readings(seconds: float) -> Block:
    """People reading aloud, from Debian's codec2-examples and pocketsphinx-testdata. It is never digitally silent."""
    clips = [to_mono_48k(*read_sound(path)) for path in _READINGS]
    speech = np.resize(np.concatenate([0.06 * clip / clip.std() for clip in clips]), round(seconds * RATE))
    return (speech + np.random.default_rng(0).normal(0, 5e-4, len(speech))).astype(np.float32)


def frames(seconds: float) -> Iterator[float]:
    """Yield the time since the start, 60 times a second."""
    start = due = time.monotonic()
    while (now := time.monotonic()) < start + seconds:
        yield now - start
        due = max(due + FRAME_S, now)
        time.sleep(max(0.0, due - time.monotonic()))


def count_gaps(recording: Block) -> int:
    """Runs of digital silence of 1 ms or more: what an underrun leaves in sound that never stops."""
    silent = np.concatenate(([False], ~recording.any(axis=1), [False]))
    starts, ends = np.flatnonzero(np.diff(silent)).reshape(-1, 2).T
    return int((ends - starts >= _GAP_SAMPLES).sum())
