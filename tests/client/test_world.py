"""`World`, as a game's own tests use it."""

import pytest

from engine_voip import InputError, UnknownPlayerError
from engine_voip.testing import World
from tests.support.speech import clip_path


@pytest.mark.parametrize("profile", ["classic", "modern"])
def test_loss_does_not_pass_for_a_rule(profile):
    for seed in range(12):
        world = World(network={"loss": 0.3, "burst": 4, "delay_ms": 30}, seed=seed)
        world.join("ann", position=(0, 0), settings={"profile": profile})
        world.join("bob", position=(1, 0))
        assert world.who_hears("ann") == {"bob"}


def test_the_cap_can_be_tested_while_others_talk_on():
    world = World(max_voices=1)
    world.join("ann", position=(20, 0))
    world.join("bob", position=(0, 0))
    raw = {"echo_cancellation": False, "noise_suppression": False, "gain_control": False}
    world.join("cy", position=(1, 0), settings={"input_file": clip_path(), **raw}).controls["talking"] = True
    world.run(0.3)
    assert world.who_hears("ann") == {"cy"}


def test_a_player_with_voice_off_is_heard_by_nobody():
    world = World()
    world.join("ann", position=(0, 0), settings={"enabled": False})
    world.join("bob", position=(0, 0))
    assert world.who_hears("ann") == set()


def test_a_mistake_is_named_and_changes_nothing():
    world = World()
    with pytest.raises(InputError, match="volum"):
        world.join("ann", settings={"volum": 1})
    ann = world.join("ann", position=(0, 0))
    world.join("bob", position=(0, 0))
    with pytest.raises(UnknownPlayerError, match="'cy'"):
        world.who_hears("cy")
    with pytest.raises(InputError, match="no target"):
        world.who_hears("ann", "bob")
    world.run(0.5)
    assert (ann.controls, ann.voice.status.voice_bytes_sent) == ({}, 0)
    with pytest.raises(InputError, match=r"'los'.*loss"):
        World(network={"los": 0.1})
