"""Judges frames by the plain, pair-by-pair statement of the rules, which shares no logic with the router."""

from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import product

from engine_voip.base.players import Player, PlayerId
from engine_voip.base.targets import Range, Target
from engine_voip.protocol.voice import Delivery, read_aim, read_packet
from tests.support.hearing import Facts, Person

SETTLE_S = 10.0
"""A player must hear and be heard, and their wishes must hold, once their link has been clean for this long."""
PATIENCE_S = 4.0
"""A packet that has not arrived after this long never will."""
MAX_EXAMPLES = 10

_OPUS_60_MS = bytes([0x58, 0])
FRAME_S = 0.06

Way = tuple[str, bool]


@dataclass(eq=False, slots=True)
class Utterance:
    """The frames that one packet brought for the first time. Each holds the utterance's number."""

    speaker: PlayerId
    target: Target
    loudness: Range
    said_at: float
    allowed_first: dict[PlayerId, set[Way]] | None = None
    """Who could hear the speaker when these frames first reached the relay, even as a later packet's repeats."""
    allowed: dict[PlayerId, set[Way]] = field(default_factory=dict)
    """Who could when their own packet reached it."""
    owed: set[PlayerId] | None = None
    heard: set[PlayerId] = field(default_factory=set)


class Judge:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.calm_at: dict[PlayerId, float] = {}
        self.former: dict[PlayerId, dict[str, object]] = {}
        """What a player's new wish replaces. Either may hold while the wish is on its way."""
        self.counts: Counter[str] = Counter()
        self.examples: list[str] = []
        self._said: dict[int, Utterance] = {}
        self._open: deque[int] = deque()

    def disturb(self, player: PlayerId, until: float) -> None:
        self.calm_at[player] = max(self.calm_at.get(player, 0.0), until + SETTLE_S)

    def say(self, speaker: PlayerId, target: Target, loudness: Range, now: float) -> bytes:
        """A well-formed Opus frame that can be recognised wherever it turns up."""
        self.counts["said"] += 1
        number = self.counts["said"]
        self._said[number] = Utterance(speaker, target, loudness, now)
        self._open.append(number)
        return _OPUS_60_MS + number.to_bytes(4)

    def reaches_relay(self, record: bytes, now: float) -> None:
        frames = read_packet(record, read_aim(record)[1])[0].frames
        if not (said := self._find(frames[-1])):
            return
        speakers = self._versions(self.facts.people[said.speaker])
        owed, way = set(), self.facts.way
        for player, person in self.facts.people.items():
            if len(speakers) == 1 and player not in self.former:
                if one := way(speakers[0], person, said.target, said.loudness, now):
                    said.allowed[player] = {one}
                    owed.add(player)
            elif player != said.speaker:
                ways = {
                    way(*pair, said.target, said.loudness, now) for pair in product(speakers, self._versions(person))
                }
                if any(ways):
                    said.allowed[player] = ways - {None}
                if all(ways):
                    owed.add(player)
        said.owed = owed
        for earlier in filter(None, map(self._find, set(frames))):
            if earlier.allowed_first is None:
                earlier.allowed_first = said.allowed

    def reaches_listener(self, listener: PlayerId, delivery: Delivery, shown_as: Player | None) -> None:
        frames = delivery.packet.frames
        if not frames:
            return
        self.counts["delivered"] += 1
        said = self._find(frames[-1])
        if not said:
            self.counts["too late to judge"] += 1
            return
        way = delivery.placement.path, delivery.placement.offset is not None
        repeats = filter(None, map(self._find, set(frames)))
        if way not in said.allowed.get(listener, ()):
            self.fail("forbidden", f"{listener!r} got, by {way}, {said}")
        elif any(listener not in (earlier.allowed_first or ()) for earlier in repeats):
            self.fail("forbidden", f"{listener!r} got an earlier frame that was not theirs with {said}")
        elif shown_as and shown_as.player != said.speaker:
            self.fail("forbidden", f"{listener!r} takes {said.speaker!r} for {shown_as.player!r}")
        elif shown_as:  # A client plays nobody whom it does not know.
            said.heard.add(listener)

    def review(self, now: float) -> None:
        """Close the cases whose time is up."""
        while self._open and self._said[self._open[0]].said_at + PATIENCE_S < now:
            said = self._said.pop(self._open.popleft())
            if not self._was_calm(said.speaker, said):
                continue
            if said.owed is None:
                self.fail("missing", f"the relay never got {said}")
            for listener in said.owed or ():
                if self._was_calm(listener, said):
                    self.counts["owed"] += 1
                    if listener not in said.heard:
                        self.fail("missing", f"{listener!r} never got {said}")
        for player in [player for player in self.former if self.calm_at[player] <= now]:
            del self.former[player]

    def forget(self, player: PlayerId) -> None:
        del self.facts.people[player], self.calm_at[player]
        self.former.pop(player, None)

    def fail(self, kind: str, example: str) -> None:
        self.counts[kind] += 1
        if len(self.examples) < MAX_EXAMPLES:
            self.examples.append(f"{kind}: {example:.300}")

    def _find(self, frame: bytes) -> Utterance | None:
        return self._said.get(int.from_bytes(frame[len(_OPUS_60_MS) :]))

    def _was_calm(self, player: PlayerId, said: Utterance) -> bool:
        return player in self.calm_at and self.calm_at[player] <= said.said_at

    def _versions(self, person: Person) -> list[Person]:
        former = self.former.get(person.player)
        return [person, Person(**vars(person) | former)] if former else [person]
