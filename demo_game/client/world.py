"""The client's picture of the match: its own body predicted, and the others a little in the past."""

import math
from collections import deque
from typing import NamedTuple

from demo_game.geometry import Point, bearing, between, turn
from demo_game.maps import OPEN, SPEED_M_S, Map, Team
from demo_game.messages import MAX_MOVE_MS, MAX_MOVES, Body, Entry, Move, Moves, Snapshot

INTERPOLATION_S = 0.1
"""Two snapshots, so that one can be lost with no jerk."""
CROSSHAIR_DEGREES = 10.0
CROSSHAIR_RANGE_M = 60.0
_MAX_UNACKNOWLEDGED = 128
_CLOCK_SLIP_S = 0.0005


class Figure(NamedTuple):
    """A player as they are shown now."""

    entry: Entry
    position: Point
    yaw: float
    health: int


class World:
    def __init__(self) -> None:
        self.map: Map = OPEN
        self.entries: dict[int, Entry] = {}
        self.number: int | None = None
        self.figures: dict[str, Figure] = {}
        """By player id, as of the last `advance`."""
        self._snapshots: deque[Snapshot] = deque(maxlen=8)
        self._server_ahead_s = -math.inf
        self._moves: deque[Move] = deque(maxlen=_MAX_UNACKNOWLEDGED)
        self._sequence = 0
        self._spare_ms = 0.0
        self._own: Body | None = None
        self._position: Point = (0.0, 0.0)
        self._yaw = 0.0

    @property
    def me(self) -> Figure | None:
        entry = self._entry(self.number)
        return self.figures.get(entry.player) if entry else None

    @property
    def attacker(self) -> str | None:
        """Who hit this player last."""
        entry = self._entry(self._snapshots[-1].attacker) if self._snapshots else None
        return entry.player if entry else None

    def score(self, team: Team) -> int:
        return sum(entry.score for entry in self.entries.values() if entry.team is team)

    def receive(self, snapshot: Snapshot, now: float) -> None:
        """Take the server's word for where we are, then replay the moves that it has not seen yet."""
        if self._snapshots and snapshot.time_ms <= self._snapshots[-1].time_ms:
            return
        self._snapshots.append(snapshot)
        # The quickest snapshot shows the server's clock best. The slip lets the estimate follow a slower route.
        self._server_ahead_s = max(self._server_ahead_s - _CLOCK_SLIP_S, snapshot.time_ms / 1000 - now)
        while self._moves and self._moves[0].sequence <= snapshot.last_move:
            self._moves.popleft()
        self._own = next((body for body in snapshot.bodies if body.number == self.number), None)
        if self._own:
            self._position = self._own.position
            for move in self._moves:
                self._predict(move)

    def move(self, seconds: float, east: float, north: float, yaw: float, fire: bool) -> Moves:
        """Act at once on this frame's input, and return what to tell the server."""
        ms, self._spare_ms = divmod(min(seconds * 1000 + self._spare_ms, MAX_MOVE_MS), 1)
        self._sequence += 1
        self._yaw = yaw % 360
        self._moves.append(Move(self._sequence, int(ms), east, north, self._yaw, fire))
        self._predict(self._moves[-1])
        return Moves(list(self._moves)[-MAX_MOVES:])

    def advance(self, now: float) -> None:
        """Work out `figures` for this frame."""
        bodies = self._interpolate((now + self._server_ahead_s - INTERPOLATION_S) * 1000) if self._snapshots else {}
        if self._own:
            bodies[self._own.number] = Body(self._own.number, self._position, self._yaw, self._own.health)
        self.figures = {
            entry.player: Figure(entry, body.position, body.yaw, body.health)
            for number, body in bodies.items()
            if (entry := self.entries.get(number))
        }

    def in_crosshair(self) -> str | None:
        """The player in plain sight who is closest to the line of aim."""
        me = self.me
        best, best_off = None, CROSSHAIR_DEGREES
        for player, other in self.figures.items():
            if me and other is not me:
                direction, distance_m = bearing(me.position, other.position), math.dist(me.position, other.position)
                off = abs(turn(me.yaw, direction))
                if off < best_off and self.map.sight(me.position, direction, CROSSHAIR_RANGE_M) > distance_m:
                    best, best_off = player, off
        return best

    def _entry(self, number: int | None) -> Entry | None:
        return None if number is None else self.entries.get(number)

    def _predict(self, move: Move) -> None:
        if self._own and (move.east or move.north):
            solid = self._own.health > 0
            self._position = self.map.walk(self._position, move.east, move.north, move.ms / 1000, solid=solid)

    def _interpolate(self, time_ms: float) -> dict[int, Body]:
        after = next((s for s in self._snapshots if s.time_ms >= time_ms), self._snapshots[-1])
        before = next((s for s in reversed(self._snapshots) if s.time_ms < time_ms), after)
        bodies = {body.number: body for body in after.bodies}
        span_ms = after.time_ms - before.time_ms
        for old in before.bodies if span_ms else ():
            new = bodies.get(old.number)
            # Nobody slides to a spawn or a teleport.
            if new and math.dist(old.position, new.position) < 4 * SPEED_M_S * span_ms / 1000:
                share = (time_ms - before.time_ms) / span_ms
                yaw = old.yaw + turn(old.yaw, new.yaw) * share
                bodies[old.number] = Body(old.number, between(old.position, new.position, share), yaw, new.health)
        return bodies
