"""Zones: boxes inside a room that are soundproof or carry an effect."""

import math
import random
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine_voip.base.errors import InputError
from engine_voip.base.players import Vector, check_name, check_position
from engine_voip.base.targets import Effect

MAX_ZONES = 1024
EFFECTS = tuple(Effect)


class Zone(NamedTuple):
    room: str
    low: Vector
    high: Vector
    soundproof: bool
    effect: Effect


def check_zone(room: str, corner: Iterable[Any], opposite: Iterable[Any], soundproof: object, effect: str) -> Zone:
    """The box between two corners. Corners of two numbers make a box with no floor or ceiling."""
    corners = [tuple(point) if isinstance(point, Iterable) else point for point in (corner, opposite)]
    (x0, y0, z0), (x1, y1, z1) = map(check_position, corners)
    if len(corners[0]) != len(corners[1]):
        raise InputError("a zone's corners must both have two numbers, or both three")
    if len(corners[0]) == 2:
        z0, z1 = -math.inf, math.inf
    if effect not in EFFECTS:
        raise InputError(f"a zone's effect is one of {', '.join(EFFECTS)}, not {effect!r}")
    if not isinstance(soundproof, bool):
        raise InputError(f"soundproof must be true or false, not {soundproof!r}")
    low, high = (min(x0, x1), min(y0, y1), min(z0, z1)), (max(x0, x1), max(y0, y1), max(z0, z1))
    return Zone(check_name(room, "room"), low, high, soundproof, Effect(effect))


class ZoneMap:
    """Finds the zones around many points at once. `rooms` holds the code of each zone's room."""

    def __init__(self, zones: list[Zone], rooms: list[int]) -> None:
        self._rooms = np.array(rooms, np.int64)
        self._low = np.array([zone.low for zone in zones]).reshape(-1, 3)
        self._high = np.array([zone.high for zone in zones]).reshape(-1, 3)
        # The XOR of random marks tells one set of zones from another, however many there are and however they overlap.
        # They are seeded, since a map that is made again for a new room must agree with what the last one said.
        mark = random.Random(0).getrandbits
        self._marks = np.array([mark(63) if zone.soundproof else 0 for zone in zones], np.int64)
        self._effects = np.array([EFFECTS.index(zone.effect) for zone in zones], np.uint8)

    def at(self, rooms: NDArray[np.int64], points: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
        """For each point, a number for its set of soundproof zones, and the effect of its newest zone that has one."""
        enclosures, effects = np.zeros(len(points), np.int64), np.zeros(len(points), np.uint8)
        if not len(self._rooms):
            return enclosures, effects
        x = points[:, :1]
        point, zone = np.nonzero((self._low[:, 0] <= x) & (x <= self._high[:, 0]) & (rooms[:, None] == self._rooms))
        inside = ((self._low[zone] <= points[point]) & (points[point] <= self._high[zone])).all(axis=1)
        point, zone = point[inside], zone[inside]
        np.bitwise_xor.at(enclosures, point, self._marks[zone])
        newest = np.full(len(points), -1)
        np.maximum.at(newest, point, np.where(self._effects[zone], zone, -1))
        effects[newest >= 0] = self._effects[newest[newest >= 0]]
        return enclosures, effects
