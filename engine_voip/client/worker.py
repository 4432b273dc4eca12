"""The audio process. In the game's own process, its threads and its garbage collector would starve the sound."""

import gc
import os
import select
import signal
import socket
import sys
import time
from typing import Any

from engine_voip.client.commands import Outgoing, Report, Snapshot
from engine_voip.client.engine import Engine
from engine_voip.client.pipe import Pipe
from engine_voip.client.state import Audio

# Waiting for the microphone adds delay and jitter. Only in a crowd does the cost of waking matter more.
_TALKING_WAIT_S = 0.002
_CROWD = 4
_BUSY_WAIT_S = 0.005
_IDLE_WAIT_S = 0.03
_RESTING_WAIT_S = 0.1
_MAX_BACKLOG = 1 << 16
_BEAT_S = 1.0


def serve(pipe: Pipe) -> None:
    """Run until the game closes the pipe or ends."""
    parent = os.getppid()
    engine = Engine(time.monotonic, devices=True)
    gc.freeze()
    snapshot: list[Report] = []
    beat_at = 0.0
    try:
        # A process that the game forked may hold the pipe open after the game has gone.
        while not pipe.closed and os.getppid() == parent:
            sockets = list(engine.link.sockets()) if engine.link else []
            if engine.talking or engine.hearing:
                # A write that wakes this process hands it the writer's core, in the middle of the game's frame.
                _wait(sockets, [], _TALKING_WAIT_S if engine.talking and engine.hearing < _CROWD else _BUSY_WAIT_S)
            else:
                wait_s = _RESTING_WAIT_S if engine.resting else _IDLE_WAIT_S
                _wait([pipe.socket, *sockets], [pipe.socket] if pipe.backlog else [], wait_s)
            reports = snapshot + engine.step(pipe.receive())
            snapshot = []
            if pipe.backlog > _MAX_BACKLOG:
                # The game has stalled. Keep its events and the newest state; the rest would be stale when it woke.
                snapshot = [report for report in reports if isinstance(report, Snapshot)]
                del snapshot[:-1]
                reports = [report for report in reports if not isinstance(report, Snapshot | Outgoing | Audio)]
            if (now := time.monotonic()) >= beat_at:
                beat_at = now + _BEAT_S
                pipe.beat()
            pipe.send(reports)
    finally:
        pipe.send(engine.close())


def _wait(readers: list[Any], writers: list[socket.socket], seconds: float) -> None:
    if readers:
        select.select(readers, writers, [], seconds)
    else:
        time.sleep(seconds)  # Windows cannot select on nothing.


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the game's to handle.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if sys.platform == "win32":
        with open(0, "rb", closefd=False) as shared:
            end = socket.fromshare(shared.read())
    else:
        end = socket.socket(fileno=0)
    serve(Pipe(end))


if __name__ == "__main__":
    main()
