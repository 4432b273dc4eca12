"""python -m benchmarks.limits [--quick] [--write]: it fails if any limit is not where docs/limits.md says."""

import logging
import sys
import time

from benchmarks.limits import TRIALS
from benchmarks.report import publish


def main():
    logging.getLogger().addHandler(logging.NullHandler())
    rows, wrong = [], []
    for trial in TRIALS:
        if trial.heavy and "--quick" in sys.argv:
            continue
        cells = []
        for load in trial.loads:
            start = time.perf_counter()
            carried = trial.carries(load)
            cells.append(f"{'carried' if carried else 'limited'}, {(time.perf_counter() - start) * 1000:,.0f} ms")
            if carried != (load <= trial.limit):
                wrong.append(f"{trial} is {trial.limit}, yet a load of {load} was {cells[-1]}")
        rows.append([f"`{trial}`", f"{trial.usual:,}", *cells[1:]])
    publish("limits", ["Limit", "Usual load", "Ten times that", "At the limit", "Just past it"], rows)
    sys.exit("\n".join(wrong) or None)


if __name__ == "__main__":
    main()
