"""Speech goes only to those for whom it was meant, while groups, targets and connections change under it."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

from engine_voip import Notice, Voice, VoiceServer
from engine_voip.client.membership import MAX_WAITING, PATIENCE_S
from engine_voip.testing import World
from tests.support.speech import clip_path

ALLOW = "spatial team direct groups"
RAW = {"echo_cancellation": False, "noise_suppression": False, "gain_control": False}
TONE = 0.3 * np.sin(np.arange(24000) / 30)
PLACES = {"ann": (0, 0), "eve": (2, 0), "cy": (90, 0)}


def scene(network=None, **settings):
    """Ann has a microphone. Eve stands beside her, and Cy, her teammate, is far off in the group 'Plot'."""
    world = World(allow=ALLOW, network=network)
    ann = world.join("ann", position=PLACES["ann"], team=1, settings={"input_file": clip_path(), **RAW, **settings})
    eve, cy = world.join("eve", position=PLACES["eve"]), world.join("cy", position=PLACES["cy"], team=1)
    cy.voice.create_group("Plot", password="pw")
    world.run_until(lambda: cy.voice.standing.group and ann.voice.standing.groups and eve.voice.standing.groups)
    return world, ann, eve, cy


def restart(world, allow=ALLOW, players=PLACES):
    world.server = VoiceServer(clock=world.clock, allow=allow)
    for player in PLACES:
        world.server.add(player, position=PLACES[player])
        if player not in players:
            world.players[player].voice.leave_group()


def lose_for(world, link, seconds):
    usual, link.conditions = link.conditions, replace(link.conditions, loss=1)
    world.run(seconds)
    link.conditions = usual


def got(player):
    return player.voice.status.voice_bytes_received


def test_speech_waits_for_a_join_whose_request_was_lost():
    world, ann, eve, cy = scene()
    ann.voice.join_group("plot", "pw")
    ann.controls["talking"] = True
    lose_for(world, ann.up, 0.02)
    world.run(1)
    assert (got(eve), set(cy.heard)) == (0, {"ann"})


def test_speech_waits_for_a_leave_whose_request_was_lost():
    world, ann, eve, cy = scene()
    ann.voice.join_group("plot", "pw")
    world.settle()
    ann.voice.leave_group()
    ann.controls["talking"] = True
    lose_for(world, ann.up, 0.02)
    world.run(1)
    assert (got(cy), set(eve.heard)) == (0, {"ann"})


def test_a_sentence_meant_for_a_group_that_refused_is_not_made_public():
    world, ann, eve, _ = scene({"delay_ms": 30})
    ann.voice.join_group("plot", "wrong")
    ann.controls["talking"] = True
    world.run(2)
    assert (got(eve), ann.voice.status.sending) == (0, False)
    assert [event.code for event in ann.events if isinstance(event, Notice)] == ["wrong_password", "withheld"]
    ann.controls["talking"] = False
    world.run(0.02)
    ann.controls["talking"] = True
    world.run(0.5)
    assert "ann" in eve.heard


def test_voice_activation_resumes_after_a_refusal_only_once_the_player_pauses(tmp_path):
    speech = soundfile.read(clip_path())[0]
    rate = soundfile.info(clip_path()).samplerate
    soundfile.write(tmp_path / "in.wav", np.pad(speech[: 2 * rate], (0, 2 * rate)), rate)
    world, ann, eve, _ = scene(voice_activation=True, muted=True, input_file=tmp_path / "in.wav")
    world.run(0.5)
    ann.voice.configure(muted=False)
    ann.voice.join_group("plot", "wrong")
    world.run(3)
    assert got(eve) == 0
    world.run_until(lambda: "ann" in eve.heard, 3)


@pytest.mark.parametrize("password", ["pw", "wrong"])
def test_a_clip_waits_for_a_join_and_goes_with_a_refusal(password):
    world, ann, eve, cy = scene({"delay_ms": 300})
    ann.voice.join_group("plot", password)
    ann.voice.say(TONE)
    world.run(2)
    assert (got(eve), "ann" in cy.heard, ann.voice.status.saying) == (0, password == "pw", False)


@pytest.mark.parametrize("profile", ["classic", "modern"])
def test_the_end_of_a_groups_talk_does_not_follow_the_player_out(profile):
    world, ann, eve, cy = scene({"jitter_ms": 60}, profile=profile)
    ann.voice.join_group("plot", "pw")
    ann.controls["talking"] = True
    world.run(1.1)
    ann.controls["talking"] = False
    ann.voice.leave_group()
    world.run(1)
    assert (got(eve), set(cy.heard), ann.voice.standing.group) == (0, {"ann"}, "")


def test_a_request_outlives_the_session_in_which_it_was_made():
    world, ann, *_ = scene()
    ann.voice.join_group("plot", "pw")
    lose_for(world, ann.up, 0.02)
    ann.voice.reset()
    world.run(1)
    assert ann.voice.standing.group == "Plot"


def test_of_too_many_requests_the_last_still_counts():
    world, ann, *_ = scene(capture=False)
    for number in range(2 * MAX_WAITING):
        ann.voice.join_group(str(number))
    ann.voice.join_group("plot", "pw")
    world.run_until(lambda: ann.voice.standing.group == "Plot")
    assert world.server.dropped["no_such_group"] == MAX_WAITING - 1


def test_a_join_that_the_game_undoes_unseen_does_not_silence_the_player_for_good():
    world, ann, *_ = scene(capture=False)
    outgoing = world.server.outgoing
    world.server.outgoing = lambda: world.server.set_group("ann", None) or outgoing()
    ann.voice.join_group("plot", "pw")
    world.run(PATIENCE_S + 0.1)
    assert world.who_hears("ann") == {"eve"}


def test_a_group_typed_in_another_case_comes_back_with_its_password():
    world, ann, *_ = scene()
    ann.voice.join_group("PLOT", "pw")
    world.settle()
    restart(world, players={"ann"})
    ann.voice.reset()
    world.run(0.5)
    assert world.server.groups() == [("Plot", "normal", True)]


def test_a_group_that_cannot_be_regained_does_not_leave_the_player_talking_in_public():
    world, ann, eve, _ = scene()
    ann.voice.join_group("plot", "pw")
    world.settle()
    ann.controls["talking"] = True
    world.run(0.2)
    restart(world, allow="spatial")
    world.run(3)
    assert (got(eve), ann.voice.status.connection, ann.voice.status.sending) == (0, "connected", False)


def test_a_group_that_the_game_gave_is_the_games_to_give_again():
    world, ann, *_ = scene()
    for squad in ("red", "blue"):
        restart(world)
        world.server.create_group("red")
        world.server.create_group("blue")
        world.server.set_group("ann", squad)
        ann.voice.reset()
        world.run(0.2)
        assert ann.voice.standing.group == squad


def test_voice_activation_follows_the_target_setting_while_the_game_is_stalled():
    """The audio process of a relay's client runs on by itself, which stepping its engine stands for."""
    world, ann, eve, _ = scene(voice_activation=True, target="team")
    world.run_until(lambda: ann.voice.status.sending)
    ann.voice.configure(target="none")
    ann.voice.update = lambda: ann.voice._mirror.exchange(work=True)
    world.run(0.1)
    sent = ann.voice.status.voice_bytes_sent
    world.run(1)
    assert (ann.voice.status.voice_bytes_sent, got(eve)) == (sent, 0)


