"""A busy relay reads its socket on a tick, since waking up costs several times as much as a packet does."""

import math

from engine_voip.net.address import Datagram
from engine_voip.net.udp import BATCH, UdpSocket

TICKS_PER_WINDOW = ((800, 10), (2000, 6))
"""From this many datagrams a second, so many ticks fit one bundling window. Below the first, each is read at once."""

MAX_READS = 32
"""Batches read in one turn. A relay that is behind catches up by bundling more, yet a flood cannot stop it sending."""

_RATE_MEMORY_S = 0.05


class Pacer:
    """`tick_s` is the time between turns, or 0 while the socket should be watched. `turn_at` is the next tick."""

    def __init__(self) -> None:
        self.tick_s = 0.0
        self.watching = True
        self.turn_at = self._noted_at = -math.inf
        self._per_s = 0.0

    def read(self, udp: UdpSocket, now: float, window_s: float) -> list[Datagram]:
        """The datagrams for a turn that begins now."""
        datagrams = udp.receive()
        for reads in range(1, MAX_READS):
            if len(datagrams) < reads * BATCH:
                break
            datagrams += udp.receive()
        self.note(now, len(datagrams), window_s)
        # A socket's buffer may hold only a few batches, so under a flood it is watched all the time.
        self.watching = not self.tick_s or len(datagrams) >= 2 * BATCH
        return datagrams

    def note(self, now: float, datagrams: int, window_s: float) -> None:
        """A turn that began at `now` found so many datagrams."""
        self._per_s = self._per_s * math.exp((self._noted_at - now) / _RATE_MEMORY_S) + datagrams / _RATE_MEMORY_S
        self._noted_at, self.tick_s = now, 0.0
        for per_s, ticks in TICKS_PER_WINDOW:
            if self._per_s >= per_s:
                self.tick_s = window_s / ticks
        # Counting from the last tick keeps each wake-up's lateness from adding to the window.
        on_time = self.turn_at <= now < self.turn_at + self.tick_s / 2
        self.turn_at = (self.turn_at if on_time else now) + self.tick_s

    def hold_s(self, window_s: float) -> float:
        """How much of the window is left to a voice that may have spent a tick in the socket, to the nearest tick."""
        return window_s - 1.5 * self.tick_s
