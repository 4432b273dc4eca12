"""What leaves the microphone, judged by what a listener's decoder gives."""

import numpy as np
import pytest
import soundfile

from engine_voip import Audio, Notice
from engine_voip.testing import World
from tests.support.speech import clip, clip_path, intelligibility, rms

RATE = 48000
RAW = {"echo_cancellation": False, "noise_suppression": False, "gain_control": False}
ALLOW = "spatial team direct radio groups"


def decoded(player):
    pieces = [event.samples for event in player.events if isinstance(event, Audio)]
    return np.frombuffer(b"".join(pieces), np.float32)


@pytest.fixture
def scene(tmp_path):
    """Ann's microphone is silent, apart from a loud buzz in the given spans. Bob is near; Cy is a far teammate."""

    def make(*spans, microphone=None, **settings):
        time = np.arange(8 * RATE) / RATE
        buzz = 0.4 * np.sin(2 * np.pi * (200 * time + 20 * np.sin(2 * np.pi * 5 * time)))
        soundfile.write(tmp_path / "in.wav", buzz * sum((a <= time) & (time < b) for a, b in spans), RATE)
        world = World(allow=ALLOW)
        settings["input_file"] = microphone or tmp_path / "in.wav"
        ann = world.join("ann", position=(0, 0), team=1, settings=settings)
        bob = world.join("bob", position=(2, 0), settings={"decoded_audio": True})
        cy = world.join("cy", position=(90, 0), team=1, settings={"decoded_audio": True})
        world.run(0.01)  # The microphone opens: time zero.
        return world, ann, bob, cy

    return make


PROFILES = pytest.mark.parametrize("profile", ["modern", "classic"])
CHAINS = pytest.mark.parametrize("chain", [RAW, {"noise_suppression": False}], ids=["raw", "cleaned"])


@PROFILES
@CHAINS
def test_nothing_from_before_the_press_or_after_the_tail(scene, profile, chain):
    world, ann, bob, _ = scene((0, 1), (2.14, 4), profile=profile, **chain)
    world.run(1)
    assert ann.voice.status.voice_bytes_sent == 0
    ann.controls["talking"] = True
    world.run(1)
    ann.controls["talking"] = False
    world.run(1.5)
    assert len(decoded(bob)) > RATE
    assert np.abs(decoded(bob)).max() < 0.04
    assert not ann.voice.status.sending


@PROFILES
def test_the_last_word_is_whole(scene, profile):
    world, ann, bob, _ = scene((1.9, 2.1), profile=profile, **RAW)
    world.run(1)
    ann.controls["talking"] = True
    world.run(1)
    ann.controls["talking"] = False
    world.run(1)
    assert np.sum(np.square(decoded(bob))) / RATE / 0.08 == pytest.approx(0.2, abs=0.04)


@PROFILES
@CHAINS
@pytest.mark.parametrize("still_talking", [True, False])
def test_team_talk_never_spills_into_the_open(scene, profile, chain, still_talking):
    world, ann, bob, cy = scene((0, 2 if still_talking else 2.12), profile=profile, **chain)
    ann.controls = {"talking": True, "target": "team"}
    world.run(2)
    ann.controls = {"talking": still_talking}
    world.run(1)
    assert rms(decoded(cy)) > 0.05
    assert (len(decoded(bob)) > 0) == still_talking
    assert np.abs(decoded(bob)).max(initial=0) < 0.04


def test_the_key_lapses_when_the_game_stalls(scene):
    world, ann, bob, _ = scene((1.1, 8), **RAW)
    ann.controls["talking"] = True
    world.run(0.1)
    world.clock.advance(2.5)
    ann.controls["talking"] = False
    world.run(1)
    assert np.abs(decoded(bob)).max(initial=0) < 0.04


@pytest.mark.parametrize("change", [{"muted": True}, {"deafened": True}, {"enabled": False}, {"capture": False}])
def test_mute_discards_what_was_not_sent_yet(scene, change):
    world, ann, bob, _ = scene((1.1, 8), profile="classic", **RAW)
    world.run(1)
    ann.controls["talking"] = True
    world.run(0.2)
    ann.voice.configure(**change)
    world.run(1)
    assert len(decoded(bob)) == 0
    assert not ann.voice.status.sending
    assert bool(ann.voice.status.microphone) == ("muted" in change or "deafened" in change)
    ann.voice.configure(**{name: not value for name, value in change.items()})
    world.run(1)
    assert rms(decoded(bob)) > 0.1


def test_voice_activation_sends_speech_and_not_silence(scene, tmp_path):
    soundfile.write(tmp_path / "speech.wav", np.pad(clip("novel"), (2 * RATE, 4 * RATE)), RATE)
    world, ann, bob, _ = scene((0, 0), microphone=tmp_path / "speech.wav", voice_activation=True)
    world.run(1.9)
    assert ann.voice.status.voice_bytes_sent == 0
    world.run(3)
    assert ann.voice.status.sending
    assert ann.voice.status.duck == 1
    world.run(4.5)
    assert not ann.voice.status.sending
    assert intelligibility(clip("novel"), decoded(bob)) > 0.9


def test_a_refused_target_sends_nothing_and_says_why_once(scene):
    world, ann, *_ = scene((0, 8))
    world.settle()
    ann.controls = {"talking": True, "target": "global"}
    world.run(1)
    assert ann.voice.status.voice_bytes_sent == 0
    assert [event.code for event in ann.events if isinstance(event, Notice)] == ["forbidden"]


def test_a_whisper_stays_with_the_player_first_in_the_crosshair(scene):
    world, ann, bob, cy = scene((0, 8), target="crosshair", **RAW)
    ann.controls = {"talking": True, "crosshair": "cy"}
    world.run(0.5)
    ann.controls["crosshair"] = "bob"
    world.run(0.5)
    assert (set(bob.heard), set(cy.heard)) == (set(), {"ann"})
    ann.controls["talking"] = False
    world.run(0.5)
    ann.controls["talking"] = True
    world.run(0.5)
    assert set(bob.heard) == {"ann"}


def test_a_numbered_target_does_not_pass_to_the_slots_next_holder():
    world = World(allow=ALLOW)
    ann = world.join("ann", position=(0, 0), number=0, settings={"target": "1"})
    world.join("bob", position=(0, 0), number=1)
    assert world.who_hears("ann") == {"bob"}
    world.leave("bob")
    world.join("eve", position=(0, 0), number=1)
    assert world.who_hears("ann") == set()
    ann.voice.configure(target="1")
    assert world.who_hears("ann") == {"eve"}


def test_a_clip_waits_for_the_server_and_arrives_whole():
    world = World(network={"delay_ms": 150})
    bob = world.join("bob", position=(1, 0), settings={"decoded_audio": True})
    world.settle()
    bot = world.join("bot", position=(0, 0))
    bot.voice.say(clip_path("cards"))
    assert bot.voice.status.saying
    world.run_until(lambda: not bot.voice.status.saying)
    world.run(1)
    assert intelligibility(clip("cards"), decoded(bob)) > 0.95


def test_sound_that_is_only_recorded_takes_nothing_from_the_microphone():
    world = World()
    ann = world.join("ann", position=(0, 0), record=True, settings={"input_file": clip_path("novel")})
    bob = world.join("bob", position=(1, 0), settings={"decoded_audio": True})
    ann.controls["talking"] = True
    bob.voice.say(np.tile(clip("cards"), 2))
    world.run(5.5)
    assert intelligibility(clip("novel"), decoded(bob)) > 0.95
