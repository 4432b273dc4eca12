"""How fast ioquake3 demos are extracted, and what a joined client costs. It needs root and Debian's ioquake3.

The first run takes eleven minutes to record its demos from the real game, and keeps them in the cache folder.
"""

import argparse
import itertools
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs
import psutil

from benchmarks.report import publish
from engine_voip.base.storage import load_json
from engine_voip.codec.opus import OpusEncoder
from engine_voip.compat.ioquake3 import Recording
from engine_voip.compat.ioquake3.connection import Connection
from engine_voip.compat.ioquake3.demo import HEADER, read_records
from engine_voip.compat.ioquake3.handshake import Identity
from engine_voip.compat.ioquake3.match import Match
from engine_voip.compat.ioquake3.messages import EVERYONE, OutgoingVoice
from engine_voip.net.address import Address
from engine_voip.net.udp import UdpSocket
from tests.support.ioquake3 import Server, StockClient, screen
from tests.support.namespace import loopback_only
from tests.support.process import Program, wait_until
from tests.support.speech import CLIPS, clip, clip_path

PLAYERS = 8
PACKET_S = 0.06
STOCK_BITRATE = 51_000
MEAN_PAUSE_S = 13.0  # With clips of about 4.3 s, each player talks a quarter of the time.
BOTS = ("Sarge", "Major", "Grunt", "Gargoyle", "Kyonshi", "Merman", "Penguin", "Skelebot")


@cache
def stock_packets(name: str) -> list[bytes]:
    """A clip as the stock client sends it."""
    encoder, samples = OpusEncoder(60, STOCK_BITRATE), clip(name)
    size = encoder.frame_samples
    return [encoder.encode(frame) for frame in np.pad(samples, (0, -len(samples) % size)).reshape(-1, size)]


def script(seed: int, mean_pause_s: float) -> Iterator[OutgoingVoice | None]:
    """What one talker sends in each 60 ms."""
    chance = random.Random(seed)
    for generation in itertools.cycle(range(1, 256)):
        yield from [None] * round(chance.expovariate(1) * mean_pause_s / PACKET_S)
        for index, payload in enumerate(stock_packets(chance.choice(CLIPS))):
            yield OutgoingVoice(generation, 3 * index, 3, EVERYONE, False, payload)


@contextmanager
def talkers(server: Server, count: int, mean_pause_s: float) -> Iterator[None]:
    """Clients that speak and do not listen, all in one thread."""
    address, stop = Address("127.0.0.1", server.port), threading.Event()
    connections = [Connection(Identity(f"talker{n}"), Match(), time.monotonic()) for n in range(count)]
    for name in CLIPS:
        stock_packets(name)

    def run() -> None:
        scripts = [script(seed, mean_pause_s) for seed in range(count)]
        with ExitStack() as stack:
            sockets = [stack.enter_context(UdpSocket.towards(address)) for _ in connections]
            due = time.monotonic()
            while not stop.wait((due := due + PACKET_S) - time.monotonic()):
                now = time.monotonic()
                for connection, udp, voices in zip(connections, sockets, scripts, strict=True):
                    connection.mute_all = True
                    for datagram, _ in udp.receive():
                        connection.receive(datagram, now)
                    if voice := next(voices):
                        connection.speak(voice)
                    udp.send([(datagram, address) for datagram in connection.outgoing(now)])
            for connection, udp in zip(connections, sockets, strict=True):
                udp.send([(datagram, address) for datagram in connection.farewell()])

    thread = threading.Thread(target=run)
    thread.start()
    try:
        wait_until(lambda: all(connection.active for connection in connections), "the talkers to join")
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def fight(folder: Path) -> Iterator[Server]:
    """A match between eight bots that never ends. Our clients cannot play, so the bots do that for them."""
    with loopback_only(), Server(folder, "wrackdm17", cheats=True, sv_maxclients=24, fraglimit=0) as server:
        server.run(*(f"addbot {name} 3" for name in BOTS))
        yield server


