import numpy as np
import pytest

from engine_voip.audio.resample import Resampler, Upsampler, resample
from tests.support.signals import amplitude_at, tone


@pytest.mark.parametrize(("source", "target"), [(48000, 8000), (44100, 48000), (48000, 48000)])
def test_a_stream_in_pieces_equals_the_whole(source, target):
    samples, resampler = tone(rate=source), Resampler(source, target)
    pieces = [resampler.process(piece) for piece in np.array_split(samples, 77)]
    streamed = np.concatenate([*pieces, resampler.process(samples[:0], last=True)])
    assert len(streamed) == pytest.approx(target, abs=1)
    assert np.allclose(streamed[: target - 1], resample(samples, source, target)[: target - 1], atol=1e-4)
    assert amplitude_at(streamed, 440, target) == pytest.approx(0.2, rel=0.01)


def test_upsampling_keeps_the_telephone_band_and_leaves_no_images():
    upsampler = Upsampler(6, 160)
    raised = np.concatenate([upsampler.process(frame) for frame in tone(3200, rate=8000).reshape(-1, 160)])
    assert amplitude_at(raised, 3200) == pytest.approx(0.2, rel=0.02)
    assert amplitude_at(raised, 4800) < 0.2e-3
