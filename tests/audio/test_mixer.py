import math
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from engine_voip.audio import BLOCK, RATE, openal
from engine_voip.audio.dynamics import CEILING, Limiter
from engine_voip.audio.mixer import MAX_QUEUED_S, MAX_SOUNDS, MAX_VOICES, Mixer
from engine_voip.base.errors import InputError
from engine_voip.base.targets import Effect, Path, Placement
from tests.support.signals import amplitude_at, gain_db, roughness, tone
from tests.support.speech import CLIPS, clip, intelligibility, locate, rms
from tests.support.system import need_module

LEFT, RIGHT = 0, 1
SPEECH = clip()[: 2 * RATE]
NOISE = np.random.default_rng(1).normal(0, 0.05, RATE // 2).astype(np.float32)
FLAT = Placement()
either_output = pytest.mark.parametrize("headphones", [False, True], ids=["speakers", "headphones"])


def at(x, y=0.0, z=0.0, path=Path.SPATIAL, range_m=25.0, effect=Effect.NONE):
    return Placement(path, (x, y, z), range_m, effect)


def mixer_with(**settings):
    mixer = Mixer()
    mixer.configure(**settings)
    return mixer


def speak(mixer, *voices):
    """Feed each recording to a stream of its own, from 1 up."""
    blocks = []
    for start in range(0, min(map(len, voices)) - BLOCK + 1, BLOCK):
        for stream, voice in enumerate(voices, 1):
            mixer.feed(stream, voice[start : start + BLOCK])
        blocks.append(mixer.render())
    return np.concatenate(blocks)


def listen(mixer, seconds):
    return np.concatenate([mixer.render() for _ in range(round(seconds * 100))])


def heard(placement, samples=SPEECH, muffle=0.0, facing=(0, 0), **settings):
    mixer = mixer_with(**settings)
    mixer.face(*facing)
    mixer.place(1, placement, muffle=muffle)
    return speak(mixer, samples)


def lean_db(stereo):
    """Positive to the left."""
    return gain_db(stereo[:, LEFT], stereo[:, RIGHT] + 1e-9)


def test_openal_comes_from_the_wheel():
    library = openal.load()
    assert ("pyalsoft" if sys.version_info >= (3, 12) else "cyal") in library.path.parts
    assert sys.modules["openal.al_lib"].lib._name == str(library.path)


@either_output
def test_a_flat_voice_reaches_both_ears_unchanged(headphones):
    output = heard(FLAT, headphones=headphones)
    np.testing.assert_allclose(output, np.c_[SPEECH, SPEECH], atol=1e-6)


@either_output
@pytest.mark.parametrize("placement", [at(0), at(0.5), at(5)], ids=str)
def test_a_near_voice_is_clear_prompt_and_at_its_own_level(placement, headphones):
    output = heard(placement, headphones=headphones)
    assert abs(gain_db(output, SPEECH)) < 1.5
    assert 0 <= locate(SPEECH, output) < RATE * 0.003
    assert intelligibility(SPEECH, output) > 0.98


@either_output
@pytest.mark.parametrize(
    ("offset", "yaw", "side"),
    [((0, 5), 0, 1), ((0, -5), 0, -1), ((5, 0), 90, -1), ((5, 0), -90, 1), ((0, 5), 180, -1), ((0, 5), 450, 0)],
)
def test_a_voice_comes_from_its_side(offset, yaw, side, headphones):
    lean = lean_db(heard(at(*offset), NOISE, facing=(yaw, 0), headphones=headphones))
    assert lean * side > 6 if side else abs(lean) < 1


def test_only_headphones_delay_the_far_ear():
    def lag_ms(headphones):
        output = heard(at(5, 2), NOISE, headphones=headphones)
        return locate(output[:, LEFT], output[:, RIGHT]) / 48

    assert lag_ms(False) == 0
    assert 0.1 < lag_ms(True) < 0.8


def test_headphones_tell_ahead_from_behind_and_follow_pitch():
    ahead = heard(at(5), NOISE, headphones=True)
    assert gain_db(heard(at(-5), NOISE, headphones=True) - ahead, ahead) > -10
    assert gain_db(heard(at(0, 0, 5), NOISE, headphones=True) - ahead, ahead) > -10
    assert gain_db(heard(at(0, 0, 5), NOISE, facing=(0, 90), headphones=True) - ahead, ahead) < -40


@pytest.mark.parametrize("range_m", [10, 25, 50])
@pytest.mark.parametrize(("share", "gain"), [(0.4, 1), (0.7, 0.5), (0.94, 0.1), (1, 0), (3, 0)])
def test_volume_is_full_to_two_fifths_of_the_range_and_zero_at_it(range_m, share, gain):
    full = rms(heard(at(3, range_m=range_m), NOISE))
    assert rms(heard(at(share * range_m, range_m=range_m), NOISE)) / full == pytest.approx(gain, abs=0.03)


def test_a_voice_with_no_range_is_placed_and_never_fades():
    output = heard(at(0, 900, range_m=0), NOISE)
    assert gain_db(output, NOISE) > -2
    assert lean_db(output) > 10


def test_the_distance_curve_can_be_replaced_and_restored():
    mixer = Mixer()
    mixer.place(1, at(5))
    full = rms(speak(mixer, NOISE))
    mixer.set_curve([0.5, 0.0])
    speak(mixer, NOISE)
    assert rms(speak(mixer, NOISE)) / full == pytest.approx(0.4, abs=0.01)
    mixer.set_curve(None)
    speak(mixer, NOISE)
    assert rms(speak(mixer, NOISE)) / full == pytest.approx(1, abs=0.01)


def test_a_wall_takes_more_treble_than_bass_and_spares_flat_voices():
    chord = tone(200, 0.5) + tone(3000, 0.5)
    outputs = [heard(at(5), chord, muffle)[:, LEFT] for muffle in (0, 0.5, 1)]
    bass, treble = ([amplitude_at(output, hertz) for output in outputs] for hertz in (200, 3000))
    assert treble[0] > 2 * treble[1] > 4 * treble[2]
    assert bass[0] > bass[2] > 0.4 * bass[0]
    for flat in FLAT, Placement(Path.RADIO):
        np.testing.assert_array_equal(heard(flat, chord, muffle=1.0), heard(flat, chord))
    for zone in at(5, effect=Effect.MUFFLED), Placement(effect=Effect.MUFFLED):
        assert amplitude_at(heard(zone, chord)[:, LEFT], 3000) < treble[1]


@either_output
def test_a_cave_rings_on_and_then_falls_silent(headphones):
    def after_the_voice(effect):
        mixer = mixer_with(headphones=headphones)
        mixer.place(1, at(5, effect=effect))
        speak(mixer, NOISE)
        return listen(mixer, 3.5)

    cave, open_air = after_the_voice(Effect.CAVE), after_the_voice(Effect.NONE)
    assert -30 < gain_db(cave[RATE // 10 : RATE // 2], NOISE) < -6
    assert not open_air[RATE // 10 :].any()
    assert not cave[-RATE // 10 :].any()
    wet, dry = (heard(at(5, effect=effect), headphones=headphones) for effect in (Effect.CAVE, Effect.NONE))
    assert -10 < gain_db(wet - dry, dry) < -3  # Plain to hear under speech, which it must not drown.
    assert intelligibility(SPEECH, wet) > 0.75


@pytest.mark.parametrize("placement", [Placement(Path.RADIO), at(0, 5, effect=Effect.RADIO)], ids=["channel", "zone"])
def test_radio_is_band_limited_and_still_clear(placement):
    output = heard(placement, sum(tone(hertz, 0.5, 0.05) for hertz in (100, 1000, 9000)))[:, LEFT]
    assert max(amplitude_at(output, 100), amplitude_at(output, 9000)) < 0.1 * amplitude_at(output, 1000)
    assert (lean_db(heard(placement)) > 10) == (placement.offset is not None)
    assert intelligibility(SPEECH, heard(placement)) > 0.9


@either_output
@pytest.mark.parametrize("direction", [(1, 0), (0, 1), (-1, 0)], ids=["ahead", "left", "behind"])
def test_radio_in_earshot_has_no_quiet_band(direction, headphones):
    def blend(distance):
        placement = at(distance * direction[0], distance * direction[1], path=Path.RADIO)
        return heard(placement, SPEECH[:RATE], headphones=headphones)

    levels = [gain_db(blend(distance), SPEECH[:RATE]) for distance in range(4, 29, 3)]
    ends = levels[0], levels[-1]
    assert min(ends) - 1.5 < min(levels) <= max(levels) < max(ends) + 1.5
    np.testing.assert_allclose(blend(25), heard(Placement(Path.RADIO), SPEECH[:RATE]), atol=1e-5)
    np.testing.assert_allclose(
        blend(4), heard(at(4 * direction[0], 4 * direction[1]), SPEECH[:RATE], headphones=headphones), atol=1e-5
    )


def test_radio_takes_over_behind_a_wall():
    assert gain_db(heard(at(5, path=Path.RADIO), muffle=1.0), heard(Placement(Path.RADIO))) > -1.5


def test_volumes_multiply_and_touch_only_their_own_sound():
    mixer = mixer_with(volume=0.5, game_volume=0.25)
    mixer.place(1, FLAT, volume=3.0)
    mixer.play(tone(2000), RATE)
    output = speak(mixer, tone(300), tone(900))[:, LEFT]
    assert [amplitude_at(output, hertz) / 0.2 for hertz in (300, 900, 2000)] == pytest.approx([1.5, 0.5, 0.25], 0.01)


def test_levelling_brings_a_quiet_and_a_loud_player_together():
    speech = np.tile(clip(), 2) / rms(clip())
    quiet, loud = (heard(FLAT, speech * level, levelling=True)[-len(clip()) :] for level in (0.015, 0.2))
    assert 0 < gain_db(loud, quiet) < 10  # They began 22 dB apart.


def test_levelling_does_not_raise_a_hiss():
    hiss = np.tile(NOISE, 8) / 20
    assert gain_db(heard(FLAT, hiss, levelling=True), hiss) == pytest.approx(0, abs=0.01)


@pytest.mark.system
@pytest.mark.parametrize("name", CLIPS)
@pytest.mark.parametrize("level", [0.03, 0.07, 0.12])
def test_levelling_keeps_the_quality_of_clean_speech(name, level):
    pesq = need_module("pesq").pesq
    speech = clip(name) / rms(clip(name)) * level
    output = heard(FLAT, speech, levelling=True)[:, LEFT]
    assert pesq(16000, speech[: len(output) : 3], output[::3], "nb") > 4.4


@either_output
def test_sixteen_loud_voices_do_not_clip_and_the_limiter_lets_go(headphones):
    mixer = mixer_with(headphones=headphones)
    for stream in range(1, 17):
        mixer.place(stream, at(3, stream - 8))
    loud = SPEECH / np.abs(SPEECH).max()
    output = speak(mixer, *(np.roll(loud, 5000 * n) for n in range(16)))
    assert 0.9 < np.abs(output).max() <= CEILING + 1e-5
    assert np.mean(np.abs(output) > CEILING - 1e-3) < 0.002  # Clipping would leave flat tops.
    mixer.place(1, FLAT)
    assert gain_db(speak(mixer, tone(seconds=3))[-RATE:], tone()) == pytest.approx(0, abs=0.01)


def test_the_limiter_adds_no_harmonics_to_a_steady_overload():
    output = heard(FLAT, tone(500, amplitude=3))[RATE // 2 :, LEFT]
    assert amplitude_at(output, 1500) < 0.001 < 0.9 < amplitude_at(output, 500)


def test_the_limiter_takes_mono_of_any_length():
    loud = SPEECH[:-7] * 20
    Limiter().process(loud)
    assert 0.9 < np.abs(loud).max() <= CEILING + 1e-5


def test_game_sound_ducks_under_speech_and_the_talk_key_then_returns():
    mixer = mixer_with(duck_gain=0.5)
    mixer.play(tone(5000, 8), RATE)

    def music(output):
        return amplitude_at(output[-RATE // 5 :, LEFT], 5000) / 0.2

    assert music(listen(mixer, 0.5)) == pytest.approx(1, abs=0.01)
    assert music(speak(mixer, tone(300))) == pytest.approx(0.5, abs=0.01)
    assert music(listen(mixer, 1.5)) == pytest.approx(1, abs=0.01)
    mixer.place(1, at(30))
    assert music(speak(mixer, tone(300))) == pytest.approx(1, abs=0.01), "an inaudible voice must not duck"
    mixer.capture_duck = 0.2
    assert music(listen(mixer, 0.5)) == pytest.approx(0.2, abs=0.01)


CHANGES = {
    "volume": lambda mixer: mixer.place(1, at(3, 4), volume=0.0),
    "all volumes": lambda mixer: mixer.configure(volume=2.0, game_volume=0.0),
    "side": lambda mixer: mixer.place(1, at(3, -4)),
    "distance": lambda mixer: mixer.place(1, at(20, 4)),
    "to flat": lambda mixer: mixer.place(1, FLAT),
    "to radio": lambda mixer: mixer.place(1, Placement(Path.RADIO)),
    "radio zone": lambda mixer: mixer.place(1, at(3, 4, effect=Effect.RADIO)),
    "wall": lambda mixer: mixer.place(1, at(3, 4), muffle=1.0),
    "cave": lambda mixer: mixer.place(1, at(3, 4, effect=Effect.CAVE)),
    "turn": lambda mixer: mixer.face(170),
    "headphones": lambda mixer: mixer.configure(headphones=True),
    "curve": lambda mixer: mixer.set_curve([0, 0]),
    "duck": lambda mixer: mixer.configure(duck_gain=0.0),
    "talk key": lambda mixer: setattr(mixer, "capture_duck", 0.0),
}


@pytest.mark.parametrize("change", CHANGES)
def test_every_change_is_ramped(change):
    wave = np.roll(tone(100, 0.5), -120)  # At its peak where blocks meet, so that a step there would show.
    mixer = Mixer()
    mixer.place(1, at(3, 4))
    mixer.play(np.tile(wave, 2), RATE)
    before = speak(mixer, wave)[-RATE // 10 :]
    CHANGES[change](mixer)
    after = speak(mixer, wave)
    assert rms(after[-RATE // 10 :] - before) > 0.01, "the change must be audible"
    assert roughness(np.concatenate((before, after))) < 0.01


def test_a_voice_that_is_cut_off_does_not_click():
    mixer = Mixer()
    before = speak(mixer, np.roll(tone(100, 0.2), -120))
    mixer.release(1)
    assert roughness(np.concatenate((before, listen(mixer, 0.1)))) < 0.01


def test_coarse_offsets_are_heard_as_smooth_motion():
    mixer, levels = Mixer(), []
    for metres in range(10, 24, 2):
        mixer.place(1, at(metres))
        levels += [rms(block) for block in speak(mixer, tone(1000, 0.1)).reshape(-1, BLOCK, 2)]
    steps = -np.diff(levels) / levels[0]
    assert steps.min() > -1e-4
    assert steps.max() < 0.03  # One step of 2 m is 0.13.


def test_a_new_spurt_starts_where_the_speaker_now_is():
    mixer = Mixer()
    mixer.place(1, at(0, 5))
    speak(mixer, NOISE)
    listen(mixer, 0.1)
    mixer.place(1, at(0, -5))
    assert lean_db(speak(mixer, NOISE)[:BLOCK]) < -10


def test_a_released_stream_leaves_nothing_to_the_next():
    mixer = Mixer()
    mixer.place(1, at(0, 5), volume=0.1, muffle=1.0)
    speak(mixer, NOISE)
    mixer.release(1)
    listen(mixer, 0.05)
    np.testing.assert_allclose(speak(mixer, NOISE), np.c_[NOISE, NOISE], atol=1e-6)


def pcm(samples, width):
    whole = np.rint(samples.astype(float) * 2 ** (8 * width - 1)).astype("<i4") + (128 if width == 1 else 0)
    return whole.reshape(-1, 1).view(np.uint8)[:, :width].tobytes()


@pytest.mark.parametrize("rate", [8000, 11025, 44100, 48000, 96000])
@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_raw_samples_on_stream_0_keep_their_pitch_length_and_stereo(rate, width):
    mixer = mixer_with(headphones=width == 2)
    music = np.c_[tone(440, 0.2, 0.5, rate), tone(1000, 0.2, 0.25, rate)]
    mixer.S_RawSamples(0, len(music), rate, width, 2, pcm(music, width))
    output = listen(mixer, 0.3)
    found = [amplitude_at(output[: RATE // 5, side], hertz) for side in (LEFT, RIGHT) for hertz in (440, 1000)]
    assert found == pytest.approx([0.5, 0, 0, 0.25], abs=0.005)
    assert np.flatnonzero(np.abs(output[:, LEFT]) > 0.05)[-1] == pytest.approx(RATE / 5, abs=10)


@pytest.mark.parametrize("channels", [1, 2, 6])
def test_raw_samples_on_a_voice_stream_are_placed(channels):
    mixer = Mixer()
    mixer.place(7, at(0, -5))
    speech = clip(rate=8000)[:16000]
    mixer.S_RawSamples(7, len(speech), 8000, 2, channels, pcm(np.repeat(speech, channels), 2), volume=0.5)
    output = listen(mixer, 2)
    assert lean_db(output) < -10
    assert gain_db(output, speech) == pytest.approx(-6, abs=1.5)
    assert intelligibility(SPEECH, output) > 0.95


@pytest.mark.parametrize("rate", [8000, 44100, 48000])
def test_music_sent_just_in_time_has_no_seams(rate):
    mixer, blocks = Mixer(), []
    for piece in tone(100, 1, rate=rate).reshape(100, -1):
        mixer.S_RawSamples(0, len(piece), rate, 4, 1, piece)
        blocks.append(mixer.render())
    assert roughness(np.concatenate(blocks)[3 * BLOCK :]) < 0.001


def test_pieces_at_different_rates_play_in_order():
    mixer = Mixer()
    for hertz, rate in (300, 8000), (700, 48000), (1100, 22050):
        mixer.S_RawSamples(0, None, rate, 2, 1, pcm(tone(hertz, 0.2, rate=rate), 2))
    thirds = listen(mixer, 0.6)[:, LEFT].reshape(3, -1)
    assert list(map(amplitude_at, thirds, (300, 700, 1100))) == pytest.approx([0.2] * 3, abs=0.005)


def test_game_sounds_overlap_music_and_can_be_placed():
    mixer = mixer_with(volume=0.0, game_volume=0.5)
    mixer.S_RawSamples(0, None, RATE, 2, 1, pcm(tone(300), 2))
    mixer.play(tone(700, rate=22050), 22050, gain=0.5)
    mixer.play(tone(1500), RATE, offset=(0, -4, 0))
    mixer.play(tone(2500), RATE, offset=(0, 60, 0))
    left, right = listen(mixer, 1).T
    assert [amplitude_at(left, hertz) for hertz in (300, 700, 1500, 2500)] == pytest.approx([0.1, 0.05, 0, 0], abs=3e-3)
    assert amplitude_at(right, 1500) > 0.1
    assert not listen(mixer, 0.2)[RATE // 10 :].any()


def test_past_the_limit_on_sounds_the_oldest_gives_way():
    mixer = Mixer()
    for number in range(MAX_SOUNDS + 1):
        mixer.play(tone(200 + 100 * number, 0.2, 0.01), RATE, offset=(1, 0, 0))
    output = listen(mixer, 0.2)[:, LEFT]
    assert amplitude_at(output, 200) < 1e-4 < 0.008 < amplitude_at(output, 300)


def test_limits_on_voices_and_queued_sound():
    mixer = Mixer()
    for stream in range(1, MAX_VOICES + 1):
        mixer.place(stream, at(1))
    assert gain_db(speak(mixer, *[NOISE / MAX_VOICES] * MAX_VOICES), NOISE) == pytest.approx(0, abs=1)
    with pytest.raises(InputError, match="128 voices"):
        mixer.place(MAX_VOICES + 1, FLAT)
    mixer.release(1)
    mixer.place(MAX_VOICES + 1, FLAT)
    mixer.S_RawSamples(0, None, 1000, 1, 1, bytes(1000 * MAX_QUEUED_S))
    with pytest.raises(InputError, match="600 s"):
        mixer.S_RawSamples(0, None, 1000, 1, 1, bytes(1))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.S_RawSamples(0, 3, RATE, 2, 1, bytes(4)), "holds 2 samples"),
        (lambda m: m.S_RawSamples(0, -1, RATE, 2, 1, bytes(4)), "-1 frames"),
        (lambda m: m.S_RawSamples(0, None, RATE, 2, 2, bytes(6)), "holds 3 samples"),
        (lambda m: m.S_RawSamples(0, 1, RATE, 2, 1, bytes(3)), "3 bytes"),
        (lambda m: m.S_RawSamples(0, 1, 0, 2, 1, bytes(2)), "sample rate"),
        (lambda m: m.S_RawSamples(0, 1, RATE, 16, 1, bytes(2)), "bytes wide"),
        (lambda m: m.S_RawSamples(0, 1, RATE, 2, 33, bytes(66)), "channels"),
        (lambda m: m.S_RawSamples(-1, 1, RATE, 2, 1, bytes(2)), "streams 1 and up"),
        (lambda m: m.play(np.array([0.1, math.nan]), RATE), "nan"),
        (lambda m: m.play(np.array([0.0, 20000.0]), RATE), "from -1 to 1"),
        (lambda m: m.play(np.zeros((2, 4800)), RATE), "shaped"),
        (lambda m: m.play(tone(), RATE, gain=math.inf), "gain"),
        (lambda m: m.play(tone(), RATE, offset=(math.nan, 0, 0)), "finite"),
        (lambda m: m.face(math.nan), "finite"),
        (lambda m: m.set_curve([1]), "two gains"),
        (lambda m: m.set_curve([1, -1]), "gain"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, cause):
    mixer = Mixer()
    with pytest.raises(InputError, match=cause):
        call(mixer)
    mixer.place(1, at(5))
    np.testing.assert_array_equal(speak(mixer, NOISE), heard(at(5), NOISE))


def test_mixers_on_several_threads_do_not_disturb_each_other():
    def walk(side):
        mixer, blocks = mixer_with(headphones=side > 0), []
        for step in range(50):
            mixer.place(1, at(step / 5, side))
            blocks.append(speak(mixer, NOISE[:BLOCK]))
        mixer.close()
        assert not mixer.render().any()
        return np.concatenate(blocks)

    sides = [-4, -1, 1, 4] * 3
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_array_equal(list(threads.map(walk, sides)), list(map(walk, sides)))
