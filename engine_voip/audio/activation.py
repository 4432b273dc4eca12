"""Voice activation: sends while the player speaks, with a little from before and after."""

from collections import deque

from engine_voip.audio import BLOCK, Block

PRE_ROLL_BLOCKS = 15
HANG_BLOCKS = 40

_ONSET_BLOCKS = 3
_FLOOR_BLOCKS = 150
_ABOVE_FLOOR = 10.0  # In power: 10 dB.
_LEAST_POWER = 1e-7


class VoiceActivation:
    """Opens on a sound that is both like speech and well above the room's steady noise, which a fan never is."""

    def __init__(self) -> None:
        self._pre_roll: deque[Block] = deque(maxlen=PRE_ROLL_BLOCKS)
        self._powers: deque[float] = deque(maxlen=_FLOOR_BLOCKS)
        self._run = 0
        self._hang = 0

    def feed(self, block: Block, probability: float, threshold: float) -> list[Block]:
        """Return what to send now: nothing while closed, and on opening the blocks that led up to it."""
        power = float(block.dot(block)) / BLOCK
        self._powers.append(power)
        speech = probability >= threshold and power > max(min(self._powers) * _ABOVE_FLOOR, _LEAST_POWER)
        self._run = self._run + 1 if speech else 0
        self._pre_roll.append(block)
        if self._run >= _ONSET_BLOCKS:
            self._hang = HANG_BLOCKS
        elif self._hang:
            self._hang -= 1
        else:
            return []
        blocks = list(self._pre_roll)
        self._pre_roll.clear()
        return blocks

    def reset(self) -> None:
        """Close, and forget the pre-roll."""
        self._pre_roll.clear()
        self._run = self._hang = 0
