"""Prints a benchmark's table and, given `--write`, puts it in the docs."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
IMAGES = DOCS / "images"


def writing() -> bool:
    """Whether this run redraws the docs' tables and plots."""
    return "--write" in sys.argv


def publish(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    table = "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
    print(table, flush=True)
    if writing():
        page = DOCS / "benchmarks.md"
        marks = re.compile(f"(<!-- {name} -->).*?(<!-- /{name} -->)", re.DOTALL)
        text, found = marks.subn(lambda match: f"{match[1]}\n{table}\n{match[2]}", page.read_text("utf-8"))
        if not found:
            raise SystemExit(f"{page} has no <!-- {name} --> section")
        page.write_text(text, "utf-8")
