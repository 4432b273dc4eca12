"""`engine-voip connect`: the companion, in a window or in the terminal."""

import argparse
import math
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from engine_voip import Voice
from engine_voip.adapters.terminal import Terminal
from engine_voip.audio.files import read_sound
from engine_voip.base.errors import InputError, StorageError, VoipError
from engine_voip.base.settings import Setting
from engine_voip.base.storage import user_dir
from engine_voip.client.state import Connection
from engine_voip.companion.app import Companion
from engine_voip.companion.settings import CompanionSettings, load_settings
from engine_voip.companion.sources import open_source
from engine_voip.companion.status_line import StatusLine, relay_name
from engine_voip.net.keys import KnownServers
from engine_voip.protocol.ticket import parse_addresses

if TYPE_CHECKING:
    from engine_voip.companion.window import Window

_BUSY_STEP_S = 0.02
_IDLE_STEP_S = 0.04
_DURATION = Setting(0.0, "", 0, math.inf)
_SOURCE_OF = {"position_file": "file", "position_port": "udp", "link_name": "link"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kept = parser.add_argument_group("remembered for the next start")
    for name, declared in CompanionSettings.declared().items():
        if name == "server":
            kept.add_argument(name, nargs="?", metavar="HOST:PORT", help=declared.doc)
            continue
        choices = ", ".join(filter(None, declared.choices))
        doc = (
            declared.doc + (f": {choices}" if choices else "") + (f" ({declared.default})" if declared.default else "")
        )
        flag = name.removesuffix("_s").replace("_", "-")
        kept.add_argument(
            f"--{flag}", dest=name, type=type(declared.default), metavar=flag.split("-")[-1].upper(), help=doc
        )
    kept.add_argument("--input-device", metavar="NAME", help="the microphone: default, none, or part of its name")
    kept.add_argument("--output-device", metavar="NAME", help="the speakers, likewise")
    kept.add_argument("--voice-activation", action=argparse.BooleanOptionalAction, help="send whenever you speak")

    once = parser.add_argument_group("for this run only")
    once.add_argument("--state-dir", type=Path, metavar="DIR", help="keep identity and settings here")
    once.add_argument("--open-mic", action="store_true", help="send all the time, with no gate")
    once.add_argument("--no-hud", action="store_true", help="show a status line instead of the window")
    once.add_argument("--input", default="", metavar="WAV", help="loop this file in place of the microphone")
    once.add_argument("--output", default="", metavar="WAV", help="write this file in place of the speakers")
    once.add_argument("--duration", type=float, default=math.inf, metavar="SECONDS", help="leave after this long")
    once.add_argument("--link-code", metavar="CODE", help="become the player to whom the game showed this code")
    once.add_argument("--accept-new-key", action="store_true", help="trust the relay although its key has changed")


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.state_dir or user_dir()
    duration_s = _DURATION.accept("--duration", arguments.duration)
    try:
        stored, damage = load_settings(folder), ""
    except StorageError as error:
        stored, damage = CompanionSettings(), str(error)
    settings = _overrule(stored, arguments)
    if not settings.server:
        raise InputError(damage or "the first start needs a relay: engine-voip connect HOST:PORT --password WORD")
    with ExitStack() as stack:
        if arguments.accept_new_key:
            stack.enter_context(_accepting_new_key(settings.server, folder))
        terminal = stack.enter_context(Terminal())
        source = stack.enter_context(closing(open_source(settings, time.monotonic())))
        voice = stack.enter_context(_connect(settings, folder, arguments))
        app = Companion(voice, source, settings, None if damage else folder, arguments.open_mic)
        stack.callback(app.close)
        if arguments.link_code:
            app.link(arguments.link_code)
        if damage:
            app.tell(f"{damage}. Nothing from this run is remembered.")
        window = None if arguments.no_hud else stack.enter_context(closing(_open_window(app)))
        app.start_hotkeys()
        _follow(app, terminal, stack.enter_context(closing(StatusLine(app))), window, duration_s)
    if app.connection.connection is Connection.FAILED:
        raise VoipError(app.connection.reason)
    if not app.joined:
        raise VoipError(app.connection.reason or f"no reply from {relay_name(app)}: try `engine-voip doctor` on it")
    return 0


def _overrule(stored: CompanionSettings, arguments: argparse.Namespace) -> CompanionSettings:
    given = {name: value for name in stored.declared() if (value := getattr(arguments, name)) is not None}
    if given.get("position_file"):
        given["position_file"] = str(Path(given["position_file"]).absolute())  # The next start may be elsewhere.
    sources = {source for name, source in _SOURCE_OF.items() if given.get(name)} | {given.get("source", "").lower()}
    if len(sources := sources - {""}) > 1:
        raise InputError(f"choose one position source, not {' and '.join(sorted(sources))}")
    if sources:
        given["source"] = sources.pop()
    return stored.overruled(**given)


@contextmanager
def _accepting_new_key(server: str, folder: Path) -> Iterator[None]:
    """If no relay shows a key, the old one comes back. Or else a later start would give the password to anyone."""
    if "/" in server:
        raise InputError("a ticket names its relay's key, so leave out --accept-new-key")
    known, address, old = KnownServers(folder / "known_servers"), str(parse_addresses(server)[0]), None
    with suppress(StorageError):  # A key that cannot be read is replaced too.
        old = known.pinned(address)
    known.forget(address)
    try:
        yield
    finally:
        if old and not known.pinned(address):
            known.trust(address)(old)


def _connect(settings: CompanionSettings, folder: Path, arguments: argparse.Namespace) -> Voice:
    if arguments.input:
        read_sound(arguments.input)  # Or else a mistyped name would make a silent run that looks like success.
        if arguments.output and Path(arguments.output).resolve() == Path(arguments.input).resolve():
            raise InputError("--output would overwrite --input")
    sound = {
        name: value
        for name in ("input_device", "output_device", "voice_activation")
        if (value := getattr(arguments, name)) is not None
    }
    voice = Voice.connect(
        settings.server,
        password=settings.password,
        name=settings.name,
        state_dir=folder,
        input_file=arguments.input,
        output_file=arguments.output,
        **sound,
    )
    voice.configure(**sound)  # This is what remembers them.
    return voice


def _open_window(app: Companion) -> "Window":
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        from engine_voip.companion.window import Window
    except ModuleNotFoundError as error:
        raise VoipError("the window needs pygame: pip install 'engine_voip[companion]', or use --no-hud") from error
    return Window(app)


def _follow(app: Companion, terminal: Terminal, line: StatusLine, window: "Window | None", duration_s: float) -> None:
    end, starting = time.monotonic() + duration_s, bool(app.voice.settings.output_file)
    while ((now := time.monotonic()) < end or starting) and not terminal.stopped and not (window and window.closed):
        for typed in terminal.lines():
            if typed.lower() == "quit":
                return
            with app.telling_errors():
                line.obey(typed, now)
        app.step(now, talk_button=bool(window and window.talk_button))
        if starting:  # The audio process takes a moment, and the recording should last the whole duration.
            starting = not app.voice.status.output and app.connection.connection is Connection.CONNECTING
            end = now + duration_s
        messages = app.take_messages()
        line.show(messages)
        if window:
            window.show(messages, now)
        # A player who is thrown out in mid-game is not watching, so the window stays to say why.
        if app.connection.connection is Connection.FAILED and not (window and app.joined):
            return
        app.woken.wait(_BUSY_STEP_S if app.voice.speakers or app.voice.status.sending else _IDLE_STEP_S)
