"""Picks the subcommand, and loads only that one."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from engine_voip.base.errors import VoipError

# Each has a module of its name here, with `add_arguments(parser)` and `run(arguments) -> int`.
COMMANDS = {
    "relay": "carry voice for any game",
    "admin": "manage a running relay",
    "connect": "join a relay as a player",
    "doctor": "check libraries, devices and the way to a relay",
    "svc": "serve Simple Voice Chat clients",
    "ioq3": "join ioquake3 servers, and pull voice out of their demos",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="engine-voip", description="Proximity voice chat for games.")
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subcommands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:
            module = importlib.import_module(f"engine_voip.cli.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except VoipError as error:
        print(f"engine-voip: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
