"""The real audio process, on the real clock."""

import enum
import os
import select
import signal
import socket
import sys
import time

import numpy as np
import pytest
import soundfile

from engine_voip import Connection, Voice, VoiceServer
from engine_voip.client import process
from engine_voip.client.commands import Frame, Play, Say
from engine_voip.client.pipe import Pipe
from tests.support.process import Program, wait_until
from tests.support.speech import clip_path, rms

pytestmark = pytest.mark.realtime


@pytest.fixture
def game(tmp_path):
    server = VoiceServer(allow="spatial groups")
    ann = Voice(use_devices=False, input_file=clip_path())
    bob = Voice(use_devices=False, output_file=tmp_path / "out.wav")
    voices = {"ann": ann, "bob": bob}
    for name in voices:
        server.add(name)

    def play_until(condition, talking=True):
        def frame():
            for name, voice in voices.items():
                server.update(name, position=(0, 0))
                voice.update(talking)
                for message in voice.outgoing():
                    server.receive(name, message)
            for name, message in server.outgoing():
                voices[name].receive(message)
            return condition()

        wait_until(frame, step=0.01)

    with ann, bob:
        yield ann, bob, play_until


def kill(voice):
    os.kill(voice._mirror.engine.pid, getattr(signal, "SIGKILL", signal.SIGTERM))


def test_a_crashed_audio_process_returns_with_its_choices_and_keeps_the_recording(game, tmp_path):
    ann, bob, play_until = game
    play_until(lambda: bob.status.voice_bytes_received > 5000)
    ann.configure(muted=True)
    eve = enum.IntEnum("Account", "eve").eve  # The audio process does not have the game's own classes.
    bob.ignore(eve)
    bob.update(room=enum.StrEnum("Room", "cave").cave, muffle={eve: 1})
    for voice in (ann, bob):
        kill(voice)
        play_until(lambda voice=voice: voice.status.connection is Connection.RECONNECTING)
    play_until(lambda: ann.status.connection is bob.status.connection is Connection.CONNECTED and ann.status.level)
    assert (ann.status.voice_bytes_sent, bob.ignored) == (0, {eve})
    ann.configure(muted=False)
    play_until(lambda: bob.speakers)
    assert rms(soundfile.read(tmp_path / "out.wav")[0]) > 0.005
    assert (tmp_path / "out+.wav").exists()


def test_a_crash_neither_repeats_a_refused_request_nor_loses_a_waiting_one(game):
    ann, bob, play_until = game
    ann.join_group("plot")
    play_until(lambda: any(getattr(event, "code", "") == "no_such_group" for event in ann.events()))
    bob.create_group("plot")
    play_until(lambda: bob.standing.group)
    for voice in (ann, bob):
        kill(voice)
    bob.create_group("other")
    play_until(lambda: bob.standing.group == "other" and ann.standing.groups == bob.standing.groups)
    assert ann.standing.group == ""
    assert not [event for event in ann.events() if getattr(event, "code", "") == "no_such_group"]


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs a signal that freezes a process")
def test_a_hung_audio_process_is_replaced_and_an_idle_one_shows_that_it_lives(monkeypatch):
    with Voice(use_devices=False, enabled=False) as voice:
        for _ in range(3):  # With voice off it has nothing to report after the start.
            assert select.select([voice], [], [], 30)[0]
            voice.update()
        with monkeypatch.context() as patch:
            patch.setattr(process, "HUNG_AFTER_S", 0.2)
            os.kill(voice._mirror.engine.pid, signal.SIGSTOP)
            wait_until(lambda: voice.update() or voice.status.connection is Connection.RECONNECTING, timeout=20)
        voice.configure(enabled=True, input_file=clip_path())
        wait_until(lambda: voice.update() or voice.status.microphone)


def test_a_game_that_was_suspended_does_not_take_the_pause_for_a_hang():
    watchdog = process.Watchdog(0.0)
    assert not watchdog.hung(1, 1.0)
    assert not watchdog.hung(1, 3600.0)
    assert [watchdog.hung(1, 3600 + frame / 10) for frame in range(120)].index(True) == pytest.approx(98, abs=1)


def test_a_stalled_game_stops_sending_and_its_old_speech_is_dropped(game):
    ann, _, play_until = game
    play_until(lambda: ann.status.sending)
    assert select.select([ann], [], [], 30)[0]
    time.sleep(2)
    late = []
    wait_until(lambda: late.extend(ann.outgoing()) or not ann.status.sending)
    assert not [message for message in late if message[0] & 0x80 and len(message) > 10]


def test_a_key_release_overtakes_a_long_sound():
    music = np.arange(2_000_000, dtype=np.float32)
    one, two = socket.socketpair()
    with one, two:
        game, worker, got = Pipe(one), Pipe(two), []
        game.send([Play(music, 48000, 1.0, None)])
        game.send([Frame(at=1.0), Say(None, 48000, 1)])
        wait_until(lambda: game.send([]) or got.extend(worker.receive()) or len(got) == 3, step=0)
    assert got[:2] == [Frame(at=1.0), Say(None, 48000, 1)]
    assert np.array_equal(got[2].samples, music)


GAME = """
import os, sys, time, engine_voip
voice = engine_voip.Voice(use_devices=False, output_file=sys.argv[1])
while not voice.status.output:
    voice.update()
    time.sleep(0.01)
print("ready", *(name for name in ("pygame", "cvars", "asyncio", "openal", "av") if name in sys.modules), flush=True)
time.sleep(60)
"""


def test_the_audio_process_ends_with_a_killed_game(tmp_path):
    # The audio process inherits standard error, so that socket reaches its end only when both have gone.
    ours, theirs = socket.socketpair()
    (tmp_path / "game.py").write_text(GAME)
    with ours, Program(sys.executable, tmp_path / "game.py", tmp_path / "out.wav", stderr=theirs.fileno()) as game:
        theirs.close()
        game.expect("^ready$")
        game.process.kill()
        ours.settimeout(30)
        assert ours.recv(4096) == b""
    assert soundfile.info(tmp_path / "out.wav").channels == 2
