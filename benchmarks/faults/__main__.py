"""python -m benchmarks.faults [--quick] [--write]: it needs Linux, root and PulseAudio, and fails on any fault."""

import contextlib
import functools
import random
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks.faults import full_disk, kills
from benchmarks.faults.rig import Findings, await_relay, start_relay
from benchmarks.report import publish
from tests.support.demo import Demo
from tests.support.namespace import on_small_disk
from tests.support.pulse import Pulse

KILLS = [
    ("Relay, first start", "key, password, ticket secret, config", kills.relay_starting),
    ("Relay, running", "bans, mutes, password, tokens", kills.relay_running),
    ("Game, first join", "identity, pinned key", kills.game_starting),
    ("Game, running", "config, voice.json, recording", kills.game_running),
    ("Audio process, first join", "identity, pinned key", kills.audio_starting),
    ("Audio process, running", "recording", kills.audio_running),
]
FULL_DISKS = [
    ("Relay", "password, bans, mutes, tokens", full_disk.relay),
    ("Game", "identity, config, voice.json, recording", full_disk.game),
    ("Audio process", "identity, pinned key", full_disk.audio),
]
ROUNDS = 8


class Stage(contextlib.ExitStack):
    """What the victims connect to: a sound server, a game server with bots, and a relay."""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            relay = stack.enter_context(start_relay(self.folder / "relay"))
            self.pulse = stack.enter_context(Pulse())
            self.server = stack.enter_context(Demo.server(self.folder / "server", "+set bot_count 1"))
            self.relay_address, _, self.password = await_relay(relay)
            self.push(stack.pop_all())
        return self

    def players_processes(self):
        """The Python processes that use this sound server, whoever their parent is by now."""
        return [
            process
            for process in psutil.process_iter(["cmdline", "environ"])
            if (process.info["environ"] or {}).get("PULSE_SERVER") == self.pulse.env["PULSE_SERVER"]
            and sys.executable in (process.info["cmdline"] or ())
        ]


def run_kills(trial, stage, rounds):
    found = Findings()
    for seed in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            trial(found, Path(folder), random.Random(seed), stage)
    return found


def run_full_disk(trial, stage):
    found = Findings(runs=1)
    on_small_disk(full_disk.DISK_KB, functools.partial(trial, found, stage=stage))
    return found


def main():
    rounds = 1 if "--quick" in sys.argv else ROUNDS
    with Stage() as stage:
        results = [("`kill -9`", who, files, run_kills(trial, stage, rounds)) for who, files, trial in KILLS]
        results += [("Full disk", who, files, run_full_disk(trial, stage)) for who, files, trial in FULL_DISKS]
    publish(
        "faults",
        ["Fault", "Process", "Files being written", "Runs", "Left a draft", "Checks", "Failed"],
        [[*names, found.runs, found.mid_write, found.checks, len(found.faults)] for *names, found in results],
    )
    faults = [f"{fault}, {who}: {text}" for fault, who, _, found in results for text in found.faults]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
