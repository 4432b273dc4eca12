"""Standard input and output as the console."""

import contextlib
import queue
import signal
import sys
import threading

MAX_LINES_PER_FRAME = 64


def show(line: str) -> None:
    """Print and flush. A reader that has gone away must not stop the game."""
    encoding = sys.stdout.encoding if sys.stdout else "ascii"
    with contextlib.suppress(OSError):
        print(line.encode(encoding, "replace").decode(encoding), flush=True)


class Typed:
    """Lines from standard input. A thread reads them, since Windows cannot `select` on it. Its end changes nothing."""

    def __init__(self) -> None:
        self._lines: queue.Queue[str] = queue.Queue(MAX_LINES_PER_FRAME)
        if sys.platform != "win32":
            signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # Or `demo-game &` would be suspended for reading.
        threading.Thread(target=self._read, name="stdin", daemon=True).start()

    def lines(self) -> list[str]:
        return [self._lines.get() for _ in range(self._lines.qsize())]

    def _read(self) -> None:
        # Not sys.stdin: Python aborts at exit if a daemon thread holds that object's lock.
        with contextlib.suppress(OSError), open(0, encoding="utf-8-sig", errors="replace", closefd=False) as stream:
            for line in stream:
                self._lines.put(line)
