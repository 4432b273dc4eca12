"""Points and boxes on the floor. Metres; x points east, y north, and yaw is in degrees counter-clockwise from east."""

import math
from typing import NamedTuple

Point = tuple[float, float]


class Box(NamedTuple):
    west: float
    south: float
    east: float
    north: float

    @property
    def centre(self) -> Point:
        return (self.west + self.east) / 2, (self.south + self.north) / 2

    def nearest(self, point: Point) -> Point:
        """The point of the box that is closest to `point`."""
        return min(max(point[0], self.west), self.east), min(max(point[1], self.south), self.north)

    def holds(self, point: Point) -> bool:
        return self.west <= point[0] <= self.east and self.south <= point[1] <= self.north

    def entry(self, start: Point, end: Point) -> float | None:
        """How far along the line from `start` to `end` it enters the box, from 0 to 1; None if it misses."""
        enter, leave = 0.0, 1.0
        for origin, goal, low, high in zip(start, end, self[:2], self[2:], strict=True):
            if origin != goal:
                first, second = sorted(((low - origin) / (goal - origin), (high - origin) / (goal - origin)))
                enter, leave = max(enter, first), min(leave, second)
            elif not low <= origin <= high:
                return None
        return enter if enter <= leave else None


def ahead(start: Point, yaw: float, distance_m: float) -> Point:
    return start[0] + distance_m * math.cos(math.radians(yaw)), start[1] + distance_m * math.sin(math.radians(yaw))


def bearing(start: Point, end: Point) -> float:
    """The yaw at `start` that faces `end`."""
    return math.degrees(math.atan2(end[1] - start[1], end[0] - start[0]))


def turn(from_yaw: float, to_yaw: float) -> float:
    """The shorter way round, from -180 to 180. Positive is to the left."""
    return (to_yaw - from_yaw + 180) % 360 - 180


def between(start: Point, end: Point, share: float) -> Point:
    return start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share
