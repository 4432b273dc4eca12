"""Where the console's lines go: to standard output at once, and into a list for the drop-down console."""

import contextlib
import sys
import time
from collections import deque

MAX_LINES = 1000
MAX_KEPT_CHARS = 1000


class Log:
    def __init__(self) -> None:
        self.lines: deque[tuple[float, str]] = deque(maxlen=MAX_LINES)
        """Each with the time at which it came."""

    def print(self, line: str) -> None:
        """Neither a reader that has gone away nor a name that the terminal cannot encode stops the game."""
        self.add(line)
        encoding = sys.stdout.encoding if sys.stdout else "ascii"
        with contextlib.suppress(OSError):
            print(line.encode(encoding, "replace").decode(encoding), flush=True)

    def add(self, line: str) -> None:
        """Keep a line for the window alone."""
        self.lines.append((time.monotonic(), line[:MAX_KEPT_CHARS]))
