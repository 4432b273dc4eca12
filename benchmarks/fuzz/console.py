"""The console: its syntax, and typed lines, command lines and config files with the voice commands registered."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from benchmarks.fuzz import Target
from cvars import Console, ConsoleError
from cvars.syntax import join, last_statement, lines, parse, split_arguments
from engine_voip.adapters.console import register
from engine_voip.testing import World

_LINES = (
    'set name "a ""b"" c"; seta rate 25000 // why',
    "# comment\r\nconnect voip://host:1/key",
    'bind q "+voiprecord team; wait 2; echo hi"',
    "+set sv_voipDistance 12.5 +exec classic",
    "toggle cl_voipProfile classic modern; reset voip",
    "voip ignore bob; voip gain bob 0.5; cl_voipSendTarget radio ops",
)
_NAMES_A_FILE = re.compile("exec|file|device|say|play|record", re.IGNORECASE)


class Syntax(Target):
    title = "splitting and quoting, which must agree"
    inputs = 1_000_000
    traced = ("cvars.syntax",)

    def seeds(self) -> Iterator[bytes]:
        return map(str.encode, _LINES)

    def feed(self, data: bytes) -> None:
        line = lines(data[:120].decode(errors="surrogateescape"))[0]
        with suppress(ConsoleError):
            if len(data) % 4 == 0:
                last_statement(line)
                split_arguments(line.split(" "))
            for words in parse(line)[0][:1]:
                assert parse(join(words))[0] == [words]


class Typed(Target):
    title = "typed lines, keys, completion and command lines, with a `Voice` and a `VoiceServer`"
    inputs = 300_000
    traced = ("cvars.builtin", "cvars.variable", "cvars.store", "engine_voip.server.operations")
    lifetime = 500

    def __init__(self, cleanup: ExitStack) -> None:
        self.world = World()
        for player in ("ann", "bob"):
            cleanup.callback(self.world.join(player, position=(0, 0)).voice.close)
        self.world.settle()
        self.console = Console(lambda line: line.encode())
        register(self.console, self.world.players["ann"].voice, self.world.server)

    def seeds(self) -> Iterator[bytes]:
        yield from map(str.encode, _LINES)
        yield from (f"{name} bob 1".encode() for name in self.console.commands)
        yield from (join([cvar.name, cvar.text]).encode() for cvar in self.console.store.cvars.values())

    def feed(self, data: bytes) -> None:
        text = data[:200].decode(errors="surrogateescape")
        if _could_leave_the_folder(text):
            return
        self.console.execute(text)
        if len(data) % 8 == 0:
            self.console.complete(text)
            self.console.command_line(text.split(" "))
            self.console.key("q", len(data) % 16 == 0)
            self.console.tick()
            self.world.run(0.01)


class ConfigFile(Target):
    title = "config files, loaded and saved"
    inputs = 20_000
    traced = ("cvars.config", "cvars.script")

    def seeds(self) -> Iterator[bytes]:
        yield b"\xef\xbb\xbf// cvars config, format 1\r\nseta rate 1\nbind q wait\nunbindall\nexec config"
        yield from map(str.encode, _LINES)

    def feed(self, data: bytes) -> None:
        if _could_leave_the_folder(data.decode(errors="replace")):
            return
        console, path = Console(lambda line: line.encode()), Path("config.cfg")
        console.cvar("rate", 1)
        path.write_bytes(data)
        console.load(path)
        console.execute("seta rate 2; bind q echo")
        console.save()


def _could_leave_the_folder(text: str) -> bool:
    """The search must not read or write files that are not its own."""
    return ("/" in text or "~" in text) and bool(_NAMES_A_FILE.search(text))
