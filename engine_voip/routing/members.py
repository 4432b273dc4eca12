"""What is known of each player: an object for people to read, and columns for the rules to read."""

import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypedDict, TypeVar

import numpy as np

from engine_voip.base.errors import InputError
from engine_voip.base.players import PlayerId, Vector, check_name, check_position
from engine_voip.base.targets import MAX_CHANNELS, check_channel
from engine_voip.routing.groups import Group
from engine_voip.routing.settings import check_permissions

K = TypeVar("K", bound=Hashable)


class GameState(TypedDict, total=False):
    """What a game can say about a player. Whatever it leaves out stays as it was."""

    position: Iterable[float] | None
    """Metres, z up; two numbers mean z = 0. None is unknown."""
    room: str
    team: str | int | None
    alive: bool
    spectator: bool
    """A spectator's proximity speech reaches only spectators."""
    channels: Iterable[str]
    """Radio channels. While the game has someone on a channel, players cannot tune in to it themselves."""
    allow: Iterable[str]
    """Permissions beyond the `allow` setting."""
    deny: Iterable[str]
    """Permissions taken away, whatever grants them."""
    guest: bool
    """A guest hears and is heard only in the lobby."""
    data: Any
    """Anything that the game's own rule needs."""


class State(GameState, total=False):
    """What a front adds: the state of the connection, and the player's own choices."""

    connected: bool
    awaited: bool
    """Has connected before the game said where they belong, and so far has no voice either way."""
    deaf: bool
    """Hears nobody, but may still speak."""
    muted: bool
    silenced: bool
    """Muted by an admin."""
    tuned: Iterable[str]
    ignoring: Iterable[Hashable]
    """The `key`s of players, present or not."""


def _check_team(team: object) -> str | int | None:
    if team is None or (isinstance(team, int) and not isinstance(team, bool)):
        return team
    return check_name(team, "team") or None


def _check_channels(names: object) -> frozenset[str]:
    if not isinstance(names, Iterable):
        raise InputError(f"radio channels are a list of names, not {names!r}")
    channels = frozenset(map(check_channel, [names] if isinstance(names, str) else names))
    if len(channels) > MAX_CHANNELS:
        raise InputError(f"a player has at most {MAX_CHANNELS} radio channels, not {len(channels)}")
    return channels


def _flag(name: str) -> Callable[[object], bool]:
    def check(value: object) -> bool:
        if not isinstance(value, int | np.bool_) or value not in (0, 1):
            raise InputError(f"{name} must be true or false, not {value!r}")
        return bool(value)

    return check


CHECKS: dict[str, Callable[[Any], Any]] = {
    "position": lambda position: None if position is None else check_position(position),
    "room": lambda room: check_name(room, "room"),
    "team": _check_team,
    "channels": _check_channels,
    "tuned": _check_channels,
    "allow": check_permissions,
    "deny": check_permissions,
    "ignoring": frozenset,
    "data": lambda data: data,
    **{name: _flag(name) for name in ("alive", "spectator", "guest")},
    **{name: _flag(name) for name in ("connected", "awaited", "deaf", "muted", "silenced")},
}
"""For each field of `State`, a function that returns the value as it is stored, or raises `InputError`."""


class Table:
    """One row for each slot. Rooms, teams and groups are codes from their `Index`, where 0 is none."""

    def __init__(self, size: int) -> None:
        self.room = np.zeros(size, np.int64)
        self.group = np.zeros(size, np.int64)
        self.enclosure = np.zeros(size, np.int64)
        self.effect = np.zeros(size, np.uint8)
        self.point = np.zeros((size, 3))
        self.placed_at = np.zeros(size)
        self.located = np.zeros(size, bool)
        self.flat = np.zeros(size, bool)
        self.in_lobby = np.zeros(size, bool)
        self.connected = np.zeros(size, bool)
        self.awaited = np.zeros(size, bool)
        self.deaf = np.zeros(size, bool)
        self.dead = np.zeros(size, bool)
        self.spectator = np.zeros(size, bool)
        self.guest = np.zeros(size, bool)
        self.isolated = np.zeros(size, bool)
        self.inward = np.zeros(size, bool)
        """In a group that is not heard outside."""
        self.moves: dict[int, tuple[float, float, float, float]] = {}
        """(x, y, z, time) by slot, not yet in the columns: numpy is slow one row at a time."""

    def __len__(self) -> int:
        return len(self.room)

    def grow(self) -> None:
        for name, column in vars(self).items():
            if isinstance(column, np.ndarray):
                setattr(self, name, np.concatenate([column, np.zeros_like(column)]))


@dataclass(eq=False, slots=True)
class Member:
    """A player as the router knows them, and as the game's rule sees them. Change one only through the router."""

    player: PlayerId
    key: Hashable
    """What others' `ignoring` calls this player."""
    slot: int
    _table: Table = field(repr=False)
    name: str = ""
    room: str = ""
    team: str | int | None = None
    alive: bool = True
    spectator: bool = False
    channels: frozenset[str] = frozenset()
    allow: frozenset[str] = frozenset()
    deny: frozenset[str] = frozenset()
    guest: bool = False
    data: Any = None
    connected: bool = True
    awaited: bool = False
    deaf: bool = False
    muted: bool = False
    silenced: bool = False
    tuned: frozenset[str] = frozenset()
    ignoring: frozenset[Hashable] = frozenset()
    group: Group | None = None
    located: bool = False

    @property
    def position(self) -> Vector | None:
        if not self.located:
            return None
        x, y, z, *_ = self._table.moves.get(self.slot) or self._table.point[self.slot].tolist()
        return x, y, z

    def __str__(self) -> str:
        return self.name or str(self.player)


class Index(Generic[K]):
    """The slots under each key, and a code for each key in use. A key with no slots takes no memory."""

    def __init__(self) -> None:
        self._slots: dict[K, set[int]] = {}
        self.codes: dict[K, int] = {}
        self._next_code: Iterator[int] = itertools.count(1)

    def __getitem__(self, key: K) -> Collection[int]:
        return self._slots.get(key, ())

    def move(self, slot: int, old: Sequence[K] | frozenset[K], new: Sequence[K] | frozenset[K]) -> None:
        """File `slot` under the keys in `new` instead of those in `old`."""
        for key in new:
            if key not in self._slots:
                self._slots[key] = set()
                self.codes[key] = next(self._next_code)
            self._slots[key].add(slot)
        for key in old:
            if key not in new:
                self._slots[key].remove(slot)
                if not self._slots[key]:
                    del self._slots[key], self.codes[key]
