"""Turns a spurt's frames into unbroken sound: decoded where they came, repaired or concealed where they did not."""

from collections import Counter

import numpy as np

from engine_voip.audio import BLOCK, RATE, Block
from engine_voip.audio.resample import Upsampler
from engine_voip.audio.spurt import Spurt
from engine_voip.audio.stretch import PER_MS, Tape
from engine_voip.base.errors import BadPacket
from engine_voip.codec import speex
from engine_voip.codec.framing import carries_previous, frame_ms
from engine_voip.codec.interface import Decoder
from engine_voip.codec.opus import OpusDecoder
from engine_voip.codec.packet import Codec

# A codec's guess is good for a few frames, and then turns into a drone.
_FADE_FROM_MS = 60
_FADE_TO_MS = 120
_STEP_MS = 10


class _SpeexAtFullRate:
    rate = RATE

    def __init__(self) -> None:
        self._decoder = speex.SpeexDecoder()
        self._upsampler = Upsampler(RATE // speex.RATE, speex.FRAME_SAMPLES)

    def decode(self, frame: bytes) -> Block:
        return self._upsampler.process(self._decoder.decode(frame))

    def conceal(self, ms: int, following: bytes | None = None) -> Block:
        return self._upsampler.process(self._decoder.conceal(ms))

    def reset(self) -> None:
        self._decoder.reset()
        self._upsampler.reset()


class SpurtDecoder:
    """Fills a tape from one spurt after another."""

    def __init__(self, tape: Tape, dropped: Counter[str]) -> None:
        self.repaired = 0
        self.concealed_frames = 0.0
        self.concealed_ms = 0
        self.finished = False
        """The tape holds all that is left of the spurt."""
        self._tape = tape
        self._dropped = dropped
        self._decoders: dict[Codec, Decoder] = {}
        self._guessed_ms = 0
        self._gain = 1.0

    @property
    def faded_out(self) -> bool:
        """Whether a gap has lasted so long that the tape holds only silence."""
        return self._guessed_ms > _FADE_TO_MS + 4 * _STEP_MS

    def begin(self, codec: Codec) -> None:
        if codec not in self._decoders:
            self._decoders[codec] = OpusDecoder() if codec == Codec.OPUS else _SpeexAtFullRate()
        self._decoder = self._decoders[codec]
        self._decoder.reset()
        self._tape.clear()
        self._guessed_ms, self._gain, self.finished = 0, 1.0, False

    def decode_next(self, spurt: Spurt) -> bool:
        """Add the next frame to the tape, if it is there and the codec takes it."""
        found = spurt.frames.pop(spurt.next_ms, None)
        if found is None:
            return False
        try:
            samples = self._decoder.decode(found[0])
        except BadPacket as error:
            self._dropped[error.reason] += 1
            return False
        self.repaired += found[1]
        self._add_speech(spurt, samples)
        return True

    def bridge(self, spurt: Spurt) -> None:
        """Take one step over the gap at `spurt.next_ms`."""
        following_ms = spurt.following_ms()
        if following_ms is None:
            if spurt.ended:
                self._finish()
            else:
                spurt.waited_ms += self._guess()
            return
        following = spurt.frames[following_ms][0]
        gap_ms = following_ms - spurt.next_ms
        length_ms = frame_ms(spurt.codec, following)
        repairable_ms = length_ms if length_ms <= gap_ms and carries_previous(spurt.codec, following) else 0
        if spurt.waited_ms:
            # The frame was lost, not late, and the time spent waiting has stood in for it.
            spurt.next_ms += min(spurt.waited_ms, gap_ms - repairable_ms)
            self._count_wait(spurt)
        elif gap_ms == repairable_ms:
            self.repaired += 1
            self._add_speech(spurt, self._decoder.conceal(gap_ms, following))
        else:
            spurt.waited_ms = self._guess()
            spurt.next_ms += spurt.waited_ms
            self._count_wait(spurt)

    def _count_wait(self, spurt: Spurt) -> None:
        # Counted only once speech resumes: a spurt that merely ends unannounced has lost nothing.
        self.concealed_ms += spurt.waited_ms
        self.concealed_frames += spurt.waited_ms / spurt.frame_ms
        spurt.waited_ms = 0

    def _add_speech(self, spurt: Spurt, samples: Block) -> None:
        if self._guessed_ms:
            self._count_wait(spurt)
            self._guessed_ms = 0
            self._ramp(samples[:BLOCK], 1.0)
        spurt.next_ms += len(samples) // PER_MS
        self._append(samples)

    def _guess(self) -> int:
        samples = self._decoder.conceal(_STEP_MS)
        length_ms = len(samples) // PER_MS
        self._guessed_ms += length_ms
        self._ramp(samples, min(1.0, max(0.0, (_FADE_TO_MS - self._guessed_ms) / (_FADE_TO_MS - _FADE_FROM_MS))))
        self._append(samples)
        return length_ms

    def _finish(self) -> None:
        # A spurt can be cut in the middle of a sound, so it is continued for one block and faded.
        samples = self._decoder.conceal(_STEP_MS)[:BLOCK]
        self._ramp(samples, 0.0)
        self._append(samples)
        self._tape.append(np.zeros(-self._tape.available % BLOCK, np.float32))
        self.finished = True

    def _append(self, samples: Block) -> None:
        # A damaged frame can decode far past full scale. Its energy is cheaper to check than its peak.
        if not samples.dot(samples) <= len(samples):
            samples = np.nan_to_num(samples).clip(-1, 1)
        self._tape.append(samples)

    def _ramp(self, samples: Block, gain: float) -> None:
        if gain != 1 or self._gain != 1:
            samples *= np.linspace(self._gain, gain, len(samples), dtype=np.float32)
            self._gain = gain
