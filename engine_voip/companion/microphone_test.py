"""Record the player, then play it back to them."""

import math

from engine_voip import Voice
from engine_voip.base.errors import VoipError
from engine_voip.companion.sample import Sample

RECORD_S = 3.0
_ECHO_S = 0.5


class MicrophoneTest:
    """While `stage` is not empty, the caller must send nothing."""

    def __init__(self, voice: Voice) -> None:
        self.stage = ""
        self._voice = voice
        self._sample: Sample | None = None
        self._until = math.inf

    def start(self, now: float) -> None:
        if self.stage:
            return
        if not self._voice.status.microphone:
            raise VoipError("There is no microphone to test. Choose one first.")
        self._sample = Sample(self._voice.settings.input_device, self._voice.settings.input_file, now)
        self.stage, self._until = "Test: say something", now + RECORD_S

    def run(self, now: float) -> str:
        """Returns the verdict when there is a new one."""
        if sample := self._sample:
            try:
                sample.record(now)
            except VoipError as error:
                self.close()
                return str(error)
            if now >= self._until:
                self.close()
                self._voice.play(sample.sound)
                self.stage, self._until = "Test: playing it back", now + RECORD_S + _ECHO_S
                return sample.advice or "The microphone's level is good."
        elif now >= self._until:
            self.close()
        return ""

    def close(self) -> None:
        if self._sample:
            self._sample.close()
        self.stage, self._sample, self._until = "", None, math.inf
