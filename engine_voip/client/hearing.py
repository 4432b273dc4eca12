"""The voices that this player hears: one playout buffer and one mixer stream each."""

import heapq
import itertools
import random
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from engine_voip.audio import Block
from engine_voip.audio.playout import Playout
from engine_voip.base.players import Player, PlayerId
from engine_voip.base.targets import Placement
from engine_voip.client import meter
from engine_voip.client.commands import Choices
from engine_voip.client.state import Audio, Event, Speaker, StartedTalking, StoppedTalking
from engine_voip.protocol.voice import Delivery

if TYPE_CHECKING:
    from engine_voip.audio.mixer import Mixer

MAX_VOICES = 64
"""Voices at once. As many are remembered while silent, with what was learnt of their network and their level."""

_MAX_WAITING = 256
_INTRODUCTION_S = 0.5
_MAX_GENERATIONS = 8


@dataclass(slots=True)
class _Heard:
    who: Player
    stream: int
    playout: Playout = field(default_factory=Playout)
    placements: dict[int, Placement] = field(default_factory=dict)
    """By generation: the buffered end of a whisper must not sound like the shout that follows it."""
    placement: Placement | None = None
    """How the voice is playing now; None while it is silent."""
    block: Block | None = None


class Hearing:
    def __init__(self, choices: Choices) -> None:
        self.events: list[Event] = []
        self.mixer: Mixer | None = None
        self.muffle: Mapping[PlayerId, float] = {}
        self._choices = choices
        self._dropped: Counter[str] = Counter()
        self._roster: Mapping[int, Player] = {}
        self._known: dict[int, _Heard] = {}  # By handle, the longest silent first.
        self._active: dict[int, _Heard] = {}
        self._order = itertools.count(1)
        self._strangers: deque[tuple[float, Delivery]] = deque(maxlen=_MAX_WAITING)
        self._delayed: list[tuple[float, int, Delivery]] = []
        self._random = random.Random(0)

    @property
    def active(self) -> int:
        """How many voices are buffered or playing."""
        return len(self._active) or min(len(self._delayed), 1)

    @property
    def dropped(self) -> Counter[str]:
        return sum((heard.playout.dropped for heard in self._known.values() if heard.playout.dropped), self._dropped)

    def choose(self, choices: Choices) -> None:
        self._choices = choices
        for handle in [handle for handle, heard in self._known.items() if not self._wanted(heard.who)]:
            self._forget(handle)

    def meet(self, roster: Mapping[int, Player], now: float) -> None:
        """Follow a change of the roster, and play what came ahead of its speaker's introduction."""
        self._roster = roster
        for handle, heard in list(self._known.items()):
            if handle in roster and roster[handle].player == heard.who.player:
                heard.who = roster[handle]
            else:
                self._forget(handle)
        waiting, self._strangers = self._strangers, deque(maxlen=_MAX_WAITING)
        for at, delivery in waiting:
            if now - at < _INTRODUCTION_S:
                self._push(delivery, at)

    def receive(self, delivery: Delivery, now: float) -> None:
        settings = self._choices.settings
        if settings.simulate_loss and self._random.random() * 100 < settings.simulate_loss:
            return
        if settings.simulate_jitter_ms:
            due = now + self._random.random() * settings.simulate_jitter_ms / 1000
            heapq.heappush(self._delayed, (due, next(self._order), delivery))
        else:
            self._push(delivery, now)

    def pull(self, now: float) -> None:
        """Give the mixer the next block of each voice."""
        while self._delayed and self._delayed[0][0] <= now:
            due, _, delivery = heapq.heappop(self._delayed)
            self._push(delivery, due)
        mixer, volumes, muffle = self.mixer, self._choices.volumes, self.muffle
        for handle, heard in list(self._active.items()):
            playout, player = heard.playout, heard.who.player
            block = heard.block = playout.pull(now)
            if block is None:
                if playout.idle:
                    self._fall_silent(handle)
                continue
            if heard.placement is None:
                self.events.append(StartedTalking(player))
            placement = heard.placement = heard.placements.get(playout.generation) or heard.placement or Placement()
            if mixer:
                mixer.place(heard.stream, placement, volumes.get(player, 1.0), muffle.get(player, 0.0))
                mixer.feed(heard.stream, block)
            if self._choices.settings.decoded_audio:
                self.events.append(Audio(player, block.tobytes()))

    def speakers(self) -> tuple[Speaker, ...]:
        return tuple(_describe(heard, heard.placement) for heard in self._active.values() if heard.placement)

    def reports(self, now: float) -> list[tuple[int, int, bool]]:
        """Handle, percent lost and congestion, for each voice that suffers."""
        reports = ((handle, *heard.playout.report(now)) for handle, heard in self._active.items())
        return [(handle, round(loss * 100), slow) for handle, loss, slow in reports if loss > 0.005 or slow]

    def _wanted(self, who: Player) -> bool:
        settings = self._choices.settings
        return not (settings.deafened or settings.mute_all or who.player in self._choices.ignored)

    def _push(self, delivery: Delivery, now: float) -> None:
        handle, placement, packet = delivery
        heard = self._active.get(handle) or self._wake(delivery, now)
        if heard:
            placements = heard.placements
            placements[packet.generation] = placement
            if len(placements) > _MAX_GENERATIONS:
                del placements[next(iter(placements))]
            heard.playout.push(packet, now)

    def _wake(self, delivery: Delivery, now: float) -> _Heard | None:
        handle = delivery.handle
        who = self._roster.get(handle)
        if who is None:
            self._strangers.append((now, delivery))
            return None
        if not self._wanted(who):
            return None  # It was on its way when the server learnt that it is unwanted.
        if len(self._active) >= MAX_VOICES:
            self._dropped["too_many_voices"] += 1
            return None
        if handle not in self._known and len(self._known) >= MAX_VOICES:
            self._forget(next(known for known in self._known if known not in self._active))
        heard = self._known.pop(handle, None) or _Heard(who, next(self._order))
        self._known[handle] = self._active[handle] = heard
        return heard

    def _fall_silent(self, handle: int) -> None:
        heard = self._active.pop(handle, None)
        if heard and heard.placement:
            heard.placement = None
            self.events.append(StoppedTalking(heard.who.player))

    def _forget(self, handle: int) -> None:
        self._fall_silent(handle)
        heard = self._known.pop(handle)
        self._dropped += heard.playout.dropped
        if self.mixer:
            self.mixer.release(heard.stream)


def _describe(heard: _Heard, placement: Placement) -> Speaker:
    playout = heard.playout
    return Speaker(
        heard.who.player,
        heard.who.name,
        meter.level(heard.block),
        placement.path,
        placement.offset,
        playout.delay_ms,
        playout.jitter_ms,
        playout.loss,
        playout.repaired,
        playout.concealed,
    )
