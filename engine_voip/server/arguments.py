"""Checks on what a game passes to `VoiceServer`, beyond those that the router makes."""

from engine_voip.base.errors import InputError
from engine_voip.base.players import PlayerId, check_name
from engine_voip.base.targets import Target, TargetKind
from engine_voip.routing.members import GameState

_GAME_FIELDS = ("name", "yaw", *GameState.__annotations__)


def check_fields(state: GameState) -> None:
    for name in state.keys() - _GAME_FIELDS:
        raise InputError(f"a player has no {name!r}: use {', '.join(_GAME_FIELDS)}")


def read_target(text: str, listener: PlayerId) -> Target:
    """The target that someone typed to `explain`. A direct one is taken to be addressed to `listener`."""
    kind, _, channel = check_name(text, "target").strip().lower().partition(" ")
    if kind == TargetKind.RADIO:
        return Target.radio(channel)
    if channel or kind not in tuple(TargetKind):
        raise InputError(f"{text!r} is no target: use spatial, team, radio NAME, direct, all or global")
    return Target.direct(listener) if kind == TargetKind.DIRECT else Target(TargetKind(kind))
