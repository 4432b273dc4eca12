"""The client's core against a pretend server, on the simulated clock."""

import re
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_voip.base.errors import InputError
from engine_voip.compat.ioquake3.connection import MAX_COMMAND, MAX_WAITING_COMMANDS, TIMEOUT_S, Connection
from engine_voip.compat.ioquake3.handshake import MAX_NAME, MAX_PASSWORD, Identity
from engine_voip.compat.ioquake3.match import Match
from engine_voip.compat.ioquake3.messages import ClientOp, OutgoingVoice, VoicePacket
from engine_voip.compat.ioquake3.paks import GameFolder, fold
from engine_voip.net.info import CONNECTIONLESS, split_info
from engine_voip.testing.network import Clock, Link
from tests.support.ioquake3_wire import OPUS_SERVER, Message, PretendServer, datagrams, seat


class Rig:
    def __init__(self, server=None, spectate=True, game=None, **conditions):
        self.server, self.clock, self.match = server or PretendServer(), Clock(), Match()
        self.connection = Connection(Identity("me", spectate=spectate), self.match, self.clock(), game)
        self.up, self.down = Link(self.clock, seed=1, **conditions), Link(self.clock, seed=2, **conditions)
        self.heard = []

    def run(self, seconds):
        for _ in range(round(seconds / 0.05)):
            self.clock.advance(0.051)
            for datagram in self.connection.outgoing(self.clock()):
                self.up.send(datagram)
            replies = [reply for datagram in self.up.receive() for reply in self.server.receive(datagram)]
            for datagram in replies + self.server.tick():
                self.down.send(datagram)
            for datagram in self.down.receive():
                self.heard += self.connection.receive(datagram, self.clock())
        return self


def test_userinfo_asks_for_voice_without_delay():
    info = split_info(Identity("n" * MAX_NAME, "p" * MAX_PASSWORD).userinfo(-(2**31)))
    assert (info["cl_voipprotocol"], info["protocol"], info["password"]) == ("opus", "71", "p" * MAX_PASSWORD)
    assert int(info["rate"]) == 90000 and int(info["snaps"]) >= 40
    assert info["cl_guid"] != split_info(Identity("n").userinfo(1))["cl_guid"]


@pytest.mark.parametrize("text", ["a\\rate\\1", 'a"', "a;quit", "a\nb", "100%", "zoë", "x" * (MAX_PASSWORD + 1)])
def test_text_that_the_engine_would_misread_is_refused(text):
    with pytest.raises(InputError, match="name"):
        Identity(text)
    with pytest.raises(InputError, match="password") as raised:
        Identity("me", text)
    assert text not in str(raised.value)


@pytest.mark.parametrize("name", [" ", "x" * (MAX_NAME + 1)])
def test_name_length(name):
    with pytest.raises(InputError, match="name"):
        Identity(name)


def test_a_game_with_another_name_is_asked_for_it():
    server = PretendServer()
    server.game = "Tremulous"
    assert Rig(server).run(1).connection.active


@pytest.mark.parametrize(
    ("changes", "words", "passing"),
    [
        ({"legacy": True}, "legacy.*com_legacyprotocol 0", False),
        ({"protocol": ""}, "legacy.*com_legacyprotocol 0", False),
        ({"protocol": " 70"}, "protocol 70", False),
        ({"refusal": "Invalid password"}, "password.*--password", False),
        ({"refusal": "Server is full."}, "full.*later", True),
        ({"refusal": "You are \x1b[2J^1banned"}, r"refused us: You are \[2Jbanned$", False),
        ({"gamestate": {"systeminfo": "\\sv_voipProtocol\\"}}, "switched off.*sv_voip 1", False),
        ({"gamestate": {"systeminfo": "\\sv_voip\\1"}}, "Speex.*update", False),
        ({"gamestate": {"systeminfo": OPUS_SERVER + "\\sv_pure\\1"}}, "pure.*--game-dir", False),
    ],
)
def test_refusals_name_the_cause_and_the_cure(changes, words, passing):
    server = PretendServer()
    vars(server).update(changes)
    failure = Rig(server).run(1).connection.failure
    assert re.search(words, str(failure)) and failure.passing == passing


@pytest.mark.parametrize(("reason", "passing"), [("Server quit", True), ("was kicked", False), ("", False)])
def test_only_a_shutdown_invites_us_back(reason, passing):
    rig = Rig().run(1)
    rig.server.command(f'disconnect "{reason}"')
    connection = rig.run(0.2).connection
    assert (connection.active, connection.failure.passing) == (False, passing)
    assert reason in str(connection.failure)


def test_silence_ends_the_connection():
    rig = Rig().run(1)
    assert rig.connection.outgoing(rig.clock() + TIMEOUT_S - 0.1)
    assert not rig.connection.outgoing(rig.clock() + TIMEOUT_S + 0.1)
    assert rig.connection.failure.passing and not rig.connection.active


