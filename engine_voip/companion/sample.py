"""A few seconds from the microphone, for the microphone test and the doctor. None of it leaves this machine."""

import math

import numpy as np

from engine_voip.audio import BLOCK, Block
from engine_voip.audio.devices import FileMicrophone, Microphone

_DEAD_DB = -80.0
_QUIET_DB = -45.0
_MAX_CLIPPED = 0.01


class Sample:
    """Records from `now` on. It and `record` raise `VoipError` if the device is missing."""

    def __init__(self, device: str, file: str, now: float) -> None:
        self._microphone = FileMicrophone(file, now) if file else Microphone(device)
        self.name = self._microphone.name
        self._blocks: list[Block] = [np.zeros(BLOCK, np.float32)]

    def record(self, now: float) -> None:
        self._blocks += self._microphone.read(now)

    def close(self) -> None:
        self._microphone.close()

    @property
    def sound(self) -> Block:
        return np.concatenate(self._blocks)

    @property
    def peak_db(self) -> float:
        """The level of the loudest 10 ms, against full scale."""
        return 10 * math.log10(max(float(block.dot(block)) for block in self._blocks) / BLOCK + 1e-12)

    @property
    def dead(self) -> bool:
        """Quieter than any room."""
        return self.peak_db < _DEAD_DB

    @property
    def advice(self) -> str:
        """What is wrong with the level and what to do; empty if nothing is."""
        if self.dead:
            return "The microphone gives only silence. Unmute it, let this program use it, or choose another."
        if self.peak_db < _QUIET_DB:
            return (
                "The microphone is very quiet. If you spoke, move closer or raise its level in the system's settings."
            )
        if (np.abs(self.sound) > 0.99).mean() > _MAX_CLIPPED:
            return "The microphone is so loud that it distorts. Lower its level in the system's settings."
        return ""
