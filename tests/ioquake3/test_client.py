"""The client and its command on real sockets, against a pretend server."""

import json
import re
import signal
import sys

import numpy as np
import pytest
import soundfile

from engine_voip.adapters.terminal import MAX_LINE_BYTES
from engine_voip.base.errors import InputError, UnknownPlayerError
from engine_voip.cli.main import main
from engine_voip.compat.ioquake3 import Audio, Client, Joined, JoinError, Lost, Notice, Player, Talking, query
from engine_voip.compat.ioquake3.messages import EVERYONE
from tests.support.ioquake3_wire import PretendUdpServer, of_kind, packets, poll_until, seat
from tests.support.process import Program, free_port, wait_until
from tests.support.speech import clip, clip_path, rms
from tests.support.system import ROOT

pytestmark = pytest.mark.realtime

WORD = clip("novel")[28800:43200]
ANN_ON_THE_LEFT = {"entities": {1: {"eType": 1, "pos.trBase[1]": 100}}}


@pytest.fixture
def server():
    with PretendUdpServer({1: seat("^3ann", 1), 2: seat("bob\x1b[0m", 2)}) as server:
        yield server


def join(server, *arguments, **options):
    return Program.module("engine_voip", "ioq3", "join", server.address, *arguments, **options)


def heard(events):
    return np.concatenate([np.zeros(0), *(event.samples for event in of_kind(Audio, events))])


def test_speakers_come_with_names_positions_and_sound(server):
    server.view = ANN_ON_THE_LEFT
    with Client(server.address) as client:
        server.relay(*packets(WORD, 1, flags=1))
        events = poll_until(lambda events: np.linalg.norm(heard(events)) > 0.5 * np.linalg.norm(WORD), client)
        ann = Player(1, "ann", "red", (0, 2.54, 0))
        assert events[:2] == [Joined(0, "dm1"), Talking(ann, spatial=True, direct=False)]
        assert events[2].speaker == ann
        assert client.players[2] == Player(2, "bob[0m", "blue", None)
        poll_until(lambda _: not client.speakers, client)
    wait_until(lambda: server.commands == ["disconnect"])


def test_a_spatial_voice_is_played_from_its_side(server, tmp_path):
    server.view = ANN_ON_THE_LEFT
    with Client(server.address, output=tmp_path / "played.wav") as client:
        server.relay(*packets(WORD, 1, flags=1))
        poll_until(lambda events: len(heard(events)) > len(WORD) / 2, client)
    left, right = soundfile.read(tmp_path / "played.wav")[0].T
    assert rms(left) > 2 * rms(right)
    with pytest.raises(InputError, match="exists"):
        Client(server.address, output=tmp_path / "played.wav")


def test_saying_an_array_to_one_player(server):
    with Client(server.address) as client:
        client.say((WORD[::3] * 32767).astype(np.int16), 16000, to="ANN")
        poll_until(lambda _: not client.saying and len(server.voice) >= 15, client)
    assert {(voice.recipients, voice.spatial) for voice in server.voice} == {(2, False)}


def test_stop_talking_ends_a_clip(server):
    with Client(server.address) as client:
        client.say(np.tile(WORD, 200))
        poll_until(lambda _: server.voice, client)
        assert client.saying
        client.stop_talking()
        assert not client.saying


def test_a_refused_whisper_stops_what_was_going_to_everyone(server):
    with Client(server.address) as client:
        client.say(WORD)
        with pytest.raises(UnknownPlayerError):
            client.say(WORD, to="nobody")
        poll_until(lambda _: not client.saying, client)
    wait_until(lambda: server.commands == ["disconnect"])
    assert not server.voice


def test_breaking_out_of_listen_loses_no_event(server):
    server.gamestate = {"serverinfo": "\\sv_maxRate\\8000"}
    with Client(server.address) as client:
        assert [type(next(client.listen(40))) for _ in range(2)] == [Joined, Notice]


def test_an_ignored_player_is_not_heard_even_before_the_server_knows(server):
    with Client(server.address) as client:
        client.ignore("ann")
        server.relay(*packets(WORD, 1), *packets(WORD, 2))
        events = poll_until(lambda events: of_kind(Talking, events) and client.settled, client)
        assert [event.speaker.number for event in of_kind(Talking, events)] == [2]
        server.set_seat(1, "")
        poll_until(lambda _: server.commands == ["voip ignore 1", "voip unignore 1"], client)


def test_it_comes_back_after_a_shutdown_with_its_ignores_but_not_after_a_kick(server, tmp_path):
    with Client(server.address, out=tmp_path) as client:
        client.ignore(1)
        poll_until(lambda _: client.settled, client)
        server.command('disconnect "Server quit"')
        events = poll_until(lambda events: of_kind(Joined, events) and client.settled, client)
        assert events == [Lost("the server dropped us: Server quit"), Joined(0, "dm1")]
        assert server.commands == ["voip ignore 1", "disconnect", "voip ignore 1"]
        server.command('disconnect "was kicked"')
        with pytest.raises(JoinError, match="kicked"):
            list(client.listen(40))
    assert "Server quit" in client.recording.notes[0]
    with pytest.raises(InputError, match="not connected"):
        client.poll()


def test_a_rate_cap_that_would_delay_voice_is_reported(server):
    server.gamestate = {"serverinfo": "\\sv_maxRate\\8000"}
    with Client(server.address) as client:
        assert "sv_maxRate" in of_kind(Notice, client.poll())[0].text


