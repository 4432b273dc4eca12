"""Real speech from Debian's codec2-examples and pocketsphinx-testdata. Nothing was tuned on `HELD_OUT`."""

from pathlib import Path

import numpy as np
import soundfile

from engine_voip.audio import BLOCK, RATE
from engine_voip.audio.resample import resample

_CODEC2 = Path("/usr/share/codec2")
_SPHINX = Path("/usr/share/pocketsphinx/test/data")
_NOVEL = "librivox/sense_and_sensibility_01_austen_64kb-{}.wav"

TUNING = (_SPHINX / _NOVEL.format("0890"), _SPHINX / "cards/005.wav", _CODEC2 / "raw/speech_orig_16k.wav")
HELD_OUT = (
    *(_SPHINX / _NOVEL.format(number) for number in ("0870", "0880", "0920", "0930")),
    *(_CODEC2 / f"wav/{name}.wav" for name in ("hts1a", "hts2a", "big_dog", "morig", "forig", "vk5qi")),
    _SPHINX / "cards/002.wav",
)


def recordings(paths=HELD_OUT):
    """Each recording at 48 kHz, cut to whole blocks."""
    found = []
    for path in paths:
        if not path.exists():
            raise SystemExit(f"{path} is missing: install Debian's codec2-examples and pocketsphinx-testdata")
        samples = resample(*soundfile.read(path, dtype="float32"), RATE)
        found.append(samples[: len(samples) // BLOCK * BLOCK])
    return found


def speech(paths=HELD_OUT):
    """All the recordings in a row."""
    return np.concatenate(recordings(paths))
