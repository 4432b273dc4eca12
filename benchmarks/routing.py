"""The time of one routing tick: every player moves, and every talker's route is found."""

import argparse
import math
import statistics
import time

import numpy as np

from benchmarks.report import publish
from engine_voip.base.targets import Range
from engine_voip.routing.router import SPATIAL, Router

FRAME_S = 0.02
IN_RANGE = 20
SPEED_M_S = 5
TARGETS = {250: 0.03, 1000: 0.1, 5000: 0.3, 20000: None}
"""Players, and the share of a frame that their tick may take."""


def measure(count, ticks, bulk):
    """The median seconds of a tick, and the mean number of listeners that a talker had."""
    rng, router = np.random.default_rng(count), Router()
    side_m = math.sqrt(count * math.pi / IN_RANGE) * router.settings.distance
    players = list(range(count))
    talkers = [router.add(player, 0.0) for player in players][: count // 10]
    points, velocities = rng.uniform(0, side_m, (count, 2)), rng.normal(0, SPEED_M_S, (count, 2))
    times_s = []
    for tick in range(ticks):
        now = tick * FRAME_S
        points = (points + velocities * FRAME_S) % side_m
        rows = points.tolist()
        start = time.perf_counter()
        if bulk:
            router.move(players, points, now)
        else:
            for player, position in zip(players, rows, strict=True):
                router.update(player, now, position=position)
        routes = [router.route(talker, SPATIAL, Range.NORMAL, now) for talker in talkers]
        times_s.append(time.perf_counter() - start)
    return statistics.median(times_s), statistics.mean(len(route.listeners) for route in routes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    ticks = 20 if parser.parse_args().quick else 150
    rows = []
    for count, target in TARGETS.items():
        (tick_s, listeners), (singly_s, _) = (measure(count, ticks, bulk) for bulk in (True, False))
        figures = f"{tick_s * 1e3:.2f}", f"{tick_s / FRAME_S:.3f}", target or "", f"{tick_s / count * 1e6:.2f}"
        rows.append([f"{count:,}", f"{listeners:.0f}", *figures, f"{singly_s * 1e3:.2f}"])
    header = ["Players", "In range", "Tick, ms", "Share of a frame", "Target", "µs a player", "With `update`, ms"]
    publish("routing", header, rows)


if __name__ == "__main__":
    main()