def test_no_answer(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(JoinError, match="did not answer"):
        Client(address, timeout_s=0.1, out=tmp_path / "out").connect()
    with pytest.raises(JoinError, match="did not answer"):
        query(address, timeout_s=0.1)
    assert not (tmp_path / "out").exists()


def test_info(server, capsys):
    assert main(["ioq3", "info", server.address]) == main(["ioq3", "info", server.address, "--json"]) == 0
    *lines, as_json = capsys.readouterr().out.splitlines()
    assert {"voice:    yes (opus)", "players:  3 of 8", "  ann  (score -1, ping 20 ms)"} <= set(lines)
    assert all(map(str.isprintable, lines))
    assert json.loads(as_json)["players"][1] == {"name": "ann", "score": -1, "ping_ms": 20}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--input", "absent.wav"], "absent.wav"),
        (["--duration", "nan"], "--duration"),
        (["--to", "ann"], "--input"),
        (["--game-dir", "absent"], ".pk3"),
        (["--name", 'a"b'], "name"),
        (["--out", "."], "mix.wav exists"),
    ],
)
def test_bad_arguments_are_refused_before_joining(server, capsys, monkeypatch, tmp_path, arguments, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mix.wav").touch()
    assert main(["ioq3", "join", server.address, *arguments]) == 1
    assert words in capsys.readouterr().err and not server.requests


def test_the_join_command_speaks_to_everyone_and_leaves_on_time(server, tmp_path):
    with join(server, "--name", "me", "--input", clip_path(), "--out", tmp_path, "--duration", 1) as program:
        program.process.stdin.close()
        assert program.wait() == 0
    assert program.lines[0] == "connected as client 0 on dm1"
    assert {voice.recipients for voice in server.voice} == {EVERYONE}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mix.wav", "speech.json"]
    assert soundfile.info(tmp_path / "mix.wav").duration >= 1


@pytest.mark.parametrize("ending", ["quit", *([] if sys.platform == "win32" else [signal.SIGINT, signal.SIGTERM])])
def test_the_recording_is_whole_however_the_command_is_ended(server, tmp_path, ending):
    with join(server, "--out", tmp_path) as program:
        program.expect("connected")
        server.relay(*packets(WORD, 1))
        program.expect("talking: 1 ann")
        program.send(ending) if ending == "quit" else program.process.send_signal(ending)
        assert program.wait() == 0
    spoken, mix = (soundfile.read(tmp_path / name)[0] for name in ("1-ann.wav", "mix.wav"))
    assert len(spoken) == len(mix) and np.linalg.norm(mix) > 0
    wait_until(lambda: server.commands == ["disconnect"])


def test_the_console_and_a_listener_who_joins_later(server):
    with join(server, "--input", clip_path(), "--to", "cy", "--mute-all", "--ignore", "2") as program:
        program.expect("not speaking yet.*cy")
        wait_until(lambda: len(server.commands) == 2)
        for line in ("quit" + " " * MAX_LINE_BYTES, "voip unmuteall", "voip unignore 2", "cmd say hi", "players"):
            program.send(line)
        program.expect("1 ann, red")
        assert not server.voice
        server.set_seat(5, seat("cy"))
        wait_until(lambda: server.voice and "say hi" in server.commands)
    assert server.commands[:4] == ["voip muteall", "voip ignore 2", "voip unmuteall", "voip unignore 2"]
    assert {voice.recipients for voice in server.voice} == {1 << 5}


def test_the_console_takes_a_name_of_several_words_and_says_whether_it_fits_anyone(server):
    with join(server) as program:
        program.expect("connected")
        server.set_seat(5, seat("Bob Lee"))
        wait_until(lambda: program.send("players") or "Bob Lee" in program.output, step=0.1)
        program.send("voip ignore bob le; voip ignore bob lee")
        program.expect("^nobody here is 'bob le'")
        program.expect("^ignoring 5 Bob Lee")
        wait_until(lambda: "voip ignore 5" in server.commands)
        program.send("voip unignore bob lee")
        wait_until(lambda: "voip unignore 5" in server.commands)


def test_open_mic_without_a_microphone_is_refused(server):
    with join(server, "--open-mic") as program:
        program.expect("add --microphone", timeout=20)
        assert program.wait() == 1


@pytest.mark.system
def test_a_full_disk_is_named_and_leaves_valid_files(server, tmp_path):
    import resource

    with join(server, "--out", tmp_path) as program:
        program.expect("connected")
        resource.prlimit(program.process.pid, resource.RLIMIT_FSIZE, (20000, 20000))
        server.relay(*packets(WORD, 1))
        assert program.wait() == 1
    assert program.lines[-1].startswith("engine-voip: cannot write") and "Traceback" not in program.output
    assert [soundfile.info(path).samplerate for path in tmp_path.glob("*.wav")] == [48000, 48000]


def test_the_parrot_in_the_docs(server):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "ioquake3.md").read_text("utf-8"), re.DOTALL)[1]
    with Program(sys.executable, "-c", f"{code}\nparrot({server.address!r})") as parrot:
        wait_until(lambda: sum(message.move is not None for message in server.messages) > 3, lambda: parrot.output)
        server.relay(*packets(WORD, 2))
        wait_until(lambda: server.voice, lambda: parrot.output)
    assert server.voice[0].recipients == 1 << 2
