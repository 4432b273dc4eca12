import os
import subprocess
import sys

import pytest

from engine_voip import Relay
from engine_voip.companion.hotkeys import desktop_limit
from tests.support.companion import PASSWORD, connect, humming
from tests.support.process import Program
from tests.support.system import need_module, need_program

GAME = """
import pygame
pygame.display.init()
pygame.display.set_mode((200, 200))
print("window", pygame.display.get_wm_info()["window"], flush=True)
while (event := pygame.event.wait(100)).type != pygame.QUIT:
    if event.type == pygame.KEYDOWN:
        print("game got", pygame.key.name(event.key), flush=True)
"""


@pytest.mark.system
@pytest.mark.realtime
def test_hotkeys_work_while_another_window_has_the_focus(tmp_path):
    need_module("Xlib")
    with Program(need_program("Xvfb"), "-displayfd", 1, "-screen", 0, "800x600x24", "-nolisten", "tcp") as xvfb:
        env = os.environ | {"DISPLAY": ":" + xvfb.expect(r"^\d+$")[0], "SDL_VIDEODRIVER": "x11"}

        def xdotool(*words):
            subprocess.run([need_program("xdotool"), *words], env=env, check=True)

        arguments = (*humming(tmp_path, "ann"), "--output-device", "none", "--talk-key", "1", "--radio", "ops")
        with (
            Relay(0, host="127.0.0.1", password=PASSWORD, client_positions=True, allow="spatial radio") as relay,
            connect(tmp_path, "ann", relay.address, *arguments, env=env) as ann,
            Program(sys.executable, "-c", GAME, env=env) as game,
        ):
            ann.expect("Position from")
            xdotool("windowfocus", "--sync", game.expect(r"window (\d+)")[1])
            xdotool("keydown", "1")
            ann.expect(r"^talking \|")
            game.expect("game got 1")
            xdotool("keydown", "shift", "keyup", "1", "keyup", "shift")  # This release is reported as one of "!".
            ann.expect("^hold 1 to talk")
            xdotool("keydown", "F7")
            ann.expect("^talking on the radio")
            xdotool("keyup", "F7")
            ann.expect("^hold 1 to talk")
            xdotool("key", "F8")
            ann.expect("range shout")
            xdotool("keydown", "1")
            ann.expect(r"^talking \|")
            xdotool("key", "F9")
            ann.expect("^muted")
            assert ann.stop() == 0, ann.output


def test_wayland_is_named(monkeypatch):
    monkeypatch.setenv("WAYLAND_DISPLAY", "wayland-0")
    assert "Wayland" in desktop_limit()
