"""`engine-voip relay` and `admin`, as an admin runs them."""

import http.client
import json
import subprocess
import sys
from contextlib import closing

import pytest

from engine_voip import Voice
from engine_voip.cli.main import main
from tests.support.process import Program, free_port, wait_until
from tests.support.system import ROOT, need_program

pytestmark = pytest.mark.realtime


def start(folder, *options, port=0):
    return Program.module("engine_voip", "relay", "--listen", f"127.0.0.1:{port}", "--state-dir", folder, *options)


def settle(voice, connection):
    wait_until(lambda: voice.update() or voice.status.connection == connection, lambda: voice.status)
    return voice.status.reason


def fetch(port, path):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


@pytest.mark.skipif(sys.platform == "win32", reason="needs Unix sockets and signals")
def test_an_admins_day(tmp_path, capsys):
    folder, port = tmp_path / ("long" * 30), free_port()

    def admin(*words, status=0):
        assert main(["admin", "--state-dir", str(folder), *words]) == status
        return "".join(capsys.readouterr())

    def connect(name, password):
        return Voice.connect(
            f"127.0.0.1:{port}", password=password, name=name, state_dir=tmp_path / name, in_process=True
        )

    assert "no relay is running" in admin("players", status=1)
    with start(folder, "--metrics", "127.0.0.1:0", port=port) as relay:
        password = relay.expect(rf"engine-voip connect 127.0.0.1:{port} --password (\S+)")[1]
        ann, bob = connect("ann", password), connect("bob", password)
        wait_until(
            lambda: ann.update() or bob.update() or ann.status.connection == bob.status.connection == "connected"
        )
        assert {path.stat().st_mode & 0o077 for path in folder.iterdir()} == {0}
        assert {row["name"] for row in json.loads(admin("--json", "players"))} == {"ann", "bob"}
        assert "position" in admin("explain", "ann", "bob")
        admin("mute", "ann")
        admin("ban", "bob", "too", "loud")
        admin("ban", "203.0.113.0/24")
        assert settle(bob, "failed") == "banned from this relay: too loud"
        bob.close()
        relay.expect("bob.*banned")
        web = int(relay.output.split("http://127.0.0.1:")[1].split("/")[0])
        assert fetch(web, "/health") == (200, "ok\n") and "voip_clients 1.0" in fetch(web, "/metrics")[1]
        relay.process.kill()
    with ann, start(folder, port=port) as relay:
        relay.expect(f"--password {password}")
        wait_until(lambda: ann.update() or "muted" in admin("players"))
        assert "203.0.113.0/24" in admin("bans")
        with connect("bob", password) as bob:
            assert "banned" in settle(bob, "failed")
        admin("unban", "bob")
        admin("unmute", "ann")
        assert admin("mutes") == "none\n"
        with connect("bob", admin("password").split()[-1]) as bob:
            settle(bob, "connected")
            admin("kick", "bob")
            assert "kicked" in settle(bob, "failed")
        (folder / "relay.toml").write_text("distance = 'far'")
        assert "relay.toml: distance must be a number" in admin("reload", status=1)
        (folder / "relay.toml").write_text("distance = 40\nbatched = false")
        assert "changed: distance; needs a restart: batched" in admin("reload")
        wait_until(lambda: ann.update() or ann.standing.ranges.get("normal") == 40)
        assert relay.stop() == 0
        settle(ann, "reconnecting")
    assert not (folder / "admin.sock").exists() and "Traceback" not in relay.output


def test_the_bridge_keeps_logs_off_its_output_and_ends_with_its_input(tmp_path):
    (tmp_path / "pw").write_text("word\n")
    command = (
        "relay",
        "--listen",
        "127.0.0.1:0",
        "--state-dir",
        tmp_path,
        "--password-file",
        tmp_path / "pw",
        "--bridge",
    )
    with Program.module("engine_voip", *command, stderr=subprocess.DEVNULL) as relay:
        relay.send("\nnonsense\r")
        assert json.loads(relay.expect('"error"').string)["line"] == 2
        relay.send('{"op": "ticket", "player": 5, "name": "ann"}')
        ticket = json.loads(relay.expect('"ticket"').string)["ticket"]
        with Voice.connect(ticket, state_dir=tmp_path / "ann", in_process=True) as ann:
            settle(ann, "connected")
            assert json.loads(relay.expect('"connected"').string)["player"] == 5
        relay.process.stdin.close()
        assert relay.wait() == 0
    assert [json.loads(line)["op"] for line in relay.lines][:4] == ["ready", "error", "ticket", "event"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_sigterm_stops_a_bridged_relay_cleanly(tmp_path):
    with start(tmp_path, "--bridge") as relay:
        relay.expect('"ready"')
        relay.process.terminate()
        assert relay.wait() == 0


def test_a_bad_config_stops_the_start(tmp_path):
    (tmp_path / "relay.toml").write_text("max_players = 0")
    with start(tmp_path) as relay:
        assert relay.wait() == 1 and "relay.toml: max_players must be from 1" in relay.output


@pytest.mark.system
def test_the_node_host_lets_its_players_hear_each_other(tmp_path):
    script = ROOT / "examples" / "node_host" / "host.mjs"
    command = sys.executable, "-m", "engine_voip", "relay", "--listen", "127.0.0.1:0", "--state-dir", tmp_path
    with Program(need_program("node"), script, *command) as host:
        ann, bob = (
            Voice.connect(host.expect(r"--ticket (\S+)")[1], state_dir=tmp_path / name, in_process=True)
            for name in "ab"
        )
        with ann, bob:
            wait_until(lambda: ann.update() or bob.update() or (ann.standing.located and bob.standing.located))
            ann.say([0.1, -0.1] * 240_000)
            wait_until(lambda: ann.update() or bob.update() or bob.speakers)
            host.expect("ann started_talking")
