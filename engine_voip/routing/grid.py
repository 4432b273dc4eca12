"""A spatial grid: players sorted by cell, so that a run of cells is one slice."""

import numpy as np
from numpy.typing import NDArray

Slots = NDArray[np.intp]
Floats = NDArray[np.float64]

# Far-apart cells may share a key. That only adds candidates, whom the rules then refuse.
_COLUMN = 1 << 20
_ROOM = 1 << 40
_NOWHERE = np.iinfo(np.int64).max


class Grid:
    """Square cells over x and y, with each room apart from the others."""

    def __init__(self, cell_m: float, size: int) -> None:
        self._cell_m = cell_m
        self._keys = np.full(size, _NOWHERE)
        self._order: Slots = np.arange(size)
        self._sorted: NDArray[np.int64] | None = None

    def place(self, slots: Slots, rooms: NDArray[np.int64], points: Floats, known: NDArray[np.bool_]) -> None:
        """Note where these players are, and take those whose place is not `known` off the grid."""
        cells = self._cells(points)
        keys = np.where(known, rooms % _COLUMN * _ROOM + cells[:, 0] * _COLUMN + cells[:, 1], _NOWHERE)
        if (keys != self._keys[slots]).any():
            self._keys[slots] = keys
            self._sorted = None

    def around(self, rooms: NDArray[np.int64], points: Floats, reach_m: Floats) -> tuple[Slots, Slots]:
        """Pairs of an index into `points` and a slot, which include every player within reach of that point."""
        if self._sorted is None:
            # Few players change cell at a time, and a stable sort is quick on what is nearly in order.
            self._order = self._order[self._keys[self._order].argsort(kind="stable")]
            self._sorted = self._keys[self._order]
        reach_m = reach_m[:, None] + 1e-6  # So that rounding cannot lose someone at the very limit.
        low, high = self._cells(points[:, :2] - reach_m), self._cells(points[:, :2] + reach_m)
        point, column = _spread(low[:, 0], high[:, 0] + 1)
        base = rooms[point] % _COLUMN * _ROOM + column * _COLUMN
        starts = self._sorted.searchsorted(base + low[point, 1])
        stops = self._sorted.searchsorted(base + high[point, 1], "right")
        run, index = _spread(starts, stops)
        return point[run], self._order[index]

    def _cells(self, points: Floats) -> NDArray[np.int64]:
        return np.floor(points / self._cell_m).astype(np.int64)


def _spread(starts: Slots, stops: Slots) -> tuple[Slots, Slots]:
    """For all the numbers in all the ranges: which range each is in, and the number."""
    lengths = stops - starts
    owner = np.arange(len(starts)).repeat(lengths)
    return owner, np.arange(len(owner)) + (stops - lengths.cumsum())[owner]
