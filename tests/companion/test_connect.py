import os
import subprocess

import pytest
import soundfile

from engine_voip import Relay, Voice
from engine_voip.base.errors import InputError
from engine_voip.cli.main import main
from engine_voip.companion.app import Companion
from engine_voip.companion.settings import CompanionSettings, load_settings, save_settings
from engine_voip.companion.sources import RelayFeed
from engine_voip.companion.status_line import StatusLine
from engine_voip.net.keys import KnownServers
from engine_voip.testing import Clock
from tests.support.companion import PASSWORD, connect, humming, move, silent, wait_to_hear
from tests.support.ioquake3 import Server, StockClient, screen
from tests.support.namespace import loopback_only, on_small_disk
from tests.support.process import Program, free_port, wait_until
from tests.support.speech import clip_path
from tests.support.system import need_program

pytestmark = pytest.mark.realtime

QUIET = ("--no-hud", "--input-device", "none", "--output-device", "none")


def open_relay(port=0, **settings):
    return Relay(port, host="127.0.0.1", password=PASSWORD, **{"client_positions": True} | settings)


def test_two_players_talk_and_one_who_loses_the_file_drops_to_the_lobby(tmp_path):
    out = tmp_path / "out.wav"
    with (
        open_relay(lobby="hall") as relay,
        connect(tmp_path, "ann", relay.address, *QUIET, "--input", clip_path("novel"), "--open-mic") as ann,
        connect(tmp_path, "bob", relay.address, *QUIET, "--output", out, place="0 -3 0 0") as bob,
    ):
        ann.expect("^connected")
        bob.expect(r"hearing ann \(spatial\)")
        wait_to_hear(out, lambda left, right: left > 2 * right and left > 0.01)
        (tmp_path / "ann.txt").unlink()
        ann.expect("you are in the lobby")
        bob.expect("hearing nobody")
        move(tmp_path, "ann", "0 0 0")
        bob.expect("hearing ann")
        bob.send("ignore ann")
        bob.expect("hearing nobody")
        assert (ann.stop(), bob.stop()) == (0, 0)
    assert ann.output.count("there is no file") == 1
    assert soundfile.info(out).channels == 2


def test_the_second_start_needs_no_arguments(tmp_path):
    with open_relay() as relay, connect(tmp_path, "ann", relay.address, *QUIET, "--open-mic") as ann:
        ann.expect("Position from ann.txt")
        (player,) = relay.players
        ann.send("quit")
        assert ann.wait() == 0
        with Program.module("engine_voip", "connect", "--state-dir", tmp_path / "ann", "--no-hud") as again:
            again.expect("Position from ann.txt")
            assert [who[:2] for who in relay.players.values()] == [(player, "ann")]
    assert "hold F6 to talk" in again.output
    assert "open microphone" not in again.output


def test_it_keeps_trying_until_the_relay_is_up(tmp_path):
    clock, port = Clock(), free_port()
    with Voice.connect(
        f"127.0.0.1:{port}", password=PASSWORD, state_dir=tmp_path, in_process=True, clock=clock
    ) as voice:
        app = Companion(voice, RelayFeed(), CompanionSettings(), None)

        def step(seconds):
            clock.advance(seconds)
            app.step(clock())
            return app.connection

        assert wait_until(lambda: step(0.5).code) == "no_reply"
        assert app.connection.connection == "reconnecting"
        with open_relay(port):
            wait_until(lambda: step(0.05).connection == "connected")


def test_a_link_code_outlasts_failed_attempts(tmp_path):
    clock = Clock()
    options = {"password": PASSWORD, "state_dir": tmp_path, "in_process": True, "clock": clock}
    with open_relay() as relay, Voice.connect(str(relay.address), **options) as voice:
        app = Companion(voice, RelayFeed(), CompanionSettings(), None)

        def step(seconds):
            clock.advance(seconds)
            app.step(clock())
            return app.connection

        StatusLine(app).obey(f"link {relay.link_code(7)}", clock())
        with relay.paused():
            wait_until(lambda: step(0.5).code == "no_reply")
        wait_until(lambda: step(0.02) and voice.standing.player == 7)


