"""The capture chain: WebRTC's echo canceller, noise suppressor and gain control, each of which can be switched off."""

from collections import deque

import numpy as np
from pywebrtc_audio import EchoCanceller, GainController, NoiseSuppressor

from engine_voip.audio import BLOCK, RATE, Block
from engine_voip.audio.raw_capture import RawCapture

_SILENCE = np.zeros(BLOCK, np.float32)
_DOWNMIX = np.full(2, 0.5, np.float32)

# Gain control starts at +15 dB and aims near full scale, where its limiter distorts. These keep speech clear of it.
_TRIM = np.float32(10 ** (-9 / 20))
_HEADROOM_DB = 10.0

_MAX_REFERENCE_BLOCKS = 50
_WATCH_BLOCKS = 100

REST_AFTER_BLOCKS = 500
"""Time enough to learn the room's noise, and for any echo to die."""
_QUIET_ENERGY = BLOCK * 10 ** (-40 / 10)


class _Reference:
    """Pairs each captured block with a played one, though the two devices keep their own rhythm and their own clock.

    The canceller must see a sound before its echo, and at a steady distance. So the queue is just long enough to ride
    out uneven arrivals: it grows when it runs dry, and blocks that it never needed in a second are dropped.
    """

    def __init__(self) -> None:
        self._blocks: deque[Block] = deque()
        self._taken = 0
        self._least = _MAX_REFERENCE_BLOCKS

    def put(self, block: Block) -> None:
        if len(self._blocks) == _MAX_REFERENCE_BLOCKS:
            self._taken = 0  # The microphone has stopped, so pairing starts afresh when it returns.
        if not self._taken:
            self._blocks.clear()
        self._blocks.append(block)

    def take(self) -> Block:
        block = self._blocks.popleft() if self._blocks else _SILENCE
        self._least = min(self._least, len(self._blocks))
        self._taken += 1
        if self._taken % _WATCH_BLOCKS == 0:
            for _ in range(self._least - 1):
                self._blocks.popleft()
            self._least = _MAX_REFERENCE_BLOCKS
        return block


class Cleanup(RawCapture):
    """Cleans the microphone's sound. To stay adapted it needs every block, sent or not, that `skip` does not take."""

    def __init__(self) -> None:
        super().__init__()
        self._reference = _Reference()
        # Three stages, not the library's AudioProcessor: at 48 kHz that removes 6 dB of noise whatever its level is set
        # to, its gain control costs 0.25 of PESQ, and its speech detector misses more.
        self._canceller: EchoCanceller | None = None
        self._suppressor: NoiseSuppressor | None = None
        self._controller = GainController(RATE, headroom_db=_HEADROOM_DB)
        self._quiet_blocks = 0
        self.configure(echo=True, noise=True, gain=True, capture_gain=1.0)

    def configure(self, *, echo: bool, noise: bool, gain: bool, capture_gain: float) -> None:
        """Apply settings. A stage that stays on keeps what it has learnt."""
        if not echo:
            self._reference = _Reference()
        self._canceller = (self._canceller or EchoCanceller(RATE)) if echo else None
        self._suppressor = (self._suppressor or NoiseSuppressor(RATE)) if noise else None
        self.delay_blocks = echo + noise  # Each holds sound for a little under a block.
        self._automatic_gain = gain
        self._capture_gain = capture_gain

    def played(self, stereo_block: Block) -> None:
        """Take a block of the mix on its way to the speakers."""
        if self._canceller:
            block = stereo_block.dot(_DOWNMIX)
            self._reference.put(block)
            if block.dot(block):
                self._quiet_blocks = 0

    def skip(self, block: Block, wanted: bool) -> bool:
        """Whether `process` can be left out: nobody wants the sound, and a quiet room has nothing more to teach."""
        quiet = not wanted and block.dot(block) < _QUIET_ENERGY
        self._quiet_blocks = self._quiet_blocks + 1 if quiet else 0
        if self._quiet_blocks <= REST_AFTER_BLOCKS:
            return False
        self._reference.take()  # Both sides leave out the same, so the echo stays where the canceller found it.
        return True

    def process(self, block: Block) -> Block:
        """Return a cleaned copy of a block from the microphone."""
        if not block.dot(block) <= BLOCK:
            block = np.nan_to_num(block).clip(-1, 1)  # One such sample would spoil the filters for good.
        if self._canceller:
            block = self._canceller.process(block, self._reference.take())
        if self._suppressor:
            block = self._suppressor.process(block)
        levelled = self._controller.process(block * _TRIM)
        self.speech_probability = self._controller.speech_probability
        # The player's own gain comes last, or gain control would undo it.
        return super().process(levelled if self._automatic_gain else block)
