"""A network with nothing but loopback, for programs that would otherwise call outside hosts."""

import ctypes
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.system import need_program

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


def isolated():
    """Whether this thread is inside `loopback_only`."""
    return bool(_made) and _OWN.readlink() in _made
