"""Fuzzes one target in the current folder: `python -m benchmarks.fuzz.worker PARSER TARGET [libFuzzer's options]`.

Each distinct exception is saved as `find-N`, with `find-N.txt` for its traceback, and the search goes on. libFuzzer
itself stops at a hang, a crash or the cap on memory, and saves the input.
"""

import gc
import logging
import sys
import traceback
import warnings
from contextlib import ExitStack
from pathlib import Path
from types import FunctionType

import atheris

from benchmarks.fuzz import Target, targets


class Runner(logging.Handler):
    """It is a log handler too, since some code logs an unexpected exception and carries on."""

    def __init__(self, kind: type[Target]) -> None:
        super().__init__(logging.ERROR)
        self._kind, self._cleanup = kind, ExitStack()
        self.target = kind(self._cleanup)
        self._fed = 0
        self._data = b""
        self._finds: set[tuple[type, str, int | None]] = set()

    def feed(self, data: bytes) -> None:
        self._data = data
        self._fed += 1
        try:
            self.target.feed(data)
        except Exception as error:
            self._save(error)
            self._fed = self._kind.lifetime
        if self._fed >= self._kind.lifetime:
            self._cleanup.close()
            self.target, self._fed = self._kind(self._cleanup), 0

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            self._save(record.exc_info[1])

    def _save(self, error: BaseException) -> None:
        place = traceback.extract_tb(error.__traceback__)[-1]
        if (find := (type(error), place.filename, place.lineno)) not in self._finds:
            self._finds.add(find)
            Path(f"find-{len(self._finds)}").write_bytes(self._data)
            report = f"{self._data!r}\n{''.join(traceback.format_exception(error))}"
            Path(f"find-{len(self._finds)}.txt").write_text(report, "utf-8", "backslashreplace")


def trace(modules: tuple[str, ...]) -> None:
    """atheris's import hook takes only whole top-level packages, which would make the search many times slower."""
    prefixes = tuple(f"{module}." for module in modules)
    for function in gc.get_objects():
        if type(function) is FunctionType and f"{function.__module__}.".startswith(prefixes):
            atheris.instrument_func(function)


def main(parser: str, name: str, *options: str) -> None:
    warnings.simplefilter("error", RuntimeWarning)  # numpy's word for a NaN or an overflow.
    kind = targets(parser)[name]
    runner = Runner(kind)
    logging.getLogger().addHandler(runner)
    corpus = Path("corpus")
    corpus.mkdir()
    for number, seed in enumerate(runner.target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    trace(kind.traced)
    gc.freeze()
    atheris.Setup([sys.argv[0], str(corpus), *options], runner.feed)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
