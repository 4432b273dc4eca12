"""Reruns every benchmark, and redraws the tables and plots in docs/benchmarks.md. It needs Linux, root and quiet."""

import argparse
import subprocess
import sys

MEASUREMENTS = [
    *("delay", "loss", "jitter", "drift", "echo", "cost"),
    *("routing", "relay", "companion", "ioquake3", "interfaces"),
]
ENDURANCE = ["faults", "limits", "soak", "soak --sockets", "fuzz"]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--no-endurance", action="store_true", help="leave out faults, limits, soaks and fuzzing")
    failed = []
    for name in MEASUREMENTS + ([] if parser.parse_args().no_endurance else ENDURANCE):
        print(f"\n## {name}", flush=True)
        if subprocess.run([sys.executable, "-m", *f"benchmarks.{name}".split(), "--write"]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
