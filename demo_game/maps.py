"""The maps, and how bodies, shots and sound move through them. Client and server share this code."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from demo_game.geometry import Box, Point, ahead, between

BODY_RADIUS_M = 0.9
SPEED_M_S = 9.0
MUFFLE_PER_WALL = 0.7


class Team(StrEnum):
    RED = "red"
    BLUE = "blue"
    SPECTATOR = "spectator"


class Material(StrEnum):
    CONCRETE = "concrete"
    ROCK = "rock"
    PADDING = "padding"


class Wall(NamedTuple):
    box: Box
    material: Material = Material.CONCRETE


@dataclass(frozen=True)
class Map:
    name: str
    bounds: Box
    red_spawn: Point
    blue_spawn: Point
    walls: tuple[Wall, ...] = ()
    cave: Box | None = None
    studio: Box | None = None
    """The soundproof room."""

    def spawn(self, team: Team) -> Point:
        return self.blue_spawn if team is Team.BLUE else self.red_spawn

    def walk(self, start: Point, east: float, north: float, seconds: float, *, solid: bool) -> Point:
        """Where a body ends up when it pushes in a direction, sliding along walls if it is `solid`.

        A step must be shorter than a body's radius, or it could pass through a wall.
        """
        reach_m = SPEED_M_S * seconds / max(1.0, math.hypot(east, north))
        point = start[0] + east * reach_m, start[1] + north * reach_m
        for wall in self.walls if solid else ():
            contact = wall.box.nearest(point)
            gap_m = math.dist(point, contact)
            if 0 < gap_m < BODY_RADIUS_M:
                point = between(contact, point, BODY_RADIUS_M / gap_m)
        return self.bounds.nearest(point)

    def sight(self, start: Point, yaw: float, limit_m: float) -> float:
        """Metres to the first wall in that direction, up to `limit_m`."""
        return limit_m * min(self._crossings(start, ahead(start, yaw, limit_m)), default=1.0)

    def muffle(self, ear: Point, mouth: Point) -> float:
        """How much the walls in between dull a sound, from 0 to 1."""
        return 1 - (1 - MUFFLE_PER_WALL) ** len(self._crossings(ear, mouth))

    def _crossings(self, start: Point, end: Point) -> list[float]:
        return [share for wall in self.walls if (share := wall.box.entry(start, end)) is not None]


def _walls(material: Material, *boxes: tuple[float, float, float, float]) -> tuple[Wall, ...]:
    return tuple(Wall(Box(*box), material) for box in boxes)


ARENA = Map(
    "arena",
    Box(-44, -18, 44, 18),
    red_spawn=(-7, -3),
    blue_spawn=(22, 3),
    walls=(
        *_walls(Material.ROCK, (-46, 1, -34, 3), (-28, 1, -22, 3), (-24, 3, -22, 20)),
        *_walls(Material.PADDING, (26, -7, 46, -6), (26, -10, 27, -7), (26, -20, 27, -14)),
        *_walls(Material.CONCRETE, (7, -6, 8.4, 7), (-14, 9, -3, 10.4), (-33, -11, -26, -9.6), (-1, -14, 2, -11)),
        *_walls(Material.CONCRETE, (17, 11, 20, 14), (31, 7, 32.4, 13), (32.4, 7, 38, 8.4)),
    ),
    cave=Box(-46, 2, -23, 20),
    studio=Box(26.5, -20, 46, -6.5),
)
OPEN = Map("open", Box(-100, -100, 100, 100), red_spawn=(-2, 0), blue_spawn=(2, 0))
MAPS = {level.name: level for level in (ARENA, OPEN)}