def test_ignores_and_mutes_arrive_once_over_a_bad_link():
    rig = Rig(loss=0.3, delay_ms=60, duplication=0.1).run(10)
    rig.connection.ignored, rig.connection.mute_all = set(range(64)), True
    assert not rig.connection.settled
    rig.run(5)
    rig.connection.ignored, rig.connection.mute_all = set(range(1, 64)), False
    assert rig.run(2).connection.settled
    ignores = [f"voip ignore {number}" for number in range(64)]
    assert rig.server.commands == ["voip muteall", *ignores, "voip unmuteall", "voip unignore 0"]
    assert max(len(message.commands) for message in rig.server.messages) < 32


def test_game_commands_keep_clear_of_flood_protection():
    rig = Rig().run(2)
    rig.connection.command("say one")
    rig.connection.command("say two")
    assert rig.run(1.1).server.commands == ["say one"]
    assert rig.run(0.4).server.commands == ["say one", "say two"]


def test_command_limits():
    connection = Rig().connection
    for text in ("x" * (MAX_COMMAND + 1), "say a\nquit"):
        with pytest.raises(InputError, match="command"):
            connection.command(text)
    for _ in range(MAX_WAITING_COMMANDS):
        connection.command("x" * MAX_COMMAND)
    with pytest.raises(InputError, match="waiting"):
        connection.command("x")


@pytest.mark.parametrize(
    ("spectate", "team", "commands"),
    [(True, 0, ["team spectator"] * 2), (True, 3, []), (False, 3, ["team free"]), (False, 1, [])],
)
def test_it_asks_for_the_side_that_it_was_not_given(spectate, team, commands):
    assert Rig(PretendServer({0: seat("me", team)}), spectate).run(8).server.commands == commands


def test_map_restart_changes_the_server_id_without_a_gamestate():
    rig = Rig().run(1)
    rig.server.command(f'cs 1 "{OPUS_SERVER.replace("7", "8")}"\n')
    for datagram in rig.server.tick():
        rig.connection.receive(datagram, rig.clock())
    rig.server.server_id = 8
    rig.connection.speak(OutgoingVoice(1, 0, 1, 2, False, b"x"))
    assert (len(rig.run(0.2).server.voice), rig.connection.gamestates) == (1, 1)


def test_a_new_map_restarts_the_usercmd_clock():
    rig = Rig().run(20)
    rig.server.load_map("dm2")
    assert rig.run(1).connection.active
    assert rig.match.map == "dm2" and 500 < rig.server.messages[-1].usercmds[0][0] < 1200


def test_each_packet_of_voice_gets_its_own_message_and_none_goes_to_nobody():
    rig, voices = Rig().run(1), [OutgoingVoice(1, n, 1, 4, False, b"x") for n in range(3)]
    for voice in (*voices, OutgoingVoice(1, 3, 1, 0, False, b"x")):
        rig.connection.speak(voice)
    assert rig.run(0.1).server.voice == voices


def test_a_snapshot_without_its_base_keeps_its_voice_and_asks_for_a_whole_one():
    rig, voice = Rig().run(1), VoicePacket(1, 1, 0, 1, 2, b"x")
    assert rig.server.messages[-1].move == ClientOp.MOVE
    rig.server.view = {"distance": 200}
    rig.server.relay(voice)
    assert rig.run(0.1).heard == [voice]
    assert rig.server.messages[-1].move == ClientOp.MOVE_NO_DELTA


def test_a_server_that_never_acknowledges_cannot_grow_our_messages(tmp_path):
    with zipfile.ZipFile(tmp_path / "pak0.pk3", "w") as pak:
        for name in ("vm/cgame.qvm", "vm/ui.qvm"):
            pak.writestr(name, "")
    rig = Rig(game=GameFolder(tmp_path)).run(1)
    pure = Message().gamestate({}, systeminfo=f"{OPUS_SERVER}\\sv_pure\\1\\sv_paks\\{fold(b'')}").end()
    for sequence in range(100, 100 + MAX_WAITING_COMMANDS + 1):
        assert not rig.connection.failure
        rig.connection.receive(*datagrams(sequence, pure), rig.clock())
    assert "acknowledge" in str(rig.connection.failure)


def test_the_farewell_frees_the_slot():
    rig = Rig().run(1)
    rig.server.receive(rig.connection.farewell()[-1])
    assert rig.server.commands == ["disconnect"]


def test_nothing_connectionless_can_end_a_game():
    rig = Rig().run(1)
    rig.connection.receive(CONNECTIONLESS + b"print\nInvalid password", rig.clock())
    assert rig.run(0.2).connection.active
    assert rig.connection.dropped == {"connectionless in a game": 1}


def test_a_challenge_with_another_nonce_is_ignored():
    connection = Rig().connection
    connection.receive(CONNECTIONLESS + b"challengeResponse 5 -6 71", 1000)
    connection.receive(CONNECTIONLESS + b"connectResponse 5", 1000)
    assert b"getchallenge" in connection.outgoing(1000)[0]


@given(st.binary(max_size=60), st.sampled_from([0, 0.05, 0.3]))
def test_no_datagram_raises(data, seconds):
    rig = Rig().run(seconds)
    for datagram in (data, CONNECTIONLESS + data, CONNECTIONLESS + b"challengeResponse " + data, *datagrams(99, data)):
        assert isinstance(rig.connection.receive(datagram, rig.clock()), list)
