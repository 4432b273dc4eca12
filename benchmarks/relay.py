"""The relay's capacity beside Mumble's server, on the same scenes, in turn."""

import argparse
import contextlib
import dataclasses
import functools
import os
import resource
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.load import Result, Scene, open_socket, play
from benchmarks.murmur import Murmur
from benchmarks.relay_driver import Relay
from benchmarks.report import publish
from benchmarks.svc_driver import SimpleVoiceChat
from engine_voip.client.settings import VoiceSettings

CROWD = Scene("crowd", players=250, groups=5, talking=10)
MATCHES = Scene("match×10", players=640, groups=10, talking=4)
STRESS = Scene("stress", players=512, groups=8, talking=16)
SQUADS = Scene("squads", players=250, groups=25, talking=1)
MOVING = Scene("2,000 moving", players=2000, groups=1, talking=200, in_range=20)
MINERS = Scene("250 moving", players=250, groups=1, talking=50, in_range=20, range_m=48)

DEFAULT_MS = VoiceSettings().packet_ms
DEFAULT_CROWD = dataclasses.replace(CROWD, packet_ms=DEFAULT_MS, frame_bytes=4 * DEFAULT_MS)  # 32 kbit/s

GARBAGE_PER_S = 20_000
JOINERS = 500


def at_rate(per_s, send):
    """A disturbance that calls `send` so many times a second."""
    due = None

    def disturb(now):
        nonlocal due
        due = due or now
        if now >= due:
            due += 1 / per_s
            send()

    return disturb


def loud_player(relay, stack):
    return at_rate(100 * 1000 / relay.scene.packet_ms, relay.gatecrasher())


def garbage(relay, stack):
    """Random datagrams, of which half start like a handshake."""
    sock = stack.enter_context(open_socket(relay.sockets[0].getpeername()[1]))
    return at_rate(GARBAGE_PER_S, lambda: sock.send(b"\xff" * (os.urandom(1)[0] % 8) + os.urandom(100)))


def joiners(relay, stack):
    clients = relay.newcomers(range(relay.scene.players, relay.scene.players + JOINERS))
    turns = iter(clients * 1000)

    def check():
        if not all(client.session.connected for client in clients):
            raise RuntimeError("some newcomers had not joined by the end of the run")

    stack.callback(check)
    return at_rate(20 * JOINERS, lambda: next(turns).exchange(time.time()))


class Trial(NamedTuple):
    """A row of a table. `driver(scene)` starts the server under test. `disturbance` is for `play`."""

    table: str
    title: str
    scene: Scene
    target: str
    driver: Callable = Relay
    beside_murmur: bool = True
    disturbance: Callable | None = None


def flood(title, disturbance):
    return Trial("relay-limits", f"crowd and {title}", CROWD, "no loss", beside_murmur=False, disturbance=disturbance)


REPORTING = functools.partial(Relay, fed=False)
TRIALS = {
    "crowd": Trial("relay", "crowd", CROWD, "4×, p99 12 ms"),
    "matches": Trial("relay", "match×10", MATCHES, "2×, p99 12 ms"),
    "stress": Trial("relay", "stress", STRESS, "no loss, p99 12 ms"),
    "squads": Trial("relay", "squads", SQUADS, "0.9×, p99 2 ms"),
    "default": Trial("relay", f"crowd, default profile ({DEFAULT_MS} ms)", DEFAULT_CROWD, ""),
    "fed": Trial("relay-limits", "2,000 moving, by the bridge", MOVING, "no loss, 250 MB", beside_murmur=False),
    "reported": Trial("relay-limits", "2,000 moving, by clients", MOVING, "no loss, 250 MB", REPORTING, False),
    "loud": flood("a player at 100× the rate", loud_player),
    "garbage": flood(f"{GARBAGE_PER_S:,} garbage datagrams a second", garbage),
    "joins": flood(f"{JOINERS} joining at once", joiners),
    "svc-matches": Trial("svc", "match×10", MATCHES, "1×", SimpleVoiceChat),
    "svc-moving": Trial("svc", "250 moving, 50 talking", MINERS, "no loss, 50% core", SimpleVoiceChat, False),
}
HEADER = ["Scene", "Server", "Frames per CPU s", "× Murmur", "Core", "Loss", "p50/p99 ms", "Bytes", "MB", "Target"]


def run(trial, rounds):
    """The trial's rows. Figures are medians of the rounds, except that loss is the worst."""
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(Murmur(trial.scene))] if trial.beside_murmur else []
        drivers = [stack.enter_context(trial.driver(trial.scene)), *peers]
        disturb = trial.disturbance and trial.disturbance(drivers[0], stack)
        seeds, seconds = (range(100, 100 + rounds), 1.0) if peers else ([100], 3.0)
        results = list(zip(*([play(d, seconds, seed, disturb) for d in drivers] for seed in seeds), strict=True))
    ratio = peers and statistics.median(theirs.cost_us / ours.cost_us for ours, theirs in zip(*results, strict=True))
    for driver, own in zip(drivers, results, strict=True):
        middle, ours = Result(*map(statistics.median, zip(*own, strict=True))), driver not in peers
        yield [
            trial.title if ours else "",
            type(driver).__name__,
            f"{round(1e6 / middle.cost_us, -3):,.0f}",
            f"{ratio:.2f}" if ours and peers else "",
            f"{middle.core_share:.0%}",
            f"{max(result.loss for result in own) * 100:.2g}%",
            f"{middle.p50_ms:.1f} / {middle.p99_ms:.1f}",
            f"{middle.bytes_per_frame:.0f}",
            f"{middle.memory_mb:.0f}",
            trial.target if ours else "",
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    tables = dict.fromkeys(trial.table for trial in TRIALS.values())
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"trials or tables: {', '.join([*TRIALS, *tables])}")
    parser.add_argument("--quick", action="store_true", help="one round instead of three")
    parser.add_argument("--write", action="store_true", help="put the tables in the docs")
    arguments = parser.parse_args()
    for name in set(arguments.names) - {*TRIALS, *tables}:
        parser.error(f"there is no trial or table {name!r}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    chosen = [trial for name, trial in TRIALS.items() if {name, trial.table} & set(arguments.names or tables)]
    for table in tables:
        rows = [row for trial in chosen if trial.table == table for row in run(trial, 1 if arguments.quick else 3)]
        if rows:
            publish(table, HEADER, rows)


if __name__ == "__main__":
    main()
