"""Coordinates for 2D games. It imports no engine, so a server can use it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from engine_voip.base.errors import InputError
from engine_voip.base.players import Vector, check_position

SCREEN_UP = 90.0
"""The yaw at which left on screen is left in the ear."""


@dataclass(frozen=True)
class Plane:
    """A world that is measured in pixels, with y down."""

    pixels_per_metre: float

    def __post_init__(self) -> None:
        if not 0 < self.pixels_per_metre < math.inf:
            raise InputError(f"pixels_per_metre must be above 0, not {self.pixels_per_metre!r}")

    def position(self, point: Iterable[float]) -> Vector:
        """A point in the world as a position in metres. It also turns a difference of points into an offset."""
        x, y, _ = check_position(point)
        return x / self.pixels_per_metre, -y / self.pixels_per_metre, 0.0

    def pixels(self, position: Iterable[float]) -> tuple[float, float]:
        """The other way: for drawing `Speaker.offset`."""
        x, y, _ = check_position(position)
        return x * self.pixels_per_metre, -y * self.pixels_per_metre
