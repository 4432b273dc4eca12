"""Four hours of unbroken speech between two clocks that disagree, then a stall of five seconds."""

import math
import random
import sys
from statistics import fmean

from benchmarks import corpus, report
from engine_voip.audio import BLOCK, BLOCK_S
from engine_voip.audio.playout import Playout
from engine_voip.codec.opus import OpusEncoder
from engine_voip.codec.packet import Codec, Packet

MINUTE = 6000
STALL_S = 5.0
JITTER_S = 0.002


def delays_ms(playout, frames, ppm, stall_at_s):
    """For each block that is played, the time since its sound was sent; None in a gap."""
    period_s, draw = BLOCK_S * (1 - ppm / 1e6), random.Random(100)
    number, arrival_s, origin = 0, 0.0, 0
    for tick in range(sys.maxsize):
        now = tick * BLOCK_S
        while arrival_s <= now:
            if playout.idle:
                origin = number
            playout.push(Packet(Codec.OPUS, 0, number & 0xFFFF, (frames[number % len(frames)],)), arrival_s)
            number += 1
            sent_s = number * period_s
            held_until_s = stall_at_s + STALL_S if stall_at_s <= sent_s else 0
            arrival_s = max(arrival_s, held_until_s, sent_s + draw.expovariate(1 / JITTER_S))
        playout.pull(now)
        position_ms = playout.position_ms
        yield None if position_ms is None else (now - (origin + position_ms / 10 - 1) * period_s) * 1000


def mean_of(delays, blocks):
    return fmean(delay for _, delay in zip(range(blocks), delays, strict=False) if delay is not None)


def measure(frames, ppm, minutes):
    playout = Playout()
    delays = delays_ms(playout, frames, ppm, minutes * 60.0)
    means = [mean_of(delays, MINUTE) for _ in range(minutes)]
    concealed = playout.concealed_ms / (minutes * 60_000)
    for _ in range(math.ceil((STALL_S + 1) / BLOCK_S)):
        next(delays)
    furthest_ms = max(abs(mean - means[0]) for mean in means)
    return f"{ppm:+}", f"{means[0]:.1f}", f"{furthest_ms:.1f}", f"{concealed:.3%}", f"{mean_of(delays, 10):.1f}"


def main():
    encoder = OpusEncoder(10)
    frames = [encoder.encode(block) for block in corpus.speech().reshape(-1, BLOCK)]
    minutes = 5 if "--quick" in sys.argv else 240
    header = (
        "Sender's clock, ppm",
        "Delay in the first minute, ms",
        f"Furthest of {minutes} minutes from it, ms",
        "Concealed",
        "Delay 1 s after a 5 s stall, ms",
    )
    report.publish("drift", header, [measure(frames, ppm, minutes) for ppm in (300, -300)])


if __name__ == "__main__":
    main()
