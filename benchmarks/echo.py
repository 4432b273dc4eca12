"""How much of the speakers' sound the default capture chain removes, and what it does to speech over that sound."""

import sys

import numpy as np

from benchmarks import corpus, report
from engine_voip.audio import RATE
from engine_voip.audio.cleanup import Cleanup
from tests.support.room import clean, echo_of
from tests.support.signals import gain_db
from tests.support.speech import intelligibility, rms

ROOMS = ((30, 1), (60, 1), (200, 1), (60, 5))
"""The echo's delay in ms, and the blocks that the microphone delivers at once."""

SETTLING = 2 * RATE


def measure(far, near, delay_ms, piece, seed):
    echo = echo_of(far, delay_ms, seed)
    left = clean(Cleanup(), echo, far, piece)
    early, settled = slice(SETTLING), slice(SETTLING, len(left))
    near = near[: len(far) // 2] * np.float32(rms(far) / rms(near))
    both = echo + np.pad(near, (len(far) - len(near), 0))
    cleaned = clean(Cleanup(), both, far, piece)
    return (
        delay_ms,
        piece * 10,
        *(f"{-gain_db(left[part], echo[part]):.1f}" for part in (early, settled)),
        *(f"{intelligibility(near, sound[-len(near) - RATE :]):.2f}" for sound in (cleaned, both)),
    )


if __name__ == "__main__":
    far, near = corpus.speech(corpus.HELD_OUT[:4]), corpus.speech(corpus.HELD_OUT[4:])
    header = (
        "Echo delay, ms",
        "Capture pieces, ms",
        "Removed in the first 2 s, dB",
        "Removed after, dB",
        "Double-talk STOI",
        "The same, untreated",
    )
    rooms = ROOMS[1:2] if "--quick" in sys.argv else ROOMS
    report.publish("echo", header, [measure(far, near, *room, seed) for seed, room in enumerate(rooms, 100)])
