"""The cap on voices for each listener."""

from collections.abc import Sequence

import numpy as np

from engine_voip.base.targets import Path
from engine_voip.routing.reach import PATHS, Route
from engine_voip.routing.rules import Mask

IMPORTANCE = (Path.DIRECT, Path.GLOBAL, Path.RADIO, Path.TEAM, Path.GROUP, Path.ALL, Path.SPATIAL)
"""Most important first. Among voices heard by proximity, the nearer come first."""

# A voice that is being heard counts as this much nearer, so two at about the same distance do not take turns.
KEEP_FACTOR = 0.7
KEEP_MARGIN_M = 2.0

_RANKS = np.array([IMPORTANCE.index(path) for path in PATHS])


def apply_cap(wanted: Sequence[Route], before: Sequence[Route], cap: int, size: int) -> list[Route]:
    """`wanted`, oldest voice first, cut so that no listener has more than `cap`. `before` is what each has now.

    A route that comes out as it was before is the same object. `size` is above every slot.
    """
    listeners = np.concatenate([route.listeners for route in wanted])
    loads = np.bincount(listeners, minlength=size)
    if loads.max() <= cap:
        return list(wanted)
    lengths = [len(route.listeners) for route in wanted]
    voices = np.arange(len(wanted))
    crowded = np.flatnonzero(loads[listeners] > cap)
    voice, listener = voices.repeat(lengths)[crowded], listeners[crowded]

    had_voice = voices.repeat([len(route.listeners) for route in before])
    heard = np.isin(voice * size + listener, had_voice * size + np.concatenate([route.listeners for route in before]))
    ranks = _RANKS[np.concatenate([route.reach.paths[route.rows] for route in wanted])[crowded]]
    offsets = np.concatenate([route.reach.offsets[route.rows] for route in wanted])[crowded]
    distances_m = np.linalg.norm(offsets, axis=1) * (ranks == IMPORTANCE.index(Path.SPATIAL))
    order = np.lexsort((np.where(heard, distances_m * KEEP_FACTOR - KEEP_MARGIN_M, distances_m), ranks, listener))
    places = np.arange(len(order)) - listener[order].searchsorted(listener[order])

    kept = np.ones(len(listeners), bool)
    kept[crowded[order[places >= cap]]] = False
    masks = np.split(kept, np.cumsum(lengths[:-1], dtype=np.intp))
    return [narrow(route, mask, old) for route, mask, old in zip(wanted, masks, before, strict=True)]


def narrow(route: Route, kept: Mask, old: Route) -> Route:
    """`route` with only the rows that are `kept`: as `old` itself, if that is the same."""
    if kept.all():
        return route
    if old.reach is route.reach and old.listeners.tobytes() == route.listeners[kept].tobytes():
        return old
    return route.keep(kept)
