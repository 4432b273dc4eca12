"""The two places where an `Engine` can run, as `Voice` sees them."""

import copy
import os
import socket
import subprocess
import sys
import time
import weakref
from collections.abc import Callable
from contextlib import suppress

from engine_voip.audio import Block
from engine_voip.base.errors import InputError, VoipError
from engine_voip.client.commands import SOUNDS, Command, Report
from engine_voip.client.pipe import Pipe

FROZEN_FLAG = "--engine-voip-audio"
"""A frozen game is its own interpreter. Given this flag, its runtime hook runs the worker instead of the game."""

MAX_BACKLOG_BYTES = 512 << 20
HUNG_AFTER_S = 10.0
"""The audio process writes every second. After this long without a word, it is ended and started again."""

_START_S = 60.0
_LONGEST_FRAME_S = 0.25
_CLOSE_S = 3.0


class Watchdog:
    """Counts silence only while the game runs: what suspends a game, such as Ctrl-Z, stops its audio process too."""

    def __init__(self, now: float, patience: float = 1.0) -> None:
        self._patience = patience
        self._asked_at = now
        self._bytes_read = 0
        self._silent_s = 0.0

    def hung(self, bytes_read: int, now: float) -> bool:
        if bytes_read == self._bytes_read:
            self._silent_s += min(now - self._asked_at, _LONGEST_FRAME_S)
        else:
            self._silent_s = 0.0
        self._bytes_read, self._asked_at = bytes_read, now
        return self._silent_s > self._patience * (HUNG_AFTER_S if bytes_read else _START_S)


class AudioProcess:
    """One run of the audio process. It ends when this object is closed or collected, or when the game ends.

    `patience` multiplies the time for which it may be silent.
    """

    def __init__(self, patience: float = 1.0) -> None:
        ours, theirs = socket.socketpair()
        frozen = getattr(sys, "frozen", False)
        command = [sys.executable, *([FROZEN_FLAG] if frozen else ["-P", "-m", "engine_voip.client.worker"])]
        # It must find the same packages as the game. Its arrays are too small for BLAS threads, which only spin.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        with theirs:
            try:
                process = _spawn(command, environment, theirs)
            except OSError as error:
                ours.close()
                raise VoipError(f"cannot start the audio process with {sys.executable!r}: {error.strerror}") from error
        self.pid = process.pid
        self._process = process
        self._pipe = Pipe(ours)
        self._watchdog = Watchdog(time.monotonic(), patience)
        self._finish = weakref.finalize(self, _finish, process, self._pipe, os.getpid())

    @property
    def alive(self) -> bool:
        return not self._pipe.closed

    def fileno(self) -> int:
        return self._pipe.socket.fileno()

    def send(self, commands: list[Command]) -> None:
        self._pipe.send(commands)
        if self._pipe.backlog > MAX_BACKLOG_BYTES:
            self._process.kill()  # It has hung.

    def receive(self, *, work: bool) -> list[Report]:
        reports = self._pipe.receive()
        if self._watchdog.hung(self._pipe.bytes_read, time.monotonic()):
            self._process.kill()  # The pipe then closes, as after a crash.
        return reports

    def close(self) -> list[Report]:
        return self._finish() or []


def _spawn(command: list[str], environment: dict[str, str], end: socket.socket) -> subprocess.Popen[bytes]:
    if sys.platform == "win32":
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            creationflags=subprocess.CREATE_NO_WINDOW,
        )
        assert process.stdin
        with process.stdin:
            process.stdin.write(end.share(process.pid))
        return process
    return subprocess.Popen(command, env=environment, stdin=end.fileno(), stdout=subprocess.DEVNULL)


def _finish(process: subprocess.Popen[bytes], pipe: Pipe, owner: int) -> list[Report]:
    if os.getpid() != owner:
        return []  # A fork of the game is ending, not the game.
    with suppress(OSError):
        pipe.socket.shutdown(socket.SHUT_WR)
    reports: list[Report] = []
    deadline = time.monotonic() + _CLOSE_S
    while not pipe.closed and time.monotonic() < deadline:
        reports += pipe.receive()
        time.sleep(0.002)
    process.kill()  # Its files and devices are closed by now, or it has hung.
    process.wait()
    pipe.socket.close()
    return reports


class InProcess:
    """Does all the work inside `Voice.update`, on the caller's clock."""

    alive = True

    def __init__(self, clock: Callable[[], float], output: Callable[[Block], object] | None) -> None:
        from engine_voip.client.engine import Engine

        self._engine = Engine(clock, devices=False, output=output)
        self._commands: list[Command] = []

    def fileno(self) -> int:
        raise InputError("a Voice made with in_process=True has nothing to wait for: it works inside update()")

    def send(self, commands: list[Command]) -> None:
        self._commands += [copy.deepcopy(command) if isinstance(command, SOUNDS) else command for command in commands]

    def receive(self, *, work: bool) -> list[Report]:
        if not work:
            return []
        commands, self._commands = self._commands, []
        return self._engine.step(commands)

    def close(self) -> list[Report]:
        return self._engine.close()
