"""The rules of who hears whom, each written once, with the words that explain it.

A listener gets a voice if the speaker may speak (`refusal`), the listener is either addressed by the target
(`audience`) or overhears it (`EARSHOT`), and nothing in `ALWAYS` stands between them. The rules for pairs work on
whole arrays: the router gives them every candidate at once, and `explain` gives them one.
"""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine_voip.base.targets import Path, Target, TargetKind
from engine_voip.routing.grid import Floats, Slots
from engine_voip.routing.members import Member
from engine_voip.routing.world import World

Mask = NDArray[np.bool_]


class Refusal(NamedTuple):
    """Why nobody hears a speaker. `words` holds `{speaker}`, `{kind}` and `{channel}`."""

    code: str
    words: str


_DISABLED = Refusal("disabled", "voice is switched off on this server")
_NOT_CONNECTED = Refusal("not_connected", "{speaker} is not connected to voice")
_AWAITED = Refusal("awaited", "the game has not told the relay of {speaker} yet")
_SILENCED = Refusal("silenced", "{speaker} is muted by an admin")
_SELF_MUTED = Refusal("self_muted", "{speaker} has chosen to be muted")
_FORBIDDEN = Refusal("forbidden", "{speaker} has no permission for the {kind} target")
_NO_TEAM = Refusal("no_team", "{speaker} has no team")
_OFF_CHANNEL = Refusal("off_channel", "{speaker} is not on the radio channel {channel}")


def permissions(world: World, member: Member) -> frozenset[str]:
    if member.allow or member.deny:
        return (world.settings.allowed | member.allow) - member.deny
    return world.settings.allowed


def on_channel(world: World, member: Member, channel: str) -> bool:
    """A channel that the game gives out is private. Any other is open to those who may use the radio."""
    if world.on_channel[channel]:
        return channel in member.channels
    return channel in member.tuned and TargetKind.RADIO in permissions(world, member)


def refusal(world: World, speaker: Member, target: Target) -> Refusal | None:
    """What keeps `speaker` from using `target` at all."""
    if not world.settings.enabled:
        return _DISABLED
    if not speaker.connected:
        return _NOT_CONNECTED
    if speaker.awaited:
        return _AWAITED
    if speaker.silenced:
        return _SILENCED
    if speaker.muted:
        return _SELF_MUTED
    if target.kind not in permissions(world, speaker):
        return _FORBIDDEN
    if target.kind is TargetKind.TEAM and speaker.team is None:
        return _NO_TEAM
    if target.kind is TargetKind.RADIO and not on_channel(world, speaker, target.channel):
        return _OFF_CHANNEL
    return None


def audience(world: World, speaker: Member, target: Target) -> Collection[int]:
    """The slots that `target` addresses, wherever they stand."""
    kind = target.kind
    if kind is TargetKind.SPATIAL:
        return world.in_group[speaker.group]
    if kind is TargetKind.TEAM:
        return world.in_team[speaker.room, speaker.team]
    if kind is TargetKind.RADIO:
        slots = world.on_channel[target.channel] or world.tuned_to[target.channel]
        return [slot for slot in slots if on_channel(world, world.by_slot[slot], target.channel)]
    if kind is TargetKind.DIRECT:
        return [world.members[player].slot for player in target.players if player in world.members]
    return world.in_room[speaker.room] if kind is TargetKind.ALL else world.by_slot.keys()


class Addressing(NamedTuple):
    """How a target's `audience` hears it, and the words for being in it and out of it."""

    path: Path
    inside: str
    outside: str


ADDRESSING = {
    TargetKind.SPATIAL: Addressing(Path.GROUP, "they are in the same group", "they share no group"),
    TargetKind.TEAM: Addressing(Path.TEAM, "they are teammates", "{listener} is not on {speaker}'s team in this room"),
    TargetKind.RADIO: Addressing(
        Path.RADIO, "both are on the radio channel {channel}", "{listener} is not on the radio channel {channel}"
    ),
    TargetKind.DIRECT: Addressing(
        Path.DIRECT, "{speaker} whispers to {listener}", "{speaker}'s whisper is not addressed to {listener}"
    ),
    TargetKind.ALL: Addressing(Path.ALL, "{speaker} speaks to the whole room", "they are in different rooms"),
    TargetKind.GLOBAL: Addressing(Path.GLOBAL, "{speaker} speaks to every room", "{listener} is not on the server"),
}


