"""Chooses how to bring a voice's delay to its target: by skipping or repeating a few milliseconds, or not at all."""

from typing import NamedTuple

MIN_PERIOD_MS = 2.5
MAX_PERIOD_MS = 15.0

_BLOCK_MS = 10.0
_HYSTERESIS_MS = 2.0
_URGENT_MS = 30.0
_SPEECH_SPEED = 0.25
_PAUSE_SPEED_UP = 1.0
_PAUSE_SLOW_DOWN = 0.5
_SEAMLESS = 0.9
_ANY = -1.0


class Splice(NamedTuple):
    """Jump by `least_ms` to `most_ms`, forwards if positive, to where the wave is at least `likeness` the same.

    `speed` is the most by which splices of this kind may change the tempo.
    """

    least_ms: float
    most_ms: float
    likeness: float
    speed: float


def error_ms(slack_ms: float, spare_ms: float) -> float:
    """How much sooner the voice should play; negative for later.

    `slack_ms` is by how much frames are decoded later than the target asks. Frames are decoded once a block, so it
    moves in whole blocks. `spare_ms` is the part of a block that earlier splices left over: delay that buys nothing.
    """
    if slack_ms < 0:
        return slack_ms // _BLOCK_MS * _BLOCK_MS + spare_ms
    return max(0.0, (slack_ms - _HYSTERESIS_MS) // _BLOCK_MS) * _BLOCK_MS + spare_ms


def choose(error_ms: float, quiet: bool) -> Splice | None:
    """The splice that reduces `error_ms`. A pause can be cut anywhere, and speech only by whole pitch periods."""
    if quiet:
        jump_ms = max(-_BLOCK_MS, min(error_ms, _BLOCK_MS))
        return Splice(jump_ms, jump_ms, _ANY, _PAUSE_SPEED_UP if jump_ms > 0 else _PAUSE_SLOW_DOWN)
    if error_ms < 0:
        return Splice(-MAX_PERIOD_MS, -MIN_PERIOD_MS, _ANY if error_ms < -_BLOCK_MS else _SEAMLESS, _SPEECH_SPEED)
    if error_ms < _BLOCK_MS:
        return None
    likeness = _ANY if error_ms >= _URGENT_MS else _SEAMLESS
    return Splice(MIN_PERIOD_MS, min(error_ms, MAX_PERIOD_MS), likeness, _SPEECH_SPEED)
