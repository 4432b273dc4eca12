"""`engine-voip admin`."""

import argparse
import json
from pathlib import Path
from typing import Any

from engine_voip.base.players import printable
from engine_voip.relay.admin import ask, default_state_dir


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state-dir", type=Path, metavar="DIR", default=default_state_dir(), help="the relay's (%(default)s)")
    add("--json", action="store_true", help="print the result as JSON")
    add("command", help="players, explain, mute, unmute, kick, ban, unban, bans, reload, password; help lists all")
    add("words", nargs="*", help="a player is a number, a name or an id")


def run(arguments: argparse.Namespace) -> int:
    result = ask(arguments.state_dir, [arguments.command, *arguments.words])
    print(json.dumps(result) if arguments.json else _show(result))
    return 0


def _show(result: Any) -> str:
    if isinstance(result, dict):
        return _table([[key, value] for key, value in result.items()])
    if result and isinstance(result, list):
        columns = list(dict.fromkeys(key for row in result for key in row))
        return _table([columns, *([row.get(column) for column in columns] for row in result)])
    return "done" if result is None else str(result or "none")


def _table(rows: list[list[Any]]) -> str:
    cells = [["-" if value in (None, "") else printable(str(value)) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
