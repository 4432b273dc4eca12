"""JSON lines on standard input and output, by which a game server in any language drives a front."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec

from engine_voip.base.errors import InputError, VoipError

MAX_LINE_BYTES = 8 << 20
EVENT_INTERVAL_S = 0.02

Fields = dict[str, Any]
Handler = Callable[[Fields], Any]

log = logging.getLogger(__name__)


class Bridge:
    """`handlers` get a line's fields without `op` and `id`. `events` gives the objects to send unasked.

    A line is answered if its handler returns something or if it has an `id`, which comes back. A dictionary's items
    become fields of the answer, and anything else its `result`. Both run on the bridge's own threads, so a host that
    is slow to read holds up no voice.
    """

    def __init__(self, handlers: Mapping[str, Handler], events: Callable[[], Iterable[Fields]]) -> None:
        self._handlers, self._events = handlers, events
        self._writing = threading.RLock()

    def answer(self, line: bytes, number: int) -> Fields | None:
        """Carry out one line. A bad one gives an error object, and never raises."""
        echo = {}
        try:
            fields = _parse(line)
            echo = {"id": fields.pop("id")} if "id" in fields else {}
            op = fields.pop("op", None)
            if not isinstance(op, str) or op not in self._handlers:
                raise InputError(f"op must be one of {', '.join(self._handlers)}, not {op!r:.60}")
            result = self._handlers[op](fields)
        except VoipError as error:
            return {"op": "error", "line": number, "reason": str(error)[:1000], **echo}
        except Exception as error:
            log.exception("line %d of the bridge met an internal error", number)
            return {"op": "error", "line": number, "reason": f"internal error: {type(error).__name__}", **echo}
        if result is None:
            return {"op": op, **echo} if echo else None
        return {"op": op, **(result if isinstance(result, dict) else {"result": result}), **echo}

    def start(self, stop: threading.Event) -> None:
        """Serve standard input and output until `stop`, which is set when either of them ends."""
        for work in (self._read, self._report):
            threading.Thread(target=_until, args=(work, stop), name="bridge", daemon=True).start()

    def write(self, objects: Iterable[Fields]) -> None:
        data = memoryview(b"".join(msgspec.json.encode(one) + b"\n" for one in objects))
        with self._writing:
            while data:
                data = data[os.write(1, data) :]

    def _read(self, stop: threading.Event) -> None:
        for number, line in enumerate(_input_lines(), start=1):
            if line.strip() and (answer := self.answer(line, number)):
                self.write([answer])
        self._write_events()

    def _report(self, stop: threading.Event) -> None:
        while not stop.wait(EVENT_INTERVAL_S):
            self._write_events()

    def _write_events(self) -> None:
        with self._writing:  # Or the end of input could overtake events that the other thread has taken.
            self.write(self._events())


def _until(work: Callable[[threading.Event], None], stop: threading.Event) -> None:
    try:
        work(stop)
    except (OSError, VoipError) as error:
        if not stop.is_set():
            log.error("the bridge has broken: %s", error)
    finally:
        stop.set()


def _parse(line: bytes) -> Fields:
    if len(line) > MAX_LINE_BYTES:
        raise InputError(f"a line has at most {MAX_LINE_BYTES >> 20} MB")
    try:
        return msgspec.json.decode(line.removeprefix(b"\xef\xbb\xbf"), type=Fields)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"a line must be one JSON object: {error}") from None


def _input_lines() -> Iterator[bytes]:
    """Lines of standard input. One that is too long is cut a little past the limit."""
    # Not sys.stdin: a thread that holds its lock makes the interpreter abort at exit.
    with open(0, "rb", closefd=False) as lines:
        while line := lines.readline(MAX_LINE_BYTES + 1):
            rest = line
            while rest and not rest.endswith(b"\n"):
                rest = lines.readline(MAX_LINE_BYTES)
            yield line
