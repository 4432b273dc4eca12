"""Our own voice: where it comes from, and how it is put into ioquake3's packets."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from engine_voip.audio import BLOCK, BLOCK_S, Block
from engine_voip.audio.activation import VoiceActivation
from engine_voip.audio.devices import DEFAULT, Microphone
from engine_voip.audio.transmitter import Transmitter
from engine_voip.codec.packet import Packet
from engine_voip.compat.ioquake3.messages import FRAME_MS, OutgoingVoice

MAX_BURST_BLOCKS = 30
"""The most that is sent at once after a stall. The stock client queues 20 packets and drops the rest."""

_PAUSE_S = 0.2
_ACTIVATION_THRESHOLD = 0.6


class Source(Protocol):
    """Anything that behaves like a microphone."""

    def read(self, now: float) -> list[Block]:
        """The blocks of 10 ms, mono at 48 kHz, since the last call."""

    def close(self) -> None: ...


class LiveMicrophone:
    """A sound device, without its echo and noise. It sends only while you speak, unless `open_mic` is set."""

    def __init__(self, name: str = DEFAULT, *, open_mic: bool = False) -> None:
        from engine_voip.audio.cleanup import Cleanup  # WebRTC is loaded only for those who need it.

        self.cleanup = Cleanup()
        self._gate = None if open_mic else VoiceActivation()
        self._device = Microphone(name)
        self.name = self._device.name
        self._stale_blocks = 0

    def read(self, now: float) -> list[Block]:
        blocks = []
        for block in map(self.cleanup.process, self._device.read(now)):
            if self._stale_blocks:
                self._stale_blocks -= 1
            elif self._gate:
                blocks += self._gate.feed(block, self.cleanup.speech_probability, _ACTIVATION_THRESHOLD)
            else:
                blocks.append(block)
        return blocks

    def forget(self) -> None:
        """Drop what the device, the clean-up and the pre-roll still hold."""
        self._stale_blocks = self.cleanup.delay_blocks + 1
        if self._gate:
            self._gate.reset()

    def close(self) -> None:
        self._device.close()


class Clip:
    """Samples that play once, in real time. Unlike a microphone, a clip waits while it is not read."""

    def __init__(self, samples: Block) -> None:
        self._rest = np.pad(samples, (0, -len(samples) % BLOCK)).reshape(-1, BLOCK)
        self._read_until: float | None = None

    @property
    def finished(self) -> bool:
        return not len(self._rest)

    def read(self, now: float) -> list[Block]:
        if self._read_until is None or now - self._read_until > MAX_BURST_BLOCKS * BLOCK_S:
            self._read_until = now
        count = int((now - self._read_until) / BLOCK_S)
        self._read_until += count * BLOCK_S
        blocks, self._rest = self._rest[:count], self._rest[count:]
        return list(blocks)

    def close(self) -> None:
        """Nothing is open."""


class Talker:
    """Sends one source for as long as it lasts. Nothing of one source is ever in a packet of the next."""

    def __init__(self) -> None:
        self.source: Source | None = None
        self._transmitter = Transmitter()
        # The stock client knows nothing of repeated frames, and the server reports no loss to steer by.
        self._transmitter.configure(profile="modern", packet_ms=FRAME_MS, frames_per_packet=1, repair=False)
        self._generation = self._sequence = 0
        self._fed_at = 0.0

    def use(self, source: Source | None, now: float) -> None:
        """Drop what is unsent, and change the source. What that heard before now is not sent."""
        self._transmitter.discard()
        if self.source and self.source is not source:
            self.source.close()
        self.source = source
        if source:
            source.read(now)
        if isinstance(source, LiveMicrophone):
            source.forget()

    def wait(self, now: float) -> None:
        """Call this in place of `speak` while nobody can hear us."""
        self._transmitter.discard()
        if self.source and not isinstance(self.source, Clip):
            self.source.read(now)

    def speak(self, recipients: int, spatial: bool, now: float) -> list[OutgoingVoice]:
        if not self.source:
            return []
        blocks = self.source.read(now)[-MAX_BURST_BLOCKS:]
        packets = [packet for block in blocks for packet in self._transmitter.feed(block, now)]
        if blocks:
            self._fed_at = now
        if isinstance(self.source, Clip) and self.source.finished:
            self.source = None
        if not self.source or now - self._fed_at > _PAUSE_S:
            packets += self._transmitter.finish()
        return list(self._number(packets, recipients, spatial))

    def _number(self, packets: list[Packet], recipients: int, spatial: bool) -> Iterable[OutgoingVoice]:
        """Our own count wraps at 16 bits, and ioquake3's must not."""
        for packet in packets:
            if packet.generation != self._generation:
                self._generation, self._sequence = packet.generation, 0
            for frame in packet.frames:
                yield OutgoingVoice(packet.generation, self._sequence, 1, recipients, spatial, frame)
                self._sequence += 1
