"""The router: keeps each talker's route until something changes, and then finds many at once."""

import inspect
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from engine_voip.base.errors import InputError
from engine_voip.base.players import PlayerId
from engine_voip.base.targets import Path, Range, Target
from engine_voip.routing import rules
from engine_voip.routing.cap import apply_cap, narrow
from engine_voip.routing.members import Member
from engine_voip.routing.reach import NOBODY, PATHS, Route, Voice, find_routes, pair_up
from engine_voip.routing.settings import RoutingSettings
from engine_voip.routing.world import World

log = logging.getLogger(__name__)

GameRule = Callable[[Member, Member, Path], object]
"""`rule(speaker, listener, path)` is asked for each packet about each pair that the other rules let through."""

HOLD_S = 0.6
"""A talker whose last packet was lost keeps their place under the cap for this long. A classic packet is 0.24 s."""

_SINGLES_PER_BATCH = 16
"""Finding one route alone costs about as much as this many in a batch."""

SPATIAL = Target()

_PUT_OFF = (Awaitable, Iterator, AsyncIterator)
"""Answers that are true whatever they would come to, and so would let everyone hear."""


@dataclass(eq=False, slots=True)
class _Talk:
    """A voice that is going on, and its route at each stage."""

    voice: Voice
    until: float
    found: Route
    permitted: Route
    """After the game's rule."""
    route: Route
    """After the cap."""
    fresh: bool = False


