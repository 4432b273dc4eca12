"""Applies the rules to many voices at once."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine_voip.base.targets import Path, Range, Target, TargetKind
from engine_voip.routing import rules
from engine_voip.routing.grid import Floats, Slots
from engine_voip.routing.members import Member
from engine_voip.routing.rules import Mask, Pairs
from engine_voip.routing.world import World

PATHS = tuple(Path)
_SPATIAL = PATHS.index(Path.SPATIAL)
_PATH_CODES = {kind: PATHS.index(addressing.path) for kind, addressing in rules.ADDRESSING.items()}
_BEYOND_RANGE = tuple(rule for rule in rules.EARSHOT if rule is not rules.RANGE)


class Voice(NamedTuple):
    speaker: Member
    target: Target
    loudness: Range

    @property
    def carries(self) -> bool:
        """Whether it matters who is in earshot. On the radio it does even with no bystanders: members get a blend."""
        return self.target.kind is TargetKind.SPATIAL or self.target.kind is TargetKind.RADIO

    @property
    def leaves_room(self) -> bool:
        """Whether players in other rooms can have any bearing on who hears it."""
        if self.target.kind is TargetKind.SPATIAL:
            return self.speaker.group is not None
        return self.target.kind not in (TargetKind.TEAM, TargetKind.ALL)


@dataclass(eq=False)
class Reach:
    """A row for each voice that reaches a listener. `paths` and `effects` index `Path` and `Effect`, in their order.

    `effects`, `offsets` (from listener to speaker) and `ranges_m` (0 for no limit) are zero unless a row is `placed`.
    """

    speakers: Slots
    listeners: Slots
    paths: NDArray[np.uint8]
    placed: Mask
    effects: NDArray[np.uint8]
    offsets: Floats
    ranges_m: Floats


class Route(NamedTuple):
    """Those who get one voice: some `rows` of a `Reach` that other voices share.

    The router returns the same object until something changes, so a front can keep what it derives from one.
    """

    reach: Reach
    rows: slice | Slots
    listeners: Slots
    refusal: rules.Refusal | None = None

    def keep(self, which: Mask) -> "Route":
        rows = np.arange(self.rows.start, self.rows.stop) if isinstance(self.rows, slice) else self.rows
        return Route(self.reach, rows[which], self.listeners[which], self.refusal)


_NO_SLOTS, _NO_CODES = np.zeros(0, np.intp), np.zeros(0, np.uint8)
NOBODY = Route(
    Reach(_NO_SLOTS, _NO_SLOTS, _NO_CODES, np.zeros(0, bool), _NO_CODES, np.zeros((0, 3)), np.zeros(0)),
    slice(0, 0),
    _NO_SLOTS,
)


def pair_up(world: World, voices: Sequence[Voice], voice: Slots, listener: Slots) -> Pairs:
    """The pairs of `voices[voice[i]]` and `listener[i]`."""
    return Pairs(world, voice, listener, *_columns(world, voices))


def find_routes(world: World, voices: Sequence[Voice]) -> list[Route]:
    """The route of each voice, before the game's own rule and the cap. The world must be settled."""
    refusals = [rules.refusal(world, speaker, target) for speaker, target, _ in voices]
    speaking = [number for number, refusal in enumerate(refusals) if not refusal]
    columns = _columns(world, voices)
    table, size = world.table, len(world.table)

    near = _in_earshot(world, voices, [number for number in speaking if voices[number].carries], columns)
    voice, listener = _flatten(speaking, [rules.audience(world, *voices[number][:2]) for number in speaking])
    paths = np.array([_PATH_CODES[target.kind] for _, target, _ in voices], np.uint8)[voice]
    overheard = np.array([rules.overheard(world, target.kind) for _, target, _ in voices])[near.voice]
    placed = np.zeros(len(voice), bool)
    if len(voice) and len(near.voice):
        # Someone both addressed and in earshot gets one voice: flat in a group, and a blend on the radio.
        addressed, nearby = voice * size + listener, near.voice * size + near.listener
        placed = (paths == _PATH_CODES[TargetKind.RADIO]) & np.isin(addressed, nearby)
        overheard &= ~np.isin(nearby, addressed)
    near = near.keep(overheard)
    paths = np.concatenate([paths, np.full(len(near.voice), _SPATIAL, np.uint8)])
    placed = np.concatenate([placed, np.ones(len(near.voice), bool)])
    pairs = Pairs(world, np.concatenate([voice, near.voice]), np.concatenate([listener, near.listener]), *columns)

    rows = rules.passing(pairs, rules.ALWAYS).nonzero()[0]
    rows = rows[(pairs.voice * size + pairs.listener)[rows].argsort()]
    pairs = Pairs(world, pairs.voice[rows], pairs.listener[rows], *columns)
    placed = placed[rows] & pairs.has_depth
    at_speaker, range_m = table.effect[pairs.speaker], pairs.range_m
    effects = np.where(at_speaker, at_speaker, table.effect[pairs.listener]) * placed
    ranges_m = np.where(placed & (range_m < math.inf), range_m, 0.0)
    reach = Reach(pairs.speaker, pairs.listener, paths[rows], placed, effects, pairs.offset * placed[:, None], ranges_m)
    bounds = pairs.voice.searchsorted(np.arange(len(voices) + 1)).tolist()
    parts = map(slice, bounds, bounds[1:])
    return [Route(reach, part, pairs.listener[part], refusal) for part, refusal in zip(parts, refusals, strict=True)]


def _columns(world: World, voices: Sequence[Voice]) -> tuple[Slots, Floats, Mask]:
    ranges_m = world.settings.ranges_m
    return (
        np.array([speaker.slot for speaker, _, _ in voices], np.intp),
        np.array([ranges_m[loudness] for _, _, loudness in voices]),
        np.array([target.kind is TargetKind.GLOBAL for _, target, _ in voices], bool),
    )


def _in_earshot(
    world: World, voices: Sequence[Voice], numbers: list[int], columns: tuple[Slots, Floats, Mask]
) -> Pairs:
    table, (speakers, ranges_m, _) = world.table, columns
    chosen = np.array(numbers, np.intp)
    fills_room = table.flat[speakers[chosen]] | (ranges_m[chosen] == math.inf)
    wide, local = chosen[fills_room].tolist(), chosen[~fills_room & table.located[speakers[chosen]]]
    voice, listener = _flatten(wide, [world.in_room[voices[number].speaker.room] for number in wide])
    if len(local):
        slots = speakers[local]
        point, found = world.grid.around(table.room[slots], table.point[slots], ranges_m[local])
        voice, listener = np.concatenate([voice, local[point]]), np.concatenate([listener, found])
    pairs = Pairs(world, voice, listener, *columns)
    if not len(voice):
        return pairs
    pairs = pairs.keep(~rules.RANGE.denies(pairs))  # First, since it leaves the others a third of the work.
    return pairs.keep(rules.passing(pairs, _BEYOND_RANGE))


def _flatten(numbers: list[int], slots: list[Collection[int]]) -> tuple[Slots, Slots]:
    """Each of `numbers` beside each of its `slots`."""
    owners = np.array(numbers, np.intp).repeat(np.fromiter(map(len, slots), np.intp, len(slots)))
    return owners, np.fromiter(itertools.chain.from_iterable(slots), np.intp, len(owners))
