"""Mouth-to-ear delay, beside two of Debian's ioquake3 clients. Needs Linux and root, for a network namespace.

One PulseAudio sink carries the talker's microphone signal on one channel and the listener's output on two more, so a
single recording holds both on one clock.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy import signal

from benchmarks import report
from benchmarks.rig import count_gaps, frames, readings
from engine_voip import Voice
from engine_voip.audio import RATE, Block
from tests.support import ioquake3
from tests.support.namespace import loopback_only
from tests.support.process import Program, free_port
from tests.support.pulse import Pulse

WINDOW = RATE // 2
LONGEST_DELAY = RATE * 6 // 10
LEAST_MATCH = 0.5
WARM_UP_S = 2

# By player: microphone and speakers. Both have both open, and ann talks.
DEVICES = {"ann": ("lips", "spk"), "bob": ("mic.monitor", "ear")}

Wait = Callable[[float], object]
"""Keeps a running pair of clients going for so many seconds."""


class Result(NamedTuple):
    times_s: list[float]
    delays_ms: list[float]
    unmatched: int
    gaps: int


@contextmanager
def wired_pulse() -> Iterator[Pulse]:
    with Pulse() as pulse:
        pulse.plug("rig", 3, "channel_map=aux0,aux1,aux2")
        mono = "channels=1", "channel_map=mono", "master_channel_map=aux0", "remix=no"
        stereo = "channels=2", "channel_map=left,right", "master_channel_map=aux1,aux2", "remix=no"
        pulse.load("mouth", "module-remap-sink", "sink_name=mouth", "master=rig", *mono)
        pulse.load("lips", "module-remap-source", "source_name=lips", "master=rig.monitor", *mono)
        pulse.load("ear", "module-remap-sink", "sink_name=ear", "master=rig", *stereo)
        yield pulse


def environment(pulse: Pulse, player: str) -> dict[str, str]:
    source, sink = DEVICES[player]
    return pulse.env | {"PULSE_SOURCE": source, "PULSE_SINK": sink}


@contextmanager
def stock_clients(pulse: Pulse, folder: Path) -> Iterator[Wait]:
    with ExitStack() as stack:
        server = stack.enter_context(ioquake3.Server(folder, cheats=True))
        display = {"DISPLAY": stack.enter_context(ioquake3.screen())}
        ann, bob = (
            stack.enter_context(
                ioquake3.StockClient(folder, server, name, env=environment(pulse, name) | display, com_maxfps=85)
            )
            for name in DEVICES
        )
        bob.run("r_norefresh 1")
        ann.run("r_norefresh 1", "cl_voipSendTarget all", "+voiprecord")
        yield time.sleep


@contextmanager
def demo_clients(pulse: Pulse, folder: Path, profile: str) -> Iterator[Wait]:
    port = free_port()

    def demo(name: str, words: str, env: dict[str, str]) -> Program:
        program = Program.module("demo_game", "+set", "fs_homepath", folder / name, *words.split(), env=env)
        return stack.enter_context(program)

    with ExitStack() as stack:
        options = f"+set dedicated 1 +set net_ip 127.0.0.1 +set net_port {port} +set sv_cheats 1 +set bot_count 0"
        demo("server", f"{options} +map open", pulse.env).expect("listening")
        options = f"+set r_headless 1 +set s_gameVolume 0 +exec {profile} +connect 127.0.0.1:{port}"
        ann, bob = (demo(name, f"+set name {name} {options}", environment(pulse, name)) for name in DEVICES)
        for client, commands in (ann, "setviewpos 3 0; +voiprecord"), (bob, "setviewpos 0 0 0"):
            client.expect("connected")
            client.send(commands)
        yield time.sleep


@contextmanager
def relay_clients(pulse: Pulse, folder: Path) -> Iterator[Wait]:
    address = f"127.0.0.1:{free_port()}"

    def wait(seconds: float) -> None:
        for _ in frames(seconds):
            voices["ann"].update(talking=True, position=(3, 0, 0))
            voices["bob"].update(position=(0, 0, 0))

    with ExitStack() as stack:
        options = "--listen", address, "--state-dir", folder, "--password", "benchmark"
        stack.enter_context(Program.module("engine_voip", "relay", *options)).expect("listening")
        voices = {}
        for name in DEVICES:
            with mock.patch.dict(os.environ, environment(pulse, name)):
                voice = Voice.connect(address, password="benchmark", name=name, state_dir=folder / name)
            voices[name] = stack.enter_context(voice)
        wait(1)
        yield wait


CASES: dict[str, tuple[str, float, Callable[[Pulse, Path], AbstractContextManager[Wait]]]] = {
    "ioquake3": ("ioquake3", 30, stock_clients),
    "modern": ("Demo, `modern`", 30, lambda pulse, folder: demo_clients(pulse, folder, "modern")),
    "classic": ("Demo, `classic`", 15, lambda pulse, folder: demo_clients(pulse, folder, "classic")),
    "relay": ("Relay", 30, relay_clients),
}


def measure(pulse: Pulse, wait: Wait, seconds: float) -> Result:
    # A slow recorder: a quick one would shorten the sink's period for the clients too.
    recording = pulse.record("rig", 3, 200, "--channel-map=aux0,aux1,aux2")
    player = pulse.play(readings(WARM_UP_S + seconds + 2), "mouth")
    wait(WARM_UP_S + seconds + 0.5)
    sound = recording.stop()[WARM_UP_S * RATE :][: round(seconds * RATE)]
    player.terminate()
    return analyse(sound[:, 0], sound[:, 1:])


def analyse(mouth: Block, ears: Block) -> Result:
    """Find each half second of speech in what the listener played."""
    band = signal.butter(4, (300, 3400), "bandpass", fs=RATE, output="sos")
    said, heard = signal.sosfilt(band, mouth), signal.sosfilt(band, ears.mean(axis=1))
    times_s, delays_ms, unmatched = [], [], 0
    for start in range(0, len(said) - WINDOW - LONGEST_DELAY, WINDOW):
        piece, later = said[start : start + WINDOW], heard[start : start + WINDOW + LONGEST_DELAY]
        if piece.std() < 0.3 * said.std():
            continue
        energy = signal.convolve(later**2, np.ones(WINDOW), "valid").clip(1e-6)
        match = np.abs(signal.correlate(later, piece, "valid")) / np.sqrt(energy * (piece @ piece))
        if match.max() < LEAST_MATCH:
            unmatched += 1
            continue
        times_s.append(start / RATE)
        delays_ms.append(1000 * int(match.argmax()) / RATE)
    if len(delays_ms) <= unmatched:
        raise SystemExit(f"the listener played only {len(delays_ms)} of {len(delays_ms) + unmatched} pieces of speech")
    return Result(times_s, delays_ms, unmatched, count_gaps(ears))


def plot(results: dict[str, Result]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, result in results.items():
        axes.plot(result.times_s, result.delays_ms, ".-", label=CASES[name][0].replace("`", ""))
    axes.set(xlabel="Seconds of speech", ylabel="Mouth to ear, ms", ylim=0, xlim=0)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(results), frameon=False)
    report.IMAGES.mkdir(exist_ok=True)
    figure.savefig(report.IMAGES / "delay.png", dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), help="run just these cases")
    parser.add_argument("--quick", action="store_true", help="6 s of speech for each case")
    parser.add_argument("--write", action="store_true", help="put the table and the plot in the docs")
    arguments = parser.parse_args()
    results = {}
    for name in arguments.only:
        _, seconds, clients = CASES[name]
        with (
            loopback_only(),
            TemporaryDirectory() as folder,
            wired_pulse() as pulse,
            clients(pulse, Path(folder)) as wait,
        ):
            results[name] = measure(pulse, wait, 6 if arguments.quick else seconds)

    rows = []
    for name, (_, delays_ms, unmatched, gaps) in results.items():
        low, median, high = np.percentile(delays_ms, (10, 50, 90))
        ratio = f"{median / np.median(results['ioquake3'].delays_ms):.2f}" if "ioquake3" in results else "not run"
        matched = f"{len(delays_ms)} of {len(delays_ms) + unmatched}"
        rows.append((CASES[name][0], f"{median:.0f}", f"{low:.0f} to {high:.0f}", ratio, gaps, matched))
    header = "Clients", "Median, ms", "10th to 90th percentile", "× ioquake3", "Underruns", "Windows matched"
    report.publish("delay", header, rows)
    if report.writing():
        plot(results)


if __name__ == "__main__":
    main()
