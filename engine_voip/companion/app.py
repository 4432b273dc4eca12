"""Joins a position source and the player's keys to a `Voice`. The window and the status line only show and steer it."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from engine_voip import Voice
from engine_voip.base.errors import StorageError, VoipError
from engine_voip.base.players import printable
from engine_voip.base.targets import Range, Target, check_channel
from engine_voip.client.state import Connection, ConnectionChanged, DeviceChanged, Event, Notice
from engine_voip.companion.hotkeys import Action, HotkeyError, Hotkeys, desktop_limit
from engine_voip.companion.microphone_test import MicrophoneTest
from engine_voip.companion.pose import Reading, Source
from engine_voip.companion.settings import CompanionSettings, load_settings, save_settings

RETRY_S = 1.0
RANGES = (Range.WHISPER, Range.NORMAL, Range.SHOUT)

_WORTH_RETRYING = ("no_reply", "unknown_host", "full", "timed_out", "shutdown")
_NOBODY = Target.direct()


class Companion:
    """Call `step` often. Settings are saved in `folder`, if there is one, once the relay has accepted them."""

    def __init__(
        self, voice: Voice, source: Source, settings: CompanionSettings, folder: Path | None, open_mic: bool = False
    ) -> None:
        self.voice, self.settings, self.open_mic = voice, settings, open_mic
        self.connection = ConnectionChanged(Connection.CONNECTING)
        self.joined = False
        """Whether the relay has ever let us in."""
        self.range = Range.NORMAL
        self.on_radio = False
        self.hotkey_problem = ""
        self.test = MicrophoneTest(voice)
        self.woken = threading.Event()
        """Set when a key goes down, so that a caller who waits on it loses no speech."""
        self._source, self._folder = source, folder
        self._reading = Reading()
        self._told_problem = ""
        self._hotkeys: Hotkeys | None = None
        self._messages: list[str] = []
        self._retry_at = math.inf
        self._link_code = ""
        if settings.radio:
            voice.tune(settings.radio)

    def step(self, now: float, talk_button: bool = False) -> None:
        self.woken.clear()
        held = self._follow_keys()
        self._follow_source(now)
        if verdict := self.test.run(now):
            self.tell(verdict)
        pose = self._reading.pose
        self.on_radio = Action.RADIO in held
        talking = self.open_mic or talk_button or self.on_radio or Action.TALK in held or bool(pose and pose.talking)
        self.voice.update(
            talking and self.voice.standing.player is not None and not self.test.stage,
            target=self._target(),
            range=self.range,
            position=pose.position if pose else None,
            yaw=pose.yaw if pose else None,
            room=pose.room if pose else "",
            character=pose.character if pose else "",
        )
        for event in self.voice.events():
            self._follow_event(event, now)
        if now >= self._retry_at:
            self._retry_at = math.inf
            self.voice.reconnect()
            if self._link_code:
                self.voice.link(self._link_code)  # It went with the attempt that failed.

    def close(self) -> None:
        self.test.close()
        if self._hotkeys:
            self._hotkeys.close()

    # What to show

    @property
    def whereabouts(self) -> str:
        """Where the position comes from, or what it means that there is none."""
        standing = self.voice.standing
        if standing.player is None:
            return ""
        if standing.located:
            source = self._source.name if standing.wants_position else "the game's server"
            return f"Position from {source}" + (f", in {standing.room}" if standing.room else "")
        if standing.flat:
            return f"No position, so you are in the lobby ({standing.room})"
        return "No position, so proximity voice is silent"

    @property
    def position_problem(self) -> str:
        standing = self.voice.standing
        return self._reading.problem if standing.wants_position or standing.player is None else ""

    def tell(self, message: str) -> None:
        self._messages.append(printable(message))

    def take_messages(self) -> list[str]:
        messages, self._messages = self._messages, []
        return messages

    @contextmanager
    def telling_errors(self) -> Iterator[None]:
        """For what the player asks for: a mistake is shown, and the app goes on."""
        try:
            yield
        except VoipError as error:
            self.tell(str(error))

    # What the player can do, beyond the methods of `voice`

    def start_hotkeys(self) -> None:
        try:
            self._hotkeys = Hotkeys(self.settings.keys, self.woken.set)
            self.hotkey_problem = desktop_limit()
        except HotkeyError as error:
            self.hotkey_problem = str(error)

    def toggle(self, setting: str) -> None:
        self.voice.configure(**{setting: not getattr(self.voice.settings, setting)})

    def next_range(self) -> None:
        self.range = RANGES[(RANGES.index(self.range) + 1) % len(RANGES)]

    def link(self, code: str) -> None:
        """Send a link code, now or once the relay answers."""
        self.voice.link(code)
        self._link_code = code

    def tune(self, channel: str) -> None:
        """Listen to a channel, and give it the radio key."""
        self.voice.tune(channel)
        self._change(radio=check_channel(channel))

    def untune(self, channel: str) -> None:
        self.voice.untune(channel)
        if self.settings.radio and check_channel(channel) == check_channel(self.settings.radio):
            self._change(radio="")

    def _change(self, **changes: Any) -> None:
        """Save `changes` alone, since another run may have saved since this one. With none, save everything."""
        self.settings = self.settings.replace(**changes)
        if self._folder and self.joined:
            try:
                kept = load_settings(self._folder).replace(**changes) if changes else self.settings
                save_settings(self._folder, kept)
            except StorageError as error:
                self._folder = None
                self.tell(f"{error}. Nothing from this run is remembered.")

    def _target(self) -> Target:
        if self.test.stage or (self.on_radio and not self.settings.radio):
            return _NOBODY
        return Target.radio(self.settings.radio) if self.on_radio else Target()

    def _follow_keys(self) -> set[Action]:
        if not self._hotkeys:
            return set()
        try:
            held, pressed = self._hotkeys.poll()
        except HotkeyError as error:
            self._hotkeys, self.hotkey_problem = None, str(error)
            return set()
        for action in pressed:
            if action is Action.MUTE:
                self.toggle("muted")
            elif action is Action.RANGE:
                self.next_range()
            elif action is Action.RADIO and not self.settings.radio:
                self.tell("Nobody hears you: the radio key has no channel.")
        return held

    def _follow_source(self, now: float) -> None:
        before, self._reading = self._reading.pose, self._source.read(now)
        pose = self._reading.pose
        # Only a change counts, so that the range key still works.
        if pose and pose.range and pose.range != (before.range if before else None):
            self.range = pose.range
        if self.voice.standing.wants_position and self._reading.problem != self._told_problem:
            self._told_problem = self._reading.problem
            if self._told_problem:
                self.tell(self._told_problem)

    def _follow_event(self, event: Event, now: float) -> None:
        match event:
            case ConnectionChanged(Connection.FAILED, reason, code) if code in _WORTH_RETRYING:
                self.connection = ConnectionChanged(Connection.RECONNECTING, reason, code)
                self._retry_at = now + RETRY_S
            case ConnectionChanged(Connection.CONNECTING) if self.connection.code in _WORTH_RETRYING:
                pass  # The last reason stays up through the next attempt.
            case ConnectionChanged():
                self.connection = event
                if event.connection is Connection.CONNECTED and not self.joined:
                    self.joined = True
                    self._change()
            case Notice("linked" | "link_refused", message):
                self._link_code = ""
                self.tell(message)
            case Notice(code, message) if code != "no_position":  # `whereabouts` says that, and more.
                self.tell(message)
            case DeviceChanged(name="", message=message):
                self.tell(message)
