"""Simulated time and a simulated network, so that hours of bad Wi-Fi run in seconds and repeat exactly."""

import heapq
import itertools
import math
import random
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from engine_voip.base.errors import InputError

T = TypeVar("T")


class Clock:
    """Stands in for `time.monotonic`, and moves only when told to."""

    def __init__(self, start: float = 1000.0) -> None:
        self.now = start

    def __call__(self) -> float:
        return self.now

    def advance(self, seconds: float) -> float:
        """Move on, and return the new time."""
        if not seconds >= 0:
            raise InputError(f"a clock only moves forward, not by {seconds!r} s")
        self.now += seconds
        return self.now


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """What a network does to each message, one way.

    `loss`, `duplication` and `reordering` are shares from 0 to 1. `burst` is the mean number of messages lost in a
    row; at 1, losses are independent. Each message takes `delay_ms` and up to `jitter_ms` more, so jitter can reorder
    too. A message picked for reordering is held for another `reorder_ms`.
    """

    loss: float = 0.0
    burst: float = 1.0
    delay_ms: float = 0.0
    jitter_ms: float = 0.0
    duplication: float = 0.0
    reordering: float = 0.0
    reorder_ms: float = 50.0

    def __post_init__(self) -> None:
        for name in ("loss", "duplication", "reordering"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} is a share from 0 to 1, not {getattr(self, name)!r}")
        for name, least in (("burst", 1), ("delay_ms", 0), ("jitter_ms", 0), ("reorder_ms", 0)):
            if not least <= getattr(self, name) < math.inf:
                raise InputError(f"{name} must be {least} or more, not {getattr(self, name)!r}")


class Link(Generic[T]):
    """Carries messages of any type one way. Assign to `conditions` to change the weather."""

    def __init__(self, clock: Clock, *, seed: int | str = 0, **conditions: float) -> None:
        self.conditions = Conditions(**conditions)
        self.sent = 0
        self.lost = 0
        self._clock = clock
        self._random = random.Random(seed)
        self._losing = False
        self._order = itertools.count()
        self._flying: list[tuple[float, int, T]] = []

    def send(self, message: T) -> None:
        self.sent += 1
        if self._loses_next():
            self.lost += 1
            return
        weather, draw = self.conditions, self._random.random
        for _ in range(1 + (draw() < weather.duplication)):
            delay_ms = weather.delay_ms + weather.jitter_ms * draw()
            if draw() < weather.reordering:
                delay_ms += weather.reorder_ms
            heapq.heappush(self._flying, (self._clock() + delay_ms / 1000, next(self._order), message))

    def receive(self) -> list[T]:
        """All that has arrived by now, in order of arrival."""
        arrived = []
        now = self._clock()
        while self._flying and self._flying[0][0] <= now:
            arrived.append(heapq.heappop(self._flying)[2])
        return arrived

    def _loses_next(self) -> bool:
        loss, burst = self.conditions.loss, self.conditions.burst
        if loss in (0, 1) or burst * (1 - loss) <= 1:
            chance = loss
        elif self._losing:
            chance = 1 - 1 / burst
        else:
            chance = loss / (burst * (1 - loss))  # Gilbert's model: bursts start just often enough to reach `loss`.
        self._losing = self._random.random() < chance
        return self._losing


class Network:
    """Carries datagrams between addresses, which can be anything hashable. Each address has its own link inwards."""

    def __init__(self, clock: Clock, *, seed: int = 0, **conditions: float) -> None:
        self._clock = clock
        self._seed = seed
        self._conditions = Conditions(**conditions)
        self._links: dict[Hashable, Link[tuple[bytes, Any]]] = {}

    def link_to(self, address: Hashable) -> Link[tuple[bytes, Any]]:
        """The link that ends at `address`: its counts, and its own `conditions`."""
        if address not in self._links:
            link = self._links[address] = Link(self._clock, seed=f"{self._seed} {len(self._links)}")
            link.conditions = self._conditions
        return self._links[address]

    def change(self, **conditions: float) -> None:
        """Replace the conditions of every link. `change(loss=1)` is an outage, and `change()` a perfect network."""
        self._conditions = Conditions(**conditions)
        for link in self._links.values():
            link.conditions = self._conditions

    def send(self, datagram: bytes, source: Hashable, destination: Hashable) -> None:
        self.link_to(destination).send((datagram, source))

    def receive(self, address: Hashable) -> list[tuple[bytes, Any]]:
        """Each datagram that has reached `address` by now, with its source."""
        return self.link_to(address).receive()
