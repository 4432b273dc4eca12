"""Registering, and what the game reads back each frame."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from cvars import Console, Flag
from engine_voip.adapters.console.admin import AdminCommands
from engine_voip.adapters.console.mirror import Mirror
from engine_voip.adapters.console.player import PlayerCommands
from engine_voip.base.errors import InputError, VoipError
from engine_voip.base.targets import Range, TargetKind
from engine_voip.client.aim import parse_target
from engine_voip.client.settings import VoiceSettings
from engine_voip.server.settings import ServerSettings

if TYPE_CHECKING:
    from engine_voip.client.voice import Voice
    from engine_voip.server.voice_server import VoiceServer

PROFILES = {
    "classic": "set cl_voipProfile classic; set cl_voipFramesPerPacket 12",
    "modern": "set cl_voipProfile modern",
}

_RANGES = tuple(map(str, Range))
_TALK_WORDS = (*_RANGES, "spatial", "team", "radio", "crosshair", "attacker", "all", "global")


def _try_input(path: str) -> None:
    from engine_voip.audio.files import read_sound  # Only here, so that a server never loads it.

    if path:
        read_sound(path)


def _try_output(path: str) -> None:
    try:
        if path:
            Path(path).open("ab").close()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


# A `Voice` closes the old file before it learns that the new one is no good. Before there is a `Voice`, a bad name must
# stand, or the real microphone would open in its place.
_FILE_TRIALS = {"input_file": _try_input, "output_file": _try_output}


def register(
    console: Console, voice: Voice | None = None, server: VoiceServer | None = None, *, client: bool = True
) -> Controls:
    """Register every voice cvar and command. `client=False` leaves out the player's, for a dedicated server."""
    controls = Controls(console, client=client)
    controls.voice, controls.server = voice, server
    return controls


class Controls:
    """Made by `register`. Set `voice` and `server` whenever they come and go."""

    def __init__(self, console: Console, *, client: bool) -> None:
        console.user_errors += (VoipError,)
        self._server: Mirror[VoiceServer] = Mirror(console, ServerSettings, {"enabled": Flag.SERVERINFO})
        AdminCommands(console, self._server).register()
        if client:
            console.scripts.update(PROFILES)
        else:
            console.scripts.update(dict.fromkeys(PROFILES, "echo Each player picks a profile. A server carries both."))
            console = Console()  # Nobody types here, so the player's side keeps its defaults.
        self._voice: Mirror[Voice] = Mirror(console, VoiceSettings, {"enabled": Flag.USERINFO}, _FILE_TRIALS)
        PlayerCommands(console, self._voice).register()
        self._show_meter = console.cvar("cl_voipShowMeter", True, "Show the microphone's level.", Flag.ARCHIVE)
        self._send = console.cvar("cl_voipSend", False, "Send now. +voiprecord sets it.", Flag.TEMPORARY)
        self._record = console.action(
            "voiprecord",
            "Talk while held. Name a target or range to use it for this key: +voiprecord team.",
            on_change=self._send.assign,
            check=lambda words: words.lower() in _RANGES or parse_target(words),
            complete=lambda: _TALK_WORDS,
        )
        self._send.on_change(self._on_send)

    def _on_send(self, sending: bool) -> None:
        if not sending:
            self._record.release_all()

    @property
    def voice(self) -> Voice | None:
        return self._voice.attached

    @voice.setter
    def voice(self, voice: Voice | None) -> None:
        self._voice.attach(voice)

    @property
    def server(self) -> VoiceServer | None:
        return self._server.attached

    @server.setter
    def server(self, server: VoiceServer | None) -> None:
        self._server.attach(server)

    def voice_settings(self) -> dict[str, Any]:
        """Keyword arguments for a new `Voice`, so that it never opens a device that the player has switched off."""
        # A Voice remembers settings too. Naming every archived one keeps a value from the command line to one run.
        return self._voice.settings(defaults=Flag.ARCHIVE)

    def server_settings(self) -> dict[str, Any]:
        """Keyword arguments for a new `VoiceServer`."""
        return self._server.settings()

    @property
    def talking(self) -> bool:
        """For `Voice.update`."""
        return self._send.value

    @property
    def target(self) -> str | None:
        """For `Voice.update`: the target of the newest held key that names one.

        A plain talk key never overrides it, so brushing against that key cannot make private speech public.
        """
        named = [words for words in self._record.arguments if words and words.lower() not in _RANGES]
        return named[-1] if named else self.range and str(TargetKind.SPATIAL)

    @property
    def range(self) -> str | None:
        """For `Voice.update`: the range of the newest held key that names one."""
        return next((words.lower() for words in reversed(self._record.arguments) if words.lower() in _RANGES), None)

    @property
    def show_meter(self) -> bool:
        return self._show_meter.value
