"""What the trials share: the real programs, a kill aimed at a write, and the checks."""

import contextlib
import ctypes
import errno
import os
import re
import select
import struct
import threading
from dataclasses import dataclass, field

import psutil
import soundfile

from engine_voip import Connection, Voice
from tests.support.demo import Demo
from tests.support.process import Program, wait_until

NO_SPACE = os.strerror(errno.ENOSPC)

_IN_MODIFY, _IN_CREATE = 0x2, 0x100
_EVENT = struct.Struct("iIII")
_LOCK_OR_SOCKET = re.compile(r"\.(lock|sock)$")


@dataclass
class Findings:
    """`checks` counts what was compared, and `faults` holds what was wrong."""

    runs: int = 0
    mid_write: int = 0
    checks: int = 0
    faults: list[str] = field(default_factory=list)

    def check(self, holds, fault):
        self.checks += 1
        if not holds:
            self.faults.append(fault)

    def check_kept(self, before, folder):
        """Each file of an earlier `contents(folder)` is as it was."""
        after = contents(folder)
        for name, data in before.items():
            self.check(after.get(name) == data, f"{name} was lost or changed")

    def check_said(self, text, file):
        """The message names the file and the cause."""
        self.check(re.search(rf"{re.escape(file)}.*{NO_SPACE}", text), f"no clear message about {file} in {text!r}")
        self.check("Traceback" not in text, f"a traceback: {text}")

    def count_kill(self, folder):
        """A draft that is left behind shows that the kill fell inside a write."""
        drafts = list(folder.rglob(".*"))
        self.runs += 1
        self.mid_write += bool(drafts)


def contents(folder, *changing):
    """The files in `folder` that are meant to last, except those named."""
    paths = (path for path in folder.rglob("[!.]*") if path.is_file() and not _LOCK_OR_SOCKET.search(path.name))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.name not in changing}


def frames_in(wav):
    """How much sound can really be read from a recording."""
    return len(soundfile.read(wav, dtype="int16")[0])


class Sniper:
    """Sends SIGKILL as soon as a process has made or written a file in `folders` for the `count`th time.

    Leaving the block kills it in any case. Random timers would hardly ever fall inside a write.
    """

    def __init__(self, count, *folders):
        libc = ctypes.CDLL(None, use_errno=True)
        self._count, self._watch = count, libc.inotify_init1(os.O_CLOEXEC)
        self._cancelled = threading.Event()
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
            if libc.inotify_add_watch(self._watch, bytes(folder), _IN_MODIFY | _IN_CREATE) < 0:
                raise OSError(ctypes.get_errno(), f"cannot watch {folder}")

    @contextlib.contextmanager
    def aimed_at(self, pid):
        thread = threading.Thread(target=self._wait_and_kill, args=[psutil.Process(pid)])
        thread.start()
        try:
            yield lambda: not thread.is_alive()
        finally:
            self._cancelled.set()
            thread.join()
            os.close(self._watch)

    def _wait_and_kill(self, process):
        while self._count > 0 and not self._cancelled.is_set():
            events = os.read(self._watch, 1 << 16) if select.select([self._watch], [], [], 0.02)[0] else b""
            while events:
                end = _EVENT.size + _EVENT.unpack_from(events)[-1]
                self._count -= not _LOCK_OR_SOCKET.search(os.fsdecode(events[_EVENT.size : end].rstrip(b"\0")))
                events = events[end:]
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def eventually(condition):
    try:
        return wait_until(condition)
    except AssertionError:
        return False


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start_relay(folder, port=0):
    return Program.module(
        "engine_voip", "relay", "--listen", f"127.0.0.1:{port}", "--metrics", "off", "--state-dir", folder
    )


def await_relay(relay):
    """The address, key and password of a relay, once it runs."""
    address, key = relay.expect(r"relay listening on (\S+), key (\w+)").groups()
    return address, key, relay.expect(r"--password (\S+)")[1]


def start_game(home, server, pulse, *arguments):
    """A demo client with its microphone open."""
    return Demo.start(home, "+set r_headless 1", *arguments, f"+connect {server.address}", env=pulse.env)


def join(address, password, home, **options):
    return Voice.connect(address, password=password, name="ann", state_dir=home, use_devices=False, **options)


def settle(voice):
    """Whether a client gets in, rather than fails for good."""
    wait_until(lambda: voice.update() or voice.status.connection in (Connection.CONNECTED, Connection.FAILED))
    return voice.status.connection is Connection.CONNECTED


def player_of(voice):
    return wait_until(lambda: voice.update() or voice.standing.player)
