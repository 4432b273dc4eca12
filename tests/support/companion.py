"""Running `engine-voip connect`, and listening to what it writes."""

import numpy as np
import soundfile

from engine_voip.audio import RATE
from engine_voip.base.storage import save_json, write_atomic
from tests.support.process import Program, wait_until

PASSWORD = "sesame"


def connect(folder, name, address, *more, place="0 0 0", **options):
    """A companion on the position file NAME.txt, unless `place` is None."""
    if place:
        move(folder, name, place)
        more = ("--position-file", folder / f"{name}.txt", *more)
    fixed = ("--state-dir", folder / name, "--password", PASSWORD, "--name", name)
    return Program.module("engine_voip", "connect", address, *fixed, *more, **options)


def move(folder, name, place):
    write_atomic(folder / f"{name}.txt", f"{place}\n".encode())


def humming(folder, name):
    """Arguments that make NAME send a steady tone, which the clean-up is told to leave alone."""
    soundfile.write(folder / "hum.wav", 0.2 * np.sin(2 * np.pi * 440 * np.arange(RATE) / RATE), RATE)
    untouched = dict.fromkeys(("echo_cancellation", "noise_suppression", "gain_control"), False)
    save_json(folder / name / "voice.json", {"settings": untouched})
    return "--input", folder / "hum.wav"


def wait_to_hear(path, fits, seconds=0.3):
    """Wait until `fits(left, right)` for the RMS of a growing recording's newest part, and return the two."""
    wait_until(lambda: path.exists() and path.stat().st_size > RATE, "the recording")
    start, frames, levels = soundfile.info(path).frames, round(seconds * RATE), []

    def listen():
        sound = soundfile.read(path, start=start)[0][-frames:]
        if len(sound) < frames:
            return None
        levels[:] = np.sqrt((sound**2).mean(axis=0))
        return fits(*levels) and tuple(levels)

    return wait_until(listen, lambda: f"other levels than {levels}", step=0.1)


def silent(left, right):
    return left + right < 1e-4
