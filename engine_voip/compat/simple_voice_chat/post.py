"""Messages on their way to clients, paced so that a game's connection is never flooded."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from engine_voip.base.players import PlayerId
from engine_voip.compat.simple_voice_chat import messages as m
from engine_voip.compat.simple_voice_chat.seat import MAX_WAITING, Seat

TICK_S = 0.05
MESSAGES_PER_TICK = 24


class Message(NamedTuple):
    """For the game's server to send to `player`, reliably and in order."""

    player: PlayerId
    channel: str
    data: bytes

    def __repr__(self) -> str:
        return f"Message({self.player!r}, {self.channel!r}, {len(self.data)} bytes)"  # It may hold a secret.


@dataclass
class _Box:
    waiting: deque[tuple[m.ToClient, str, bytes]] = field(default_factory=deque)
    groups: set[UUID] = field(default_factory=set)
    """Those that the client has been told of."""
    tick_ends: float = -math.inf
    sent: int = 0


class Post:
    """`picture` gives the messages that tell a client everything, which replace a backlog that has grown too long."""

    def __init__(self, picture: Callable[[Seat], list[m.ToClient]], dropped: Counter[str]) -> None:
        self._due = math.inf
        self._picture = picture
        self._dropped = dropped
        self._boxes: dict[Seat, _Box] = {}
        self._busy: dict[Seat, _Box] = {}

    @property
    def readers(self) -> Iterable[Seat]:
        """Those who have been sent the roster, and so follow its changes."""
        return self._boxes

    def open(self, seat: Seat) -> None:
        """Send `seat` the whole picture."""
        self._repaint(seat, self._boxes.setdefault(seat, _Box()), m.JoinedGroup)

    def close(self, seat: Seat) -> None:
        self._boxes.pop(seat, None)
        self._busy.pop(seat, None)

    def send(self, message: m.ToClient, seats: Iterable[Seat]) -> None:
        letter = message, *m.write_message(message)
        for seat in seats:
            if box := self._boxes.get(seat):
                box.waiting.append(letter)
                self._busy[seat] = box
                self._due = -math.inf
                if len(box.waiting) > MAX_WAITING:
                    self._dropped["backlog_replaced"] += 1
                    self._repaint(seat, box, m.JoinedGroup, m.Secret)

    def collect(self, now: float) -> list[Message]:
        if now < self._due:
            return []
        collected = []
        for seat, box in self._busy.items():
            if now >= box.tick_ends:
                box.tick_ends, box.sent = now + TICK_S, 0
            while box.waiting and box.sent < MESSAGES_PER_TICK:
                message, channel, data = box.waiting.popleft()
                box.sent += 1
                collected.append(Message(seat.member.player, channel, data))
                if isinstance(message, m.AddGroup):
                    box.groups.add(message.group)
                elif isinstance(message, m.RemoveGroup):
                    box.groups.discard(message.group)
        self._busy = {seat: box for seat, box in self._busy.items() if box.waiting}
        self._due = min((box.tick_ends for box in self._busy.values()), default=math.inf)
        return collected

    def _repaint(self, seat: Seat, box: _Box, *kinds: type[m.ToClient]) -> None:
        """Replace what waits by the picture, and by the newest of each of `kinds`, which the picture cannot tell."""
        picture, newest = self._picture(seat), {type(message): message for message, *_ in box.waiting}
        kept = [newest[kind] for kind in kinds if kind in newest]
        gone = box.groups - {message.group for message in picture if isinstance(message, m.AddGroup)}
        fresh = (*picture, *map(m.RemoveGroup, gone), *kept)
        box.waiting = deque((message, *m.write_message(message)) for message in fresh)
        self._busy[seat] = box
        self._due = -math.inf