def test_voice_activation_sends_nothing_before_the_first_update():
    world = World()
    settings = {"input_file": clip_path(), "voice_activation": True, "target": "team", **RAW}
    ann, eve = world.join("ann", position=(0, 0), settings=settings), world.join("eve", position=(1, 0))
    ann.voice.update = lambda: ann.voice._mirror.exchange(work=True)
    world.run(1.5)
    assert (ann.voice.status.connection, got(eve)) == ("connected", 0)


def test_a_clip_that_replaces_another_starts_with_its_own_target():
    world, ann, eve, cy = scene()
    eve.voice.configure(decoded_audio=True)
    ann.voice.say(np.zeros(48000))
    world.run(0.2)
    ann.voice.stop_saying()
    ann.voice.say(TONE)
    ann.controls["target"] = "team"
    world.clock.advance(0.05)
    world.run(1)
    heard = np.frombuffer(b"".join(getattr(event, "samples", b"") for event in eve.events), np.float32)
    assert (np.abs(heard).max() < 0.02, set(cy.heard)) == (True, {"ann"})


def test_a_numbered_target_does_not_pass_to_another_player_with_a_new_connection():
    world = World(allow=ALLOW)
    ann = world.join("ann", number=0, settings={"target": "1"})
    world.join("bob", number=1)
    assert world.who_hears("ann") == {"bob"}
    world.leave("bob")
    world.join("eve", number=1)
    world.settle()
    ann.voice.reset()
    assert world.who_hears("ann") == set()


def test_clips_cannot_pile_up_without_limit():
    voice = Voice(in_process=True)
    for _ in range(2):
        voice.say(np.zeros(400_000), 1000)
    voice.update()
    assert [event.code for event in voice.events() if isinstance(event, Notice)] == ["stream_full"]


@pytest.mark.parametrize(("target", "notices"), [("crosshair", 2), ("7", 2), ("1", 1), ("none", 0)])
def test_a_whisper_to_nobody_says_so_at_each_press(target, notices):
    world, ann, *_ = scene(target=target)
    world.settle()
    for talking in (True, False, True):
        ann.controls["talking"] = talking
        world.run(0.3)
        if "eve" in world.players:
            world.leave("eve")
    assert [event.code for event in ann.events if isinstance(event, Notice)] == ["no_target"] * notices


def test_a_closed_voice_is_never_left_saying():
    with Voice(in_process=True) as voice:
        pass
    voice.say(TONE)
    assert not voice.status.saying
