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


def _check_target(target: Target) -> Target:
    """`Target`'s own constructor takes anything."""
    if target.kind == TargetKind.RADIO:
        proper = Target.radio(target.channel)
    elif target.kind == TargetKind.DIRECT:
        proper = Target.direct(*target.players)
    else:
        proper = Target(TargetKind(target.kind)) if target.kind in _PLAIN else NOBODY
    if proper != target:
        raise InputError(f"{target!r} is no target: use text such as 'team', Target.radio(name) or Target.direct(*ids)")
    return proper


class Aimer:
    """Looks up picks. A number stays with the player who held it first, and never passes to the slot's next holder.

    The crosshair and the attacker are fixed for a sentence, so that a whisper does not jump to whoever walks past.
    """

    def __init__(self) -> None:
        self._numbered: dict[int, PlayerId] = {}
        self._held: tuple[Picks, Target] | None = None

    def forget_numbers(self) -> None:
        """The player has typed a target afresh."""
        self._numbered.clear()
        self._held = None

    def misses(self, players: Mapping[PlayerId, Player]) -> bool:
        """Whether the last target was picks that name nobody who is here."""
        if not self._held:
            return False
        picks, target = self._held
        # A large server introduces only some players, so one whom the game points at need not be among `players`.
        gone = {self._numbered.get(number) for number in picks.numbers} - players.keys()
        return target.players <= gone

    def resolve(
        self,
        target: str | Target,
        players: Mapping[PlayerId, Player],
        crosshair: PlayerId | None,
        attacker: PlayerId | None,
        mid_sentence: bool,
    ) -> Target:
        if not isinstance(target, str | Target):
            raise InputError(f"a target is text, such as 'team', or a Target, not {target!r}")
        picks = parse_target(target) if isinstance(target, str) else _check_target(target)
        if isinstance(picks, Target):
            self._held = None
            return picks
        if not (mid_sentence and self._held and self._held[0] == picks and self._held[1].players):
            if missing := picks.numbers - self._numbered.keys():
                self._numbered.update((p.number, p.player) for p in players.values() if p.number in missing)
            chosen = [self._numbered.get(number) for number in picks.numbers]
            chosen += [crosshair] * picks.crosshair + [attacker] * picks.attacker
            self._held = picks, Target.direct(*(player for player in chosen if player is not None))
        return self._held[1]
