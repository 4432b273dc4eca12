"""Plays a scene against a voice server on loopback, and counts the frames that listeners could decrypt. Linux only.

The server has one core and this process another. Listeners poll, and the kernel stamps each datagram's arrival, so
the server is not billed for waking them, and the delay does not include the time before they look.
"""

import abc
import ctypes
import gc
import math
import os
import socket
import time
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import psutil

SO_TIMESTAMPNS = 35
IP_UDP_BYTES = 28
WARM_UP_S = 0.4
DRAIN_S = 0.15
MOVE_INTERVAL_S = 0.1
SPEED_M_S = 5.0
MARGIN_M = 2.0
"""In a moving scene, a frame is owed to those this far inside the range: the server's positions are a little old."""


@dataclass(frozen=True)
class Scene:
    """Players in equal groups that hear only themselves. With `in_range`, one group walks about in a large square."""

    name: str
    players: int
    groups: int
    talking: int
    """In each group."""
    in_range: int = 0
    range_m: float = 25.0
    packet_ms: int = 20
    frame_bytes: int = 60

    def group(self, player):
        return player % self.groups

    @property
    def talkers(self):
        return range(self.groups * self.talking)

    @cached_property
    def _walks(self):
        rng = np.random.default_rng(self.players)
        side_m = math.sqrt(self.players * math.pi / self.in_range) * self.range_m if self.in_range else self.range_m / 2
        angles = rng.uniform(0, 2 * math.pi, self.players)
        velocities = np.stack([np.cos(angles), np.sin(angles)], 1) * SPEED_M_S * bool(self.in_range)
        return side_m, rng.uniform(0, side_m, (self.players, 2)), velocities, time.time()

    def positions(self, now):
        """Everyone's x and y at a time of `time.time`. Walkers turn back at the edges."""
        side_m, starts, velocities, began = self._walks
        return side_m - np.abs((starts + velocities * (now - began)) % (2 * side_m) - side_m)


class Driver(abc.ABC):
    """A server's process and its clients: `pid`, and a socket from `open_socket` in `sockets` for each player."""

    def __init__(self, scene):
        self.scene = scene
        self.sockets = []
        self.pid = 0

    @abc.abstractmethod
    def prepare(self, frames):
        """Get ready to send `frames[talker]`, a list of Opus frames. Every client must be connected on return."""

    @abc.abstractmethod
    def speak(self, talker, number):
        """The datagram that carries a talker's frame of that number."""

    @abc.abstractmethod
    def decrypt(self, listener, datagrams):
        """Two sequences: the `frame_id` of each genuine frame in `datagrams`, and which datagram it was in."""

    def chores(self, now):  # noqa: B027
        """Called often: send pings and positions here."""

    def heard(self, listener, datagrams):  # noqa: B027
        """Sees datagrams soon after they arrive, in case one needs an answer."""


class Result(NamedTuple):
    cost_us: float
    """The server's processor time for each frame delivered."""
    core_share: float
    frames_per_s: float
    loss: float
    p50_ms: float
    p99_ms: float
    bytes_per_frame: float
    memory_mb: float


def open_socket(port):
    sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2 << 20)
    sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    sock.connect(("127.0.0.1", port))
    sock.setblocking(False)
    return sock


def waiting(sock):
    """The datagrams that have arrived."""
    try:
        while True:
            yield sock.recv(2048)
    except BlockingIOError:
        return


def frame_id(data, start):
    """The id in the frame that begins at `start`."""
    return int.from_bytes(data[start + 2 : start + 6])


def cpu_seconds(pid):
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise RuntimeError("the server has ended")
    return time.clock_gettime(clock.value)


def wait_until_idle(pid):
    for _ in range(200):
        before = cpu_seconds(pid)
        time.sleep(0.1)
        if cpu_seconds(pid) - before < 0.02:
            return


