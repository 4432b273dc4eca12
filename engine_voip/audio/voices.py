"""All mono sources of a mixer, one to a row, so that each step of a block is one operation on one array."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from engine_voip.audio import BLOCK, Block
from engine_voip.audio.dynamics import RAMP, share_per_block
from engine_voip.audio.radio import radio
from engine_voip.audio.stage import Spot
from engine_voip.base.targets import Effect, Path, Placement

DEFAULT_CURVE = (1.0, 1.0, 1.0, 2 / 3, 1 / 3, 0.0)
"""Gain at even steps from no distance to the range: full to 40% of it, then falling to nothing."""

# The columns of a row's controls. The first five are its `Spot`.
_X, _Y, _Z, _MUFFLE, _REVERB, _REACH, _GAIN, _STAGED, _ON_AIR, _RADIO_TONE = range(10)
# Offsets arrive in steps, several times a second, so they glide for longer than the rest.
_GLIDE = np.array([share_per_block(0.08)] * 3 + [share_per_block(0.04)] * 7)
_GLIDE[_REACH] = _GLIDE[_X]
_SETTLED = 2e-3

_WALL_LOSS = 0.5
_MUFFLED_ZONE = 0.8
# Radio and earshot are partly in phase, so their blend keeps a level between equal amplitude (1) and equal power (2).
_BLEND_NORM = 1.5
_DIE_AWAY = np.exp(-np.arange(1, BLOCK + 1, dtype=np.float32) / 40)
_FADE = np.stack((1 - RAMP, RAMP))


class Voices:
    """Splits each row between the stage, where OpenAL places it, and a flat sum that goes to both ears unchanged."""

    def __init__(self, rows: int) -> None:
        self.staged = np.zeros((rows, BLOCK), np.float32)
        self.power = np.zeros(rows, np.float32)
        """Of each row's last block, as it was fed."""
        self.spots: dict[int, Spot] = {}
        self._input, self._previous = np.zeros((2, rows, BLOCK), np.float32)
        self._fed: set[int] = set()
        self._fed_before: set[int] = set()
        self._sounding: set[int] = set()
        self._goal, self._controls = np.zeros((2, rows, len(_GLIDE)))
        # By row: the gain into the stage and into the flat sum, at the start and the end of the block.
        self._gains = np.zeros((2, rows, 2), np.float32)
        self._radio_rows: list[int] = []
        self._any_flat = False
        self._gliding = False
        self._count = 0
        self.set_curve(DEFAULT_CURVE)

    @property
    def active(self) -> bool:
        return bool(self._fed or self._sounding)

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
        if effect == Effect.MUFFLED:
            muffle = max(muffle, _MUFFLED_ZONE)
        on_air = path == Path.RADIO
        if offset is not None:
            goal[:_MUFFLE] = offset
            goal[_REACH] = math.hypot(*offset) / range_m if range_m else 0
        elif not on_air:
            goal[:_MUFFLE] = goal[_REACH] = 0
        goal[_MUFFLE] = muffle
        goal[_REVERB] = effect == Effect.CAVE
        # A flat voice needs the stage only for an effect, and then sits at the listener's own spot.
        goal[_STAGED] = offset is not None or (not on_air and (muffle > 0 or effect == Effect.CAVE))
        goal[_ON_AIR] = on_air
        goal[_RADIO_TONE] = effect == Effect.RADIO
        self._gliding = True

    def set_gain(self, row: int, gain: float) -> None:
        if self._goal[row, _GAIN] != gain:
            self._goal[row, _GAIN] = gain
            self._gliding = True

    def loudness(self, rows: list[int]) -> float:
        """The power with which `rows` reached the listener in the last block."""
        return float((self.power * np.square(self._gains[0, :, 1] + self._gains[1, :, 1]))[rows].sum())

    def mix(self) -> Block | None:
        """Use up what was fed: fill `staged` and `spots`, and return the flat sum if there is one."""
        fed, stopped = self._fed, self._fed_before - self._fed
        for row in stopped:  # A voice that is cut off must not click.
            self._input[row] = self._previous[row, -1] * _DIE_AWAY
        sounding = fed | stopped
        starting = list(sounding - self._sounding)
        if sounding != self._sounding:
            self._gliding = True
            self._count = max(sounding, default=-1) + 1
            self.power.fill(0)
        self._sounding, self._fed_before, self._fed = sounding, fed, set()
        if self._gliding:
            self._glide(starting)
        block = self._input[: self._count]
        np.vecdot(block, block, out=self.power[: self._count])
        self.power /= BLOCK
        flat = self._split(block)
        self._input, self._previous = self._previous, self._input
        self._input[: self._count] = 0
        if stopped:
            self._previous[list(stopped)] = 0
        return flat

    def _glide(self, starting: list[int]) -> None:
        """Move the controls one block towards their goals, and work out the gains."""
        count = self._count
        controls, goal, gains = self._controls[:count], self._goal[:count], self._gains[:, :count]
        if starting:  # Out of silence nothing can click, and the first word should come from the right place.
            controls[starting] = goal[starting]
        gap = goal - controls
        controls[:] = np.where(np.abs(gap) < _SETTLED, goal, controls + gap * _GLIDE)
        gains[..., 0] = gains[..., 1]
        gains[0, :, 1], gains[1, :, 1] = self._shares(controls)
        if starting:
            gains[:, starting, 0] = gains[:, starting, 1]
        self._gliding = bool(gap.any() or (gains[..., 0] != gains[..., 1]).any())
        on_stage, flat = gains.any(axis=2).tolist()
        values = controls.tolist()
        self.spots = {row: values[row][:_REACH] for row in self._sounding if on_stage[row]}
        self._radio_rows = [row for row in self._sounding if values[row][_ON_AIR] or values[row][_RADIO_TONE]]
        self._any_flat = any(flat)

    def _shares(self, controls: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        muffle, _, reach, gain, staged, on_air, _ = controls.T[_MUFFLE:]
        near = staged * np.interp(reach, *self._curve) * (1 - _WALL_LOSS * muffle)
        flat = 1 - staged
        if on_air.any():
            # The radio makes up whatever distance and walls take away.
            clear = np.minimum(near * (1 - muffle), 1)
            flat += on_air * ((1 - clear**_BLEND_NORM) ** (1 / _BLEND_NORM) - flat)
        return gain * near, gain * flat

    def _split(self, block: Block) -> Block | None:
        to_stage = to_flat = block
        if rows := self._radio_rows:
            change = radio(self._previous[rows], block[rows]) - block[rows]
            on_air, tone = self._controls[rows, _ON_AIR:].T[..., None]
            to_stage, to_flat = block.copy(), block.copy()
            to_stage[rows] += tone * change
            to_flat[rows] += np.maximum(on_air, tone) * change
        stage_gains, flat_gains = self._gains[:, : self._count]
        np.multiply(to_stage, stage_gains @ _FADE, out=self.staged[: self._count])
        if not self._any_flat:
            return None
        start, end = (flat_gains.T @ to_flat) * _FADE
        flat: Block = start + end
        return flat
