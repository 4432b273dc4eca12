"""Typed lines and requests to stop, for a command whose loop must not block."""

import os
import signal
import threading
from contextlib import ExitStack, suppress
from queue import Queue
from typing import Self

MAX_LINE_BYTES = 4096
"""A longer line is skipped."""

_MAX_WAITING_LINES = 256


class Terminal:
    """Inside a `with` block, SIGINT and SIGTERM only set `stopped`. The end of input stops nothing."""

    def __init__(self) -> None:
        self.stopped = False
        self._lines: Queue[str] = Queue(_MAX_WAITING_LINES)
        self._restore = ExitStack()

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM):
            self._restore.callback(signal.signal, number, signal.signal(number, self._stop))
        if hasattr(signal, "SIGTTIN"):
            # Or else a shell suspends a background job as soon as it reads.
            signal.signal(signal.SIGTTIN, signal.SIG_IGN)
        threading.Thread(target=self._read, name="standard input", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._restore.close()

    def lines(self) -> list[str]:
        """What has been typed since the last call."""
        return [self._lines.get() for _ in range(self._lines.qsize())]

    def _stop(self, *_: object) -> None:
        self.stopped = True

    def _read(self) -> None:
        # Not sys.stdin: a thread that holds its lock makes the interpreter abort at exit.
        rest = b""
        with suppress(OSError):
            while data := os.read(0, MAX_LINE_BYTES):
                *lines, rest = (rest + data).split(b"\n")
                rest = rest[: MAX_LINE_BYTES + 1]
                for line in lines:
                    self._put(line)
            self._put(rest)

    def _put(self, line: bytes) -> None:
        if line.strip() and len(line) <= MAX_LINE_BYTES:
            self._lines.put(line.decode("utf-8-sig", errors="replace").strip())
