"""`Voice` against a real `VoiceServer`, on the simulated clock."""

import json
import math
import random

import numpy as np
import pytest

from engine_voip import (
    Connection,
    DeviceChanged,
    InputError,
    Notice,
    StartedTalking,
    StoppedTalking,
    Target,
    Voice,
    VoiceServer,
)
from engine_voip.base.targets import MAX_CHANNELS
from engine_voip.client.voice import MAX_CLIP_S
from engine_voip.protocol import signals
from engine_voip.testing import Conditions, World
from tests.support.speech import clip, clip_path, intelligibility, rms


def pair(world=None, **settings):
    world = world or World()
    ann = world.join("ann", position=(0, 3))
    bob = world.join("bob", position=(0, 0), record=True, settings=settings)
    world.settle()
    return world, ann, bob


@pytest.mark.parametrize(("yaw", "louder"), [(0, 0), (180, 1)])
def test_speech_is_heard_from_its_side(yaw, louder):
    world, ann, bob = pair()
    bob.controls["yaw"] = yaw
    ann.voice.say(clip("cards"))
    world.run(4.2)
    assert intelligibility(clip("cards"), bob.recording) > 0.95
    assert rms(bob.recording[:, louder]) > 2 * rms(bob.recording[:, 1 - louder])
    talk = [event for event in bob.events if isinstance(event, StartedTalking | StoppedTalking)]
    assert talk == [StartedTalking("ann"), StoppedTalking("ann")]


def test_players_on_different_profiles_hear_each_other_through_a_live_switch():
    world, ann, bob = pair(profile="classic")
    ann.voice.say(clip("novel"))
    world.run(2)
    ann.voice.configure(profile="classic")
    world.run(4)
    assert intelligibility(clip("novel")[:96000], bob.recording) > 0.9
    assert intelligibility(clip("novel")[100000:], bob.recording) > 0.85
    assert world.who_hears("bob") == {"ann"}


def test_loss_is_reported_and_repaired():
    world, ann, bob = pair(World(network={"loss": 0.1, "delay_ms": 20, "duplication": 0.05}))
    ann.voice.say(clip("novel"))
    world.run(5)
    (speaker,) = bob.voice.speakers
    assert 0.08 < speaker.loss < 0.35
    assert speaker.repaired > 2 * speaker.concealed


def test_a_hopeless_listener_takes_no_repair_from_another():
    world, ann, bob = pair()
    cy = world.join("cy", position=(1, 0))
    world.settle()
    bob.down.conditions, cy.down.conditions = Conditions(loss=0.2), Conditions(loss=0.6)
    ann.voice.say(np.tile(clip("novel"), 3))
    world.run(5)
    before = bob.voice.speakers[0].concealed
    world.run(10)
    assert bob.voice.speakers[0].concealed - before < 15


def test_simulated_loss_and_jitter_show_in_the_statistics():
    world, ann, bob = pair(simulate_loss=20, simulate_jitter_ms=80)
    ann.voice.say(clip("novel"))
    world.run(4)
    (speaker,) = bob.voice.speakers
    assert speaker.loss > 0.1
    assert speaker.jitter_ms > 30


def test_volume_and_distance_curve():
    def loudness(prepare):
        world, ann, bob = pair(levelling=False)
        prepare(bob.voice)
        ann.voice.say(clip("cards")[:48000] / 4)
        world.run(1.2)
        return rms(bob.recording)

    plain = loudness(lambda voice: None)
    assert loudness(lambda voice: voice.set_volume("ann", 0.5)) == pytest.approx(plain / 2, rel=0.1)
    assert loudness(lambda voice: voice.set_distance_curve(lambda share: 0.25)) == pytest.approx(plain / 4, rel=0.1)


def test_game_sound_is_ducked_while_the_key_is_held():
    world, _, bob = pair(input_file=clip_path())
    tone = (8000 * np.sin(np.arange(44100) / 10)).astype("<i2")
    bob.voice.raw_samples(tone.tobytes(), 22050, 2, 1)
    world.run(0.6)
    before = rms(bob.recording[-9600:])
    bob.controls["talking"] = True
    world.run(1)
    assert before == pytest.approx(8000 / 32768 / math.sqrt(2), rel=0.05)
    assert rms(bob.recording[-9600:]) == pytest.approx(0.2 * before, rel=0.1)
    assert bob.voice.status.duck == 0.2


def test_choices_hold_from_the_first_packet_after_the_server_restarts():
    allow = "spatial radio groups"
    world, ann, bob = pair(World(allow=allow))
    cy, eve = world.join("cy", position=(90, 0)), world.join("eve", position=(1, 3))
    bob.voice.ignore("eve")
    ann.voice.create_group("plot", password="pw")
    world.settle()
    cy.voice.join_group("plot", "pw")
    for player in (bob, cy):
        player.voice.tune("ops")
    world.settle()
    for player in (ann, eve):
        player.voice.say(clip("novel"))
    world.run(0.5)
    world.server = VoiceServer(clock=world.clock, allow=allow)
    for player, x in (("ann", 0), ("bob", 1), ("cy", 90), ("eve", 2)):
        world.server.add(player, position=(x, 0))
    cy.heard.clear()
    world.run(4)
    assert bob.voice.status.voice_bytes_received == 0
    assert "ann" in cy.heard
    assert cy.voice.standing.groups == (("plot", "normal", True),)
    assert world.who_hears("bob", "radio ops") == {"cy"}


