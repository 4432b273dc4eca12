"""What is left of the capture chain without WebRTC's library: the player's own gain."""

import numpy as np

from engine_voip.audio import BLOCK, Block


class RawCapture:
    """`Cleanup` adds its stages to this. Alone it detects no speech, so only the talk key sends."""

    def __init__(self) -> None:
        self.speech_probability = 0.0
        """From 0 to 1, for the last block."""
        self.delay_blocks = 0
        """For how many blocks earlier input still comes out."""
        self._capture_gain = 1.0
        self._applied_gain: float | None = None

    def configure(self, *, echo: bool, noise: bool, gain: bool, capture_gain: float) -> None:
        self._capture_gain = capture_gain

    def played(self, stereo_block: Block) -> None:
        """Nothing cancels the echo."""

    def skip(self, block: Block, wanted: bool) -> bool:
        return False

    def process(self, block: Block) -> Block:
        before, self._applied_gain = self._applied_gain, self._capture_gain
        if before is None or before == self._capture_gain:
            block = block * np.float32(self._capture_gain)
        else:
            block = block * np.linspace(before, self._capture_gain, BLOCK, dtype=np.float32)
        return block.clip(-1, 1, out=block)
