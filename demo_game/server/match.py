"""The rules: two teams tag each other, and three hits put a player out for a few seconds. No sockets, no voice."""

import itertools
import math
from dataclasses import dataclass

from demo_game.geometry import Point, ahead, bearing, turn
from demo_game.maps import BODY_RADIUS_M, Map, Team
from demo_game.messages import FULL_HEALTH, Body, Entry, Move, Shot

SHOT_RANGE_M = 30.0
RELOAD_S = 0.35
OUT_S = 6.0
MOVE_CREDIT_S = 0.5
"""How far a client's moves may run ahead of the server's clock. Past it they are lost, so nobody can speed."""


@dataclass(eq=False)
class Fighter:
    player: str
    number: int
    name: str
    team: Team
    home: Point | None = None
    """Where a bot starts. People have none, and start at their team's spawn."""
    position: Point = (0.0, 0.0)
    yaw: float = 0.0
    health: int = FULL_HEALTH
    score: int = 0
    attacker: "Fighter | None" = None
    hit_at: float = -math.inf
    fired_at: float = -math.inf
    last_move: int = 0
    moved_until: float = -math.inf

    @property
    def alive(self) -> bool:
        return self.health > 0 and self.team is not Team.SPECTATOR

    def body(self) -> Body:
        return Body(self.number, self.position, self.yaw, self.health if self.alive else 0)

    def entry(self) -> Entry:
        return Entry(self.player, self.number, self.name, self.team, self.score, bot=self.home is not None)


class Match:
    def __init__(self, level: Map) -> None:
        self.map = level
        self.fighters: dict[str, Fighter] = {}
        self.shots: list[Shot] = []
        """Fired since the caller last cleared the list."""

    def join(self, player: str, name: str, team: Team | None = None, home: Point | None = None) -> Fighter:
        """Add a fighter under the lowest free number: by default to the team with fewer people."""
        taken = {fighter.number for fighter in self.fighters.values()}
        people = [fighter.team for fighter in self.fighters.values() if fighter.home is None]
        number = next(n for n in itertools.count() if n not in taken)
        fighter = Fighter(player, number, name, team or min(Team.RED, Team.BLUE, key=people.count), home)
        self.fighters[player] = fighter
        self._spawn(fighter)
        return fighter

    def leave(self, player: str) -> None:
        gone = self.fighters.pop(player)
        for fighter in self.fighters.values():
            if fighter.attacker is gone:  # Or a whisper to the attacker would reach the number's next holder.
                fighter.attacker = None

    def change_map(self, level: Map) -> None:
        self.map = level
        for fighter in self.fighters.values():
            fighter.score = 0
            self._spawn(fighter)

    def change_team(self, fighter: Fighter, team: Team) -> None:
        returning = fighter.team is Team.SPECTATOR and team is not Team.SPECTATOR
        fighter.team = team
        if returning:  # Spectators drift through walls, and may be inside one.
            self._spawn(fighter)

    def apply(self, fighter: Fighter, move: Move, now: float) -> None:
        """Carry out a client's move, unless it is a repeat."""
        if move.sequence <= fighter.last_move:
            return
        fighter.last_move = move.sequence
        fighter.yaw = move.yaw
        seconds = move.ms / 1000
        until = max(fighter.moved_until, now - MOVE_CREDIT_S) + seconds
        if until <= now:
            fighter.moved_until = until
            fighter.position = self.map.walk(fighter.position, move.east, move.north, seconds, solid=fighter.alive)
        if move.fire:
            self.fire(fighter, now)

    def fire(self, shooter: Fighter, now: float) -> None:
        if not shooter.alive or now < shooter.fired_at + RELOAD_S:
            return
        shooter.fired_at = now
        reach_m = self.map.sight(shooter.position, shooter.yaw, SHOT_RANGE_M)
        victim = None
        for other in self.fighters.values():
            distance_m = math.dist(shooter.position, other.position)
            if other.alive and other.team is not shooter.team and distance_m < reach_m:
                off = turn(shooter.yaw, bearing(shooter.position, other.position))
                if abs(off) < 90 and distance_m * abs(math.sin(math.radians(off))) <= BODY_RADIUS_M:
                    victim, reach_m = other, distance_m
        end = ahead(shooter.position, shooter.yaw, reach_m)
        self.shots.append(Shot(shooter.number, shooter.position, end, hit=victim is not None))
        if victim:
            victim.attacker, victim.hit_at = shooter, now
            victim.health -= 1
            if not victim.alive:
                shooter.score += 1

    def tick(self, now: float) -> None:
        for fighter in self.fighters.values():
            if fighter.health == 0 and now >= fighter.hit_at + OUT_S:
                self._spawn(fighter)

    def _spawn(self, fighter: Fighter) -> None:
        # People fan out around the spawn, so that they do not stand in each other.
        fighter.position = fighter.home or ahead(self.map.spawn(fighter.team), fighter.number * 137.5, 1.5)
        fighter.health = FULL_HEALTH