def overheard(world: World, kind: TargetKind) -> bool:
    """Whether those in earshot hear this target without being addressed."""
    return kind is TargetKind.SPATIAL or (kind is TargetKind.RADIO and world.settings.radio_bystanders)


class Pairs:
    """Speakers beside listeners, as slots. `voice` says which entry of the other arguments each pair belongs to."""

    def __init__(
        self, world: World, voice: Slots, listener: Slots, speakers: Slots, ranges_m: Floats, to_all: Mask
    ) -> None:
        self.world, self.table = world, world.table
        self.voice, self.listener, self.speaker = voice, listener, speakers[voice]
        self._voices = speakers, ranges_m, to_all

    def keep(self, which: Mask) -> "Pairs":
        rows = which.nonzero()[0]
        return Pairs(self.world, self.voice[rows], self.listener[rows], *self._voices)

    def differ(self, column: NDArray[np.int64]) -> Mask:
        differs: Mask = column[self.speaker] != column[self.listener]
        return differs

    def either(self, column: Mask) -> Mask:
        return column[self.speaker] | column[self.listener]

    def only_speaker(self, column: Mask) -> Mask:
        return column[self.speaker] > column[self.listener]

    @property
    def range_m(self) -> Floats:
        return self._voices[1][self.voice]

    @property
    def is_global(self) -> Mask:
        return self._voices[2][self.voice]

    @cached_property
    def has_depth(self) -> Mask:
        """Whether positions matter: the speaker's room is not flat."""
        return ~self.table.flat[self.speaker]

    @cached_property
    def offset(self) -> Floats:
        """From the listener to the speaker."""
        return self.table.point.take(self.speaker, 0) - self.table.point.take(self.listener, 0)

    @property
    def distance_m(self) -> Floats:
        distances: Floats = np.sqrt(np.square(self.offset) @ _ONES)
        return distances

    @property
    def ignored(self) -> Mask:
        world, size = self.world, len(self.table)
        speakers = self._voices[0].tolist() if world.ignorers.codes else ()
        ignores = [slot * size + by for slot in speakers for by in world.ignorers[world.by_slot[slot].key]]
        return np.isin(self.speaker * size + self.listener, ignores) if ignores else np.zeros(len(self.voice), bool)


_ONES = np.ones(3)


class Rule(NamedTuple):
    """`words` say why a pair that the rule `denies` does not hear."""

    words: str
    denies: Callable[[Pairs], Mask]


RANGE = Rule(
    "they are {distance_m:.1f} m apart, and {speaker}'s voice carries {range_m:g} m",
    lambda p: p.has_depth & (p.distance_m > p.range_m),
)

EARSHOT = (
    Rule("they are in different rooms", lambda p: p.differ(p.table.room)),
    Rule("{speaker}'s position is unknown or stale", lambda p: p.has_depth > p.table.located[p.speaker]),
    Rule("{listener}'s position is unknown or stale", lambda p: p.has_depth > p.table.located[p.listener]),
    RANGE,
    Rule("the wall of a soundproof zone is between them", lambda p: p.has_depth & p.differ(p.table.enclosure)),
    Rule("{speaker}'s group is not heard outside", lambda p: p.table.inward[p.speaker] & p.differ(p.table.group)),
    Rule("{speaker} is a spectator, heard nearby only by spectators", lambda p: p.only_speaker(p.table.spectator)),
)

ALWAYS = (
    Rule("nobody is sent their own voice", lambda p: p.speaker == p.listener),
    Rule("{listener} is not connected to voice", lambda p: ~p.table.connected[p.listener]),
    Rule("the game has not told the relay of {listener} yet", lambda p: p.table.awaited[p.listener]),
    Rule("{listener} has chosen to hear nobody", lambda p: p.table.deaf[p.listener]),
    Rule("{listener} ignores {speaker}", lambda p: p.ignored),
    Rule("a guest has voice only in the lobby", lambda p: p.either(p.table.guest) & p.either(~p.table.in_lobby)),
    Rule(
        "an isolated group keeps them apart",
        lambda p: p.either(p.table.isolated) & p.differ(p.table.group) & ~p.is_global,
    ),
    Rule(
        "{speaker} is dead and {listener} is alive",
        lambda p: p.only_speaker(p.table.dead) & (not p.world.settings.hear_the_dead),
    ),
)


def passing(pairs: Pairs, rules: Collection[Rule]) -> Mask:
    """Which of `pairs` no rule denies."""
    denied = np.zeros(len(pairs.voice), bool)
    for rule in rules:
        denied |= rule.denies(pairs)
    return ~denied
