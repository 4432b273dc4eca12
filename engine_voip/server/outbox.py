"""Gathers each listener's records into as few messages as time allows, since a datagram costs more than its content."""

import math
import operator
from collections import deque

from engine_voip.base.players import PlayerId
from engine_voip.protocol import MAX_MESSAGE
from engine_voip.server.seat import Seat


class Outbox:
    """One voice goes at once. Of two, the first waits for the second. More wait together, never past the window."""

    def __init__(self) -> None:
        self._ready: list[Seat] = []
        self._waiting: deque[tuple[float, list[Seat]]] = deque()
        """Listeners by the time when their oldest record came."""

    def due(self, window_s: float) -> float:
        return -math.inf if self._ready else self._waiting[0][0] + window_s if self._waiting else math.inf

    def post(self, seat: Seat, record: bytes) -> None:
        """Queue a record that must not wait."""
        seat.queue += b"", record
        self._ready.append(seat)

    def spread(self, listeners: list[Seat], labels: list[bytes], record: bytes, now: float) -> None:
        """Queue `record` for each listener, behind their label. This loop is the server's work for one delivery."""
        ready, opened = self._ready, []
        for seat, label in zip(listeners, labels):  # noqa: B905 (a keyword makes the call much slower)
            queue = seat.queue
            if queue:
                if seat.voices <= 2:
                    ready.append(seat)
            elif seat.voices < 2:
                ready.append(seat)
            else:
                seat.opened_at = now
                opened.append(seat)
            queue.append(label)
            queue.append(record)
        if opened:
            self._waiting.append((now, opened))

    def take(self, now: float, window_s: float) -> list[tuple[PlayerId, bytes]]:
        seats, self._ready = self._ready, []
        waiting = self._waiting
        while waiting and waiting[0][0] + window_s <= now:
            opened_at, opened = waiting.popleft()
            seats += [seat for seat in opened if seat.opened_at == opened_at]
        messages = []
        for seat in seats:
            queue = seat.queue
            if queue:
                message = b"".join(queue)
                if len(message) <= MAX_MESSAGE:
                    messages.append((seat.player, message))
                else:
                    messages += [(seat.player, part) for part in _split(queue)]
                queue.clear()
        return messages


def _split(queue: list[bytes]) -> list[bytes]:
    messages = [b""]
    for record in map(operator.add, queue[::2], queue[1::2]):
        if len(messages[-1]) + len(record) > MAX_MESSAGE:
            messages.append(record)
        else:
            messages[-1] += record
    return messages
