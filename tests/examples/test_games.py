"""Each example is played as separate processes, with real speech in and a recording out."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.support.process import Program, wait_until
from tests.support.speech import clip_path, rms
from tests.support.system import ROOT, need_module, need_program

EXAMPLES = ROOT / "examples"
GAME_SCRIPTS = sorted(script for client in EXAMPLES.glob("*/client.py") for script in client.parent.glob("*.py"))
PRESS_KEYS = Path(__file__).with_name("press_keys.py")
RATE = 48000


class Game:
    def __init__(self, name, folder, stack):
        self.client_script = EXAMPLES / name / "client.py"
        self.heard = folder / "heard.wav"
        self.env = os.environ | {"SDL_VIDEODRIVER": "dummy", "ALSOFT_DRIVERS": "null"}
        self._stack = stack
        server = self.start(sys.executable, EXAMPLES / name / "server.py", "--port", 0)
        self._port = server.expect(r"listening on port (\d+)")[1]

    def start(self, *command):
        return self._stack.enter_context(Program(*command, env=self.env))

    def join(self, *runner, listens=False, frozen=None, ready="joined"):
        command = [frozen] if frozen else [sys.executable, *runner, self.client_script]
        output = self.heard if listens else self.heard.with_name("unused.wav")
        client = self.start(*command, "--port", self._port, "--input", clip_path(), "--output", output)
        client.expect(ready)
        return client

    def last(self, seconds):
        """The end of the recording, or None if it is not that long yet."""
        if not self.heard.exists() or self.heard.stat().st_size < 1000 + seconds * RATE * 4:
            return None
        return soundfile.read(self.heard, start=-round(seconds * RATE), dtype="float32")[0]

    def wait_for_speech(self, side):
        def from_that_side():
            sound = self.last(0.5)
            if sound is None:
                return False
            near, far = map(rms, sound.T if side == "left" else sound.T[::-1])
            # Speech swells and fades, which a tone or a hiss would not.
            swells = np.ptp([rms(piece) for piece in np.array_split(sound, 20)]) > near / 2
            return near > 0.01 and near > 2 * far and swells

        wait_until(from_that_side, f"speech on the {side}", step=0.05)

    def wait_for_silence(self):
        wait_until(lambda: (sound := self.last(0.7)) is not None and not sound.any(), "silence", step=0.05)


@pytest.fixture
def play(tmp_path):
    with ExitStack() as stack:
        yield lambda name: Game(name, tmp_path, stack)


@pytest.mark.parametrize("script", GAME_SCRIPTS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_voice_adds_at_most_ten_lines(script):
    lines = script.read_text(encoding="utf-8").splitlines()
    marked = [line for line in lines if line.endswith("# voice")]
    uses_voice = [line for line in lines if re.search(r"engine_voip|\b(voice|hud|talk)\.\w+\(|Voice\w*\(", line)]
    assert set(uses_voice) <= set(marked)
    assert len(marked) <= 10


@pytest.mark.realtime
def test_pygame_left_on_screen_is_left_in_the_ear_until_focus_is_lost(play):
    game = play("pygame_coins")
    on_the_left = game.join(PRESS_KEYS)
    game.join(listens=True)
    on_the_left.send("KEYDOWN q")
    game.wait_for_speech("left")
    on_the_left.send("WINDOWFOCUSLOST")
    game.wait_for_silence()


@pytest.mark.realtime
def test_asyncio_voice_follows_a_walk_from_west_to_east_and_out_of_range(play):
    game = play("asyncio_cave")
    walker = game.join(ready="You are at")
    listener = game.join(listens=True, ready="You are at")
    walker.send("w\ntalk")
    game.wait_for_speech("left")
    walker.send("e\ne")
    game.wait_for_speech("right")
    walker.send("e\n" * 5)
    game.wait_for_silence()
    listener.send("quit")
    assert listener.wait() == 0, listener.output


@pytest.mark.system
@pytest.mark.realtime
def test_panda3d_with_real_keys_until_focus_is_lost(play):
    need_module("panda3d")
    game = play("panda3d_hide")
    xvfb = game.start(need_program("Xvfb"), "-displayfd", 1, "-screen", 0, "800x600x24", "-nolisten", "tcp")
    game.env["DISPLAY"] = ":" + xvfb.expect(r"^\d+$")[0]

    def xdotool(*words):
        command = [need_program("xdotool"), *words]
        return subprocess.run(
            command, env=game.env, check=True, capture_output=True, text=True, timeout=40
        ).stdout.split()

    game.join()
    (on_the_left,) = xdotool("search", "--sync", "--name", "Hide and seek")
    game.join(listens=True)
    (listener,) = set(xdotool("search", "--name", "Hide and seek")) - {on_the_left}
    xdotool("windowfocus", "--sync", on_the_left, "keydown", "q")
    game.wait_for_speech("left")
    xdotool("windowfocus", "--sync", listener)
    game.wait_for_silence()


@pytest.mark.system
@pytest.mark.realtime
def test_a_frozen_game_starts_its_audio_process_and_ships_only_the_libraries_it_needs(play, tmp_path):
    need_module("PyInstaller")
    script = EXAMPLES / "asyncio_cave" / "client.py"
    # PyInstaller cannot follow an editable install without --paths.
    command = [sys.executable, "-m", "PyInstaller", "--name", "cave", "--paths", ROOT, script]
    built = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    bundle = tmp_path / "dist" / "cave"
    assert sorted(path.name.split("-")[0] for path in bundle.glob("*/av.libs/*")) == ["libopus", "libspeex"]
    assert not [*bundle.rglob("*x264*"), *bundle.rglob("libavcodec*"), *bundle.rglob("pygame*")]

    game = play("asyncio_cave")
    walker = game.join(frozen=bundle / "cave", ready="You are at")
    game.join(frozen=bundle / "cave", listens=True, ready="You are at")
    walker.send("e\ntalk")
    game.wait_for_speech("right")
