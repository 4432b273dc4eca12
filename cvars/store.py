"""The values of variables and binds, who may change them, and which changes are still to be saved."""

import re
from typing import Any, NamedTuple

from cvars.config import Subject
from cvars.errors import ConsoleError, did_you_mean
from cvars.script import Origin, Source
from cvars.syntax import join, parse, quote
from cvars.variable import Cvar, Flag, Value, as_text


class Early(NamedTuple):
    """A value that was set before its variable was registered."""

    name: str
    text: str
    origin: Origin
    archive: bool


class Store:
    """The state behind a `Console`."""

    def __init__(self) -> None:
        self.cvars: dict[str, Cvar[Any]] = {}
        self.binds: dict[str, str] = {}
        self.unsaved: dict[Subject, str | None] = {}
        self.cheats = False
        # One value for each source, so that a bad one on the command line leaves the config's in force.
        self._early: dict[str, dict[Source, Early]] = {}
        self._from_command_line: set[str] = set()

    def add(self, cvar: Cvar[Any]) -> list[Early]:
        """Register `cvar`, and return the values that were waiting for it, oldest first."""
        key = _check_name(cvar.name)
        if key in self.cvars:
            raise ConsoleError(f"the cvar {cvar.name} is already registered")
        self.cvars[key] = cvar
        self.unsaved.pop(("cvar", key), None)
        return list(self._early.pop(key, {}).values())

    def find(self, name: str) -> Cvar[Any]:
        try:
            return self.cvars[name.lower()]
        except KeyError:
            hint = did_you_mean(name, (cvar.name for cvar in self.cvars.values()))
            raise ConsoleError(f"there is no cvar {name!r}{hint}") from None

    def unregistered(self) -> list[Early]:
        """The newest value of each variable that was set and never registered."""
        return [next(reversed(values.values())) for values in self._early.values()]

    def names(self) -> list[str]:
        return [cvar.name for cvar in self.cvars.values()] + [early.name for early in self.unregistered()]

    def knows(self, name: str) -> bool:
        return name.lower() in self.cvars or name.lower() in self._early

    def accepts(self, name: str, text: str) -> bool:
        try:
            self.find(name).parse(text)
        except ConsoleError:
            return False
        return True

    def set(self, name: str, value: Value, *, save: bool) -> None:
        """A change made by the program."""
        cvar = self.find(name)
        cvar.assign(cvar.parse(value))
        if save:
            self._archive(cvar)

    def type(self, name: str, text: str, origin: Origin, *, archive: bool = False, at_once: bool = False) -> None:
        """A change made by a statement. `archive` is for `seta`; `at_once` skips the latch."""
        key = _check_name(name)
        save = origin.source is Source.USER or (archive and origin.source is Source.COMMAND_LINE and not origin.files)
        if key not in self.cvars:
            self._keep_early(Early(name, Cvar(name, "").parse(text), origin, archive), save)
            return
        cvar = self.cvars[key]
        value = cvar.parse(text)
        if Flag.READ_ONLY in cvar.flags:
            raise ConsoleError(f"{cvar.name} is read-only")
        if Flag.CHEAT in cvar.flags and not self.cheats and value != cvar.default:
            raise ConsoleError(f"{cvar.name} is a cheat, and cheats are off")
        if archive and Flag.TEMPORARY in cvar.flags and origin.source is Source.CONFIG:
            self.unsaved["cvar", key] = None
            raise ConsoleError(f"{cvar.name} is never saved, so this value is not used; `set` would set it")
        if archive and Flag.TEMPORARY not in cvar.flags:
            cvar.flags |= Flag.ARCHIVE
        if origin.source is Source.CONFIG and key in self._from_command_line:
            return
        if Flag.LATCHED in cvar.flags and origin.source is Source.USER and not at_once:
            cvar.latched = None if value == cvar.value else value
        else:
            cvar.assign(value)
        if origin.source is Source.COMMAND_LINE:
            self._from_command_line.add(key)
        if save:
            self._archive(cvar)

    def reset(self, name: str, origin: Origin) -> None:
        """Go back to the default, and leave the config silent about it, so that a later default applies."""
        if self._early.pop(name.lower(), None) is None:
            self.type(name, as_text(self.find(name).default), origin)
        if origin.source is Source.USER:
            self.unsaved["cvar", name.lower()] = None

    def allow_cheats(self, allowed: bool) -> None:
        self.cheats = allowed
        for cvar in list(self.cvars.values()):
            if Flag.CHEAT in cvar.flags and not allowed:
                cvar.assign(cvar.default)

    def bind(self, key: str, command: str, origin: Origin) -> None:
        """An empty `command` unbinds."""
        key = key.lower()
        line = f"{join(['bind', key])} {quote(command)}" if command else join(["unbind", key])
        for text in (command, line):
            parse(text)
        if command:
            self.binds[key] = command
        else:
            self.binds.pop(key, None)
        if origin.source is Source.USER:
            self.unsaved["key", key] = line

    def _keep_early(self, early: Early, save: bool) -> None:
        key = early.name.lower()
        values = self._early.setdefault(key, {})
        if early.origin.source is Source.USER and any(other.archive for other in values.values()):
            early = early._replace(archive=True)
        values.pop(early.origin.source, None)
        values[early.origin.source] = early
        if early.origin.source is Source.CONFIG and Source.COMMAND_LINE in values:
            values[Source.COMMAND_LINE] = values.pop(Source.COMMAND_LINE)
        if save and early.archive:
            self.unsaved["cvar", key] = f"seta {early.name} {quote(early.text)}"

    def _archive(self, cvar: Cvar[Any]) -> None:
        if Flag.ARCHIVE in cvar.flags and not cvar.flags & (Flag.TEMPORARY | Flag.READ_ONLY):
            value = cvar.value if cvar.latched is None else cvar.latched
            self.unsaved["cvar", cvar.name.lower()] = f"seta {cvar.name} {quote(as_text(value))}"


def _check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.]{0,127}", name):
        raise ConsoleError(f"{name!r} cannot be a cvar's name: use up to 128 letters, digits, _ and .")
    return name.lower()
