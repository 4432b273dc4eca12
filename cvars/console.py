"""The console: what is registered, and running what users type."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cvars import config
from cvars.builtin import Builtins
from cvars.command import Command, Completer
from cvars.completion import complete
from cvars.errors import ConsoleError, did_you_mean
from cvars.keys import Action, Press
from cvars.script import Origin, Script, Source, Statement, statements
from cvars.store import Store
from cvars.syntax import Words, join, lines, parse, printable, split_arguments
from cvars.variable import Cvar, Flag, T, Value

StrPath = str | os.PathLike[str]


class Console:
    """Variables, commands and key binds. Names work in any case. Use it from one thread.

    `output` gets each printed line. `exec` looks in the folders of `search`, then in `scripts`. A handler or callback
    that raises one of `user_errors` has its message printed; any other exception is a bug, and reaches the caller.
    """

    def __init__(self, output: Callable[[str], object] = print, search: Iterable[StrPath] = (".",)) -> None:
        self.output = output
        self.search = [Path(folder) for folder in search]
        self.scripts: dict[str, str] = {}
        self.user_errors: tuple[type[Exception], ...] = (ValueError,)
        self.commands: dict[str, Command] = {}
        self.store = Store()
        self.origin = Origin()
        """Where the statement that is now running came from."""
        self.script = Script()
        """The script that is now running."""
        self._actions: list[Action] = []
        self._refreshers: list[Callable[[], object]] = []
        self._down: dict[str, Press] = {}
        self._waiting: list[Script] = []
        self._config: Path | None = None
        self._errors = 0
        Builtins(self).register()

    # Registering

    def cvar(
        self,
        name: str,
        default: T,
        help: str = "",
        flags: Flag = Flag.NONE,
        *,
        low: float | None = None,
        high: float | None = None,
        choices: Iterable[T] = (),
        check: Callable[[T], object] | None = None,
        on_change: Callable[[T], object] | None = None,
    ) -> Cvar[T]:
        """Register a variable. It starts with any value that was `set` earlier; `on_change` hears of later ones."""
        cvar = Cvar(name, default, help, flags, low, high, tuple(choices), check)
        for early in self.store.add(cvar):
            with self._reporting(early.origin):
                self.store.type(name, early.text, early.origin, archive=early.archive, at_once=True)
        if on_change:
            cvar.on_change(on_change)
        return cvar

    def command(
        self, name: str, handler: Callable[..., object], help: str = "", *, complete: Completer | None = None
    ) -> None:
        """Register `handler`, which gets each word as a `str`. A name of two words makes a subcommand."""
        if not re.fullmatch(r"[+-]?\w[\w.]*( \w+)?", name):
            raise ConsoleError(f"{name!r} cannot be a command's name")
        if name.lower() in self.commands:
            raise ConsoleError(f"the command {name} is already registered")
        self.commands[name.lower()] = Command(name, handler, help, complete)

    def action(
        self,
        name: str,
        help: str = "",
        *,
        on_change: Callable[[bool], object] | None = None,
        check: Callable[[str], object] | None = None,
        complete: Completer | None = None,
    ) -> Action:
        """Register `+name` and `-name`. `check` may refuse the words after `+name` by raising."""
        action = Action(on_change)

        def press(*words: str) -> None:
            if check:
                check(" ".join(words))
            # After a `wait` the key may be up again, and nothing would ever release the action.
            if self.origin.press is None or self.origin.press.down:
                action.press(self.origin.press, " ".join(words))

        self.command(f"+{name}", press, help, complete=complete)
        self.command(f"-{name}", lambda *words: action.release_all(), f"End +{name}.")
        self._actions.append(action)
        return action

    def on_refresh(self, callback: Callable[[], object]) -> None:
        """Call `callback` each frame and before each change: for variables that mirror state kept elsewhere."""
        self._refreshers.append(callback)

    def _refresh(self) -> None:
        for callback in self._refreshers:
            callback()

    # Variables

    def __getitem__(self, name: str) -> Any:
        return self.store.find(name).value

    def __contains__(self, name: str) -> bool:
        return name.lower() in self.store.cvars

    def find(self, name: str) -> Cvar[Any]:
        """The registered variable of that name. Raises `ConsoleError` if there is none."""
        return self.store.find(name)

    def set(self, name: str, value: Value, *, save: bool = True) -> None:
        """Set a variable from the program: at once, whatever its flags. Raises `ConsoleError` for a bad value."""
        self._refresh()
        self.store.set(name, value, save=save and self.origin.source is Source.USER)

    def info(self, flag: Flag) -> dict[str, str]:
        """The variables with a flag, such as `Flag.USERINFO`, as text."""
        return {cvar.name: cvar.text for cvar in self.store.cvars.values() if flag & cvar.flags}

    def apply_latched(self) -> None:
        """Let waiting values take effect, as a game does when a map starts."""
        for cvar in list(self.store.cvars.values()):
            if cvar.latched is not None:
                with self._reporting(self.origin):
                    cvar.assign(cvar.latched)

    @property
    def cheats(self) -> bool:
        """Whether cheat variables can be typed. Switching it off resets them."""
        return self.store.cheats

    @cheats.setter
    def cheats(self, allowed: bool) -> None:
        self.store.allow_cheats(allowed)

    def warn_unregistered(self) -> None:
        """Report what was `set` on the command line and never registered, which is usually a typing mistake."""
        for early in self.store.unregistered():
            if early.origin.source is Source.COMMAND_LINE:
                with self._reporting(early.origin):
                    self.store.find(early.name)

    # Running

    def print(self, text: object = "") -> None:
        for line in lines(str(text)):
            self.output(printable(line))

    def execute(self, text: str, *, save: bool = True) -> bool:
        """Run `text`, up to any `wait`. Returns False if it printed an error. Give a game's defaults `save=False`."""
        return self._start(statements(text, Origin(Source.USER if save else Source.DEFAULTS)))

    def tick(self) -> bool:
        """Call once a frame: runs what has waited. Returns False if it printed an error."""
        errors = self._errors
        self._refresh()
        for script in list(self._waiting):
            script.wait_frames -= 1
            if not script.wait_frames:
                self._waiting.remove(script)
                self._run(script)
        return errors == self._errors

    def command_line(self, argv: Sequence[str]) -> bool:
        """Set the variables in `argv` now, for this run only. Its other commands run, in order, at the next `tick`.

        Returns False if it printed an error.
        """
        errors = self._errors
        origin = Origin(Source.COMMAND_LINE, "command line")
        later = Script()
        with self._reporting(origin):
            for words in split_arguments(argv):
                first = words[0].lower()
                if f"+{first}" in self.commands and first not in self.commands:
                    words[0] = f"+{first}"
                statement = Statement(words, origin)
                sets = first in ("set", "seta") or (first in self and not self._command_for(words))
                # A setting that follows another command runs twice, so that `+exec a.cfg +set x 1` ends with 1.
                if not sets or (self._start([statement]) and later.queue):
                    later.queue.append(statement)
        later.wait_frames = 1
        self._waiting.append(later)
        return errors == self._errors

    def complete(self, line: str) -> tuple[str, list[str]]:
        """For the Tab key: `line` extended as far as is certain, and the words that fit."""
        return complete(self, line)

    def _start(self, queue: Iterable[Statement]) -> bool:
        errors = self._errors
        script = Script()
        script.queue.extend(queue)
        self._run(script)
        return errors == self._errors

    def _run(self, script: Script) -> None:
        outer, self.script = self.script, script
        try:
            while script.queue and not script.wait_frames:
                words, origin = script.queue.popleft()
                with self._reporting(origin):
                    if isinstance(words, ConsoleError):
                        raise words
                    self._dispatch(words)
        finally:
            self.script = outer
        if script.queue:
            self._waiting.append(script)

    @contextmanager
    def _reporting(self, origin: Origin) -> Iterator[None]:
        outer, self.origin = self.origin, origin
        try:
            yield
        except self.user_errors as error:
            self._errors += 1
            self.print(f"{origin.where}: {error}" if origin.where else error)
        finally:
            self.origin = outer

    def _command_for(self, words: Words) -> Command | None:
        """The command that `words` run. A name that is also a variable means the variable if a valid value follows."""
        name = words[0].lower()
        if len(words) > 1 and (subcommand := self.commands.get(f"{name} {words[1].lower()}")):
            return subcommand
        if name in self and (len(words) == 1 or self.store.accepts(name, " ".join(words[1:]))):
            return None
        return self.commands.get(name)

    def _dispatch(self, words: Words) -> None:
        self._refresh()
        words = [words[0].lstrip("/\\"), *words[1:]]  # Quake players start commands with a slash.
        name, *arguments = words
        family = [c.name.split()[1] for key, c in self.commands.items() if key.startswith(f"{name.lower()} ")]
        if command := self._command_for(words):
            command.run(words[len(command.name.split()) :])
        elif not arguments and (family or self.store.knows(name)):
            self.commands["help"].run([name])
        elif family and not self.store.accepts(name, " ".join(arguments)):
            values = f"{self.find(name).allowed}, or " if name in self else ""
            hint = did_you_mean(arguments[0], family)
            raise ConsoleError(f"{name} takes {values}one of {', '.join(family)}, not {arguments[0]!r}{hint}")
        elif self.store.knows(name):
            self.commands["set"].run(words)
        else:
            raise ConsoleError(f"unknown command {name!r}{did_you_mean(name, self.names())}")

    def names(self) -> list[str]:
        """Every word that can start a statement."""
        commands = (command.name.split()[0] for command in self.commands.values())
        return sorted({*commands, *self.store.names()}, key=str.lower)

    # Keys

    @property
    def binds(self) -> dict[str, str]:
        """What each bound key does."""
        return dict(self.store.binds)

    def keys_for(self, command: str) -> list[str]:
        """The keys bound to exactly `command`, for help on screen."""
        wanted = parse(command.lower())[0]
        return [key for key, bound in self.store.binds.items() if parse(bound.lower())[0] == wanted]

    def key(self, name: str, down: bool) -> bool:
        """Report a key going down or up; repeats are ignored. Returns whether the key is bound."""
        key = name.lower()
        if not down and (press := self._down.pop(key, None)):
            press.down = False
            for action in self._actions:
                action.release(press)
        elif down and key not in self._down and key in self.store.binds:
            press = self._down[key] = Press()
            self._start(statements(self.store.binds[key], Origin(where=join(["bind", key]), press=press)))
        return key in self.store.binds

    def release_all(self) -> None:
        """End every held action. Call it when the window loses focus, since no key-up will come."""
        for key in list(self._down):
            self.key(key, False)
        for action in self._actions:
            action.release_all()

    # The config

    def load(self, path: StrPath) -> bool:
        """Run the user's config, if it exists, and remember it for `save`. The command line's values win over it.

        Its folder becomes the first in `search`. Returns False if it printed an error.
        """
        errors = self._errors
        self._config = Path(path).absolute()
        self.search.insert(0, self._config.parent)
        script = Script()
        with self._reporting(Origin(Source.CONFIG)):
            script.include(config.read(self._config) or "", self.origin, str(self._config.resolve()))
        self._run(script)
        return errors == self._errors

    def save(self) -> bool:
        """Write changed archived variables and binds into the loaded config. Returns False if it printed an error."""
        errors = self._errors
        with self._reporting(self.origin):
            if self._config is None:
                raise ConsoleError("there is nowhere to save: no config was loaded")
            if self.store.unsaved:
                config.save(self._config, self.store.unsaved, self._command_for)
                self.store.unsaved.clear()
        return errors == self._errors
