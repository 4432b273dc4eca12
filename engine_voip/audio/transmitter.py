"""Blocks of speech in, packets out."""

import numpy as np

from engine_voip.audio import BLOCK, RATE, Block
from engine_voip.audio.repair import CLEAN, MAX_WAIT_MS, RepairPolicy
from engine_voip.audio.resample import Resampler
from engine_voip.base.errors import InputError
from engine_voip.codec.framing import SPEEX_FRAME_MS
from engine_voip.codec.opus import OpusEncoder
from engine_voip.codec.packet import MAX_FRAMES, Codec, Packet
from engine_voip.codec.speex import SpeexEncoder

MAX_OPUS_FRAME_BYTES = 190
"""With its repeats and the longest header, a frame of this size still fits one message."""

_BLOCK_MS = BLOCK * 1000 // RATE
_NOTHING = np.zeros(0, np.float32)
# A change of profile or target cuts a spurt in mid-sound, which would click.
_EDGE_S = 0.001
_FADE_IN = np.minimum(np.arange(BLOCK, dtype=np.float32) / (_EDGE_S * RATE), 1)


class Transmitter:
    """Encodes talk spurts. Each has its own generation, and holds no trace of the sound in any other."""

    def __init__(self) -> None:
        self.generation = 0
        """Wire generation of the running spurt, or else of the next."""
        self._policy = RepairPolicy()
        self._protection = CLEAN
        self._repair = True
        self._speaking = False
        self._format = (Codec.OPUS, 10, 1)
        self._in_use: tuple[Codec, int, int] | None = None  # No codec is loaded before there is speech.

    def configure(self, *, profile: str, packet_ms: int, frames_per_packet: int, repair: bool) -> list[Packet]:
        """Apply settings. If the format changes, return the end of the running spurt."""
        formats = {"modern": (Codec.OPUS, packet_ms, 1), "classic": (Codec.SPEEX, SPEEX_FRAME_MS, frames_per_packet)}
        if profile not in formats or packet_ms not in (10, 20) or not 1 <= frames_per_packet <= MAX_FRAMES:
            raise InputError(f"cannot send {profile!r} with {packet_ms} ms or {frames_per_packet} frames in a packet")
        self._repair = repair
        if formats[profile] == self._format:
            return []
        self._format = formats[profile]
        return self.finish()

    def advise(self, loss: float, congested: bool, now: float) -> None:
        """Take the worst listener's report. It lapses unless it is repeated."""
        self._policy.advise(loss, congested, now)

    def feed(self, block: Block, now: float) -> list[Packet]:
        """Add 10 ms to the spurt, starting one if need be, and return the packets that are full."""
        if self._in_use != self._format:
            self._use(*self._format)
        if not self._speaking:
            self._speaking, block = True, block * _FADE_IN
        advised = self._policy.protect(_BLOCK_MS, now)
        protection = advised if self._repair else CLEAN
        if protection != self._protection:
            self._protection = protection
            self._tune()
        self._encode(self._resampler.process(block))
        return [self._packet() for _ in range(len(self._unsent) // self._per_packet)]

    def finish(self) -> list[Packet]:
        """End the spurt, and return all of it that is still unsent."""
        if not self._speaking:
            return []
        self._encode(self._resampler.process(_NOTHING, last=True))
        padding = self._encoder.lookahead_samples
        padding += -(len(self._unencoded) + padding) % self._encoder.frame_samples
        fade_out = np.maximum(1 - np.arange(padding, dtype=np.float32) / (_EDGE_S * self._encoder.rate), 0)
        self._encode((self._last_sample * fade_out).astype(np.float32))
        packets = []
        while self._unsent:
            packets.append(self._packet(last=len(self._unsent) <= self._per_packet))
        self._next_spurt()
        return packets

    def discard(self) -> list[Packet]:
        """End the spurt without what is still unsent. Listeners who have heard some of it are told that it is over."""
        if not self._speaking:
            return []
        ending = [Packet(self._codec, self.generation, self._sequence, (), last=True)] if self._sent else []
        self._next_spurt()
        return ending

    def _use(self, codec: Codec, frame_ms: int, per_packet: int) -> None:
        self._encoder = OpusEncoder(frame_ms, max_bytes=MAX_OPUS_FRAME_BYTES) if codec == Codec.OPUS else SpeexEncoder()
        self._resampler = Resampler(RATE, self._encoder.rate, wide=True)
        self._codec, self._frame_ms, self._per_packet = self._in_use = codec, frame_ms, per_packet
        self._tune()
        self._clear()

    def _tune(self) -> None:
        # A listener cannot wait long for a repeat, and Speex cannot shrink its frames to make room for a second.
        self._copies = min(self._protection.copies, MAX_WAIT_MS // (self._frame_ms * self._per_packet))
        if isinstance(self._encoder, OpusEncoder):
            self._encoder.tune(self._protection.bitrate // (1 + self._copies), self._protection.fec_loss_percent)
        else:
            self._copies = min(self._copies, 1)

    def _next_spurt(self) -> None:
        self.generation = (self.generation + 1) & 0xFF
        self._speaking = False
        self._encoder.reset()
        self._resampler.reset()
        self._clear()

    def _clear(self) -> None:
        self._sequence = 0
        self._last_sample = 0.0
        self._unencoded = _NOTHING
        self._unsent: list[bytes] = []
        self._sent: list[bytes] = []

    def _encode(self, samples: Block) -> None:
        if len(samples):
            self._last_sample = float(samples[-1])
        samples = np.concatenate((self._unencoded, samples))
        size = self._encoder.frame_samples
        while len(samples) >= size:
            self._unsent.append(self._encoder.encode(samples[:size]))
            samples = samples[size:]
        self._unencoded = samples

    def _packet(self, *, last: bool = False) -> Packet:
        new, self._unsent = self._unsent[: self._per_packet], self._unsent[self._per_packet :]
        repeats = self._sent[-self._copies * self._per_packet :] if self._copies else []
        sequence = (self._sequence - len(repeats)) & 0xFFFF
        self._sequence = (self._sequence + len(new)) & 0xFFFF
        self._sent = (self._sent + new)[-MAX_FRAMES:]
        return Packet(self._codec, self.generation, sequence, (*repeats, *new), len(repeats), last)
