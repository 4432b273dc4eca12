"""The relay with its own thread, its config file and its bridge."""

import base64
import json
import socket
import sys
import uuid

import pytest
import soundfile

from engine_voip import InputError
from engine_voip.compat.simple_voice_chat import SimpleVoiceChatRelay
from engine_voip.compat.simple_voice_chat import messages as m
from engine_voip.compat.simple_voice_chat.bridge import make_bridge
from engine_voip.relay.feed import update_players
from tests.support.process import Program, wait_until
from tests.support.speech import clip, clip_path, intelligibility
from tests.support.system import ROOT

ANN, BOB = str(uuid.UUID(int=1)), str(uuid.UUID(int=2))
REQUEST = m.write_message(m.RequestSecret(20))


def test_the_config_and_the_port_wait_for_the_first_request(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = tmp_path / "config/voicechat-server.json"
    with SimpleVoiceChatRelay(bind="127.0.0.1", port=0) as relay:
        relay.add(ANN, "ann")
        assert (relay.address, config.exists(), relay.messages()) == (None, False, [])
        relay.message(ANN, *REQUEST)
        assert m.read_message(*relay.messages()[-1][1:]).port == relay.address.port
    assert json.loads(config.read_text()) == {
        "enabled": True,
        "port": 24454,
        "bind": "0.0.0.0",
        "voice_host": "",
        "distance": 48.0,
        "whisper_distance": 24.0,
        "groups": True,
        "keep_alive_ms": 1000,
        "mtu": 1024,
    }


def test_the_games_rule_can_deny_a_pair(make_game):
    game = make_game(rule=lambda speaker, listener, path: listener.name != "p3")
    ann, bob, _ = game.join(), game.join(), game.join()
    assert list(game.hear(ann)) == [bob]


def test_switched_off_it_opens_no_port():
    with SimpleVoiceChatRelay(None, enabled=False) as relay:
        relay.add(ANN)
        relay.message(ANN, *REQUEST)
        assert (relay.address, relay.messages()) == (None, [])


def test_a_taken_port_is_reported_and_nobody_who_asked_is_forgotten():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as squatter:
        squatter.bind(("127.0.0.1", 0))
        with SimpleVoiceChatRelay(None, bind="127.0.0.1", port=squatter.getsockname()[1]) as relay:
            relay.add(ANN)
            relay.add(BOB)
            relay.message(ANN, *REQUEST)
            assert relay.messages() == []
            assert "already in use" in relay.errors()[0]
            squatter.close()
            relay.message(BOB, *REQUEST)
            assert {to for to, channel, _ in relay.messages() if channel == "voicechat:secret"} == {ANN, BOB}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"port": 70000}', "port must be from 0 to 65535"),
        ('{"distanse": 3}', "did you mean 'distance'"),
        ('{"groups": "yes"}', "groups must be true or false"),
        ('{"voice_host": "::1"}', "voice_host: clients cannot read"),
        ('{"voice_host": "0"}', "voice_host: the port must be"),
        ('{"bind": "0.0.0.0:5"}', "bind: .* has a port"),
        ('{"port": 1,}', "line 1"),
    ],
)
def test_a_bad_config_names_file_and_key_and_is_left_alone(tmp_path, text, words):
    (tmp_path / "voice.json").write_text(text)
    with pytest.raises(InputError, match=f"voice.json: .*{words}"):
        SimpleVoiceChatRelay(tmp_path / "voice.json")
    assert (tmp_path / "voice.json").read_text() == text


@pytest.mark.parametrize("host", ["24455", "voice.example.org", "voice.example.org:24455", "[::1]:9"])
def test_settings_reach_the_client(tmp_path, host):
    config = {"Bind": "127.0.0.1", "port": 0, "voice_host": host, "distance": 30, "keep_alive_ms": 2000, "mtu": 512}
    (tmp_path / "voice.json").write_text(json.dumps(config, indent=1), "utf-8-sig", newline="\r\n")
    with SimpleVoiceChatRelay(tmp_path / "voice.json") as relay:
        relay.add(ANN)
        relay.message(ANN, *REQUEST)
        secret = m.read_message(*relay.messages()[-1][1:])
    assert (secret.voice_host, secret.distance, secret.keep_alive_ms, secret.mtu) == (host, 30, 2000, 512)


@pytest.mark.realtime
def test_the_bridge_answers_bad_lines_and_keeps_secrets_out_of_the_log(tmp_path):
    (tmp_path / "voice.json").write_text('{"bind": "127.0.0.1", "port": 0}')
    request = {"op": "message", "player": ANN, "channel": REQUEST[0], "data": base64.b64encode(REQUEST[1]).decode()}
    lines = [
        {"op": "join", "player": "ann"},
        {"op": "join", "player": ANN, "name": "ann"},
        {"op": "update", "players": [{"player": ANN, "position": [0, "up", 0]}]},
        request | {"data": "not base64"},
        {"op": "leave"},
        request,
    ]
    with (
        (tmp_path / "log").open("w") as log,
        Program.module("engine_voip", "svc", "--config", tmp_path / "voice.json", stderr=log) as relay,
    ):
        for line in lines:
            relay.send(json.dumps(line))
        wait_until(lambda: "voicechat:secret" in relay.output)
        relay.process.stdin.close()
        assert relay.wait() == 0
    answers = list(map(json.loads, relay.lines))
    assert [answer["line"] for answer in answers if answer["op"] == "error"] == [1, 3, 4, 5]
    assert "UUID" in answers[0]["reason"]
    secret, logged = base64.b64decode(answers[-1]["data"])[:16], (tmp_path / "log").read_text()
    assert "listening" in logged
    assert not any(form in logged for form in (secret.hex(), answers[-1]["data"][:16], repr(secret)))


@pytest.mark.realtime
def test_real_speech_through_the_example_host(tmp_path):
    with Program(sys.executable, ROOT / "examples/simple_voice_chat/host.py", clip_path("cards"), cwd=tmp_path) as host:
        assert host.wait() == 0, host.output
    assert intelligibility(clip("cards"), soundfile.read(tmp_path / "bob-heard.wav")[0]) > 0.95


def test_an_update_that_repeats_the_room_still_sees_every_change():
    with SimpleVoiceChatRelay(None) as relay:
        relay.add(ANN)
        for row in ({"room": "a"}, {"room": "a"}, {"room": "b"}, {"room": "b", "spectator": True}):
            position = [len(row), ord(row["room"]), 0]
            update_players(relay, {"players": [{"player": ANN, "position": position, **row}]})
            member = relay.members[ANN]
            assert (member.room, member.spectator, list(member.position)) == (row["room"], len(row) == 2, position)


def test_a_field_that_join_does_not_have_is_named():
    with SimpleVoiceChatRelay(None) as relay:
        for field in ("self", "now", "yaw"):
            answer = make_bridge(relay).answer(json.dumps({"op": "join", "player": ANN, field: 1}).encode(), 1)
            assert f"'{field}'" in answer["reason"]
