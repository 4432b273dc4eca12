"""Gathers each listener's records into as few messages as time allows, since a datagram costs more than its content."""

import math
from collections import deque
from collections.abc import Iterable

from engine_voip.base.players import PlayerId
from engine_voip.protocol import MAX_MESSAGE
from engine_voip.server.seat import Seat


class Outbox:
    """A listener's message goes once it has a packet of each voice that they hear, or has waited out the window."""

    def __init__(self) -> None:
        self._ready: list[Seat] = []
        self._waiting: deque[tuple[float, list[Seat]]] = deque()
        """Listeners by the time when their oldest record came."""

    def due(self, window_s: float) -> float:
        return -math.inf if self._ready else self._waiting[0][0] + window_s if self._waiting else math.inf

    def post(self, seat: Seat, record: bytes) -> None:
        """Queue a record that must not wait."""
        seat.queue.append(record)
        self._ready.append(seat)

    def spread(self, plan: Iterable[tuple[Seat, bytes]], packet: bytes, now: float) -> None:
        """Queue `packet` for each listener, behind their label."""
        ready, opened = self._ready, []
        for seat, label in plan:
            queue = seat.queue
            queue.append(label + packet)
            if len(queue) >= seat.voices:
                ready.append(seat)
            elif len(queue) == 1:
                seat.opened_at = now
                opened.append(seat)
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


def _split(records: list[bytes]) -> list[bytes]:
    messages = [b""]
    for record in records:
        if len(messages[-1]) + len(record) > MAX_MESSAGE:
            messages.append(record)
        else:
            messages[-1] += record
    return messages
