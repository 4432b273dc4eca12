"""Encoded speech as it travels from a transmitter to a playout buffer."""

from enum import IntEnum
from typing import NamedTuple

MAX_FRAMES = 12
"""Frames in a packet, repeated ones included."""


class Codec(IntEnum):
    SPEEX = 0
    OPUS = 1


class Packet(NamedTuple):
    """Consecutive frames of one talk spurt, all of one length in time.

    `generation` (8 bits) names the spurt, and `sequence` (16 bits) numbers `frames[0]` within it; both wrap. The
    first `redundant` frames were sent before. `last` ends the spurt, and only then may there be no new frame.
    """

    codec: Codec
    generation: int
    sequence: int
    frames: tuple[bytes, ...]
    redundant: int = 0
    last: bool = False
