"""The thread that serves a front's socket, and the lock by which other threads reach that front."""

import logging
import math
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

from engine_voip.base.errors import VoipError
from engine_voip.base.waiting import wait_readable
from engine_voip.net.udp import UdpSocket

STUCK_S = 5.0
"""A loop that has not come round for this long is unhealthy."""

_LONGEST_WAIT_S = 1.0

log = logging.getLogger(__name__)


class Front(Protocol):
    @property
    def sockets(self) -> Sequence[UdpSocket]:
        """The loop wakes when one of these can be read."""

    def turn(self) -> None:
        """Read, work and send, without blocking."""

    def due(self) -> float:
        """When `turn` next has work if no datagram comes, on `time.monotonic`."""


class Loop:
    """Runs `front` until `stop`. Other threads touch the front only inside `with loop.paused():`."""

    def __init__(self, front: Front, name: str) -> None:
        self._front, self._name = front, name
        self._lock = threading.RLock()
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        self._running = True
        self._turned_at = time.monotonic()
        self._wakes_at = -math.inf
        self._watched: Sequence[UdpSocket] = ()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    @property
    def healthy(self) -> bool:
        return self._running and time.monotonic() - self._turned_at < STUCK_S

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            if not self._running:
                raise VoipError(f"the {self._name} is closed")
            try:
                yield
            finally:
                if self._front.due() < self._wakes_at or self._front.sockets != self._watched:
                    self._ring()

    def stop(self) -> bool:
        """End the thread, after which the front is the caller's. Returns False if it had been stopped before."""
        with self._lock:
            if not self._running:
                return False
            self._running = False
            self._ring()
        self._thread.join()
        self._bell.close()
        self._ringer.close()
        return True

    def _ring(self) -> None:
        self._wakes_at = -math.inf
        with suppress(BlockingIOError):
            self._ringer.send(b"!")

    def _run(self) -> None:
        front, lock, bell = self._front, self._lock, self._bell
        while self._running:
            with lock:
                try:
                    front.turn()
                    self._turned_at = now = time.monotonic()
                    wait_s = min(front.due() - now, _LONGEST_WAIT_S)
                except Exception:  # A bug that one packet triggers must not silence everyone else.
                    log.exception("the %s met an internal error, and carries on", self._name)
                    now, wait_s = time.monotonic(), 0.01
                self._wakes_at = now + wait_s
                self._watched = sockets = front.sockets
            if bell in wait_readable([bell, *sockets], wait_s if wait_s > 0 else 0):
                bell.recv(4096)