class Router(World):
    """Call `route` for each packet. Any change to the world applies to the next call."""

    def __init__(self, settings: RoutingSettings | None = None, rule: GameRule | None = None) -> None:
        super().__init__(settings or RoutingSettings())
        self.gather_moves_s = 0.0
        """Above zero, a move may wait this long for others. For moves that trickle in between packets."""
        self._settle_at = -math.inf
        self._talks: dict[Member, _Talk] = {}
        self._fresh: list[_Talk] = []
        self._fresh_anywhere: list[_Talk] = []
        """Fresh routes that no move can alter."""
        self._asked = self._asked_before = 0
        """Packets since the last change, and between the last two."""
        self._review_at = math.inf
        self._capping = False
        self.rule = rule

    @property
    def rule(self) -> GameRule | None:
        """The game's own rule. It runs last and can only deny. One that raises denies, and is logged once."""
        return self._rule

    @rule.setter
    def rule(self, rule: GameRule | None) -> None:
        if inspect.iscoroutinefunction(rule) or inspect.isgeneratorfunction(rule) or inspect.isasyncgenfunction(rule):
            raise InputError(f"a rule must answer at once, so it cannot be async or a generator: {rule!r}")
        if rule is not None:
            try:
                inspect.signature(rule).bind(None, None, None)
            except TypeError:
                raise InputError(f"a rule is a function of (speaker, listener, path), which {rule!r} is not") from None
        self._rule, self._rule_failed = rule, False
        self.changed()

    def route(self, speaker: Member, target: Target, loudness: Range, now: float) -> Route:
        """Who gets the packet that `speaker` has just sent. Quickest when `target` is the same object as last time."""
        if now >= self._review_at or now >= self.lapses_at:
            self.expire(now)
        talk = self._talks.get(speaker)
        if talk is None or talk.voice.target is not target or talk.voice.loudness is not loudness:
            talk = self._begin(Voice(speaker, target, loudness), now)
        talk.until = now + HOLD_S
        if self.table.moves and now >= self._settle_at and self._moves_matter(talk):
            self._settle(now)
        self._asked += 1
        if not talk.fresh:
            # Moves that are being gathered stay so, or each route that is found would make the others stale.
            if self._misfiled or now >= self._settle_at:
                self._settle(now)
            self._refresh(talk)
        elif self._rule and self._ask_rule(talk):
            self._share([talk])
        return talk.route

    def stop(self, speaker: Member) -> None:
        """`speaker` has finished, which frees their place under the cap."""
        if self._talks.pop(speaker, None) and self._capping:
            self._share([])

    def remove(self, player: PlayerId) -> None:
        self.stop(self.member(player))
        super().remove(player)

    def expire(self, now: float) -> None:
        """Forget stale positions, and talkers who have gone quiet. `route` does so too."""
        super().expire(now)
        if now >= self._review_at:
            for speaker in [speaker for speaker, talk in self._talks.items() if talk.until <= now]:
                self.stop(speaker)
            self._fresh = [talk for talk in self._fresh if self._is_current(talk)]
            self._fresh_anywhere = [talk for talk in self._fresh_anywhere if self._is_current(talk)]
            self._review_at = now + HOLD_S / 4 if self._talks else math.inf

    def changed(self, *, only_places: bool = False, rooms: Sequence[str] = ()) -> None:
        for talks in (self._fresh,) if only_places else (self._fresh, self._fresh_anywhere):
            for talk in talks:
                talk.fresh = bool(rooms) and talk.voice.speaker.room not in rooms and not talk.voice.leaves_room
            kept = [talk for talk in talks if talk.fresh]
            if len(kept) < len(talks):
                talks[:] = kept
                self._asked_before, self._asked = self._asked or self._asked_before, 0

    def explain(
        self, speaker: Member, listener: Member, now: float, target: Target = SPATIAL, loudness: Range = Range.NORMAL
    ) -> str:
        """Say why `listener` would or would not get a packet that `speaker` sent now."""
        self.expire(now)
        self.settle()
        voice = Voice(speaker, target, loudness)
        pair = pair_up(self, [voice], np.array([0]), np.array([listener.slot]))
        path, why = self._judge(voice, listener, pair)
        if path and self._rule and not self._rule_allows(speaker, listener, path):
            path, why = None, "the game's own rule forbids it"
        if path and self._crowded_out(voice, listener):
            path, why = None, f"{{listener}} already hears {self.settings.max_voices} voices that come first"
        facts = {"kind": target.kind, "channel": repr(target.channel), "distance_m": pair.distance_m[0]}
        why = why.format(speaker=speaker, listener=listener, range_m=pair.range_m[0], **facts)
        return f"{listener} hears {speaker} ({path}): {why}." if path else f"{listener} does not hear {speaker}: {why}."

    def _judge(self, voice: Voice, listener: Member, pair: rules.Pairs) -> tuple[Path | None, str]:
        speaker, target, _ = voice
        if refusal := rules.refusal(self, speaker, target):
            return None, refusal.words
        for rule in rules.ALWAYS:
            if rule.denies(pair)[0]:
                return None, rule.words
        addressing = rules.ADDRESSING[target.kind]
        if listener.slot in rules.audience(self, speaker, target):
            return addressing.path, addressing.inside
        if not rules.overheard(self, target.kind):
            return None, addressing.outside
        for rule in rules.EARSHOT:
            if rule.denies(pair)[0]:
                return None, rule.words
        if not pair.has_depth[0]:
            return Path.SPATIAL, "everyone in a flat room hears everyone else"
        return Path.SPATIAL, rules.RANGE.words if pair.range_m[0] < math.inf else "distance is no limit on this server"

    def _crowded_out(self, voice: Voice, listener: Member) -> bool:
        cap = self.settings.max_voices
        if not cap or len(self._talks) < cap:
            return False
        talks = dict(self._talks)
        talk = talks.get(voice.speaker)
        trial = talks[voice.speaker] = _Talk(voice, 0.0, NOBODY, NOBODY, talk.route if talk else NOBODY)
        routes = find_routes(self, [talk.voice for talk in talks.values()])
        wanted = [narrow(route, self._rule_mask(route), route) for route in routes] if self._rule else routes
        capped = apply_cap(wanted, [talk.route for talk in talks.values()], cap, len(self.table))
        return listener.slot not in capped[list(talks.values()).index(trial)].listeners

    def _is_current(self, talk: _Talk) -> bool:
        return self._talks.get(talk.voice.speaker) is talk

    def _begin(self, voice: Voice, now: float) -> _Talk:
        old = self._talks.get(voice.speaker)
        if old and old.voice == voice:
            old.voice = voice
            return old
        talk = self._talks[voice.speaker] = _Talk(voice, now, NOBODY, NOBODY, old.route if old else NOBODY)
        self._review_at = min(self._review_at, now + HOLD_S)
        return talk

    def _settle(self, now: float) -> None:
        self._settle_at = now + self.gather_moves_s if self.gather_moves_s else -math.inf
        self.settle()

    def _refresh(self, talk: _Talk) -> None:
        # A batch pays only if enough of its routes get used before the next change. The cap compares all of them.
        batch = self._capping or max(self._asked, self._asked_before) * _SINGLES_PER_BATCH >= len(self._talks)
        talks = [other for other in self._talks.values() if not other.fresh] if batch else [talk]
        for other, found in zip(talks, find_routes(self, [other.voice for other in talks]), strict=True):
            other.found = other.permitted = found
            other.fresh = True
            (self._fresh if self._moves_matter(other) else self._fresh_anywhere).append(other)
            if self._rule:
                self._ask_rule(other)
        self._share(talks)
        if self._capping and not batch:
            self._refresh(talk)

    def _moves_matter(self, talk: _Talk) -> bool:
        return talk.voice.carries and not self.table.flat[talk.voice.speaker.slot]

    def _share(self, changed: list[_Talk]) -> None:
        """Turn what is permitted into routes: for all talkers if the cap is in play, and otherwise for `changed`."""
        cap = self.settings.max_voices
        if not self._capping and not 0 < cap < len(self._talks):
            for talk in changed:
                talk.route = talk.permitted
            return
        talks = list(self._talks.values())
        wanted = routes = [talk.permitted for talk in talks]
        if 0 < cap < len(talks):
            routes = apply_cap(wanted, [talk.route for talk in talks], cap, len(self.table))
        self._capping = False
        for talk, route in zip(talks, routes, strict=True):
            talk.route = route
            self._capping |= route is not talk.permitted

    def _ask_rule(self, talk: _Talk) -> bool:
        """Apply the game's rule, which may read anything and so cannot be cached. Return whether the answer changed."""
        old, talk.permitted = talk.permitted, narrow(talk.found, self._rule_mask(talk.found), talk.permitted)
        return talk.permitted is not old

    def _rule_mask(self, route: Route) -> rules.Mask:
        reach, members = route.reach, self.by_slot
        rows = zip(
            *(column[route.rows].tolist() for column in (reach.speakers, reach.listeners, reach.paths)), strict=True
        )
        return np.array([self._rule_allows(members[s], members[to], PATHS[path]) for s, to, path in rows], bool)

    def _rule_allows(self, speaker: Member, listener: Member, path: Path) -> bool:
        try:
            answer = self._rule is None or self._rule(speaker, listener, path)
            if type(answer) is not bool and isinstance(answer, _PUT_OFF):
                if isinstance(answer, Coroutine):
                    answer.close()
                raise TypeError(f"a rule must answer at once, and this one returned {answer!r}")
            return bool(answer)
        except Exception:
            if not self._rule_failed:
                self._rule_failed = True
                log.exception("The game's voice rule raised. Pairs for which it raises hear nothing.")
            return False
