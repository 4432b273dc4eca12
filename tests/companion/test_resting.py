"""The capture chain rests while a player idles in a quiet room."""

import numpy as np
import pytest
import soundfile

from engine_voip.audio import BLOCK, RATE
from engine_voip.audio.cleanup import REST_AFTER_BLOCKS, Cleanup
from engine_voip.testing import World
from tests.support.speech import clip, intelligibility

ROOM = np.random.default_rng(0).normal(0, 0.002, 8 * RATE).astype(np.float32)
LOUD = np.full(BLOCK, 0.1, np.float32)


@pytest.mark.parametrize(
    "wake",
    [
        lambda cleanup: cleanup.skip(ROOM[:BLOCK], wanted=True),
        lambda cleanup: cleanup.skip(LOUD, wanted=False),
        lambda cleanup: cleanup.played(np.stack([LOUD, LOUD], axis=1)),
    ],
    ids=["key", "speech", "playback"],
)
def test_it_rests_until_something_happens(wake):
    cleanup = Cleanup()
    skipped = [cleanup.skip(ROOM[:BLOCK], wanted=False) for _ in range(REST_AFTER_BLOCKS + 1)]
    assert skipped == [False] * REST_AFTER_BLOCKS + [True]
    assert not wake(cleanup)
    assert not cleanup.skip(ROOM[:BLOCK], wanted=False)


def test_the_first_sentence_after_a_rest_is_clear(tmp_path):
    speech = clip("novel")[: 3 * RATE]
    soundfile.write(tmp_path / "in.wav", np.concatenate([ROOM, speech, ROOM]), RATE)
    world = World()
    ann = world.join("ann", position=(0, 0, 0), settings={"input_file": tmp_path / "in.wav"})
    bob = world.join("bob", position=(1, 0, 0), record=True)
    with ann.voice, bob.voice:
        world.run(7.9)
        ann.controls = {"talking": True}
        world.run(3.5)
    assert intelligibility(speech, bob.recording[round(7.9 * RATE) :].mean(axis=1), RATE) > 0.9
