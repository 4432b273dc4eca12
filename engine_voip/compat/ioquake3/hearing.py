"""Other players' voices as they happen: through a playout buffer each, and from there to the caller or the mixer."""

import math
import threading
import time
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from engine_voip.audio import BLOCK, Block
from engine_voip.audio.devices import FileSpeakers, NoSpeakers, Speakers
from engine_voip.audio.mixer import Mixer
from engine_voip.audio.playout import Playout
from engine_voip.base.errors import BadPacket
from engine_voip.base.players import Vector
from engine_voip.base.targets import Path, Placement
from engine_voip.codec.framing import frame_ms
from engine_voip.codec.packet import Codec, Packet
from engine_voip.compat.ioquake3.messages import FRAME_MS, VoicePacket

_SILENCE = np.zeros((BLOCK, 2), np.float32)


class Heard(NamedTuple):
    """What has been played since the last poll: each speaker's own sound by client number, and the mix."""

    voices: dict[int, list[Block]]
    mix: list[Block]


class Stream:
    """One sender. ioquake3 numbers its packets in steps of 20 ms, and a playout buffer wants them counted."""

    def __init__(self) -> None:
        self.playout = Playout()
        self._last: VoicePacket | None = None
        self._length_ms = FRAME_MS
        self._generation = self._count = 0

    def push(self, packet: VoicePacket, now: float) -> None:
        length_ms, last = frame_ms(Codec.OPUS, packet.payload), self._last
        if last and last.generation == packet.generation and packet.sequence > last.sequence:
            self._count += max(1, round((packet.sequence - last.sequence) * FRAME_MS / self._length_ms))
        else:  # The server keeps packets in order, so a step back is a new start.
            self._generation, self._count = self._generation + 1, 0
        self._last, self._length_ms = packet, length_ms
        self.playout.push(Packet(Codec.OPUS, self._generation & 0xFF, self._count & 0xFFFF, (packet.payload,)), now)


class Hearing:
    """`output` is a device's name or a .wav path. With None, voices are decoded but not mixed."""

    def __init__(self, output: str | None, now: float) -> None:
        self.dropped: Counter[str] = Counter()
        self._streams: dict[int, Stream] = {}
        self._heard = Heard({}, [])
        self._lock = threading.Lock()  # A device renders from a thread of its own.
        self._mixer = None if output is None else Mixer()
        self._speakers: Speakers | NoSpeakers
        if output is None:
            self._speakers = NoSpeakers(self._render, now)
        elif output.lower().endswith(".wav"):
            self._speakers = FileSpeakers(output, self._render, now)
        else:
            self._speakers = Speakers(output, self._render)

    def push(self, packet: VoicePacket, now: float) -> None:
        with self._lock:
            if packet.sender not in self._streams:
                self._streams[packet.sender] = Stream()
            try:
                self._streams[packet.sender].push(packet, now)
            except BadPacket as bad:
                self.dropped[bad.reason] += 1

    def arrange(self, offsets: Mapping[int, Vector | None], yaw: float, pitch: float) -> None:
        """Give each voice a direction, or None for the centre. Distance fades nobody: a spectator may be anywhere."""
        if not self._mixer:
            return
        with self._lock:
            if math.isfinite(yaw + pitch):
                self._mixer.face(yaw, pitch)
            for number, offset in offsets.items():
                self._mixer.place(number + 1, Placement(Path.SPATIAL, offset) if offset else Placement())

    def poll(self, now: float) -> Heard:
        self._speakers.poll(now)
        with self._lock:
            heard, self._heard = self._heard, Heard({}, [])
        return heard

    def close(self) -> None:
        self._speakers.close()
        if self._mixer:
            with self._lock:
                self._mixer.close()

    def _render(self) -> Block:
        now = time.monotonic()
        with self._lock:
            for number, stream in self._streams.items():
                if (block := stream.playout.pull(now)) is not None:
                    self._heard.voices.setdefault(number, []).append(block.copy())
                    if self._mixer:
                        self._mixer.feed(number + 1, block)
            if not self._mixer:
                return _SILENCE
            self._heard.mix.append(self._mixer.render())
            return self._heard.mix[-1]
