"""A simulated room between the speakers and the microphone."""

import numpy as np
from scipy import signal

from engine_voip.audio import RATE
from tests.support.call import blocks


def echo_of(played, delay_ms=60, seed=1):
    """What the microphone hears of `played`: delayed, 6 dB down, with a tail that dies away in 200 ms."""
    length = RATE // 5
    response = 0.03 * np.random.default_rng(seed).standard_normal(length) * 10 ** (-3 * np.arange(length) / length)
    response[0] = 1
    echo = signal.fftconvolve(played, np.pad(response, (delay_ms * RATE // 1000, 0)))[: len(played)]
    return (echo * 0.5 * played.std() / echo.std()).astype(np.float32)


def clean(cleanup, microphone, played, piece=1):
    """Run the capture chain. The microphone delivers `piece` blocks at a time."""
    captured, cleaned = blocks(microphone), []
    for count, block in enumerate(blocks(played), 1):
        cleanup.played(np.column_stack((block, block)))
        if count % piece == 0:
            cleaned += map(cleanup.process, captured[len(cleaned) : count])
    return np.concatenate(cleaned)
