"""Loudness as a HUD shows it."""

import math

from engine_voip.audio import Block

_RANGE_DB = 60


def level(block: Block | None) -> float:
    """From 0 at -60 dB to 1 at full scale, in steps coarse enough that a quiet room causes no updates."""
    if block is None:
        return 0.0
    power = float(block.dot(block)) / len(block)
    return round(min(1 + 10 * math.log10(power) / _RANGE_DB, 1.0) * 50) / 50 if power > 1e-6 else 0.0
