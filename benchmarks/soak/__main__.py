"""Run the soak. It exits with 1 if a frame went astray, one went missing, or memory grew."""

import argparse
import logging
import tempfile
import time
from pathlib import Path

from tqdm import tqdm

from benchmarks.report import publish
from benchmarks.soak.carriers import Loopback, Simulated
from benchmarks.soak.match import Match, Plan

SIMULATED = Plan(players=250, seconds=8 * 3600, frames_per_packet=4, talkers=2, event_interval_s=10, restarts=8)
SOCKETS = Plan(players=250, seconds=600, frames_per_packet=1, talkers=8, event_interval_s=2, restarts=2)
QUICK_S = 60

MAX_GROWTH = 0.05
WARM_UP_S = 2 * 3600
"""Rosters, caches and resumption tokens take this long to reach their steady size."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--sockets", action="store_true", help="real time and loopback sockets")
    parser.add_argument("--quick", dest="seconds", action="store_const", const=QUICK_S, help=f"{QUICK_S} seconds")
    parser.add_argument("--seconds", type=float, help="the length of the match")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    options = parser.parse_args()
    plan = SOCKETS if options.sockets else SIMULATED
    plan = plan._replace(seconds=options.seconds or plan.seconds, seed=options.seed)
    errors = _Errors(logging.ERROR)
    logging.getLogger("engine_voip").addHandler(errors)

    with tempfile.TemporaryDirectory() as folder, tqdm(unit=" s", unit_scale=True, disable=None) as bar:
        match = Match(plan, Loopback if options.sockets else Simulated, Path(folder))
        match.run(bar.update)

    counts, blocks = match.counts, match.heap_blocks
    growth = blocks[6] / blocks[2] - 1
    warm = plan.seconds * 3 / 8 >= WARM_UP_S
    rows = [
        ("Players; talking at once", f"{plan.players}; {plan.talkers}"),
        ("Length; step", f"{plan.seconds / 60:g} min; {plan.step_s * 1000:g} ms"),
        *((name.capitalize(), f"{counts[name]:,}") for name in (*match.event_names, "restarts")),
        ("Packets spoken", f"{counts['said']:,}"),
        ("Packets delivered", f"{counts['delivered']:,}"),
        ("**Delivered against the rules**", counts["forbidden"]),
        ("Delivered too late to judge", counts["too late to judge"]),
        ("Deliveries owed between clean links", f"{counts['owed']:,}"),
        ("**Missing**", counts["missing"]),
        ("Errors logged", errors.count),
        *([("Stalls of the machine, taken as outages", counts["stalls"])] if options.sockets else []),
        ("Live allocations after each eighth, thousands", ", ".join(f"{count / 1000:.0f}" for count in blocks)),
        ("**Growth from the third to the seventh**", f"{growth:+.1%}" + ("" if warm else " (still warming up)")),
        ("CPU time", f"{time.process_time():.0f} s"),
    ]
    publish("soak-sockets" if options.sockets else "soak", ("", "Result"), rows)
    print(*match.judge.examples, sep="\n")
    leaks = warm and growth > MAX_GROWTH
    return int(bool(counts["forbidden"] or counts["missing"] or errors.count or leaks or not counts["owed"]))


class _Errors(logging.StreamHandler):
    """The relay's thread logs an exception and carries on, which must not pass unseen."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1
        super().emit(record)


if __name__ == "__main__":
    raise SystemExit(main())
