"""Starting, joining and stopping, and what a user is told when one of them fails."""

import os
import re
import signal
import socket
import sys
from contextlib import ExitStack, closing

import pytest
import soundfile

from demo_game.client.mumble import EYE_HEIGHT_M
from demo_game.client.servers import MAX_SERVERS
from demo_game.main import load
from engine_voip.adapters import mumble_link
from tests.support.demo import Demo
from tests.support.mumble_link import private_block
from tests.support.process import wait_until
from tests.support.speech import rms

pytestmark = pytest.mark.realtime


@pytest.fixture(scope="module", autouse=True)
def tour(tmp_path_factory):
    """A plain demo with no screen. It plays in real time, so it starts first and runs beside the other tests."""
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR")
    env = {name: value for name, value in os.environ.items() if name not in screens}
    with Demo.start(tmp_path_factory.mktemp("tour"), env=env | {"SDL_VIDEODRIVER": "wayland,dummy"}) as demo:
        yield demo


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With a password and bots, and with its standard input already at its end."""
    home = tmp_path_factory.mktemp("server")
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    with Demo.server(home, "+set sv_password secret +set sv_cheats 0 +set bot_count 2", env=env) as server:
        server.process.stdin.close()
        yield server


@pytest.fixture(scope="module")
def ann(server, tmp_path_factory):
    with Demo.client(tmp_path_factory.mktemp("players") / "ann", server.address, "+set password secret") as ann:
        ann.expect("^connected to")
        yield ann


def test_a_dedicated_servers_bots_are_heard_yet_it_loads_no_pygame_and_no_openal(server, ann):
    wait_until(lambda: ann.hearing().keys() & {"Polly", "Rook"})
    imported = {line.rpartition("|")[2].strip() for line in server.lines if line.startswith("import time")}
    assert "numpy" in imported
    assert not [name for name in imported if name.partition(".")[0] in ("pygame", "openal")]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("setviewpos 1 2", "needs sv_cheats 1"),
        ("setviewpos 1 nan", "a coordinate .*nan"),
        ("setviewpos 1", "usage"),
        ("team green", "no team 'green'"),
        ("map moon", "no map 'moon'"),
        ("connect 127.0.0.1:99999", "port .* 65535"),
        (f"name {'x' * 33}", "1 to 32 printable"),
        (f"cl_servers {'127.0.0.1,' * (MAX_SERVERS + 1)}", "at most 32"),
        ("s_captureFile absent.wav", "absent.wav"),
    ],
)
def test_bad_input_names_its_cause_and_the_game_goes_on(ann, command, cause):
    ann.send(command)
    ann.expect(cause)
    assert re.search("^at .* yaw 0", ann.ask("viewpos"), re.MULTILINE)


def test_the_browser_marks_which_servers_have_voice_and_a_voiceless_one_is_sent_none(server, ann, tmp_path):
    with Demo.server(tmp_path / "mute", "+set sv_voip 0 +set sv_hostname Library") as mute:
        ann.send(f"cl_servers {server.address}; addserver {mute.address}")
        wait_until(
            lambda: re.search(rf"Demo arena \(password\)  {server.address}  open  1/64 .* ms  voice", ann.output)
        )
        wait_until(lambda: re.search(r"Library .* ms  no voice", ann.output))

        with Demo.client(tmp_path / "bob", mute.address) as bob:
            bob.expect("^connected to .* no voice chat")
            bob.go("100 -100")
            bob.send("setviewpos 100.1 0")
            bob.expect("off the map")
            assert "0 voice bytes sent" in mute.ask("status")
            mute.send("sv_voip 1")
            wait_until(lambda: re.search(r"voice: +connected\n", bob.ask("voip status")))
            mute.send("kick bob")
            bob.expect("^lost .*kicked")


def test_a_second_demo_takes_a_temporary_identity_and_a_wrong_password_ends_it(server, ann):
    with Demo.start(
        ann.home, "+set r_headless 1 +set s_useOpenAL 0 +set password guess +connect", server.address
    ) as twin:
        assert twin.wait() == 1
    assert "temporary" in twin.output and "password" in twin.output and "connected" not in twin.output


def test_a_changed_key_stops_the_join_until_it_is_accepted(tmp_path):
    with Demo.server(tmp_path / "first") as first, Demo.client(tmp_path / "bob", first.address) as bob:
        bob.expect("^connected to")
        first.send("quit")
        assert first.wait() == 0
        bob.expect("the server has stopped")
        with Demo.server(tmp_path / "second", f"+set net_port {first.address.rpartition(':')[2]}"):
            bob.send(f"connect {first.address}")
            remedy = bob.expect("has changed .* `(acceptkey .*)`")[1]
            bob.send(f"{remedy}; connect {first.address}")
            bob.expect("^connected to")


def test_a_port_in_use_is_a_clear_error(tmp_path):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as holder:
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        with Demo.start(tmp_path, f"+set dedicated 1 +set net_port {port} +map open") as server:
            assert server.wait() == 1
        with closing(load(["+set", "fs_homepath", str(tmp_path), "+set", "net_port", str(port)])) as game:
            assert not game.console.execute("map arena")
            assert "in use" in game.session.problem  # Which the window goes on showing.
    assert re.search(f"{port}.* in use.*net_port", server.output) and "listening" not in server.output


def test_the_recording_is_valid_however_the_client_ends(server, tmp_path):
    endings = ["quit"] if sys.platform == "win32" else ["quit", "SIGINT", "SIGTERM"]
    with ExitStack() as stack:
        clients = [
            stack.enter_context(Demo.client(tmp_path / ending, server.address, "+set password secret"))
            for ending in endings
        ]
        for ending, client in zip(endings, clients, strict=True):
            client.expect("^connected to")
            wav = tmp_path / f"{ending}.wav"
            wait_until(lambda wav=wav: wav.exists() and wav.stat().st_size > 20_000)
            if ending == "quit":
                client.send("quit")
            else:
                client.process.send_signal(getattr(signal, ending))
            assert client.wait() == 0
            assert len(client.recording()) > 2000


def test_a_bad_config_line_is_named_and_the_rest_holds_and_the_server_stays_private(tmp_path, capsys):
    (tmp_path / "config.cfg").write_text("seta name ann\nseta cl_voipVolume loud\n")
    with closing(load(["+set", "fs_homepath", str(tmp_path)])) as game:
        console = game.console
        assert re.search(r"config.cfg.*2.*cl_voipVolume.*loud", capsys.readouterr().out)
        assert (console["name"], console["cl_voipVolume"], console["cl_voipProfile"]) == ("ann", 1, "classic")
        console.execute("seta net_ip 0.0.0.0; name anna")
        console.save()
    with closing(load(["+set", "fs_homepath", str(tmp_path)])) as game:
        assert (game.console["name"], game.console["net_ip"]) == ("anna", "127.0.0.1")


def test_cl_usemumble_writes_the_scaled_pose(tmp_path, monkeypatch):
    settings = "+set net_port 0 +set s_useOpenAL 0 +set sv_cheats 1 +set bot_count 0 +set cl_useMumble 1"
    settings += " +set cl_mumbleScale 2 +map open +setviewpos 3 4 90"
    with private_block() as name, closing(mumble_link.LinkReader(0, name)) as reader:
        monkeypatch.setattr(mumble_link, "default_name", lambda: name)
        with closing(load(["+set", "fs_homepath", str(tmp_path), *settings.split()])) as game:
            game.each_frame.append(lambda now: reader.read(0).avatar.position[0] == 6 and game.quit())
            game.run()
            frame = reader.read(0)
        assert frame.avatar.position == pytest.approx((6, 2 * EYE_HEIGHT_M, 8))
        assert frame.avatar.front == pytest.approx((0, 0, 1), abs=1e-6)
        assert frame.context and reader.read(0).version == 0


def test_with_no_screen_it_plays_a_scripted_match_and_says_who_heard_whom(tour):
    assert tour.wait(120) == 0, tour.output
    assert tour.lines[0].startswith("no screen")
    told = (
        "no screen",
        r"you heard Polly \(spatial, on your left\): \w",
        "Polly heard you",
        "Polly .direct",
        "heard Echo",
        "soundproof zone",
    )
    assert re.search(".*".join(told), tour.output, re.DOTALL), tour.output
    assert "heard Hush" not in tour.output
    heard, rate = soundfile.read(re.search("what you heard is in (.*)", tour.output)[1])
    assert len(heard) > 10 * rate and rms(heard) > 0.01