def play(driver, seconds, seed, disturb=None):
    """Run the driver's scene for `seconds`, after a warm-up. `disturb(now)` is called often while it is measured."""
    scene, rng = driver.scene, np.random.default_rng(seed)
    period_s, talkers = scene.packet_ms / 1000, len(scene.talkers)
    warm, count = round(WARM_UP_S / period_s), round((WARM_UP_S + seconds) / period_s)
    toc = b"\x48\x00" if scene.packet_ms == 20 else b"\x40\x00"
    frames = [
        [toc + (number * talkers + talker).to_bytes(4) + rng.bytes(scene.frame_bytes - 6) for number in range(count)]
        for talker in scene.talkers
    ]
    due_s = (np.arange(count)[:, None] * period_s + rng.uniform(0, period_s, talkers)).ravel()
    driver.prepare(frames)

    cores = sorted(os.sched_getaffinity(0))
    server = psutil.Process(driver.pid)
    for thread in server.threads():
        os.sched_setaffinity(thread.id, cores[:1])
    os.sched_setaffinity(0, cores[-1:])
    gc.disable()
    try:
        sent_at, arrivals, cpu_s = _run(driver, due_s, warm * talkers, disturb)
    finally:
        gc.enable()
        os.sched_setaffinity(0, cores)

    keys, delays_s, size = [], [], 0
    for listener, received in enumerate(arrivals):
        datagrams = [arrival[0] for arrival in received]
        ids, places = (np.asarray(column, int) for column in driver.decrypt(listener, datagrams))
        ids, places = ids[ids >= warm * talkers], places[ids >= warm * talkers]
        stamps = np.frombuffer(b"".join(arrival[1][0][2] for arrival in received), np.int64).reshape(-1, 2)
        delays_s.append((stamps @ [1, 1e-9])[places] - sent_at[ids])
        keys.append(ids * scene.players + listener)
        size += sum(len(datagrams[place]) + IP_UDP_BYTES for place in set(places.tolist()))
    delivered = np.unique(np.concatenate(keys))
    owed, allowed = _entitled(scene, sent_at, warm)
    if not np.isin(delivered, allowed).all():
        raise RuntimeError("a frame reached someone who must not hear it")
    p50_ms, p99_ms = np.percentile(np.concatenate(delays_s), [50, 99]) * 1000
    loss, frames = 1 - np.isin(owed, delivered).mean(), len(delivered)
    memory_mb = server.memory_info().rss / 1e6
    return Result(
        cpu_s / frames * 1e6, cpu_s / seconds, frames / seconds, loss, p50_ms, p99_ms, size / frames, memory_mb
    )


def _run(driver, due_s, first_measured, disturb):
    """Send each frame when it is due, and in between read the sockets in turn."""
    sockets, talkers, clock = driver.sockets[: driver.scene.players], len(driver.scene.talkers), time.time
    arrivals, sent_at = [[] for _ in sockets], np.zeros(len(due_s))
    turn = 0

    def read_one():
        nonlocal turn
        turn = (turn + 1) % len(sockets)
        received, receive = arrivals[turn], sockets[turn].recvmsg
        before = len(received)
        try:
            while True:
                received.append(receive(1200, 32))
        except BlockingIOError:
            if len(received) > before:
                driver.heard(turn, [arrival[0] for arrival in received[before:]])

    start, cpu_s = clock(), None
    order = due_s.argsort()
    for place, (index, offset_s) in enumerate(zip(order.tolist(), due_s[order].tolist(), strict=True)):
        if place == first_measured:
            cpu_s = cpu_seconds(driver.pid)
        number, talker = divmod(index, talkers)
        datagram = driver.speak(talker, number)
        driver.chores(clock())
        while (now := clock()) < start + offset_s:
            driver.chores(now)
            if disturb and cpu_s is not None:
                disturb(now)
            read_one()
        sent_at[index] = now
        sockets[talker].send(datagram)
    cpu_s = cpu_seconds(driver.pid) - cpu_s
    time.sleep(DRAIN_S)
    for _ in sockets:
        read_one()
    return sent_at, arrivals, cpu_s


def _entitled(scene, sent_at, warm):
    """Keys of (frame, listener): those that must be delivered, and those that may be."""
    talkers, players = np.array(scene.talkers), np.arange(scene.players)
    fellows = (scene.group(talkers)[:, None] == scene.group(players)) & (talkers[:, None] != players)
    owed, allowed = [], []
    for number in range(warm, len(sent_at) // len(talkers)):
        first = number * len(talkers)
        x, y = scene.positions(sent_at[first]).astype(np.float32).T
        squares = (x[talkers, None] - x) ** 2 + (y[talkers, None] - y) ** 2
        for keys, reach_m in (owed, scene.range_m - MARGIN_M), (allowed, scene.range_m + 5 * MARGIN_M):
            keys.append(np.flatnonzero(fellows & (squares <= reach_m**2)) + first * scene.players)
    return np.concatenate(owed), np.concatenate(allowed)
