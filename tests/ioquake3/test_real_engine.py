"""Against Debian's ioquake3, in a network that has only loopback."""

import math
import re
from contextlib import ExitStack

import numpy as np
import pytest
import soundfile

from engine_voip.compat.ioquake3 import Client, Joined, JoinError, Lost, Talking, extract, query
from tests.support.ioquake3 import CLIENT_DATA, SERVER_DATA, Server, StockClient, screen
from tests.support.ioquake3_wire import of_kind, poll_until
from tests.support.namespace import loopback_only
from tests.support.process import Program, wait_until
from tests.support.pulse import Pulse
from tests.support.speech import clip, clip_path, intelligibility, rms

pytestmark = [pytest.mark.system, pytest.mark.realtime]

WORD = clip("novel")[28800:38400]


@pytest.fixture
def start():
    """Enters anything, inside the namespace, until the end of the test."""
    with loopback_only(), ExitStack() as stack:
        yield stack.enter_context


def recorded(folder, spurts):
    samples, _ = soundfile.read(folder / spurts[0].file)
    return np.concatenate([samples[round(s.start_s * 48000) : round(s.end_s * 48000)] for s in spurts])


def caught_up(*clients):
    """Wait until all has been said, and the server has passed it on."""
    poll_until(lambda _: not any(client.saying for client in clients), *clients)
    for client in clients:
        client.ignore(client.number)  # Any command will do: its acknowledgement follows all that was sent before it.
    poll_until(lambda _: all(client.settled and not client.speakers for client in clients), *clients)
    for client in clients:
        client.unignore(client.number)
    poll_until(lambda _: all(client.settled for client in clients), *clients)


def test_two_clients_talk_across_a_restart_and_a_map_change_on_a_pure_server(start, tmp_path):
    server = start(Server(tmp_path, sv_pure=1, sv_lanForceRate=0, g_password="sesame"))
    options = {"password": "sesame", "game_dir": CLIENT_DATA}
    ann, bob = (start(Client(server.address, name=name, out=tmp_path / name, **options)) for name in ("ann", "bob"))

    def converse():
        ann.say(clip_path("cards"))
        bob.say(clip("numbers"), to="spatial")
        caught_up(ann, bob)

    server.run("map_restart 0")
    caught_up(ann, bob)
    converse()
    server.run("map oa_dm3")
    for client in (ann, bob):
        poll_until(lambda events: Joined(client.number, "oa_dm3") in events, client)  # noqa: B023
    converse()
    assert [player.team for player in ann.players.values()] == ["spectator", "spectator"]
    assert not ann.dropped and not bob.dropped
    for listener, folder, file, name in ((bob, "bob", "0-ann.wav", "cards"), (ann, "ann", "1-bob.wav", "numbers")):
        listener.close()
        assert listener.recording.notes == []
        for map_name in ("oa_dm1", "oa_dm3"):
            spurts = [spurt for spurt in listener.recording.speech if spurt.map == map_name]
            assert {(spurt.file, spurt.spatial) for spurt in spurts} == {(file, name == "numbers")}
            assert intelligibility(clip(name), recorded(tmp_path / folder, spurts)) >= 0.9
        server.expect("ClientDisconnect")
    assert not any("bad command byte" in line or "Too many VoIP" in line for line in server.lines)


def test_whispers_ignores_and_mutes_are_kept_by_the_server(start, tmp_path, monkeypatch):
    server = start(Server(tmp_path))
    everyone = ann, bob, cy = [start(Client(server.address, name=name)) for name in ("ann", "bob", "cy")]
    arrived = set()

    def watch(client):
        receive = client._connection.receive

        def noting(*arguments):
            packets = receive(*arguments)
            arrived.update(client.number for _ in packets)
            return packets

        monkeypatch.setattr(client._connection, "receive", noting)

    def reached(to):
        """Who is sent ann's voice, whether or not they would play it."""
        caught_up(*everyone)
        arrived.clear()
        ann.say(WORD, to=to)
        caught_up(*everyone)
        return arrived

    watch(bob), watch(cy)
    assert reached("cy") == {cy.number}
    bob.ignore("ann")
    assert reached("all") == {cy.number}
    bob.unignore("ann")
    cy.mute_all = True
    assert reached("spatial") == {bob.number}


def test_a_client_may_play_in_a_team_game(start, tmp_path):
    client = start(Client(start(Server(tmp_path, g_gametype=3)).address, spectate=False))
    poll_until(lambda _: client.players[client.number].team in ("red", "blue"), client)
    assert client.players[client.number].position


def test_it_returns_to_a_restarted_server_and_stays_out_when_kicked(start, tmp_path):
    with Server(tmp_path) as first:
        client = start(Client(first.address, name="ann"))
    second = start(Server(tmp_path, "oa_dm3", port=first.port))
    assert of_kind(Lost, poll_until(lambda events: Joined(0, "oa_dm3") in events, client))
    second.run("kick ann")
    with pytest.raises(JoinError, match="kicked"):
        list(client.listen(40))