def test_a_lost_server_is_reported_and_the_microphone_stops():
    world, ann, _ = pair()
    ann.voice.say(np.tile(clip("novel"), 2))
    for _ in range(700):
        world.clock.advance(0.01)
        ann.voice.update()
    assert (ann.voice.status.connection, ann.voice.status.sending) == (Connection.RECONNECTING, False)
    assert "stopped answering" in ann.voice.status.reason
    world.run_until(lambda: ann.voice.status.connection is Connection.CONNECTED)


def test_another_protocol_version_is_named():
    voice = Voice(in_process=True)
    voice.update()
    hello, _ = signals.read_signal(signals.FROM_CLIENT, voice.outgoing()[0])
    voice.receive(signals.write_signal(signals.Welcome(99, hello.nonce, 0)))
    voice.update()
    assert [(event.connection, event.code) for event in voice.events()] == [(Connection.FAILED, "wrong_version")]


def test_garbage_is_counted_and_costs_no_speech():
    world, ann, bob = pair()
    noise = random.Random(1)
    ann.voice.say(clip("cards"))
    for _ in range(380):
        bob.voice.receive(noise.randbytes(noise.choice([1, 7, 40, 2000])))
        world.run(0.01)
    assert sum(bob.voice.status.dropped.values()) > 350
    assert intelligibility(clip("cards"), bob.recording) > 0.95


def test_a_bad_wav_is_reported_once_and_listening_goes_on(tmp_path):
    (tmp_path / "in.wav").write_text("no sound")
    world, _, bob = pair(input_file=tmp_path / "in.wav")
    world.run(2)
    (event,) = [event for event in bob.events if isinstance(event, DeviceChanged)]
    assert "in.wav is not a readable WAV" in event.message
    assert world.who_hears("ann") == {"bob"}


def test_a_player_with_no_position_is_told():
    world = World()
    ann = world.join("ann")
    world.run(3)
    assert [event.code for event in ann.events if isinstance(event, Notice)] == ["no_position"]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda voice: voice.update(yaw=math.nan), "yaw"),
        (lambda voice: voice.update(position=(0, math.inf)), "finite"),
        (lambda voice: voice.update(range="scream"), "normal, whisper, shout"),
        (lambda voice: voice.update(target=3), "a target is text"),
        (lambda voice: voice.update(target=Target("bogus")), "Target.direct"),
        (lambda voice: voice.update(target=Target(players=frozenset(["bob"]))), "Target.direct"),
        (lambda voice: voice.update(muffle={"bob": None}), "muffle"),
        (lambda voice: voice.update(muffle=["bob"]), "muffle"),
        (lambda voice: voice.update(muffle={object(): 1}), "player id"),
        (lambda voice: voice.play(np.zeros(9), gain=None), "gain"),
        (lambda voice: voice.set_distance_curve([1, 0]), "function"),
        (lambda voice: voice.set_volume("ann", 9), "from 0 to 4"),
        (lambda voice: voice.ignore(None), "player id"),
        (lambda voice: voice.find("nobody"), "no player"),
        (lambda voice: voice.receive("text"), "bytes"),
        (lambda voice: voice.say("missing.wav"), "missing.wav"),
        (lambda voice: voice.say(np.zeros(MAX_CLIP_S * 1000 + 1), 1000), "600 s at most"),
        (lambda voice: voice.create_group("a", kind="secret"), "normal, open, isolated"),
        (lambda voice: voice.join_group("é" * 25), "at most 24 characters"),
        (lambda voice: voice.join_group("crew", "é" * 65), "at most 64 characters"),
        (lambda voice: [voice.tune(str(n)) for n in range(MAX_CHANNELS + 1)], "16 radio channels"),
    ],
)
def test_a_games_mistake_raises_with_its_cause(mistake, words):
    with pytest.raises(InputError, match=words):
        mistake(Voice(in_process=True))


def test_ignores_volumes_and_devices_are_kept_even_by_two_games_at_once(tmp_path):
    with Voice(state_dir=tmp_path, in_process=True) as one, Voice(state_dir=tmp_path, in_process=True) as two:
        one.ignore(7)
        two.ignore("7")
        two.set_volume("é", 0.5)
        one.configure(input_device="USB", volume=2, target="all")
    again = Voice(state_dir=tmp_path, in_process=True, volume=3)
    assert (again.ignored, again.volume("é")) == ({7, "7"}, 0.5)
    assert (again.settings.input_device, again.settings.volume, again.settings.target) == ("USB", 3, "spatial")


@pytest.mark.parametrize("text", ['{"ignored": [1', json.dumps({"settings": {"volume": 99}}), '{"format": 2}'])
def test_a_broken_preferences_file_is_reported_once_and_left_alone(tmp_path, text):
    (tmp_path / "voice.json").write_text(text)
    with Voice(state_dir=tmp_path, in_process=True) as voice:
        voice.ignore("ann")
    (notice,) = [event for event in voice.events() if isinstance(event, Notice)]
    assert "voice.json" in notice.message
    assert (tmp_path / "voice.json").read_text() == text


def test_the_dead_are_not_heard():
    world = World()
    for name in ("ann", "bob", "cy"):
        world.join(name, position=(0, 0), alive=name == "ann")
    assert world.who_hears("bob") == {"cy"}
    assert world.who_hears("ann") == {"bob", "cy"}
