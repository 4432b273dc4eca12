"""One speaker's adaptive playout: packets in as the network brings them, a block of sound out every 10 ms.

`jitter` estimates the delay that is needed, `pacing` chooses how to reach it, and `stretch` alters the samples.
"""

import math
from collections import Counter, deque

from engine_voip.audio import BLOCK, Block
from engine_voip.audio.decoding import SpurtDecoder
from engine_voip.audio.jitter import DelayEstimator, LossMeter
from engine_voip.audio.pacing import MAX_PERIOD_MS, choose, error_ms
from engine_voip.audio.repair import OVERLOAD_LOSS, RepairWait
from engine_voip.audio.spurt import Spurt, sound_frames
from engine_voip.audio.stretch import PER_MS, Tape
from engine_voip.base.serial import unwrap
from engine_voip.codec.packet import Packet

MAX_BACKLOG_MS = 500
"""Speech that is further than this behind its target is dropped. Up to it, playout catches up by talking faster."""

_BLOCK_MS = BLOCK // PER_MS
_FLUSH_BACKLOG_MS = 60
_FLUSH_MS = 1000
_STRAGGLER_MS = 1000
_STRAGGLER_GENERATIONS = 8
_CLOCK_PULL = 0.02
_RETRY_MS = 20


class Playout:
    """Plays one speaker, in either codec. Nothing that a peer sends makes it raise."""

    def __init__(self) -> None:
        self.generation = 0
        """Wire generation of what `pull` last returned."""
        self.idle = True
        """Nothing is buffered or playing, so `pull` need not be called until the next `push`."""
        self.delay_ms = 0.0
        """What filling a packet and buffering it add to the fastest trip over the network."""
        self.stretched_ms = 0.0
        """All the speech and silence that has been skipped or repeated to change the delay."""
        self.dropped: Counter[str] = Counter()
        self._estimator = DelayEstimator()
        self._meter = LossMeter()
        self._repair_wait = RepairWait()
        self._tape = Tape()
        self._decoder = SpurtDecoder(self._tape, self.dropped)
        self._spurts: deque[Spurt] = deque()
        self._newest: Spurt | None = None
        self._heard_at_ms = self._flush_until_ms = -math.inf
        self._clock_ms = math.inf
        self._rest_ms = 0.0

    @property
    def jitter_ms(self) -> float:
        return self._estimator.jitter_ms

    @property
    def loss(self) -> float:
        """The share of recent speech that the network lost, before repair."""
        return self._meter.loss

    @property
    def repaired(self) -> int:
        """Frames played from a repeat or from error correction."""
        return self._decoder.repaired

    @property
    def concealed(self) -> int:
        """Frames' worth of gaps that the codec had to fill."""
        return math.ceil(self._decoder.concealed_frames)

    @property
    def concealed_ms(self) -> int:
        return self._decoder.concealed_ms

    @property
    def position_ms(self) -> float | None:
        """How far the spurt has been played, from the first frame that arrived. None in a gap or between spurts."""
        if self.idle or not self._spurts[0].started or self._spurts[0].waited_ms or self._decoder.finished:
            return None
        return self._spurts[0].next_ms - self._tape.available / PER_MS

    def report(self, now: float) -> tuple[float, bool]:
        """What the sender should know: the loss before repair, and whether the link is congested."""
        if now * 1000 - self._heard_at_ms > _STRAGGLER_MS:
            return 0.0, False
        return self._meter.loss, self._estimator.queueing or self._meter.loss >= OVERLOAD_LOSS

    def push(self, packet: Packet, now: float) -> None:
        """Take a packet that arrived at `now`."""
        now_ms = now * 1000
        length_ms, frames = sound_frames(packet, self.dropped)
        if not frames:
            for spurt in self._spurts:
                if packet.last and spurt.generation == packet.generation:
                    spurt.ended = True
            return
        place = self._place(packet, length_ms, now_ms)
        if place is None:
            self.dropped["late"] += 1
            return
        spurt, start_ms = place
        known_end_ms = spurt.end_ms
        if packet.last:
            spurt.ended = True
        if not spurt.add(packet, start_ms, length_ms, frames):
            self.dropped["duplicate"] += 1
            return
        end_ms = start_ms + len(packet.frames) * length_ms
        new_ms = (len(packet.frames) - packet.redundant) * length_ms
        self._meter.observe(new_ms, spurt.end_ms - known_end_ms if known_end_ms else new_ms)
        if end_ms <= spurt.next_ms:
            self.dropped["late"] += 1
        else:
            self._heard_at_ms = now_ms
        # A last packet is flushed early, so it says nothing about the network.
        if spurt is self._newest and not (packet.last and known_end_ms):
            if new_ms > spurt.packet_ms:
                spurt.packet_ms = new_ms
            self._aim(spurt, now_ms - end_ms, end_ms == spurt.end_ms, now_ms)
            spurt.due_ms += self._repair_wait.observe(packet, length_ms, self._meter.loss)
        if spurt.end_ms - spurt.next_ms > _FLUSH_BACKLOG_MS or len(self._spurts) > 1:
            self._drop_stale(now_ms)

    def pull(self, now: float) -> Block | None:
        """The next block, or None while nothing is playing. Call it once for each block of output."""
        if self.idle:
            return None
        now_ms = now * 1000
        # Devices ask for blocks in bursts. What counts is the earliest that they ask, so the clock is slow to be late.
        clock_ms = self._clock_ms + _BLOCK_MS
        self._clock_ms = clock_ms = now_ms if now_ms <= clock_ms else clock_ms + (now_ms - clock_ms) * _CLOCK_PULL
        spurt, tape, decoder = self._spurts[0], self._tape, self._decoder
        if now_ms - self._heard_at_ms > MAX_BACKLOG_MS and self._gave_up(spurt, now_ms):
            return None
        if not spurt.started:
            if clock_ms - spurt.next_ms < spurt.due_ms:
                return None
            spurt.started = True
            decoder.begin(spurt.codec)
        while tape.available < BLOCK:
            if not decoder.decode_next(spurt):
                decoder.bridge(spurt)
        self.generation = spurt.generation
        if decoder.finished:
            block = tape.take()
            if not tape.available:
                self._retire()
        elif spurt.waited_ms:
            block = tape.take()
        else:
            block = tape.take(self._pace(spurt, clock_ms))
        return None if decoder.faded_out else block

    def _place(self, packet: Packet, length_ms: int, now_ms: float) -> tuple[Spurt, int] | None:
        """The packet's spurt, new if need be, and its start in it. None for a straggler from one that is over."""
        newest = self._newest
        if newest is not None and now_ms - self._heard_at_ms < _STRAGGLER_MS:
            if packet.generation == newest.generation and packet.codec == newest.codec:
                start_ms = newest.locate(packet, length_ms)
                gap_ms = start_ms - newest.end_ms
                if not self.idle and not newest.ended and -_STRAGGLER_MS < gap_ms <= MAX_BACKLOG_MS:
                    return newest, start_ms
                if gap_ms + len(packet.frames) * length_ms <= 0:
                    return self._place_straggler(packet, length_ms)
                # Speech after a long gap starts afresh: the listener was out of range, or the link was down.
            elif 0 < newest.generation - unwrap(packet.generation, newest.generation, 8) <= _STRAGGLER_GENERATIONS:
                return self._place_straggler(packet, length_ms)
        if newest is not None:
            newest.ended = True
        self._newest = spurt = Spurt(packet, length_ms)
        self._spurts.append(spurt)
        self._estimator.restart(now_ms)
        self.idle = False
        return spurt, 0

    def _place_straggler(self, packet: Packet, length_ms: int) -> tuple[Spurt, int] | None:
        for spurt in self._spurts:
            if (spurt.generation, spurt.codec) == (packet.generation, packet.codec):
                start_ms = spurt.locate(packet, length_ms)
                if abs(start_ms - spurt.end_ms) < _STRAGGLER_MS:
                    return spurt, start_ms
        return None

    def _aim(self, spurt: Spurt, transit_ms: float, in_order: bool, now_ms: float) -> None:
        # Transit is measured at the end of a packet, so that neither its length nor its repeats read as jitter.
        estimator = self._estimator
        estimator.observe(transit_ms, now_ms)
        expected_ms = estimator.level_ms + estimator.margin_ms
        if in_order and transit_ms > expected_ms:
            expected_ms = transit_ms
        spurt.due_ms = expected_ms + spurt.packet_ms

    def _drop_stale(self, now_ms: float) -> None:
        wanted_ms = self._spurts[-1].packet_ms + self._estimator.margin_ms + self._repair_wait.wait_ms
        excess_ms = sum(spurt.backlog_ms for spurt in self._spurts) - wanted_ms
        # What a stall held back may take a while to arrive, and its end is as stale as its start.
        if excess_ms <= (_FLUSH_BACKLOG_MS if now_ms < self._flush_until_ms else MAX_BACKLOG_MS):
            return
        if excess_ms > MAX_BACKLOG_MS:
            self._flush_until_ms = now_ms + _FLUSH_MS
        for spurt in list(self._spurts):
            skipped_ms = min(int(excess_ms), spurt.end_ms - spurt.next_ms)
            excess_ms -= skipped_ms
            self.dropped["stale"] += spurt.skip_to(spurt.next_ms + skipped_ms)
            if not spurt.started and not spurt.frames and spurt is not self._newest:
                self._spurts.remove(spurt)

    def _gave_up(self, spurt: Spurt, now_ms: float) -> bool:
        """End a spurt whose last packet never came, and drop what was left unplayed while nobody pulled."""
        silence_ms = now_ms - self._heard_at_ms - spurt.packet_ms - self._estimator.margin_ms
        if silence_ms > MAX_BACKLOG_MS and spurt.waited_ms:
            spurt.ended = True
        if silence_ms > MAX_BACKLOG_MS + _STRAGGLER_MS:
            while self._spurts:
                self.dropped.update("stale" for _ in self._spurts[0].frames)
                self._retire()
        return self.idle

    def _retire(self) -> None:
        self._spurts.popleft()
        if not self._spurts:
            self.idle = True
            self._clock_ms = math.inf

    def _pace(self, spurt: Spurt, clock_ms: float) -> int:
        """The jump, in samples, that this block should make towards the target delay."""
        tape = self._tape
        blocks, spare = divmod(tape.available, BLOCK)
        decode_ms = clock_ms - spurt.next_ms + blocks * _BLOCK_MS
        if spurt is self._newest:
            self.delay_ms = decode_ms + spare / PER_MS - self._estimator.level_ms
        if self._rest_ms > 0:
            self._rest_ms -= _BLOCK_MS
            return 0
        error = error_ms(decode_ms - spurt.due_ms, spare / PER_MS)
        if not spurt.ended and self._estimator.stalling(clock_ms - spurt.end_ms - spurt.packet_ms):
            error = min(error, -MAX_PERIOD_MS)  # Make what is buffered last.
        if not error or (error < 0 and spurt.ended):
            return 0
        reach = round(max(-MAX_PERIOD_MS, min(error, MAX_PERIOD_MS)) * PER_MS)
        while tape.available < BLOCK + reach and self._decoder.decode_next(spurt):
            pass
        splice = choose(error, tape.quiet(reach))
        jump = tape.find_jump(splice) if splice else 0
        jump_ms = abs(jump) / PER_MS
        self.stretched_ms += jump_ms
        self._rest_ms += jump_ms / splice.speed - _BLOCK_MS if splice and jump else _RETRY_MS
        return jump
