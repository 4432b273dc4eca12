"""Playout on three jittery links, beside libspeexdsp's jitter buffer under Mumble's loop."""

import itertools
import math
import random
import sys
from collections import Counter, deque
from typing import NamedTuple

import numpy as np

from benchmarks import corpus, report
from benchmarks.mumble_playout import MumblePlayout
from engine_voip.audio.playout import Playout
from engine_voip.codec.opus import OpusEncoder
from engine_voip.codec.packet import Codec, Packet

FRAME_MS = 20
SEEDS = range(100, 110)


class Arrival(NamedTuple):
    arrived_ms: float
    sent_ms: float
    spurt: int
    sequence: int
    last: bool


def stalling(draw, mean_ms, stall_ms, apart_ms):
    """A link with a little jitter, which now and then holds every packet until a stall ends."""
    start = end = 0.0

    def arrive(sent_ms):
        nonlocal start, end
        while end < sent_ms:
            start = end + draw.expovariate(1 / apart_ms)
            end = start + draw.uniform(*stall_ms)
        return (end if start <= sent_ms else sent_ms) + draw.expovariate(1 / mean_ms)

    return arrive


def wandering(draw):
    """A link whose delay drifts slowly, with jitter on top."""
    state = draw.gauss(0, 1)

    def arrive(sent_ms):
        nonlocal state
        state = 0.99 * state + draw.gauss(0, math.sqrt(1 - 0.99**2))
        return sent_ms + 30 * math.exp(state / 2) + draw.gammavariate(2, 5)

    return arrive


LINKS = {
    "Wi-Fi": lambda draw: stalling(draw, 5, (20, 80), 2000),
    "Mobile": wandering,
    "Spiky": lambda draw: stalling(draw, 2, (150, 400), 10_000),
}


def trace(link, seed, seconds):
    """Talk spurts over a link that keeps packets in order and loses none."""
    draw = random.Random(seed)
    arrive, arrivals, sent_ms, arrived_ms = LINKS[link](draw), [], 0.0, 0.0
    for spurt in itertools.count():
        sent_ms += 500 + draw.expovariate(1 / 1000)
        if sent_ms > seconds * 1000:
            break
        count = round((500 + draw.expovariate(1 / 2000)) / FRAME_MS)
        for sequence in range(count):
            sent_ms += FRAME_MS
            arrived_ms = max(arrived_ms, arrive(sent_ms))
            arrivals.append(Arrival(arrived_ms, sent_ms, spurt, sequence, sequence == count - 1))
    return arrivals


def ticks(arrivals, playout):
    """Each 10 ms in which `playout` has work: the time, and the numbered arrivals since the one before."""
    waiting, now_ms = deque(enumerate(arrivals)), 0
    while waiting or not playout.idle:
        now_ms = math.ceil(waiting[0][1].arrived_ms / 10) * 10 if playout.idle else now_ms + 10
        due = []
        while waiting and waiting[0][1].arrived_ms <= now_ms:
            due.append(waiting.popleft())
        yield now_ms, due


def play_ours(arrivals, frames):
    playout, totals, first_sent_ms = Playout(), Counter(), {}
    for now_ms, due in ticks(arrivals, playout):
        for number, (arrived_ms, sent_ms, spurt, sequence, last) in due:
            first_sent_ms[spurt & 0xFF] = sent_ms - sequence * FRAME_MS
            packet = Packet(Codec.OPUS, spurt & 0xFF, sequence, (frames[number % len(frames)],), last=last)
            playout.push(packet, arrived_ms / 1000)
        playout.pull(now_ms / 1000)
        if (position_ms := playout.position_ms) is not None:
            totals.update(delay_ms=now_ms + 10 - position_ms - first_sent_ms[playout.generation], timed=1)
    totals.update(concealed_ms=playout.concealed_ms, stretched_ms=playout.stretched_ms)
    totals.update(discarded=playout.dropped.total())
    return totals


def play_mumble(arrivals, levels):
    playout, totals, before = MumblePlayout(), Counter(discarded=len(arrivals)), (None, 0)
    for now_ms, due in ticks(arrivals, playout):
        for number, arrival in due:
            playout.push(round(arrival.sent_ms / 10) * 10, arrival, levels[number % len(levels)], arrival.last)
        if played := playout.pull():
            gap_ms = now_ms - before[1] - FRAME_MS if before[0] == played.spurt else 0
            totals.update(delay_ms=now_ms - played.sent_ms, timed=1, concealed_ms=gap_ms, discarded=-1)
            before = played.spurt, now_ms
    return totals


def measure(recordings, seeds, seconds):
    encoder, samples = OpusEncoder(FRAME_MS), corpus.speech(recordings)
    pieces = samples[: len(samples) // encoder.frame_samples * encoder.frame_samples].reshape(-1, encoder.frame_samples)
    frames, levels = [encoder.encode(piece) for piece in pieces], np.sqrt((pieces**2).mean(axis=1)).tolist()
    for link in LINKS:
        traces = [trace(link, seed, seconds) for seed in seeds]
        count = sum(map(len, traces))
        for name, play, sound in (("engine_voip", play_ours, frames), ("Mumble's buffer", play_mumble, levels)):
            totals = sum((play(arrivals, sound) for arrivals in traces), Counter())
            yield (
                link,
                name,
                f"{totals['delay_ms'] / totals['timed']:.1f}",
                f"{totals['concealed_ms'] / FRAME_MS / count:.2%}",
                f"{totals['discarded'] / count:.2%}",
                f"{totals['stretched_ms'] / FRAME_MS / count:.1%}",
            )


if __name__ == "__main__":
    rows = measure(corpus.HELD_OUT, *((SEEDS[:2], 120) if "--quick" in sys.argv else (SEEDS, 600)))
    report.publish("jitter", ("Link", "Playout", "Mean delay, ms", "Concealed", "Discarded", "Stretched"), rows)
