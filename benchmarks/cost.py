"""What sixteen speakers cost a game's frame and its audio process, while the player talks too."""

import argparse
import itertools
import math
import multiprocessing
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from unittest import mock

import numpy as np
import psutil

from benchmarks import report
from benchmarks.rig import count_gaps, frames, readings
from engine_voip import Voice, VoiceServer
from engine_voip.audio import BLOCK, BLOCK_S, RATE
from engine_voip.audio.transmitter import Transmitter
from engine_voip.base.players import player_tag
from engine_voip.base.targets import Range, Target
from engine_voip.client.session import Session
from engine_voip.client.settings import VoiceSettings
from engine_voip.codec.packet import Packet
from engine_voip.protocol.control import Wishes
from engine_voip.protocol.voice import write_aim, write_packet
from tests.support.pulse import Pulse

SPEAKERS = 16
PLAYER = "player"
WARM_UP_S = 1


def encoded_speech() -> list[Packet]:
    """The packets that a client on default settings sends."""
    transmitter, default = Transmitter(), VoiceSettings()
    transmitter.configure(profile=default.profile, packet_ms=default.packet_ms, frames_per_packet=1, repair=True)
    return [packet for block in readings(10).reshape(-1, BLOCK) for packet in transmitter.feed(block, 0.0)]


def crowd(link: socket.socket) -> None:
    """A game server with sixteen talkers who circle the player. They are out of step, so no two share a message."""
    packets, aim = encoded_speech(), write_aim(Target(), Range.NORMAL)
    server, talkers = VoiceServer(), [Session() for _ in range(SPEAKERS)]
    server.add(PLAYER, position=(0, 0, 0))
    for number, session in enumerate(talkers):
        server.add(number, name=f"talker {number}")
        session.wish(Wishes(ignored=frozenset(map(player_tag, range(SPEAKERS)))))  # It spares the machine.
    start = time.monotonic()
    for step in itertools.count():
        sequence, number = divmod(step, SPEAKERS)
        time.sleep(max(0.0, start + step * BLOCK_S / SPEAKERS - time.monotonic()))
        now = time.monotonic()
        if step % (5 * SPEAKERS) == 0:
            angles = np.arange(SPEAKERS) + (now - start) / 2
            places = np.c_[np.cos(angles), np.sin(angles), 0 * angles] * np.linspace(3, 18, SPEAKERS)[:, None]
            server.move([*range(SPEAKERS), PLAYER], [*places, (0, 0, 0)])
        for message in talkers[number].outgoing(now):
            server.receive(number, message)
        packet = packets[(sequence + 61 * number) % len(packets)]._replace(sequence=sequence)
        server.receive(number, aim + write_packet(packet))
        for message in drain(link):
            server.receive(PLAYER, message)
        for player, message in server.outgoing():
            if player == PLAYER:
                link.send(message)
            else:
                talkers[player].receive(message, now)


def drain(link: socket.socket) -> list[bytes]:
    messages = []
    with suppress(BlockingIOError):
        while True:
            messages.append(link.recv(2048, socket.MSG_DONTWAIT))
    return messages


@contextmanager
def running(target: Callable[..., object], *arguments: object) -> Iterator[None]:
    """Run a server on the last core."""
    process = multiprocessing.get_context("fork").Process(target=target, args=arguments, daemon=True)
    process.start()
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(process.pid, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
        process.kill()
        process.join()


class Game:
    """A client's frame loop. Only the calls into `Voice` are timed: the game reads its socket in any case."""

    def __init__(self, voice: Voice, link: socket.socket | None) -> None:
        self.voice = voice
        self._link = link
        # The server would be on another machine, and must not interrupt a frame. The audio process goes anywhere.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    def play(self, seconds: float) -> tuple[list[float], int]:
        """Return each frame's cost in ms, and the fewest speakers that were heard."""
        voice, link, costs_ms, fewest = self.voice, self._link, [], SPEAKERS
        for elapsed in frames(seconds):
            arrived = drain(link) if link else []
            start = time.perf_counter()
            for message in arrived:
                voice.receive(message)
            voice.update(talking=True, yaw=40 * elapsed)
            leaving = voice.outgoing() if link else []
            voice.events()
            fewest = min(fewest, len(voice.speakers))
            costs_ms.append(1000 * (time.perf_counter() - start))
            for message in leaving:
                link.send(message)
        return costs_ms, fewest


@contextmanager
def in_band_game(pulse: Pulse, **settings: object) -> Iterator[Game]:
    with socket.socket(type=socket.SOCK_DGRAM) as ours, socket.socket(type=socket.SOCK_DGRAM) as theirs:
        for end in ours, theirs:
            end.bind(("127.0.0.1", 0))
        ours.connect(theirs.getsockname())
        theirs.connect(ours.getsockname())
        with running(crowd, theirs), mock.patch.dict(os.environ, pulse.env), Voice(**settings) as voice:
            yield Game(voice, ours)


@contextmanager
def busy_thread() -> Iterator[None]:
    def spin() -> None:
        while not done.is_set():
            math.fsum(map(math.sqrt, range(1000)))

    done = threading.Event()
    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def measure(pulse: Pulse, game: Game, seconds: float, busy: bool) -> tuple[object, ...]:
    microphone = pulse.play(readings(seconds + 20))
    for _ in range(40):
        if game.play(0.25)[1] == SPEAKERS and game.voice.status.sending:
            break
    (audio,) = (child for child in psutil.Process().children() if "engine_voip.client.worker" in child.cmdline())
    recording = pulse.record("spk", 2, 200)
    game.play(WARM_UP_S)
    underruns, cpu_s, started = game.voice.status.underruns, sum(audio.cpu_times()[:2]), time.monotonic()
    with busy_thread() if busy else nullcontext():
        costs_ms, fewest = game.play(seconds)
    share = (sum(audio.cpu_times()[:2]) - cpu_s) / (time.monotonic() - started)
    status, memory_mb = game.voice.status, audio.memory_info().rss / 1e6
    gaps = count_gaps(recording.stop()[-round(seconds * RATE) :])
    microphone.terminate()
    if fewest < SPEAKERS or not status.sending:
        raise SystemExit(f"the run is void: only {fewest} speakers were heard, and sending was {status.sending}")
    # Beside a busy thread, a frame's time is that of waiting for the interpreter.
    frame = "not timed" if busy else "{:.3f} / {:.3f}".format(*np.percentile(costs_ms, (50, 99)))
    return f"{seconds:g}", frame, f"{share:.1%}", f"{memory_mb:.0f}", f"{status.underruns - underruns} / {gaps}"


CASES = {
    "in-band": ("In-band", in_band_game, 6, False),
    "busy": ("In-band, beside a CPU-bound thread", in_band_game, 120, True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), help="run just these cases")
    parser.add_argument("--headphones", action="store_true", help="with HRTF")
    parser.add_argument("--quick", action="store_true", help="6 s for each case")
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    arguments = parser.parse_args()
    rows = []
    for label, start_game, seconds, busy in map(CASES.get, arguments.only):
        with Pulse() as pulse, start_game(pulse, headphones=arguments.headphones) as game:
            rows.append((label, *measure(pulse, game, 6 if arguments.quick else seconds, busy)))
    header = "Game", "Seconds", "Frame p50 / p99, ms", "Audio process CPU", "MB", "Underruns counted / recorded"
    report.publish("cost", header, rows)


if __name__ == "__main__":
    main()
