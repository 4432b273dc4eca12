"""The commands that every console has."""

import fnmatch
import os
from typing import TYPE_CHECKING, Any

from cvars import config
from cvars.errors import ConsoleError, did_you_mean
from cvars.script import MAX_WAIT_FRAMES, Source
from cvars.syntax import join, parse, quote
from cvars.variable import Cvar, Flag, as_text

if TYPE_CHECKING:
    from cvars.console import Console

_LETTERS = dict(zip(Flag, "ATUSLCR", strict=True))
_FRAMES = Cvar("wait", 1, low=1, high=MAX_WAIT_FRAMES)


class Builtins:
    def __init__(self, console: "Console") -> None:
        self._console = console
        self._store = console.store

    def register(self) -> None:
        console, cvars, keys = self._console, self._store.names, self._store.binds.keys
        console.command("set", self._set, "Set a cvar.", complete=cvars)
        console.command("seta", self._seta, "Set a cvar and keep it in the config.", complete=cvars)
        console.command("toggle", self._toggle, "Flip a cvar, or step through values.", complete=cvars)
        console.command("reset", self._reset, "Give a cvar its default.", complete=cvars)
        console.command("cvarlist", self._cvarlist, "List cvars.")
        console.command("cmdlist", self._cmdlist, "List commands.")
        console.command("help", self._help, "Describe a cvar or command.", complete=console.names)
        console.command("echo", lambda *text: console.print(" ".join(text)), "Print text.")
        console.command("exec", self._exec, "Run a .cfg file.", complete=self._script_names)
        console.command("wait", self._wait, "Run the rest of this line or file some frames later.")
        console.command("bind", self._bind, "Bind a key, or show its bind.", complete=keys)
        console.command("unbind", self._unbind, "Remove a key's bind.", complete=keys)
        console.command("unbindall", self._unbindall, "Remove all binds.")
        console.command("bindlist", self._bindlist, "List binds.")
        console.command("writeconfig", console.save, "Save changed settings now.")

    def _set(self, name: str, value: str, *more: str, archive: bool = False) -> None:
        if value == "=" and more:
            raise ConsoleError(f"leave out the =, as in: {join(['set', name, ' '.join(more)])}")
        console = self._console
        typed = console.origin.source is Source.USER
        hint = "" if self._store.knows(name) or not typed else did_you_mean(name, self._store.names())
        self._store.type(name, " ".join((value, *more)), console.origin, archive=archive)
        if hint:
            console.print(f"{name} is a new cvar{hint}")
        elif name in console and (cvar := console.find(name)).latched is not None:
            console.print(f"{cvar.name} will be {quote(as_text(cvar.latched))} after a restart")
        elif archive and typed and name in console and Flag.TEMPORARY in console.find(name).flags:
            console.print(f"{name} is set for this run only: it is never saved")

    def _seta(self, name: str, value: str, *more: str) -> None:
        self._set(name, value, *more, archive=True)

    def _toggle(self, name: str, *values: str) -> None:
        cvar = self._store.find(name)
        now = cvar.value if cvar.latched is None else cvar.latched
        steps = [cvar.parse(value) for value in values] or list(cvar.choices)
        if steps:
            following = steps[(steps.index(now) + 1) % len(steps)] if now in steps else steps[0]
        elif isinstance(now, str):
            raise ConsoleError(f"{cvar.name} holds text, so name its values: toggle {cvar.name} FIRST SECOND")
        else:
            following = not now
        self._set(name, as_text(following))

    def _reset(self, name: str) -> None:
        self._store.reset(name, self._console.origin)

    def _cvarlist(self, pattern: str = "") -> None:
        rows = [(c.name, _letters(c), c.text, c.help) for c in self._store.cvars.values()]
        rows += [(early.name, "?", early.text, "") for early in self._store.unregistered()]
        rows = sorted((row for row in rows if _matches(row[0], pattern)), key=lambda row: row[0].lower())
        for name, letters, text, help in rows:
            self._console.print(f"{letters:3} {f'{name} {quote(text)}':34} {help}".rstrip())
        self._console.print(f"{len(rows)} cvars")

    def _cmdlist(self, pattern: str = "") -> None:
        found = [command for name, command in sorted(self._console.commands.items()) if _matches(name, pattern)]
        for command in found:
            self._console.print(f"{command.usage:38} {command.help}".rstrip())
        self._console.print(f"{len(found)} commands")

    def _help(self, *name: str) -> None:
        console, key = self._console, " ".join(name).lower()
        if not key:
            console.print("cmdlist and cvarlist show what there is; help NAME describes one; Tab completes.")
            return
        found = [f"{e.name} is {quote(e.text)}" for e in self._store.unregistered() if e.name.lower() == key]
        if key in console:
            found.append(_describe(console.find(key)))
        commands = (c for k, c in console.commands.items() if key in (k, k.split()[0]))
        found += [f"{command.usage:38} {command.help}".rstrip() for command in commands]
        if not found:
            raise ConsoleError(f"there is no cvar or command {key!r}{did_you_mean(key, console.names())}")
        console.print("\n".join(found))

    def _exec(self, file: str) -> None:
        console = self._console
        name = file if file.lower().endswith(".cfg") else f"{file}.cfg"
        for path in (folder / spelling for folder in console.search for spelling in (name, file)):
            # Unlike Path.is_dir, this never raises, so that `read` can name the cause.
            if not os.path.isdir(path) and (text := config.read(path)) is not None:  # noqa: PTH112
                console.script.include(text, console.origin, str(path.resolve()))
                return
        built_in = {f"{script.lower()}.cfg": text for script, text in console.scripts.items()}
        if name.lower() not in built_in:
            folders = ", ".join(map(str, console.search)) or "any folder"
            raise ConsoleError(f"there is no {name} in {folders}{did_you_mean(file, self._script_names())}")
        console.script.include(built_in[name.lower()], console.origin, name.lower())

    def _script_names(self) -> list[str]:
        return [*self._console.scripts, *(p.stem for folder in self._console.search for p in folder.glob("*.cfg"))]

    def _wait(self, frames: str = "1") -> None:
        self._console.script.wait_frames = _FRAMES.parse(frames)

    def _bind(self, key: str, *command: str) -> None:
        if command:
            self._store.bind(key, command[0] if len(command) == 1 else join(command), self._console.origin)
            if self._console.origin.source is Source.USER:
                self._warn_of_slips(key)
        else:
            bound = self._store.binds.get(key.lower())
            self._console.print(f"{key} is bound to {quote(bound)}" if bound else f"{key} is not bound")

    def _warn_of_slips(self, key: str) -> None:
        """Not an error, since the game may yet register the name."""
        names = self._console.names()
        for first, *_ in parse(self._store.binds.get(key.lower(), ""))[0]:
            name = first.lstrip("/\\")
            if name.lower() not in map(str.lower, names) and (hint := did_you_mean(name, names)):
                self._console.print(f"{key} is bound, but there is no command {name!r}{hint}")

    def _unbind(self, key: str) -> None:
        self._store.bind(key, "", self._console.origin)

    def _unbindall(self) -> None:
        for key in list(self._store.binds):
            self._unbind(key)

    def _bindlist(self) -> None:
        for key, command in sorted(self._store.binds.items()):
            self._console.print(f"{key:12} {quote(command)}")


def _matches(name: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(name.lower(), pattern.lower() if "*" in pattern else f"*{pattern.lower()}*")


def _letters(cvar: Cvar[Any]) -> str:
    return "".join(_LETTERS[flag] for flag in cvar.flags)


def _describe(cvar: Cvar[Any]) -> str:
    facts = [f"default {quote(as_text(cvar.default))}", cvar.allowed]
    facts += [str(flag.name).lower().replace("_", "-") for flag in cvar.flags]
    if cvar.latched is not None:
        facts.append(f"{quote(as_text(cvar.latched))} after a restart")
    return f"{cvar.name} is {quote(cvar.text)} ({'; '.join(facts)}). {cvar.help}".rstrip()