@pytest.mark.parametrize(
    ("cvars", "words"),
    [
        ({"com_protocol": 71, "com_legacyprotocol": 71}, "legacy.*com_legacyprotocol 0"),
        ({"sv_voip": 0}, "switched off.*sv_voip 1"),
        ({"sv_pure": 1}, "pure.*--game-dir"),
        ({"g_password": "sesame"}, "password.*--password"),
        ({"sv_maxclients": 2, "sv_privateClients": 2, "sv_privatePassword": "x"}, "full.*later"),
    ],
)
def test_refusals(start, tmp_path, cvars, words):
    server = start(Server(tmp_path, **cvars))
    with pytest.raises(JoinError, match=words):
        Client(server.address).connect()
    info = query(server.address)
    assert (info.voice, info.pure) == (None if "sv_voip" in cvars else "opus", "sv_pure" in cvars)
    assert (info.map, info.password) == ("oa_dm1", "g_password" in cvars)


def test_an_older_game_folder_is_told_what_it_lacks(start, tmp_path):
    server = start(Server(tmp_path, sv_pure=1))
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "pak0.pk3").symlink_to(SERVER_DATA / "baseoa" / "pak0.pk3")
    with pytest.raises(JoinError, match=r"pure.*pak6-patch088\.pk3"):
        Client(server.address, game_dir=tmp_path / "old").connect()


def test_the_stock_client_speaks_to_ours_and_hears_it(start, tmp_path):
    pulse, server = start(Pulse()), start(Server(tmp_path, "wrackdm17"))
    env = pulse.env | {"DISPLAY": start(screen()), "PULSE_SINK": "spk", "PULSE_SOURCE": "mic.monitor"}
    alice = start(StockClient(tmp_path, server, "alice", env=env, cl_voipCaptureMult=1))
    alice.run("record talk", "cl_voipSendTarget all")
    speech = clip("cards")

    def spoken_by_alice(folder):
        with Client(server.address, name="bot", out=folder) as bot:
            alice.run("+voiprecord")
            (talking,) = of_kind(Talking, poll_until(lambda events: of_kind(Talking, events), bot))
            playing = pulse.play(np.pad(speech, (0, 12000)))
            poll_until(lambda _: playing.poll() is not None, bot)
            alice.run("-voiprecord")
            poll_until(lambda _: not bot.speakers, bot)
        assert (talking.speaker.name, talking.direct) == ("alice", True)
        return intelligibility(speech, soundfile.read(folder / "0-alice.wav")[0])

    def heard_by_alice():
        with Client(server.address, name="bot") as bot:
            recording = pulse.record()
            bot.say(np.pad(speech, (0, 24000)), to="alice")
            caught_up(bot)
        return intelligibility(speech, recording.stop())

    # The stock client has no jitter buffer, so on a busy machine one try may be chopped.
    assert any(spoken_by_alice(tmp_path / f"try{n}") >= 0.9 for n in range(8))
    assert any(heard_by_alice() >= 0.8 for _ in range(8))
    alice.run("stoprecord")
    speech_in_demo = extract(alice.game_home / "demos" / "talk.dm_71", tmp_path / "demo").speech
    assert {(spurt.name, spurt.own) for spurt in speech_in_demo} == {("alice", True), ("bot", False)}
    own = [spurt for spurt in speech_in_demo if spurt.own]
    assert rms(recorded(tmp_path / "demo", own)) > 0.3 * rms(speech)

    with Client(server.address, name="bot") as bot:
        bot.command("follow 0")
        alice.send("viewpos")
        x, y, z = (int(word) * 0.0254 for word in alice.expect(r"\((-?\d+) (-?\d+) (-?\d+)\) :").groups())
        eyes_m = 26 * 0.0254
        poll_until(
            lambda _: bot.settled and math.dist(bot.players[0].position or (9, 9, 9), (x, y, z - eyes_m)) < 0.1, bot
        )


def test_a_microphone_is_sent_only_while_it_hears_speech(start, tmp_path):
    pulse, server = start(Pulse()), start(Server(tmp_path))
    bob = start(Client(server.address, name="bob", out=tmp_path / "bob"))
    command = ("engine_voip", "ioq3", "join", server.address, "--name", "ann", "--microphone", "--output")
    ann = start(Program.module(*command, env=pulse.env))
    poll_until(lambda _: any(re.match("connected", line) for line in ann.lines), bob)
    wait_until(lambda: pulse.capturing() == pulse.playing() == 1)
    assert not of_kind(Talking, list(bob.listen(0.7)))
    playing = pulse.play(clip("cards"))
    poll_until(lambda events: of_kind(Talking, events) and playing.poll() is not None and not bob.speakers, bob)
    assert ann.stop() == 0 and not pulse.capturing()
    bob.close()
    assert np.linalg.norm(recorded(tmp_path / "bob", bob.recording.speech)) > 0.2 * np.linalg.norm(clip("cards"))
