"""The window under Xvfb, played with real key presses."""

import os
import re
import subprocess

import pytest

from tests.support.demo import Demo
from tests.support.process import Program, wait_until
from tests.support.speech import clip_path
from tests.support.system import need_program

pytestmark = [pytest.mark.system, pytest.mark.realtime]


class Player:
    def __init__(self, game, env):
        self.game, self._env = game, env
        self.xdotool("mousemove 640 300")
        self.window = wait_until(lambda: re.search(r"window:(\d{6,})", self.xdotool("getmouselocation")))[1]
        self.xdotool(f"windowfocus --sync {self.window}")

    def xdotool(self, words, *more):
        command = [need_program("xdotool"), *words.split(), *more]
        return subprocess.run(command, env=self._env, check=True, capture_output=True, text=True, timeout=40).stdout

    def until(self, command, pattern):
        return wait_until(
            lambda: re.search(pattern, self.game.ask(command)), lambda: f"{pattern!r} in\n{self.game.ask(command)}"
        )


@pytest.fixture(scope="module")
def player(tmp_path_factory):
    home = tmp_path_factory.mktemp("window")
    with Program(need_program("Xvfb"), "-displayfd", 1, "-screen", 0, "1400x800x24", "-nolisten", "tcp") as screen:
        env = os.environ | {"DISPLAY": ":" + screen.expect(r"^\d+$")[0], "SDL_VIDEODRIVER": "x11"}
        sound = "+set s_useOpenAL 0 +set s_captureFile", clip_path(), "+set s_recordFile", home / "heard.wav"
        with Demo.start(home, "+set net_port 0 +set sv_cheats 1", *sound, env=env) as game:
            game.send(f"cl_servers {game.expect(r'listening on (127.0.0.1:[0-9]+),')[1]}")
            game.expect("^connected to")
            yield Player(game, env)
            game.send("quit")
            assert game.wait() == 0, game.output


def test_a_key_walks_and_the_mouse_aims(player):
    player.game.go("0 -5")
    player.xdotool(f"mousemove --window {player.window} 640 100 keydown w")
    player.until("viewpos", r"at 0\.0 [1-9].*, yaw 90")
    player.xdotool("keyup w")


def test_q_talks_until_focus_is_lost_and_the_parrot_repeats_it(player):
    player.game.go("-12 -3")
    player.xdotool("keydown q")
    player.until("voip status", r", sending[\s\S]* \d{4,} voice bytes sent")
    root = player.xdotool("search --maxdepth 0 --name", "").split()[0]
    player.xdotool(f"mousemove 0 0 windowfocus {root}")  # With the root focused, keys follow the pointer.
    player.until("voip status", "not sending")
    player.until("voip status", r"Polly \(direct\)")
    player.xdotool(f"keyup q windowfocus --sync {player.window}")


@pytest.mark.parametrize(
    ("key", "command", "pattern"),
    [
        ("2", "voip status", "to team"),
        ("3", "voip status", r"to radio ops[\s\S]*radio: +ops"),
        ("c", "sv_voip describe Player", r"guest False, allowed"),
        ("4", "voip status", "to crosshair"),
        ("r", "voip status", "shout range"),
        ("g", "voip status", "group: +squad"),
        ("p", "bot_profile", r"is \W?modern"),
        ("l", "cl_voipSimLoss", r"is \W?10"),
        ("t", "status", "Player +spectator"),
    ],
)
def test_a_key_of_the_help_does_what_it_says(player, key, command, pattern):
    player.xdotool(f"key {key}")
    player.until(command, pattern)


def test_a_click_on_the_scoreboard_mutes(player):
    player.xdotool(f"mousemove --window {player.window} 900 213 keydown Tab")
    player.game.send("wait 3; echo the table is drawn")
    player.game.expect("the table is drawn")
    player.xdotool("click 1")
    player.game.expect("^ignoring Vega")
    player.xdotool("keyup Tab")


def test_the_console_completes_and_runs_a_line_and_takes_the_keys_from_the_game(player):
    player.xdotool("key b key grave type", "echo q; screens")
    player.xdotool("key Tab Return")
    player.game.expect("^q$")
    player.game.expect("^wrote .*shot0001.png")
    assert "not sending" in player.game.ask("voip status")
    player.xdotool("key Escape Escape")
