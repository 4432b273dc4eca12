"""Checks on what a game passes to `VoiceServer`, beyond those that the router makes."""

import math
from typing import Any

from engine_voip.base.errors import InputError
from engine_voip.base.players import PlayerId, check_name
from engine_voip.base.targets import Target, TargetKind
from engine_voip.routing.members import GameState

_GAME_FIELDS = ("name", "yaw", *GameState.__annotations__)


def check_message(data: object) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InputError(f"a voice message is bytes, not {type(data).__name__}")
    return bytes(data)


def check_fields(state: GameState) -> None:
    for name in state.keys() - _GAME_FIELDS:
        raise InputError(f"a player has no {name!r}: use {', '.join(_GAME_FIELDS)}")


def check_yaw(yaw: Any) -> float | None:
    try:
        if yaw is None or math.isfinite(yaw):
            return None if yaw is None else float(yaw)
    except (TypeError, OverflowError):
        pass
    raise InputError(f"a yaw is a finite number of degrees, not {yaw!r}")


def read_target(text: str, listener: PlayerId) -> Target:
    """The target that someone typed to `explain`. A direct one is taken to be addressed to `listener`."""
    kind, _, channel = check_name(text, "target").strip().lower().partition(" ")
    if kind == TargetKind.RADIO:
        return Target.radio(channel)
    if channel or kind not in tuple(TargetKind):
        raise InputError(f"{text!r} is no target: use spatial, team, radio NAME, direct, all or global")
    return Target.direct(listener) if kind == TargetKind.DIRECT else Target(TargetKind(kind))
