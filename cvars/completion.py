"""What the Tab key does."""

from collections.abc import Iterable
from os.path import commonprefix
from typing import TYPE_CHECKING

from cvars.syntax import Words, join, last_statement, printable
from cvars.variable import as_text

if TYPE_CHECKING:
    from cvars.console import Console


def complete(console: "Console", line: str) -> tuple[str, list[str]]:
    head, words = last_statement(line)
    *before, typed = words
    if not before and typed.startswith(("/", "\\")):
        head, typed = head + typed[0], typed[1:]
    offered = set(map(printable, _candidates(console, [word.lower().lstrip("/\\") for word in before])))
    fits = sorted((word for word in offered if word.lower().startswith(typed.lower())), key=str.lower)
    if len(fits) == 1:
        return f"{head}{join(fits)} ", fits
    length = len(commonprefix([word.lower() for word in fits]))  # noqa: RUF071 (these are words, not paths)
    shared = fits[0][:length] if fits else ""
    if len(shared) <= len(typed):
        return line, fits
    written = join([shared])
    return head + (written if written == shared else written[:-1]), fits


def _candidates(console: "Console", before: Words) -> Iterable[str]:
    if not before:
        return console.names()
    if before[0] == "bind" and len(before) > 1:
        return _candidates(console, before[2:])
    if before[0] in ("set", "seta", "toggle") and len(before) > 1:
        return _values(console, before[1])
    command = console.commands.get(" ".join(before[:2])) or console.commands.get(before[0])
    found = list(command.complete()) if command and command.complete else []
    if len(before) == 1:
        found += [c.name.split()[1] for key, c in console.commands.items() if key.startswith(f"{before[0]} ")]
        found += _values(console, before[0])
    return found


def _values(console: "Console", name: str) -> list[str]:
    return [as_text(choice) for choice in console.find(name).choices] if name in console else []
