"""Fuzz the parsers. Exits with 1 if anything is found, and keeps the inputs in build/fuzz/."""

import argparse
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.fuzz import PARSERS, ROOT, targets
from benchmarks.report import DOCS, publish, writing

LIMITS = ("-max_len=2048", "-timeout=20", "-rss_limit_mb=2048")
QUICK_SHARE = 0.0005

_EVIDENCE = ("find-*", "crash-*", "timeout-*", "oom-*")


class Result(NamedTuple):
    inputs: int
    edges: int
    cpu_s: float
    finds: list[str]


def fuzz(parser: str, name: str, inputs: int, seed: int, keep: Path) -> Result:
    """Run one target in a process and a folder of its own. The evidence of any find is copied into `keep`."""
    command = [sys.executable, "-m", "benchmarks.fuzz.worker", parser, name, f"-runs={inputs}", f"-seed={seed}"]
    with tempfile.TemporaryDirectory() as temporary:
        folder, before = Path(temporary), os.times()
        run = subprocess.run(
            [*command, *LIMITS, "-print_final_stats=1"],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        after = os.times()
        finds = [path.read_text("utf-8") for path in sorted(folder.glob("find-*.txt"))]
        if run.returncode:
            finds.append(f"exit status {run.returncode}\n{run.stderr[-3000:]}")
        for path in (path for pattern in _EVIDENCE for path in folder.glob(pattern)):
            keep.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, keep / f"{parser}-{name}-{path.name}")

    def last(pattern: str) -> int:
        return int(["0", *re.findall(pattern, run.stderr)][-1])

    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    return Result(last(r"executed_units: *(\d+)"), last(r" cov: (\d+)"), cpu_s, finds)


def _published_rows(but: Sequence[str]) -> list[tuple[str, ...]]:
    """A run of some parsers leaves the others' results in the table."""
    table = (DOCS / "benchmarks.md").read_text("utf-8").partition("<!-- fuzz -->")[2].partition("<!-- /fuzz -->")[0]
    rows = (tuple(line.strip("| ").split(" | ")) for line in table.splitlines())
    return [row for row in rows if row[0] in PARSERS and row[0] not in but]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("parsers", nargs="*", metavar="PARSER", help=f"{', '.join(PARSERS)}; all if none is named")
    parser.add_argument("--quick", dest="share", action="store_const", const=QUICK_SHARE, default=1.0)
    parser.add_argument("--share", type=float, help="of the full number of inputs, such as 0.1 or 10")
    parser.add_argument("--seed", type=int, default=1, help="0 for a random one")
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    options = parser.parse_args()
    for unknown in set(options.parsers) - set(PARSERS):
        parser.error(f"there is no parser {unknown!r}: use {', '.join(PARSERS)}")

    rows, found = [], 0
    for name in options.parsers or PARSERS:
        for key, target in targets(name).items():
            result = fuzz(name, key, math.ceil(target.inputs * options.share), options.seed, ROOT / "build" / "fuzz")
            figures = f"{result.inputs:,}", result.edges, f"{result.cpu_s:.0f}", len(result.finds)
            rows.append((name, target.title, *figures))
            found += len(result.finds)
            print(*rows[-1], sep=" | ", file=sys.stderr)
            print(*result.finds, sep="\n", end="", file=sys.stderr)
    if writing():
        rows = sorted(rows + _published_rows(but=options.parsers or PARSERS), key=lambda row: PARSERS.index(row[0]))
    publish("fuzz", ("Parser", "Way in", "Inputs", "Edges reached", "CPU, s", "Finds"), rows)
    return int(found > 0)


if __name__ == "__main__":
    raise SystemExit(main())
