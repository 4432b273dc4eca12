import sys
from contextlib import closing

import numpy as np
import pygame
import pytest

from engine_voip.adapters.pygame_hud import PATH_COLOURS
from engine_voip.audio.devices import Devices
from engine_voip.base.targets import Path
from engine_voip.companion.app import Companion
from engine_voip.companion.microphone_test import RECORD_S
from engine_voip.companion.settings import CompanionSettings
from engine_voip.companion.sources import RelayFeed
from engine_voip.companion.status_line import StatusLine
from engine_voip.companion.window import Window
from engine_voip.testing import World
from tests.support.speech import clip_path


class Desk:
    """Ann's companion and its window, in a simulated world with Bob."""

    def __init__(self):
        self.world = World(allow="spatial radio groups")
        self.ann = self.world.join("ann", position=(0, 0, 0), record=True, settings={"input_file": clip_path()})
        self.bob = self.world.join("bob", position=(2, 0, 0), settings={"input_file": clip_path("cards")})
        self.voice = self.ann.voice
        self.app = Companion(self.voice, RelayFeed(), CompanionSettings(), None)
        self.window = Window(self.app)
        self.messages = []
        self.ann.step = self._step
        self.world.settle()

    def _step(self):
        for message in self.ann.down.receive():
            self.voice.receive(message)
        self.app.step(self.world.clock(), self.window.talk_button)
        for message in self.voice.outgoing():
            self.ann.up.send(message)
        messages = self.app.take_messages()
        self.messages += messages
        self.window.show(messages, self.world.clock())

    def click(self, *names, typing=""):
        for name in names:
            area, _ = self.window.canvas.controls[name]
            pygame.event.post(pygame.event.Event(pygame.MOUSEBUTTONDOWN, pos=area.center, button=1))
            pygame.event.post(pygame.event.Event(pygame.TEXTINPUT, text=typing))
            self.world.run(0.4)

    def shows(self, colour):
        return (pygame.surfarray.array3d(self.window.canvas.surface)[:, 226:] == colour).all(axis=2).any()


@pytest.fixture
def desk(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    desk = Desk()
    with closing(desk.window), closing(desk.app), desk.voice, desk.bob.voice:
        yield desk


def test_speakers_show_by_path_and_can_be_turned_down_and_ignored(desk):
    near, radio = PATH_COLOURS[Path.SPATIAL], PATH_COLOURS[Path.RADIO]
    desk.click("Radio")
    desk.click("Channel", typing="Ops")
    desk.click("Tune in", "Players")
    assert (desk.voice.standing.channels, desk.app.settings.radio) == (("ops",), "ops")
    assert not desk.shows(near)
    desk.bob.controls = {"talking": True}
    desk.world.run_until(lambda: desk.shows(near), 2)
    desk.bob.voice.tune("ops")
    desk.bob.controls["target"] = "radio ops"
    desk.world.run_until(lambda: desk.shows(radio) and not desk.shows(near), 2)
    number = desk.voice.players["bob"].number
    desk.click(f"quieter {number}", f"ignore {number}")
    assert (desk.voice.volume("bob"), desk.voice.ignored) == (0.75, {"bob"})
    desk.world.run_until(lambda: not desk.shows(radio), 2)


def test_groups_range_and_mute(desk):
    desk.click("Groups", "Create")
    assert desk.messages == ["a group needs a name"]
    desk.click("Group name", typing="raid")
    desk.click("Password", typing="pw")
    desk.click("Kind", "Create", "shout", "Mute")
    assert desk.voice.standing.groups == (("raid", "open", True),)
    assert (desk.voice.standing.group, desk.app.range, desk.voice.settings.muted) == ("raid", "shout", True)
    desk.click("group raid")
    assert desk.voice.standing.group == ""


def test_without_hotkeys_voice_activation_is_offered(desk):
    desk.app.hotkey_problem = "there is no desktop that allows hotkeys"
    desk.world.run(0.2)
    desk.click("Use voice activation")
    desk.world.run_until(lambda: "ann" in desk.bob.heard, 5)
    assert "Use voice activation" not in desk.window.canvas.controls


def test_the_microphone_test_plays_back_and_sends_nothing(desk):
    desk.voice.configure(voice_activation=True)
    desk.app.open_mic = True
    desk.app.test.start(desk.world.clock())
    desk.world.run(2 * RECORD_S)
    assert not desk.bob.heard
    assert desk.messages == ["The microphone's level is good."]
    assert np.abs(desk.ann.recording).max() > 0.05
    desk.world.run_until(lambda: desk.bob.heard, 2)


def test_choosing_a_device(desk, monkeypatch):
    monkeypatch.setattr(desk.voice, "devices", lambda: Devices(("USB headset",), ()))
    desk.click("Setup", "Microphone", "Speakers")
    assert (desk.voice.settings.input_device, desk.voice.settings.output_device) == ("USB headset", "none")


@pytest.mark.parametrize("end", ["release", "lose the focus"])
def test_the_talk_button_sends_only_while_held_and_no_message_hides_it(desk, monkeypatch, end):
    buttons = [True, False, False]
    monkeypatch.setattr(pygame.mouse, "get_pressed", lambda: buttons)
    desk.app.hotkey_problem = "there is no desktop that allows hotkeys"
    desk.app.tell("the link code was accepted")
    desk.world.run(0.2)
    assert not desk.voice.status.sending
    desk.click("Hold here to talk")
    desk.world.run_until(lambda: "ann" in desk.bob.heard, 2)
    if end == "release":
        buttons[0] = False
    else:
        pygame.event.post(pygame.event.Event(pygame.WINDOWFOCUSLOST))
    desk.world.run(0.5)
    assert not desk.voice.status.sending


def test_an_open_microphone_is_never_shown_as_waiting_for_a_key(desk, monkeypatch):
    drawn = []
    monkeypatch.setattr(desk.window.canvas, "text", lambda text, *_, **__: drawn.append(text))
    desk.app.open_mic = True
    pygame.event.post(pygame.event.Event(pygame.WINDOWEXPOSED))
    desk.window.show([], desk.world.clock())
    assert "Open microphone" in drawn


@pytest.mark.parametrize(
    ("start", "stop"), [("unmute", "mute"), ("undeafen", "deafen"), ("activation", "activation off")]
)
def test_typing_a_command_twice_never_opens_the_microphone(desk, start, stop):
    line = StatusLine(desk.app)
    desk.voice.configure(voice_activation=True)
    for _ in range(2):
        line.obey(stop.upper(), 0)
        desk.world.run(0.5)
        assert not desk.bob.heard
    line.obey(start, 0)
    desk.world.run_until(lambda: desk.bob.heard, 5)


def test_the_live_status_line_fits_the_terminal_and_stays_below_messages(desk, monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "50")
    line = StatusLine(desk.app)
    line.show([])
    assert "] hold F6 to talk |" in capsys.readouterr().out.rpartition("\r")[2]
    line.obey("mute", 0)
    line.show(["a message"])
    above, _, last = capsys.readouterr().out.rpartition("\n")
    assert above.endswith("\ra message")
    assert "] muted |" in last
    assert len(last.rpartition("\r")[2]) == 49
    line.close()
    assert capsys.readouterr().out == f"\r{' ' * 49}\r"