def recorded_demo(seconds: int, mean_pause_s: float) -> Path:
    """A demo made by the stock client, which follows one of the bots."""
    demo = platformdirs.user_cache_path("engine_voip") / f"eight-players-{seconds}s-pauses-{mean_pause_s:g}s.dm_71"
    if demo.exists():
        return demo
    print(f"recording {demo}, which takes {seconds} s", file=sys.stderr)
    with (
        tempfile.TemporaryDirectory() as folder,
        fight(Path(folder)) as server,
        screen() as display,
        StockClient(Path(folder), server, "recorder", env={"DISPLAY": display}, com_maxfps=20, rate=90000) as recorder,
        talkers(server, PLAYERS, mean_pause_s),
    ):
        for command in ("team spectator", "follow 0", "record match"):
            time.sleep(2)  # The server takes one command a second.
            recorder.run("r_norefresh 1", command)
        time.sleep(seconds)
        recorder.run("stoprecord")
        demo.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(recorder.game_home / "demos" / "match.dm_71", demo)
    return demo


def repeated(demo: Path, times: int, target: Path) -> Path:
    """A longer demo, as if the map had been played several times."""
    with demo.open("rb") as file:
        records = b"".join(HEADER.pack(sequence, len(message)) + message for sequence, message in read_records(file))
    target.write_bytes(records * times + HEADER.pack(-1, -1))
    return target


def extraction(demo: Path, folder: Path, runs: int) -> tuple[str, float]:
    """The whole command, start-up included: a description of its median run, and its peak memory in MB."""
    results = []
    for run in range(runs):
        out = folder / f"{demo.stem}-{run}"
        # The child reads its own peak, because the one that `wait` reports starts from ours.
        code = "import sys; from engine_voip.cli.main import main; main(); print(open('/proc/self/status').read())"
        command = [sys.executable, "-c", code, "ioq3", "extract", demo, "--out", out]
        began, before = time.perf_counter(), os.times()
        status = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        wall_s, cpu_s = time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])
        results.append((wall_s, cpu_s, int(status.split("VmHWM:")[1].split()[0]) / 1024))
        recording = load_json(out / "speech.json", Recording)
        shutil.rmtree(out)
    assert len({spurt.number for spurt in recording.speech}) == PLAYERS and not recording.notes
    wall_s, cpu_s, peak_mb = sorted(results)[runs // 2]
    speech_s = sum(spurt.end_s - spurt.start_s for spurt in recording.speech)
    speed = f"{recording.duration_s / wall_s:.0f}× real time"
    return f"{speed} ({wall_s:.1f} s, {cpu_s:.1f} s of CPU, for {speech_s:.0f} s of speech)", peak_mb


def client_load(server: Server, out: Path, options: list[object], seconds: float) -> str:
    with Program.module("engine_voip", "ioq3", "join", server.address, "--out", out, *options) as client:
        for _ in range(4):
            client.expect("talking")
        process = psutil.Process(client.process.pid)
        process.cpu_percent()
        time.sleep(seconds)
        percent = process.cpu_percent()
    speech = load_json(out / "speech.json", Recording).speech
    assert sum(spurt.end_s - spurt.start_s for spurt in speech) > 3.9 * seconds, "four were not heard throughout"
    return f"{percent:.1f}% of a core"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a one-minute demo, and short runs")
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    quick = parser.parse_args().quick
    minutes, runs, seconds = (1, 1, 3) if quick else (10, 3, 15)
    demo, babel = recorded_demo(60 * minutes, MEAN_PAUSE_S), recorded_demo(30, 0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        speed, peak_mb = extraction(demo, folder, runs)
        _, longer_peak_mb = extraction(repeated(demo, 4, folder / "longer.dm_71"), folder, 1)
        babel_speed, _ = extraction(repeated(babel, 2 * minutes, folder / "babel.dm_71"), folder, 1)
        rows = [
            (f"Extract a {minutes}-minute demo of eight players", speed, "100× on 10 minutes"),
            ("The same if all eight never stop talking", babel_speed, ""),
            ("Peak memory, and with the demo four times over", f"{peak_mb:.0f} MB, {longer_peak_mb:.0f} MB", "flat"),
        ]
        cases = {
            "Joined, recording four who talk at once": [],
            "Recording them, and speaking": ["--input", clip_path()],
            "Recording them, and playing them through the mixer": ["--output", folder / "played.wav"],
        }
        with fight(folder) as server, talkers(server, 4, 0):
            for index, (case, options) in enumerate(cases.items()):
                rows.append((case, client_load(server, folder / f"out{index}", options, seconds), "5%"))
    publish("ioquake3", ("Case", "Measured", "Target"), rows)


if __name__ == "__main__":
    main()
