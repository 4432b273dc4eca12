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
from engine_voip import Relay, Voice, VoiceServer
from engine_voip.audio import BLOCK, BLOCK_S, RATE
from engine_voip.audio.cleanup import Cleanup
from engine_voip.audio.transmitter import Transmitter
from engine_voip.base.players import player_tag
from engine_voip.base.targets import Range, Target
from engine_voip.client.relay_link import Join, Joiner
from engine_voip.client.session import Session
from engine_voip.client.settings import VoiceSettings
from engine_voip.codec.opus import OpusDecoder, OpusEncoder
from engine_voip.codec.packet import Packet
from engine_voip.net import Identity, expect_key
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


def talkers(server: VoiceServer | Relay) -> Iterator[tuple[int, Session, list[bytes]]]:
    """Sixteen who circle the player, in real time. They are out of step, so no two packets arrive together.

    Yields each in turn, with what it sends now. They ignore each other, which spares the machine.
    """
    packets, aim = encoded_speech(), write_aim(Target(), Range.NORMAL)
    sessions = [Session() for _ in range(SPEAKERS)]
    for session in sessions:
        session.wish(Wishes(ignored=frozenset(map(player_tag, range(SPEAKERS)))))
    period_s, start = VoiceSettings().packet_ms / 1000, time.monotonic()
    for step in itertools.count():
        sequence, number = divmod(step, SPEAKERS)
        time.sleep(max(0.0, start + step * period_s / SPEAKERS - time.monotonic()))
        now = time.monotonic()
        if step % (5 * SPEAKERS) == 0:
            angles = np.arange(SPEAKERS) + (now - start) / 2
            places = np.c_[np.cos(angles), np.sin(angles), 0 * angles] * np.linspace(3, 18, SPEAKERS)[:, None]
            server.move([*range(SPEAKERS), PLAYER], [*places, (0, 0, 0)])
        packet = packets[(sequence + 61 * number) % len(packets)]._replace(sequence=sequence)
        yield number, sessions[number], [*sessions[number].outgoing(now), aim + write_packet(packet)]


def serve_in_band(link: socket.socket) -> None:
    server, inboxes = VoiceServer(), [[] for _ in range(SPEAKERS)]
    for player in *range(SPEAKERS), PLAYER:
        server.add(player, name=f"player {player}")
    for number, session, messages in talkers(server):
        while inboxes[number]:
            session.receive(inboxes[number].pop(0), time.monotonic())
        for message in messages:
            server.receive(number, message)
        for message in drain(link):
            server.receive(PLAYER, message)
        for player, message in server.outgoing():
            (link.send if player == PLAYER else inboxes[player].append)(message)


def serve_by_relay(link: socket.socket) -> None:
    """Sends the player a ticket over `link`."""
    relay, clients = Relay(0, host="127.0.0.1"), []
    link.send(relay.ticket(PLAYER, name=PLAYER).encode())
    for number in range(SPEAKERS):
        join = Join.make(relay.ticket(number, name=f"player {number}"), password=None, name="", state_dir=".")
        end = socket.socket(type=socket.SOCK_DGRAM)
        end.connect(("127.0.0.1", relay.address.port))
        clients.append((Joiner(join, Identity(), expect_key(join.key)), end))
    for number, session, messages in talkers(relay):
        (joiner, end), now = clients[number], time.monotonic()
        for datagram in drain(end):
            for message in joiner.receive(datagram, now):
                session.receive(message, now)
        for datagram in joiner.outgoing(messages, now):
            end.send(datagram)


def drain(link: socket.socket) -> list[bytes]:
    messages = []
    with suppress(BlockingIOError):
        while True:
            messages.append(link.recv(2048, socket.MSG_DONTWAIT))
    return messages


@contextmanager
def serving(serve: Callable[[socket.socket], None]) -> Iterator[socket.socket]:
    """Run a server on the last core. Yields the game's own connection to it."""
    with socket.socket(type=socket.SOCK_DGRAM) as ours, socket.socket(type=socket.SOCK_DGRAM) as theirs:
        for end in ours, theirs:
            end.bind(("127.0.0.1", 0))
        ours.connect(theirs.getsockname())
        theirs.connect(ours.getsockname())
        process = multiprocessing.get_context("fork").Process(target=serve, args=(theirs,), daemon=True)
        process.start()
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(process.pid, {max(cores)})
        try:
            yield ours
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
    with serving(serve_in_band) as link, mock.patch.dict(os.environ, pulse.env), Voice(**settings) as voice:
        yield Game(voice, link)


@contextmanager
def relay_game(pulse: Pulse, **settings: object) -> Iterator[Game]:
    with serving(serve_by_relay) as link, mock.patch.dict(os.environ, pulse.env):
        link.settimeout(20)
        with Voice.connect(link.recv(2048).decode(), state_dir=pulse.folder, **settings) as voice:
            yield Game(voice, None)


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


def libraries_alone(seconds: float) -> float:
    """The share of a core that Opus and WebRTC take by themselves for the same sound, a block every 10 ms."""
    blocks, packets = readings(seconds).reshape(-1, BLOCK), encoded_speech()
    decoders, encoder, cleanup = [OpusDecoder() for _ in range(SPEAKERS)], OpusEncoder(10), Cleanup()
    echoes, cpu_s = np.repeat(blocks[::-1, :, None], 2, axis=2), 0.0
    for index, block in enumerate(blocks):
        time.sleep(BLOCK_S)
        start = time.thread_time()
        for number, decoder in enumerate(decoders):
            decoder.decode(packets[(index + 61 * number) % len(packets)].frames[0])
        cleanup.played(echoes[index])
        encoder.encode(cleanup.process(block))
        cpu_s += time.thread_time() - start
    return cpu_s / seconds


CASES = {
    "in-band": ("In-band", in_band_game, 6, False),
    "relay": ("Relay", relay_game, 6, False),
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
    rows.append(("Opus and WebRTC alone", 2, "", f"{libraries_alone(2):.1%}", "", ""))
    header = "Game", "Seconds", "Frame p50 / p99, ms", "Audio process CPU", "MB", "Underruns counted / recorded"
    report.publish("cost", header, rows)


if __name__ == "__main__":
    main()
