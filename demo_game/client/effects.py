"""What the player sees and hears of the match: shots, steps and being tagged out."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from demo_game.client import sounds
from demo_game.client.world import Figure, World
from demo_game.geometry import Point
from demo_game.maps import Team
from demo_game.messages import Shot
from engine_voip import Voice

FLASH_S = 0.15
_AUDIBLE_M = 45.0
_STRIDE_M = 2.6
_MAX_SHOTS_HEARD = 4


class Flash(NamedTuple):
    shot: Shot
    team: Team
    at: float


class Effects:
    def __init__(self) -> None:
        self.flashes: list[Flash] = []
        self._before: Figure | None = None
        self._walked_m = 0.0

    def frame(self, world: World, shots: list[Shot], voice: Voice, now: float) -> None:
        self.flashes = [flash for flash in self.flashes if now < flash.at + FLASH_S]
        self.flashes += (Flash(shot, e.team, now) for shot in shots if (e := world.entries.get(shot.number)))
        me, before, self._before = world.me, self._before, world.me
        if me is None or before is None:
            return
        for sound, source in self._sounds(me, before, shots[:_MAX_SHOTS_HEARD]):
            east, north = source[0] - me.position[0], source[1] - me.position[1]
            distance_m = math.hypot(east, north)
            gain = (1 - distance_m / _AUDIBLE_M) * (1 - world.map.muffle(me.position, source) / 2)
            if gain > 0:
                voice.play(sound, sounds.RATE, gain=gain, offset=(east, north, 0) if distance_m > 2 else None)

    def _sounds(self, me: Figure, before: Figure, shots: list[Shot]) -> Iterable[tuple[sounds.Sound, Point]]:
        for shot in shots:
            yield sounds.SHOT, shot.start
            if shot.hit:
                yield sounds.HIT, shot.end
        if bool(me.health) != bool(before.health):
            yield sounds.BACK_IN if me.health else sounds.OUT, me.position
        step_m = math.dist(me.position, before.position)
        self._walked_m += step_m if me.health and step_m < 1 else 0  # A longer one is a teleport.
        if self._walked_m >= _STRIDE_M:
            self._walked_m = 0
            yield sounds.STEP, me.position
