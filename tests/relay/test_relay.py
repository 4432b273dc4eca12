"""`Relay` and `Voice.connect` on real sockets."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import ifaddr
import numpy as np
import pytest

from engine_voip import ConnectionChanged, InputError, Relay, StorageError, Voice, VoiceServer, VoipError
from engine_voip.audio.files import read_sound
from engine_voip.protocol.ticket import Ticket
from engine_voip.relay.loop import Loop
from tests.support.process import wait_until
from tests.support.speech import CLIPS, clip_path

SPEECH = clip_path(next(iter(CLIPS)))


def play_until(voices, condition, each=lambda: None):
    def frame():
        each()
        for voice in voices:
            voice.update()
        return condition()

    return wait_until(frame, lambda: [voice.status for voice in voices], step=0.01)


def hear(relay, speaker, listener):
    def each():
        relay.move([1, 2], [(0, 0), (2, 0)])
        if not speaker.status.saying:
            speaker.say(SPEECH)

    before = listener.status.voice_bytes_received
    play_until([speaker, listener], lambda: listener.status.voice_bytes_received > before and listener.speakers, each)
    return [heard.player for heard in listener.speakers]


@pytest.mark.parametrize(("host", "batched"), [("127.0.0.1", True), ("::1", False)])
def test_two_players_talk_and_come_back_after_a_restart_as_they_were(host, batched, tmp_path):
    options = {"host": host, "batched": batched, "state_dir": tmp_path / "relay", "allow": "spatial radio"}
    with Relay(0, **options) as relay:
        ann, bob = (Voice.connect(relay.ticket(n), state_dir=tmp_path, in_process=True) for n in (1, 2))
        bob.tune("ops")
        assert hear(relay, ann, bob) == [1]
    with ann, bob, Relay(relay.address.port, **options) as relay:
        play_until([ann, bob], lambda: relay.counters()["connected"] == 2)
        assert hear(relay, ann, bob) == [1]
        assert relay.describe(2).channels == ("ops",)


@pytest.mark.realtime
def test_listening_goes_on_through_a_stalled_game_loop(tmp_path):
    with (
        Relay(0, host="127.0.0.1", position_timeout_s=600) as relay,
        Voice.connect(relay.ticket(1), state_dir=tmp_path / "a", input_file=SPEECH, voice_activation=True) as ann,
        Voice.connect(relay.ticket(2), state_dir=tmp_path / "b", output_file=tmp_path / "out.wav") as bob,
    ):
        relay.move([1, 2], [(0, 0), (2, 0)])
        play_until([ann, bob], lambda: bob.speakers)
        time.sleep(10)
    heard, rate = read_sound(tmp_path / "out.wav")
    seconds = [heard[-(n + 1) * rate :][:rate] for n in range(9)]
    assert sum(np.abs(second).max() > 0.02 for second in seconds) >= 7


def failure(address, tmp_path, **options):
    with Voice.connect(address, state_dir=tmp_path, in_process=True, **options) as voice:
        play_until([voice], lambda: voice.status.connection in ("failed", "connected"))
        return [event for event in voice.events() if isinstance(event, ConnectionChanged)][-1]


def test_a_password_client_pins_the_key_and_is_told_why_it_failed(tmp_path):
    with Relay(0, host="127.0.0.1", password="pw") as relay:
        address = str(relay.address)
        assert failure(address, tmp_path, password="no").code == "wrong_password"
        relay.set_password("no")
        assert failure(address, tmp_path, password="no").connection == "connected"
    with Relay(relay.address.port, host="127.0.0.1", password="no"):
        assert failure(address, tmp_path, password="no").connection == "connected"
    with Relay(relay.address.port, host="127.0.0.1", password="no", state_dir=tmp_path / "another"):
        changed = failure(address, tmp_path, password="no")
    assert changed.code == "key_changed" and str(tmp_path / "known_servers") in changed.reason
    assert failure("a..b", tmp_path).code == "unknown_host"


def test_a_client_finds_the_one_address_that_answers(tmp_path):
    with Relay(0, host="127.0.0.1", public_address="[::1],127.0.0.1") as relay:
        assert failure(relay.ticket("ann"), tmp_path).connection == "connected"


def test_every_feature_of_a_voice_server_is_there_for_any_thread():
    carrier = {"receive", "outgoing", "due", "dropped", "rule"}
    assert {name for name in dir(VoiceServer) if not name.startswith("_")} - set(dir(Relay)) == carrier
    with Relay(0, host="127.0.0.1") as relay, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: relay.update(n % 50, position=(n, 0), team=n % 2), range(500)))
        assert sorted(player.number for player in relay.players.values()) == list(range(50))
        with pytest.raises(InputError, match="did you mean 'max_players'"):
            relay.configure(max_player=3)
    with pytest.raises(VoipError, match="closed"):
        relay.ticket(1)


def test_a_failed_start_holds_nothing(tmp_path):
    with Relay(0, host="127.0.0.1", state_dir=tmp_path) as relay, pytest.raises(StorageError, match="another relay"):
        Relay(0, host="127.0.0.1", state_dir=tmp_path)
    with pytest.raises(InputError, match="32 bytes"):
        Relay(relay.address.port, host="127.0.0.1", state_dir=tmp_path, ticket_secret="short")
    with Relay(relay.address.port, host="127.0.0.1", state_dir=tmp_path) as again:
        assert again.key == relay.key


@pytest.mark.parametrize(("host", "named"), [("0.0.0.0", ["10.0.0.5"]), ("::", ["10.0.0.5", "fd00::5"])])
def test_a_relay_on_every_address_puts_the_useful_ones_in_tickets(host, named, monkeypatch):
    ips = ["127.0.0.1", "169.254.1.1", "10.0.0.5", ("fe80::1", 0, 2), ("fd00::5", 0, 0)]
    monkeypatch.setattr(
        ifaddr, "get_adapters", lambda: [ifaddr.Adapter("a", "a", [ifaddr.IP(ip, 8, "a") for ip in ips])]
    )
    with Relay(0, host=host) as relay:
        assert [address.host for address in Ticket.parse(relay.ticket(1)).addresses] == named


def test_an_error_in_one_turn_is_logged_and_the_loop_goes_on(caplog):
    turns = []

    class Front:
        sockets = ()

        def turn(self):
            turns.append(None)
            if len(turns) == 1:
                raise KeyError

        def due(self):
            return time.monotonic() + 0.01

    loop = Loop(Front(), "front")
    wait_until(lambda: len(turns) > 2 and loop.healthy)
    assert loop.stop() and not loop.healthy
    assert caplog.text.count("internal error") == 1


def test_a_relay_in_a_game_server_with_over_a_thousand_open_files(tmp_path):
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        for _ in range(1024):
            stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        relay = stack.enter_context(Relay(0, host="127.0.0.1"))
        ann = stack.enter_context(Voice.connect(relay.ticket(1), state_dir=tmp_path, in_process=True))
        wait_until(lambda: ann.update() or ann.status.connection != "connecting")
        assert ann.status.connection == "connected"
