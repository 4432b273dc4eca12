import numpy as np
import pytest
from scipy import signal

from engine_voip.audio.activation import HANG_BLOCKS, PRE_ROLL_BLOCKS, VoiceActivation
from engine_voip.audio.cleanup import Cleanup
from engine_voip.client.settings import VoiceSettings
from tests.support.call import SILENCE, blocks
from tests.support.room import clean, echo_of
from tests.support.signals import gain_db, tone
from tests.support.speech import clip, intelligibility, locate, rms

SPEECH = clip("novel")
LONG = np.tile(SPEECH, 2)
THRESHOLD = VoiceSettings().activation_threshold


def chain(**switches):
    cleanup = Cleanup()
    cleanup.configure(**{"echo": False, "noise": False, "gain": False, "capture_gain": 1.0} | switches)
    return cleanup


def alone(cleanup, samples):
    return clean(cleanup, samples, np.zeros_like(samples))


def fan(length, level):
    rush = signal.lfilter([1], [1, -0.97], np.random.default_rng(1).standard_normal(length))
    sound = rush / rms(rush) + sum(tone(120 * n, length / 48000, 0.8 / n) for n in range(1, 6))
    return (sound * level / rms(sound)).astype(np.float32)


def gate(samples, cleanup):
    """How many blocks voice activation sends for each that it is fed."""
    activation = VoiceActivation()
    fed = (activation.feed(cleanup.process(block), cleanup.speech_probability, THRESHOLD) for block in blocks(samples))
    return np.array([len(sent) for sent in fed])


def test_with_all_off_only_the_capture_gain_acts():
    assert np.array_equal(alone(chain(), SPEECH), SPEECH)
    assert np.array_equal(alone(chain(capture_gain=8.0), SPEECH), (SPEECH * 8).clip(-1, 1))


def test_gain_control_does_not_undo_the_capture_gain():
    halved, whole = (alone(chain(gain=True, capture_gain=gain), SPEECH) for gain in (0.5, 1.0))
    assert gain_db(halved, whole) == pytest.approx(-6, abs=0.1)


@pytest.mark.parametrize("switches", [{"echo": True}, {"noise": True}, {"gain": True}, {"echo": True, "noise": True}])
def test_clean_speech_passes_within_the_stated_delay(switches):
    cleanup = chain(**switches)
    heard = alone(cleanup, SPEECH)
    assert intelligibility(SPEECH, heard) > 0.97
    assert 0 <= locate(SPEECH, heard) <= cleanup.delay_blocks * 480


@pytest.mark.parametrize("piece", [1, 5])
def test_echo_falls_by_30_db_even_if_the_microphone_opens_late(piece):
    cleanup, echo = Cleanup(), echo_of(LONG)
    for _ in range(30):
        cleanup.played(np.zeros((480, 2), np.float32))
    assert gain_db(clean(cleanup, echo, LONG, piece)[96_000:], echo[96_000:]) < -30


def test_echo_falls_again_after_the_microphone_has_skipped():
    cleanup, echo = Cleanup(), echo_of(LONG)
    clean(cleanup, echo[:96_000], LONG[:96_000])
    for block in blocks(LONG[96_000:110_400]):
        cleanup.played(np.column_stack((block, block)))
    assert gain_db(clean(cleanup, echo[110_400:], LONG[110_400:])[-96_000:], echo[-96_000:]) < -30


def test_steady_noise_falls():
    noise = fan(192_000, 0.02)
    assert gain_db(alone(chain(noise=True), noise)[96_000:], noise) < -9


def test_quiet_and_loud_speakers_end_up_alike():
    quiet, loud = (alone(chain(gain=True), LONG * np.float32(gain))[-len(SPEECH) :] for gain in (0.1, 2))
    assert abs(gain_db(quiet, loud)) < 6


def test_a_broken_sample_does_no_lasting_harm():
    spoilt = SPEECH.copy()
    spoilt[[100, 700, 1300]] = np.nan, np.inf, 1e15
    assert intelligibility(SPEECH, alone(Cleanup(), spoilt)) > 0.95


@pytest.mark.parametrize("level", [0.003, 0.03, 0.2])
@pytest.mark.parametrize("noise", [True, False])
def test_a_fan_does_not_hold_activation_open(level, noise):
    sent = gate(np.concatenate([SPEECH[:96_000], fan(288_000, level)]), chain(gain=True, noise=noise))
    assert sent[:200].any()
    assert not sent[420:].any()


@pytest.mark.parametrize("name", ["novel", "cards", "numbers"])
@pytest.mark.parametrize("loudness", [0.1, 1])
def test_activation_sends_all_of_the_speech_over_a_fan(name, loudness):
    speech = np.pad(clip(name), 96_000) * np.float32(loudness)
    counts = gate(speech + fan(len(speech), rms(clip(name)) * loudness / 6), Cleanup())
    sent = [index - back for index, count in enumerate(counts) for back in range(count)]
    energies = (blocks(speech) ** 2).sum(axis=1)
    assert energies[np.array(sent) - 1].sum() > 0.98 * energies.sum()
    assert not counts[:190].any()
    assert not counts[-100:].any()


def test_pre_roll_hang_and_reset():
    activation, loud = VoiceActivation(), tone(seconds=0.01)

    def feed(block, probability, times):
        return [len(activation.feed(block, probability, THRESHOLD)) for _ in range(times)]

    assert feed(SILENCE, 0, 50) + feed(loud, 1, 4) == [0] * 52 + [PRE_ROLL_BLOCKS, 1]
    assert feed(SILENCE, 0, HANG_BLOCKS + 20) == [1] * HANG_BLOCKS + [0] * 20
    activation.reset()
    assert feed(loud, 1, 3) == [0, 0, 3]
    activation.reset()
    assert feed(SILENCE, 0, 1) == [0]
