"""All mono sources of a mixer, one to a row, so that each step of a block is one operation on one array."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from engine_voip.audio import BLOCK, BLOCK_S, Block
from engine_voip.audio.dynamics import share_after
from engine_voip.audio.filters import radio, wall
from engine_voip.audio.stage import Spot
from engine_voip.base.targets import Effect, Path, Placement

DEFAULT_CURVE = (1.0, 1.0, 1.0, 2 / 3, 1 / 3, 0.0)
"""Gain at even steps from no distance to the range: full to 40% of it, then falling to nothing."""

STEP_BLOCKS = 3
"""Controls move once in this many blocks, and gains run straight between. Moving them costs more than mixing does."""
STEP_S = STEP_BLOCKS * BLOCK_S

# The columns of a row's controls. The first four are its `Spot`. Reach is distance over range.
_X, _Y, _Z, _REVERB, _REACH, _MUFFLE, _PLACED, _EARSHOT, _ON_AIR, _RADIO_TONE, _GAIN = range(11)
_GLIDE = np.full(11, share_after(STEP_S, 0.04))
_GLIDE[[_X, _Y, _Z, _REACH]] = share_after(STEP_S, 0.08)  # Offsets arrive in steps, several times a second.
_SETTLED = 2e-3

# A row is heard in up to three colours, each through the stage or flat.
_PLAIN, _WALL, _RADIO = range(3)
_FILTERS = {_WALL: wall, _RADIO: radio}
_STAGE, _FLAT = range(2)

_WALL_LOSS = 0.5
_MUFFLED_ZONE = 0.8
# Radio and earshot are partly in phase, so their blend keeps a level between equal amplitude (1) and equal power (2).
_BLEND_NORM = 1.5
_DIE_AWAY = np.exp(-np.arange(1, BLOCK + 1, dtype=np.float32) / 40)
# For each block of a step: the weights of the gains at the step's start and end.
_FADES = [np.stack((1 - ramp, ramp)) for ramp in np.linspace(0, 1, STEP_BLOCKS * BLOCK, dtype="f").reshape(-1, BLOCK)]


class Voices:
    """Splits each row between the stage, where OpenAL places it, and a flat sum that goes to both ears unchanged."""

    def __init__(self, rows: int) -> None:
        self.staged = np.zeros((rows, BLOCK), np.float32)
        self.spots: dict[int, Spot] = {}
        self._input, self._previous = np.zeros((2, rows, BLOCK), np.float32)
        self._fed: set[int] = set()
        self._fed_before: set[int] = set()
        self._sounding: set[int] = set()
        self._goal, self._controls = np.zeros((2, rows, len(_GLIDE)))
        self._gains = np.zeros((3, 2, rows, 2), np.float32)  # By colour, way and row: at a step's start and end.
        self._coloured: dict[int, list[int]] = {}
        self._any_flat = False
        self._gliding = False
        self._phase = 0
        self._count = 0
        self.set_curve(DEFAULT_CURVE)

    @property
    def active(self) -> bool:
        return bool(self._fed or self._sounding)

    @property
    def stepped(self) -> bool:
        """Whether the last block began a step."""
        return self._phase == 0

    def sounding(self, row: int) -> bool:
        return row in self._fed or row in self._sounding

    def set_curve(self, table: Sequence[float]) -> None:
        self._curve = np.linspace(0, 1, len(table)), np.array(table, float)
        self._gliding = True

    def feed(self, row: int, block: Block) -> None:
        self._input[row] = block
        self._fed.add(row)

    def place(self, row: int, placement: Placement, muffle: float) -> None:
        path, offset, range_m, effect = placement
        goal = self._goal[row]
        on_air, cave = path == Path.RADIO, effect == Effect.CAVE
        if offset is not None:
            spot, reach = offset, math.hypot(*offset) / range_m if range_m else 0.0
        else:
            # It fades from where it was. In a cave it needs the stage for its reverb, and sits at the listener's spot.
            spot, reach = (0, 0, 0) if cave else tuple(goal[:_REVERB]), goal[_REACH]
            muffle = 0  # A teammate's voice does not come through the wall between you.
        if effect == Effect.MUFFLED:
            muffle = max(muffle, _MUFFLED_ZONE)
        placed, earshot = offset is not None, offset is not None or not on_air
        goal[:_GAIN] = *spot, cave, reach, muffle, placed, earshot, on_air, effect == Effect.RADIO
        self._gliding = True

    def set_gain(self, row: int, gain: float) -> None:
        if self._goal[row, _GAIN] != gain:
            self._goal[row, _GAIN] = gain
            self._gliding = True

    def powers(self) -> tuple[list[float], list[float]]:
        """By row, up to the last that sounds: the power of its last block, and the gain at which it is heard."""
        block = self._previous[: self._count]
        return (np.vecdot(block, block) / BLOCK).tolist(), self._gains[:, :, : self._count, 1].sum(axis=(0, 1)).tolist()

    def mix(self) -> Block | None:
        """Use up what was fed: fill `staged` and `spots`, and return the flat sum if there is one."""
        fed, stopped = self._fed, self._fed_before - self._fed
        for row in stopped:  # A voice that is cut off must not click.
            self._input[row] = self._previous[row, -1] * _DIE_AWAY
        sounding = fed | stopped
        self._phase += 1
        if sounding != self._sounding:
            starting, self._sounding = list(sounding - self._sounding), sounding
            self._count = max(sounding, default=-1) + 1
            self._step(starting)
        elif self._phase == STEP_BLOCKS:
            if self._gliding:
                self._step([])
            self._phase = 0
        self._fed_before, self._fed = fed, set()
        flat = self._split(self._input[: self._count], _FADES[self._phase])
        self._input, self._previous = self._previous, self._input
        for row in stopped:
            self._input[row] = self._previous[row] = 0
        return flat

    def _step(self, starting: list[int]) -> None:
        """Move the controls towards their goals, and plan the gains of the next blocks."""
        count = self._count
        controls, goal, gains = self._controls[:count], self._goal[:count], self._gains[:, :, :count]
        if starting:  # Out of silence nothing can click, and the first word should come from the right place.
            controls[starting] = goal[starting]
        gap = goal - controls
        controls[:] = np.where(np.abs(gap) < _SETTLED, goal, controls + gap * _GLIDE)
        start, end = gains[..., 0], gains[..., 1]
        start[:] = end if self._phase == STEP_BLOCKS else start + (end - start) * (self._phase / STEP_BLOCKS)
        self._phase = 0
        end[:] = self._shares(controls)
        if starting:
            start[..., starting] = end[..., starting]
        self._gliding = bool(gap.any() or (start != end).any())

        used = start + end
        by_colour, by_way, spots = used.sum(axis=1).tolist(), used.sum(axis=0).tolist(), controls[:, :_REACH].tolist()
        self.spots = {row: spots[row] for row in self._sounding if by_way[_STAGE][row]}
        self._coloured = {colour: [row for row in self._sounding if by_colour[colour][row]] for colour in _FILTERS}
        self._any_flat = any(by_way[_FLAT])

    def _shares(self, controls: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each row's gain, by colour and way."""
        reverb, reach, muffle, placed, earshot, on_air, radio_tone, gain = controls.T[_REVERB:]
        near = earshot * (1 + placed * (np.interp(reach, *self._curve) - 1)) * (1 - _WALL_LOSS * muffle)
        clear = np.square(1 - muffle)
        staged = np.maximum(placed, reverb)
        colours = np.array((clear * (1 - radio_tone), (1 - clear) * (1 - radio_tone), radio_tone))
        shares = colours[:, None] * (np.array((staged, 1 - staged)) * near)
        if on_air.any():  # The radio makes up whatever distance and walls take away.
            missing = (1 - np.minimum(near * (1 - muffle), 1) ** _BLEND_NORM) ** (1 / _BLEND_NORM)
            shares[_RADIO, _FLAT] += on_air * missing
        return np.asarray(shares * gain)

    def _split(self, block: Block, fade: Block) -> Block | None:
        gains = self._gains[:, :, : self._count]
        np.multiply(block, gains[_PLAIN, _STAGE] @ fade, out=self.staged[: self._count])
        flat = gains[_PLAIN, _FLAT].T @ block if self._any_flat else None
        for colour, rows in self._coloured.items():
            if rows:
                filtered = _FILTERS[colour](np.concatenate((self._previous[rows], block[rows]), axis=1))
                self.staged[rows] += filtered * (gains[colour, _STAGE, rows] @ fade)
                if flat is not None:
                    flat += gains[colour, _FLAT, rows].T @ filtered
        return None if flat is None else np.asarray((flat * fade).sum(axis=0))