def test_a_changed_key_needs_accepting_and_a_failed_try_keeps_the_old_one(tmp_path):
    port = free_port()
    address, known = f"127.0.0.1:{port}", KnownServers(tmp_path / "ann" / "known_servers")
    known.trust(address)(bytes(range(32)))
    command = ["connect", address, "--state-dir", str(tmp_path / "ann"), "--source", "relay", *QUIET]
    assert main([*command, "--accept-new-key", "--input", "absent.wav"]) == 1
    assert known.pinned(address) == bytes(range(32))
    with open_relay(port) as relay:
        with connect(tmp_path, "ann", address, *QUIET) as ann:
            assert ann.wait() == 1
        assert "no password was sent" in ann.output
        with connect(tmp_path, "ann", address, *QUIET, "--accept-new-key", "--link-code", relay.link_code(7)) as ann:
            ann.expect("the link code was accepted")
            wait_until(lambda: list(relay.players) == [7])
    assert known.pinned(address) not in (None, bytes(range(32)))


def test_accepting_a_key_never_prints_a_ticket(tmp_path, capsys):
    with open_relay() as relay:
        ticket = relay.ticket(7)
    assert main(["connect", ticket, "--state-dir", str(tmp_path), "--source", "relay", "--accept-new-key"]) == 1
    error = capsys.readouterr().err
    assert "a ticket names its relay's key" in error
    assert ticket.rpartition("/")[2] not in error


def test_the_recording_lasts_the_duration_however_slow_the_start(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, time\nif 'engine_voip.client.worker' in sys.orig_argv:\n    time.sleep(0.7)\n"
    )
    arguments = (*QUIET, "--output", tmp_path / "out.wav", "--duration", 0.5)
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    with connect(tmp_path, "ann", f"127.0.0.1:{free_port()}", *arguments, env=env) as ann:
        ann.wait()
    assert soundfile.info(tmp_path / "out.wav").duration > 0.4


def test_tuning_keeps_what_another_run_has_saved(tmp_path):
    with Voice(in_process=True) as voice:
        app = Companion(voice, RelayFeed(), CompanionSettings(server="a:1"), tmp_path)
        app.joined = True
        save_settings(tmp_path, CompanionSettings(server="b:1", password="secret"))
        app.tune("ops")
    assert load_settings(tmp_path) == CompanionSettings(server="b:1", password="secret", radio="ops")


def test_a_wrong_password_ends_it_and_is_not_remembered(tmp_path):
    with open_relay() as relay, connect(tmp_path, "ann", relay.address, *QUIET, "--password", "no") as ann:
        assert ann.wait() == 1
    assert "password" in ann.lines[-1]
    assert "connected" not in ann.output
    assert load_settings(tmp_path / "ann") == CompanionSettings()


def test_a_corrupt_settings_file_is_reported_once_and_kept_and_no_pygame_is_needed(tmp_path):
    (tmp_path / "ann").mkdir()
    files = [tmp_path / "ann" / name for name in ("companion.json", "voice.json")]
    for file in files:
        file.write_text('{"settings": {oops')
    for module in ("pygame", "pynput"):
        (tmp_path / f"{module}.py").write_text("raise ModuleNotFoundError")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    with open_relay() as relay, connect(tmp_path, "ann", relay.address, *QUIET, env=env) as ann:
        ann.expect("Position from")
        ann.send("activation")
        ann.expect("speak to talk")
        assert ann.stop() == 0
    assert "hotkeys need pynput" in ann.output
    for file in files:
        assert ann.output.count(f"{file.name} cannot be read") == 1
        assert file.read_text() == '{"settings": {oops'


def test_the_relays_feed(tmp_path):
    with open_relay(client_positions=False) as relay:
        arguments = ("connect", relay.ticket(7), "--state-dir", tmp_path, "--source", "relay", *QUIET)
        with Program.module("engine_voip", *arguments) as ann:
            ann.expect("proximity voice is silent")
            relay.update(7, position=(1, 2, 3))
            ann.expect("Position from the game's server")
    assert load_settings(tmp_path).server == ""


