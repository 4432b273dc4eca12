"""Turns a typed target, such as `radio ops` or `crosshair`, into the `Target` that it means now."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from engine_voip.base.errors import InputError
from engine_voip.base.players import Player, PlayerId
from engine_voip.base.targets import MAX_DIRECT, Target, TargetKind

NOBODY = Target.direct()
_PLAIN = (TargetKind.SPATIAL, TargetKind.TEAM, TargetKind.ALL, TargetKind.GLOBAL)


class Picks(NamedTuple):
    """A direct target that still has to be looked up."""

    numbers: frozenset[int]
    crosshair: bool
    attacker: bool

    def resolve(
        self, players: Mapping[PlayerId, Player], crosshair: PlayerId | None, attacker: PlayerId | None
    ) -> Target:
        chosen = {p.player for p in players.values() if p.number in self.numbers} if self.numbers else set()
        wanted = ((self.crosshair, crosshair), (self.attacker, attacker))
        return Target.direct(*chosen.union(player for on, player in wanted if on and player is not None))


@lru_cache(maxsize=64)
def parse_target(text: str) -> Target | Picks:
    """Read a value of the `target` setting."""
    words = text.lower().replace(",", " ").split()
    if words in ([], ["none"]):
        return NOBODY
    if words[0] == TargetKind.RADIO:
        return Target.radio(text.strip()[len(TargetKind.RADIO) :])
    if len(words) == 1 and words[0] in _PLAIN:
        return Target(TargetKind(words[0]))
    numbers = [word for word in words if word not in ("crosshair", "attacker")]
    if len(words) > MAX_DIRECT or not all(word.isdecimal() and len(word) < 10 for word in numbers):
        raise InputError(
            f"{text!r} is no target: use one of spatial, team, all, global, radio NAME and none,"
            f" or a list of up to {MAX_DIRECT} player numbers, crosshair and attacker"
        )
    return Picks(frozenset(map(int, numbers)), "crosshair" in words, "attacker" in words)
