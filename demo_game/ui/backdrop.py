"""The camera, and the part of the picture that does not move: floor, zones and walls."""

import math
import random
from functools import lru_cache
from typing import NamedTuple, Self

import pygame

from demo_game.geometry import Box, Point, ahead
from demo_game.maps import ARENA, Map, Material, Team, Wall
from demo_game.ui import paint
from demo_game.ui.paint import Colour, Pixel

_FLOOR = (27, 33, 48)
_GRID = (34, 41, 59)
_SHADOW = (17, 21, 31)
_CAVE_FLOOR = (36, 29, 34)
_ROCK = (104, 86, 82)
_STUDIO_FLOOR = (22, 45, 50)
_PADDING = (58, 132, 134)
_CONCRETE = (84, 97, 128)
_GRID_M = 4
_MARGIN_M = 1.0


class Camera(NamedTuple):
    size: tuple[int, int]
    centre: Point
    scale: float
    """Pixels for each metre."""

    @classmethod
    def following(cls, position: Point, level: Map, size: tuple[int, int]) -> Self:
        """A view that holds the whole arena. On a larger map it follows `position`."""
        west, south, east, north = ARENA.bounds
        scale = min(size[0] / (east - west + 2 * _MARGIN_M), size[1] / (north - south + 2 * _MARGIN_M))
        return cls(size, level.bounds.centre if level is ARENA else position, scale)

    def pixel(self, point: Point) -> Pixel:
        return (
            self.size[0] / 2 + (point[0] - self.centre[0]) * self.scale,
            self.size[1] / 2 - (point[1] - self.centre[1]) * self.scale,
        )

    def point(self, pixel: Pixel) -> Point:
        return (
            self.centre[0] + (pixel[0] - self.size[0] / 2) / self.scale,
            self.centre[1] - (pixel[1] - self.size[1] / 2) / self.scale,
        )

    def rect(self, box: Box) -> pygame.Rect:
        left, top = self.pixel((box.west, box.north))
        right, bottom = self.pixel((box.east, box.south))
        return pygame.Rect(round(left), round(top), round(right - left), round(bottom - top))


@lru_cache(maxsize=1)
def backdrop(level: Map, camera: Camera) -> pygame.Surface:
    surface = pygame.Surface(camera.size)
    surface.fill(paint.NIGHT)
    floor = camera.rect(level.bounds).inflate(2 * _MARGIN_M * camera.scale, 2 * _MARGIN_M * camera.scale)
    surface.set_clip(floor)
    surface.fill(_FLOOR)
    for x in range(int(level.bounds.west), int(level.bounds.east) + 1, _GRID_M):
        pygame.draw.line(surface, _GRID, (camera.pixel((x, 0))[0], 0), (camera.pixel((x, 0))[0], camera.size[1]))
    for y in range(int(level.bounds.south), int(level.bounds.north) + 1, _GRID_M):
        pygame.draw.line(surface, _GRID, (0, camera.pixel((0, y))[1]), (camera.size[0], camera.pixel((0, y))[1]))
    for team in (Team.RED, Team.BLUE):
        paint.circle(surface, camera.pixel(level.spawn(team)), 3 * camera.scale, paint.TEAMS[team], alpha=16)
        paint.circle(surface, camera.pixel(level.spawn(team)), 3 * camera.scale, paint.TEAMS[team], 1, 70)
    if level.cave:
        _zone(surface, camera.rect(level.cave).clip(floor), _CAVE_FLOOR, _ROCK, "CAVE")
    if level.studio:
        _zone(surface, camera.rect(level.studio).clip(floor), _STUDIO_FLOOR, _PADDING, "SOUNDPROOF ROOM")
    for wall in level.walls:
        if wall.material is not Material.ROCK:
            pygame.draw.rect(surface, _SHADOW, camera.rect(wall.box).move(4, 6), border_radius=4)
    for wall in level.walls:
        _wall(surface, camera, wall)
    return surface


def _zone(surface: pygame.Surface, rect: pygame.Rect, ground: Colour, ink: Colour, title: str) -> None:
    surface.fill(ground, rect)
    scatter = random.Random(title)
    for _ in range(60):
        at = scatter.uniform(rect.left, rect.right), scatter.uniform(rect.top, rect.bottom)
        paint.circle(surface, at, scatter.uniform(1, 4), ink, alpha=40)
    pygame.draw.rect(surface, paint.blend(ground, ink, 0.5), rect, width=1)
    paint.text(surface, title, (rect.centerx, rect.top + 24), 22, paint.blend(ink, paint.TEXT, 0.3), "center")


def _wall(surface: pygame.Surface, camera: Camera, wall: Wall) -> None:
    rect = camera.rect(wall.box)
    if wall.material is Material.ROCK:
        _boulders(surface, camera, wall.box)
        return
    colour = _PADDING if wall.material is Material.PADDING else _CONCRETE
    pygame.draw.rect(surface, colour, rect, border_radius=3)
    pygame.draw.rect(surface, paint.blend(colour, paint.TEXT, 0.3), rect, width=1, border_radius=3)
    pygame.draw.rect(surface, paint.blend(colour, paint.NIGHT, 0.25), rect.inflate(-8, -8), border_radius=2)


def _boulders(surface: pygame.Surface, camera: Camera, box: Box) -> None:
    chance = random.Random(str(box))
    for _ in range(math.ceil(2.2 * (box.east - box.west) * (box.north - box.south))):
        centre = chance.uniform(box.west + 0.5, box.east - 0.5), chance.uniform(box.south + 0.5, box.north - 0.5)
        corners = [camera.pixel(ahead(centre, yaw, chance.uniform(0.6, 1.1))) for yaw in range(0, 360, 52)]
        pygame.draw.polygon(surface, paint.blend(_ROCK, _CAVE_FLOOR, chance.uniform(0, 0.55)), corners)
        pygame.draw.aalines(surface, _CAVE_FLOOR, True, corners)
