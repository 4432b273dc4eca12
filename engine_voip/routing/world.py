"""Everything that the rules read: players, rooms, zones and groups, with the indexes that spare them a search."""

import heapq
import itertools
import math
import uuid
from collections.abc import Callable, Hashable, Iterable, Sequence, Sized
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from engine_voip.base.errors import InputError, UnknownPlayerError
from engine_voip.base.players import MAX_COORDINATE_M, PlayerId, Vector, check_name, check_player, check_position
from engine_voip.base.targets import GroupKind, Range
from engine_voip.routing.grid import Floats, Grid, Slots
from engine_voip.routing.groups import MAX_GROUPS, Group
from engine_voip.routing.members import CHECKS, Index, Member, State, Table
from engine_voip.routing.settings import RoutingSettings
from engine_voip.routing.zones import MAX_ZONES, Zone, ZoneMap

_FIRST_SIZE = 64


class World:
    """A bad argument raises `InputError` and changes nothing. `Router` builds on this."""

    def __init__(self, settings: RoutingSettings) -> None:
        self.settings = settings
        self.on_located: Callable[[Member], None] = lambda member: None
        """Called when a member's position becomes known or unknown."""
        self.members: dict[PlayerId, Member] = {}
        self.by_slot: dict[int, Member] = {}
        self.groups: dict[uuid.UUID, Group] = {}
        self.flat_rooms: set[str] = set()
        self.zones: dict[str, Zone] = {}
        self.table = Table(_FIRST_SIZE)
        self.in_room: Index[str] = Index()
        self.in_team: Index[tuple[str, str | int | None]] = Index()
        self.in_group: Index[Group | None] = Index()
        self.on_channel: Index[str] = Index()
        self.tuned_to: Index[str] = Index()
        self.ignorers: Index[Hashable] = Index()
        self._slots: dict[PlayerId, int] = {}
        self._free: list[int] = []
        self._zone_map: ZoneMap | None = None
        self.grid = self._new_grid()
        self._misfiled: set[int] = set()
        """Slots whose cell and zones have to be looked up again."""
        self.lapses_at = math.inf
        """No position grows stale before this."""

    def changed(self, *, only_places: bool = False, rooms: Sequence[str] = ()) -> None:
        """Called after each change that can alter who hears whom. `rooms`, if given, are where its player is or was."""

    def configure(self, settings: RoutingSettings) -> None:
        lobbies = {self.settings.lobby, settings.lobby}
        self.settings = settings
        for room in lobbies:
            slots = list(self.in_room[room])
            self.table.flat[slots], self.table.in_lobby[slots] = self.is_flat(room), room == settings.lobby != ""
        self.grid = self._new_grid()
        self.lapses_at = -math.inf
        self._refile_all()

    def member(self, player: PlayerId) -> Member:
        try:
            return self.members[player]
        except (KeyError, TypeError):
            raise UnknownPlayerError(f"there is no player with the id {player!r}") from None

    def add(self, player: PlayerId, now: float, name: str = "", key: Hashable = None, **state: Unpack[State]) -> Member:
        """Add a player. `key`, their id by default, is what others' `ignoring` calls them."""
        if check_player(player) in self.members:
            raise InputError(f"there is already a player with the id {player!r}")
        checked, name = _check_state(state), check_name(name)
        slot = heapq.heappop(self._free) if self._free else len(self.members)
        if slot == len(self.table):
            self.table.grow()
            self.configure(self.settings)
        member = Member(player, player if key is None else key, slot, self.table, name)
        self.members[player] = self.by_slot[slot] = member
        self._slots[player] = slot
        self._file(member, [()] * len(self._filing(member)))
        self.changed(rooms=[member.room])
        self._apply(member, checked, now)
        return member

    def remove(self, player: PlayerId) -> None:
        member = self.member(player)
        self.join(player, None)
        for index, keys in self._filing(member):
            index.move(member.slot, keys, ())
        del self.members[player], self.by_slot[member.slot], self._slots[player]
        self.table.moves.pop(member.slot, None)
        self.table.located[member.slot] = self.table.connected[member.slot] = member.located = False
        self._misfiled.add(member.slot)
        heapq.heappush(self._free, member.slot)
        self.changed()

    def update(self, player: PlayerId, now: float, /, **state: Unpack[State]) -> bool:
        """Merge `state` into what is known. Return whether anything but the position changed."""
        if len(state) == 1 and (position := state.get("position")) is not None:
            self.place(self.member(player), check_position(position), now)
            return False
        return self._apply(self.member(player), _check_state(state), now)

    def place(self, member: Member, position: Vector | None, now: float) -> None:
        """The quick way to move one member, for a position that has been through `check_position`."""
        if position is None:
            self.table.moves.pop(member.slot, None)
        else:
            self.table.moves[member.slot] = (*position, now)
        if member.located != (position is not None):
            self._set_located(member, position is not None, now)

    def move(self, players: Sequence[PlayerId], positions: ArrayLike, now: float) -> None:
        """Move many players at once. `positions` has a row of two or three numbers for each."""
        if not isinstance(players, Sized) or isinstance(players, str | bytes):
            raise InputError(f"players are a list of ids, not {players!r}")
        try:
            slots = np.fromiter(map(self._slots.__getitem__, players), np.intp, len(players))
        except (KeyError, TypeError):
            slots = np.array([self.member(player).slot for player in players], np.intp)
        points = _check_points(positions, len(slots))
        self.settle()
        for slot in slots[~self.table.located[slots]].tolist():
            self._set_located(self.by_slot[slot], True, now)
        self._store(slots, points, now)

    def set_flat(self, room: str, flat: bool) -> None:
        """In a flat room, spatial speech reaches everyone, with no position needed."""
        (self.flat_rooms.add if flat else self.flat_rooms.discard)(check_name(room, "room"))
        self.table.flat[list(self.in_room[room])] = self.is_flat(room)
        self.changed()

    def is_flat(self, room: str) -> bool:
        return room in self.flat_rooms or room == self.settings.lobby != ""

    def set_zone(self, name: str, zone: Zone | None) -> None:
        """Add, replace or (given None) remove a zone. Make one with `check_zone`."""
        check_name(name, "zone name")
        if name not in self.zones and zone is None:
            raise InputError(f"there is no zone {name!r}")
        if name not in self.zones and len(self.zones) >= MAX_ZONES:
            raise InputError(f"a server has at most {MAX_ZONES} zones")
        self.zones.pop(name, None)
        if zone:
            self.zones[name] = zone
        self._refile_all()

    def add_group(self, group: Group) -> None:
        if len(self.groups) >= MAX_GROUPS:
            raise InputError(f"a server has at most {MAX_GROUPS} groups")
        self.groups[group.id] = group

    def remove_group(self, group: Group) -> None:
        for slot in list(self.in_group[group]):
            self.join(self.by_slot[slot].player, None)
        self.groups.pop(group.id, None)

    def join(self, player: PlayerId, group: Group | None) -> Group | None:
        """Put a player in a group, or in none. Return their old group if it has gone for being empty."""
        member = self.member(player)
        if group and group.id not in self.groups:
            raise InputError(f"the group {group.name!r} has not been added, or has gone")
        old = member.group
        self._apply(member, {"group": group}, 0.0)
        return self.groups.pop(old.id) if old and not old.lasting and not self.in_group[old] else None

    def expire(self, now: float) -> None:
        """Forget positions that have not been renewed in time. Cheap while none is due."""
        if now < self.lapses_at:
            return
        self.settle()
        lapses_at = self.table.placed_at + (self.settings.position_timeout_s or math.inf)
        for slot in np.flatnonzero(self.table.located & (lapses_at <= now)).tolist():
            self._set_located(self.by_slot[slot], False, now)
        self.lapses_at = lapses_at.min(where=self.table.located, initial=math.inf)

    def settle(self) -> None:
        """Bring the columns, the grid and the zones up to date with all that has been said."""
        moves = self.table.moves
        if moves:
            rows = np.fromiter(itertools.chain.from_iterable(moves.values()), float, 4 * len(moves)).reshape(-1, 4)
            slots = np.fromiter(moves, np.intp, len(moves))
            moves.clear()
            self._store(slots, rows[:, :3], rows[:, 3])
        if self._misfiled:
            self._look_up(np.fromiter(self._misfiled, np.intp, len(self._misfiled)))
            self._misfiled.clear()

    def _store(self, slots: Slots, points: Floats, when: Floats | float) -> None:
        self.table.placed_at[slots] = when
        if (self.table.point.take(slots, 0) != points).any():
            self.table.point[slots] = points
            self._look_up(slots)
            self.changed(only_places=True)

    def _look_up(self, slots: Slots) -> None:
        table = self.table
        if self._zone_map is None:
            zones = list(self.zones.values())
            self._zone_map = ZoneMap(zones, [self.in_room.codes.get(zone.room, 0) for zone in zones])
        rooms, points = table.room[slots], table.point.take(slots, 0)
        self.grid.place(slots, rooms, points, table.located[slots])
        table.enclosure[slots], table.effect[slots] = self._zone_map.at(rooms, points)

    def _set_located(self, member: Member, located: bool, now: float) -> None:
        self.table.located[member.slot] = member.located = located
        self.lapses_at = min(self.lapses_at, now + (self.settings.position_timeout_s or math.inf))
        self._misfiled.add(member.slot)
        self.changed(only_places=True, rooms=[member.room])
        self.on_located(member)

    def _apply(self, member: Member, state: dict[str, Any], now: float) -> bool:
        if "data" in state:
            member.data = state.pop("data")
        position = state.pop("position", ...)
        changes = {name: value for name, value in state.items() if getattr(member, name) != value}
        if changes:
            before, old_room = [keys for _, keys in self._filing(member)], member.room
            for name, value in changes.items():
                setattr(member, name, value)
            self._file(member, before)
            self.changed(rooms=[old_room, member.room])
        if position is not ...:
            self.place(member, position, now)
        return bool(changes)

    def _filing(self, member: Member) -> list[tuple[Index[Any], Any]]:
        """Each index, and the keys under which `member` belongs in it."""
        return [
            (self.in_room, (member.room,)),
            (self.in_team, () if member.team is None else ((member.room, member.team),)),
            (self.in_group, (member.group,) if member.group else ()),
            (self.on_channel, member.channels),
            (self.tuned_to, member.tuned),
            (self.ignorers, member.ignoring),
        ]

    def _file(self, member: Member, before: Iterable[Any]) -> None:
        table, slot, group = self.table, member.slot, member.group
        if member.room not in self.in_room.codes:
            self._zone_map = None
        for (index, new), old in zip(self._filing(member), before, strict=True):
            if new != old:
                index.move(slot, old, new)
        table.room[slot] = self.in_room.codes[member.room]
        table.flat[slot], table.in_lobby[slot] = self.is_flat(member.room), member.room == self.settings.lobby != ""
        table.group[slot] = self.in_group.codes.get(group, 0)
        table.isolated[slot] = group is not None and group.kind is GroupKind.ISOLATED
        table.inward[slot] = group is not None and group.kind is not GroupKind.OPEN
        table.connected[slot], table.deaf[slot], table.dead[slot] = member.connected, member.deaf, not member.alive
        table.spectator[slot], table.guest[slot], table.awaited[slot] = member.spectator, member.guest, member.awaited
        self._misfiled.add(slot)

    def _refile_all(self) -> None:
        self._zone_map = None
        self._misfiled.update(self.by_slot)
        self.changed()

    def _new_grid(self) -> Grid:
        # Cells fit normal speech, but are never so small that a shout spans many.
        ranges_m = {kind: metres for kind, metres in self.settings.ranges_m.items() if metres < math.inf}
        longest_m = max(ranges_m.values(), default=1.0)
        return Grid(max(1.0, ranges_m.get(Range.NORMAL, longest_m), longest_m / 8), len(self.table))


def _check_state(state: Any) -> dict[str, Any]:
    """Return the fields of a `State` as they are stored, or raise `InputError`."""
    for name in state.keys() - CHECKS.keys():
        raise InputError(f"a player has no {name!r}: use {', '.join(State.__annotations__)}")
    return {name: CHECKS[name](value) for name, value in state.items()}


def _check_points(positions: Any, count: int) -> Floats:
    points = np.zeros((count, 3))
    try:
        given = np.asarray(positions, float)
        if given.shape in ((count, 2), (count, 3)) and np.abs(given).max(initial=0) <= MAX_COORDINATE_M / 2:
            points[:, : given.shape[1]] = given
            return points
    except (TypeError, ValueError, OverflowError):
        pass
    # Something is unusual, so take the slow way, which can say what.
    if not isinstance(positions, Iterable):
        raise InputError(f"positions are a list of positions, not {positions!r}")
    rows = [check_position(position) for position in positions]
    if len(rows) != count:
        raise InputError(f"there are {count} players but {len(rows)} positions")
    return np.array(rows).reshape(count, 3)
