"""The companion's three targets: CPU while idle, the time to connect, and the time until a move is heard."""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.report import publish
from engine_voip.audio import RATE
from tests.support.companion import PASSWORD, connect, humming, move
from tests.support.process import Program, wait_until
from tests.support.pulse import Pulse

QUICK = "--quick" in sys.argv
STARTS, IDLE_S, MOVES = (2, 8, 8) if QUICK else (5, 20, 30)
_SETTLE_S = 7


def time_starts(folder: Path, address: str, env: dict[str, str]) -> list[float]:
    times = []
    for number in range(STARTS):
        start = time.monotonic()
        with connect(folder, f"new{number}", address, env=env) as player:
            player.expect("^connected")
            times.append(time.monotonic() - start)
    return times


def idle_cpu(folder: Path, address: str, pulse: Pulse, env: dict[str, str]) -> tuple[float, float]:
    """Percent of a core for the app and for its audio process, with a room's noise in the microphone."""
    noise = np.random.default_rng(0).normal(0, 0.003, (IDLE_S + _SETTLE_S + 10) * RATE)
    room = pulse.play(noise)
    with connect(folder, "idle", address, env=env) as player:
        player.expect("Position from")
        time.sleep(_SETTLE_S)
        app = psutil.Process(player.process.pid)
        (audio,) = app.children()
        app.cpu_percent(), audio.cpu_percent()
        time.sleep(IDLE_S)
        room.kill()
        return app.cpu_percent(), audio.cpu_percent()


def time_moves(folder: Path, address: str, pulse: Pulse, env: dict[str, str]) -> list[float]:
    """From writing the speaker's file until the other ear is the louder one at the listener's sound card."""
    speaking = (*humming(folder, "ann"), "--open-mic", "--no-hud", "--output-device", "none")
    with connect(folder, "ann", address, *speaking, place="0 5 0"), connect(folder, "bob", address, env=env) as bob:
        bob.expect("hearing ann")
        recording = pulse.record(latency_ms=5)
        pauses, times = random.Random(0), []
        for number in range(MOVES):
            time.sleep(pauses.uniform(0.5, 0.7))
            side = 1 if number % 2 else -1
            start = round(recording.seconds * RATE)
            move(folder, "ann", f"0 {5 * side} 0")
            wait_until(lambda start=start: recording.seconds > start / RATE + 0.5)
            power = (recording.samples()[start : start + RATE // 2] ** 2).reshape(500, -1, 2).sum(axis=1)
            crossed = np.flatnonzero(side * (power[:, 0] - power[:, 1]) > 0)
            times.append(float(crossed[0]) if len(crossed) else np.inf)
        return times


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as name,
        Pulse() as pulse,
        Program("Xvfb", "-displayfd", 1, "-screen", 0, "800x600x24", "-nolisten", "tcp", "-noreset") as xvfb,
        Program.module(
            "engine_voip", "relay", "--listen", "127.0.0.1:0", "--state-dir", name, "--password", PASSWORD
        ) as relay,
    ):
        folder, address = Path(name), relay.expect(r"listening on ([\d.:]+)")[1]
        env = pulse.env | {"DISPLAY": ":" + xvfb.expect(r"^\d+$")[0]}
        starts = time_starts(folder, address, env)
        app, audio = idle_cpu(folder, address, pulse, env)
        moves = time_moves(folder, address, pulse, env)
    rows = [
        ("Idle, window open", f"{app + audio:.1f}% of a core (app {app:.1f}, audio {audio:.1f})", "3%"),
        ("A move is heard", f"{statistics.median(moves):.0f} ms, at worst {max(moves):.0f}", "150 ms"),
        ("Start to connected", f"{statistics.median(starts):.2f} s, at worst {max(starts):.2f}", "2 s"),
    ]
    publish("companion", ("Measure", "Result", "Target"), rows)


if __name__ == "__main__":
    main()
