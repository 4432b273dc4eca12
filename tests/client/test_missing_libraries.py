"""A native library that cannot be loaded gets one message, and the game goes on."""

import sys

import pytest

from engine_voip import Connection, DeviceChanged, Notice, VoiceSettings
from engine_voip.audio import openal
from engine_voip.client.commands import Choices
from engine_voip.client.engine import Engine
from engine_voip.codec import native, opus, speex
from engine_voip.testing import Clock, World
from tests.support.speech import clip, clip_path, rms


def complaints(events):
    return [e.message for e in events if isinstance(e, Notice) or (isinstance(e, DeviceChanged) and not e.name)]


@pytest.mark.parametrize("codec", [opus, speex])
def test_without_a_codec_voice_is_off_and_game_sound_plays(monkeypatch, codec):
    monkeypatch.setattr(codec, "_library", lambda: native.load_codec("libabsent", {}))
    world = World()
    ann = world.join("ann", position=(0, 0), record=True, settings={"input_file": clip_path()})
    ann.controls["talking"] = True
    ann.voice.play(clip("cards"))
    for profile in ("modern", "classic"):
        ann.voice.configure(profile=profile, enabled=True)
        world.run(0.3)
    message, answer_to_the_key = complaints(ann.events)
    assert answer_to_the_key.startswith("Nobody hears you")
    assert "libabsent" in message
    assert "Reinstall" in message
    assert (ann.voice.status.connection, ann.voice.status.microphone) == (Connection.OFF, "")
    assert rms(ann.recording) > 0.005


def test_without_the_clean_up_library_the_talk_key_still_works(monkeypatch):
    monkeypatch.setitem(sys.modules, "pywebrtc_audio", None)
    monkeypatch.delitem(sys.modules, "engine_voip.audio.cleanup", raising=False)
    world = World()
    ann = world.join("ann", position=(0, 0), settings={"input_file": clip_path(), "voice_activation": True})
    bob = world.join("bob", position=(0, 1), record=True)
    for capture in (True, False, True):
        ann.voice.configure(capture=capture)
        world.run(0.5)
    assert not bob.heard
    ann.controls["talking"] = True
    world.run(1)
    [message] = complaints(ann.events)
    assert "Reinstall" in message
    assert rms(bob.recording) > 0.005


def test_without_openal_the_mixer_and_both_devices_share_one_message(monkeypatch):
    monkeypatch.setattr(openal, "load", lambda: native.find_library("absent", "libopenal*"))
    clock = Clock()
    engine, reports = Engine(clock, devices=True), []
    for device in ("default", "default", "headset"):
        reports += engine.step([Choices(VoiceSettings(input_device=device, output_device=device))])
        clock.advance(1)
    engine.close()
    [message] = complaints(reports)
    assert "Reinstall" in message


def test_without_the_sound_file_library_a_file_microphone_is_reported(monkeypatch):
    monkeypatch.setitem(sys.modules, "soundfile", None)
    world = World()
    ann = world.join("ann", position=(0, 0), settings={"input_file": clip_path()})
    world.run(1.5)
    [message] = complaints(ann.events)
    assert "Reinstall" in message
