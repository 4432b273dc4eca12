"""Statements that wait their turn, and where each came from."""

import enum
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from cvars.errors import ConsoleError
from cvars.keys import Press
from cvars.syntax import Words, lines, parse

MAX_EXEC_DEPTH = 16
MAX_STATEMENTS = 100_000
MAX_WAIT_FRAMES = 100_000


class Source(enum.Enum):
    USER = enum.auto()
    """Typed or bound. Only these changes are archived without `seta`."""
    DEFAULTS = enum.auto()
    CONFIG = enum.auto()
    COMMAND_LINE = enum.auto()


@dataclass(frozen=True)
class Origin:
    """A file that is run by `exec` takes the source and key of the statement that ran it."""

    source: Source = Source.USER
    where: str = ""
    files: tuple[str, ...] = ()
    press: Press | None = None


class Statement(NamedTuple):
    words: Words | ConsoleError
    """An error stands in for a line that cannot be read, so that it is reported in its turn."""
    origin: Origin


def statements(text: str, origin: Origin, file: str = "") -> Iterator[Statement]:
    for number, line in enumerate(lines(text), 1):
        here = replace(origin, where=f"{file}:{number}") if file else origin
        try:
            yield from (Statement(words, here) for words in parse(line)[0])
        except ConsoleError as error:
            yield Statement(error, here)


class Script:
    """One typed line, key press or file. Each waits by itself, so a `wait` never delays a key's release."""

    def __init__(self) -> None:
        self.queue: deque[Statement] = deque()
        self.wait_frames = 0
        self._included = 0

    def include(self, text: str, origin: Origin, file: str) -> None:
        """Put a file's statements first in the queue."""
        files = (*origin.files, file)
        if file in origin.files:
            raise ConsoleError(f"exec loop stopped: {' -> '.join(files)}")
        if len(files) > MAX_EXEC_DEPTH:
            raise ConsoleError(f"exec stopped: files are nested more than {MAX_EXEC_DEPTH} deep")
        included = list(statements(text, replace(origin, files=files), file))
        self._included += len(included)
        if self._included > MAX_STATEMENTS:
            self.queue.clear()
            raise ConsoleError(f"exec stopped after more than {MAX_STATEMENTS} statements")
        self.queue.extendleft(reversed(included))
