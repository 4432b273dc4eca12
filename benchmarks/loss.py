"""Speech quality against packet loss, from one player's microphone through a server to another's speakers."""

import sys
import tempfile
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import soundfile
from pesq import pesq

from benchmarks import corpus, report
from engine_voip.audio import BLOCK_S, RATE
from engine_voip.audio.resample import resample
from engine_voip.protocol.voice import VOICE_BIT, read_aim, read_packet
from engine_voip.testing import World
from engine_voip.testing.network import Conditions

LEAD_S, TRAIL_S = 0.3, 0.7
BURST_MS = 60
LOSSES = (0.0, 0.05, 0.1, 0.2)
SEEDS = (100, 101)
SENDERS = {
    "modern, 10 ms": ({"packet_ms": 10}, 10),
    "modern, 20 ms": ({"packet_ms": 20}, 20),
    "modern, 10 ms, no repair": ({"packet_ms": 10, "loss_repair": False}, 10),
    "classic": ({"profile": "classic"}, 240),
}
"""Settings, and the speech in each packet."""


class Result(NamedTuple):
    pesq: float
    payload_kbit_s: float
    delay_ms: float


def score(reference, heard):
    reference = np.pad(reference, (round(LEAD_S * RATE), round(TRAIL_S * RATE)))
    return pesq(8000, resample(reference, RATE, 8000), resample(heard, RATE, 8000), "nb")


def count_payload(link, sizes):
    """Note the codec bytes of each voice message that enters `link`."""
    send = link.send

    def counting(message):
        if message[0] & VOICE_BIT:
            sizes.append(sum(map(len, read_packet(message, read_aim(message)[1])[0].frames)))
        send(message)

    link.send = counting


def converse(recordings, settings, conditions, seed):
    """One player says each recording on a press of its own, to another whose link is lossy both ways."""
    with tempfile.TemporaryDirectory() as folder:
        microphone = Path(folder) / "microphone.wav"
        padded = [np.pad(samples, (round(LEAD_S * RATE), round(TRAIL_S * RATE))) for samples in recordings]
        soundfile.write(microphone, np.concatenate(padded), RATE, "FLOAT")
        world = World(seed=seed)
        listener = world.join("listener", record=True, position=(0, 0, 0))
        talker = world.join("talker", position=(2, 0, 0))
        world.settle()
        listener.up.conditions = listener.down.conditions = conditions
        talker.voice.configure(input_file=microphone, **settings)
        start, sizes, delays_ms, sending_s = len(listener.recording), [], [], 0.0
        count_payload(talker.up, sizes)
        for samples in padded:
            for step in range(round(len(samples) / RATE / BLOCK_S)):
                talker.controls["talking"] = LEAD_S - 0.1 <= step * BLOCK_S < len(samples) / RATE - TRAIL_S
                world.run(BLOCK_S)
                sending_s += BLOCK_S * talker.voice.status.sending
                delays_ms += [speaker.delay_ms for speaker in listener.voice.speakers]
        heard = np.split(listener.recording[start:].mean(axis=1), np.cumsum([len(samples) for samples in padded])[:-1])
        for player in list(world.players):
            world.leave(player)
    return Result(fmean(map(score, recordings, heard)), sum(sizes) * 8 / 1000 / sending_s, fmean(delays_ms))


def measure(recordings, settings, packet_ms, seeds):
    """The mean result at each of `LOSSES`, then at 10% in bursts."""
    bursty = Conditions(loss=0.1, burst=max(1, BURST_MS / packet_ms))
    for conditions in (*(Conditions(loss=loss) for loss in LOSSES), bursty):
        runs = [converse(recordings, settings, conditions, seed) for seed in seeds[: None if conditions.loss else 1]]
        yield Result(*map(fmean, zip(*runs, strict=True)))


def plot(results):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    percents = [loss * 100 for loss in LOSSES]
    for name, row in results.items():
        axes.plot(percents, [result.pesq for result in row[:-1]], marker="o", label=name)
    axes.set(xlabel="Random packet loss, %", ylabel="Narrowband PESQ", xticks=percents, ylim=(1, 4.5))
    axes.set_title("Speech quality, microphone to speakers")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    report.IMAGES.mkdir(exist_ok=True)
    figure.savefig(report.IMAGES / "loss.png", dpi=110)


def main():
    quick = "--quick" in sys.argv
    recordings = corpus.recordings(corpus.HELD_OUT[:2] if quick else corpus.HELD_OUT)
    results = {
        name: list(measure(recordings, *sender, SEEDS[:1] if quick else SEEDS)) for name, sender in SENDERS.items()
    }
    header = ("Sender", *(f"PESQ, {loss:.0%}" for loss in LOSSES), "PESQ, 10% in bursts")
    rows = []
    for name, row in results.items():
        clean = row[0]
        payload = max(result.payload_kbit_s for result in row) / clean.payload_kbit_s
        added_ms = max(result.delay_ms for result in row[:-1]) - clean.delay_ms
        scores = (f"{result.pesq:.2f}" for result in row)
        rows.append((name, *scores, f"{clean.payload_kbit_s:.1f}", f"{payload:.2f}×", f"{added_ms:.0f}"))
    report.publish("loss", (*header, "Clean payload, kbit/s", "Most payload", "Most added delay, ms"), rows)
    if report.writing():
        plot(results)


if __name__ == "__main__":
    main()