def test_a_run_that_never_connects_fails(tmp_path):
    with connect(tmp_path, "ann", f"127.0.0.1:{free_port()}", *QUIET, "--duration", 0.2) as ann:
        assert ann.wait() == 1
    assert "no reply" in ann.lines[-1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "first start"),
        (("127.0.0.1:1", "--talk-key", "banana"), "is no key"),
        (("127.0.0.1:1", "--talk-key", "F9"), "of its own"),
        (("127.0.0.1:1", "--axes", "x,x,z"), "once each"),
        (("127.0.0.1:1", "--source", "relay", "--input", "absent.wav"), "absent.wav"),
        (("127.0.0.1:1", "--position-file", "a", "--position-port", "5"), "one position source"),
    ],
)
def test_bad_arguments(tmp_path, capsys, arguments, cause):
    assert main(["connect", "--state-dir", str(tmp_path), *arguments]) == 1
    assert cause in capsys.readouterr().err


def test_a_password_stays_with_its_relay_and_units_with_their_source(tmp_path):
    save_settings(tmp_path, CompanionSettings(server="a:1", password="secret", source="udp", preset="unreal"))
    stored = load_settings(tmp_path)
    assert stored.overruled(server="a:1", source="udp") == stored
    assert stored.overruled(server="b:1", source="link") == CompanionSettings(server="b:1")
    with pytest.raises(InputError, match="position_file"):
        stored.overruled(source="file")


@pytest.mark.parametrize(
    ("server", "password"),
    [
        ("Relay.example:27970", "secret"),
        ("relay.example:1", ""),
        ("relay.example,b", ""),
        ("voip://relay.example/", ""),
    ],
)
def test_a_password_follows_the_address_and_not_its_spelling(server, password):
    assert CompanionSettings(server="relay.example", password="secret").overruled(server=server).password == password


def test_a_new_preset_is_not_overruled_by_remembered_units():
    stored = CompanionSettings(preset="unity", scale=2.0, axes="y,x,z")
    assert stored.overruled(preset="unity") == stored
    assert stored.overruled(preset="unreal") == CompanionSettings(preset="unreal")


@pytest.mark.system
def test_the_real_ioquake3_drives_a_companion_through_link(tmp_path):
    out = tmp_path / "out.wav"
    speaking = (*QUIET, *humming(tmp_path, "ann"), "--open-mic")

    def play(memory):
        # The game knows only the real block's name, so give it a /dev/shm that nothing else sees.
        subprocess.run([need_program("mount"), "--bind", memory, "/dev/shm"], check=True)
        with (
            loopback_only(),
            open_relay() as relay,
            connect(tmp_path, "ann", relay.address, *speaking, place=None) as ann,
            connect(tmp_path, "bob", relay.address, *QUIET, "--output", out, place="0 0 5 0"),
            Server(tmp_path, cheats=True, sv_floodProtect=0) as server,
            screen() as display,
        ):
            ann.expect("no game is writing")
            with StockClient(tmp_path, server, "player", env={"DISPLAY": display}, cl_useMumble=1) as game:
                ann.expect("Position from Mumble Link")
                game.run("noclip")
                game.expect("noclip ON")
                game.run("setviewpos 0 250 200 0")
                # Fixed levels, since one measured here could span the move. The hum is 0.17 near by and 0.05 far off.
                wait_to_hear(out, lambda left, right: left > 3 * right and left > 0.11)
                game.run("setviewpos 0 -250 200 0")
                wait_to_hear(out, lambda left, right: right > 3 * left and right > 0.11)
                game.run("setviewpos 0 -800 200 0")
                for _ in range(2):  # The second stretch lies wholly after the move.
                    wait_to_hear(out, lambda left, right: 3 * left < right and 0.02 < right < 0.085)
                game.run("setviewpos 0 -1300 200 0")
                wait_to_hear(out, silent)
            ann.expect("proximity voice is silent")

    on_small_disk(8192, play)
