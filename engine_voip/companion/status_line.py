"""The companion in a terminal: a line for each change, and a live status line below them if someone is watching."""

import shutil
import sys

from engine_voip.base.errors import InputError
from engine_voip.base.players import printable
from engine_voip.client.state import Connection
from engine_voip.companion.app import Companion

_METER_CELLS = 10
_COMMANDS = (
    "mute, unmute, deafen, undeafen, activation, activation off, range, test, tune CHANNEL, ignore NAME, "
    "unignore NAME, link CODE, quit"
)


class StatusLine:
    def __init__(self, app: Companion) -> None:
        self._app = app
        self._live = sys.stdout.isatty()
        self._said: dict[str, str] = {}
        self._shown = ""

    def show(self, messages: list[str]) -> None:
        app, voice = self._app, self._app.voice
        state = app.connection
        if state.connection is not Connection.FAILED:  # The exit says why.
            self._say("connection", f"{state.connection}: {state.reason or relay_name(app)}")
        for message in messages:
            self._print(message)
        self._say("position", app.whereabouts)
        if app.hotkey_problem and not (app.open_mic or voice.settings.voice_activation):
            self._say("keys", f"{app.hotkey_problem}. Type `activation` to send whenever you speak.")
        heard = ", ".join(f"{speaker.name or speaker.player} ({speaker.path})" for speaker in voice.speakers)
        words = f"{self._microphone()} | range {app.range} | hearing {heard or 'nobody'}"
        if self._live:
            meter = "#" * round(voice.status.level * _METER_CELLS)
            self._draw(f"{state.connection} [{meter:{_METER_CELLS}}] {words}")
        else:
            self._say("status", words)

    def obey(self, line: str, now: float) -> None:
        app, voice = self._app, self._app.voice
        command, _, rest = line.partition(" ")
        command = command.lower()
        # None of these toggles: `mute` typed by a player who is already muted must not open the microphone.
        match command, rest.strip():
            case "mute" | "unmute", "":
                voice.configure(muted=command == "mute")
            case "deafen" | "undeafen", "":
                voice.configure(deafened=command == "deafen")
            case "activation", state if state.lower() in ("", "on", "off"):
                voice.configure(voice_activation=state.lower() != "off")
            case "range", "":
                app.next_range()
            case "test", "":
                app.test.start(now)
            case "tune", channel:
                app.tune(channel)
            case "ignore", name:
                voice.ignore(voice.find(name))
            case "unignore", name:
                voice.unignore(voice.find(name))
            case "link", code:
                app.link(code)
            case _:
                raise InputError(f"the commands are: {_COMMANDS}")

    def close(self) -> None:
        self._draw("")

    def _microphone(self) -> str:
        app, settings = self._app, self._app.voice.settings
        states = (
            (app.voice.status.sending, "talking on the radio" if app.on_radio else "talking"),
            (app.test.stage, app.test.stage),
            (settings.deafened, "deafened"),
            (settings.muted, "muted"),
            (app.open_mic, "open microphone"),
            (settings.voice_activation, "speak to talk"),
            (not app.settings.talk_key, "no talk key"),
        )
        return next((words for applies, words in states if applies), f"hold {app.settings.talk_key.upper()} to talk")

    def _say(self, topic: str, text: str) -> None:
        if text != self._said.get(topic):
            self._said[topic] = text
            if text:
                self._print(text)

    def _print(self, text: str) -> None:
        self._draw("")
        print(_writable(text), flush=True)

    def _draw(self, text: str) -> None:
        text = text and _writable(text)[: shutil.get_terminal_size().columns - 1]
        if text != self._shown:
            print(f"\r{' ' * len(self._shown)}\r{text}", end="", flush=True)
            self._shown = text


def relay_name(app: Companion) -> str:
    """The address alone, since the rest of a ticket is a secret."""
    return app.settings.server.split("//")[-1].partition("/")[0]


def _writable(text: str) -> str:
    """Another player's name must neither steer this terminal nor be beyond its encoding."""
    return printable(text).encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding)
