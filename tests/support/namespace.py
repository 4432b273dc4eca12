"""Private namespaces: a network with only loopback, for programs that would call outside hosts, and a small disk."""

import ctypes
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.system import need_program

_CLONE_NEWNS = 0x20000
_CLONE_NEWNET = 0x40000000
_OWN = Path("/proc/thread-self/ns/net")
_made = set()


@contextmanager
def loopback_only():
    """Move this thread into a new network namespace, as `unshare -n` would. It needs Linux and root.

    Sockets, threads and processes made inside the block are in the namespace, and stay there.
    """
    ip = need_program("ip")
    libc = ctypes.CDLL(None, use_errno=True)
    with _OWN.open("rb") as outside:
        if libc.unshare(_CLONE_NEWNET):
            pytest.skip(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        namespace = _OWN.readlink()
        _made.add(namespace)
        try:
            subprocess.run([ip, "link", "set", "lo", "up"], check=True)
            yield
        finally:
            _made.discard(namespace)
            assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())


def on_small_disk(size_kb, work):
    """Return `work(folder)`, for which `folder` is a tmpfs of that size. It needs Linux and root.

    The work gets a thread and a mount namespace of its own, so only it and what it starts see the disk.
    """
    mount = need_program("mount")

    def inside(folder):
        if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNS):
            pytest.skip(f"cannot make a mount namespace: {os.strerror(ctypes.get_errno())}")
        subprocess.run([mount, "--make-rprivate", "/"], check=True)
        subprocess.run([mount, "-t", "tmpfs", "-o", f"size={size_kb}k", "tmpfs", folder], check=True)
        return work(folder)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as thread:
        return thread.submit(inside, Path(folder)).result()


def isolated():
    """Whether this thread is inside `loopback_only`."""
    return bool(_made) and _OWN.readlink() in _made
