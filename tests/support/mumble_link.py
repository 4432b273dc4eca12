"""A Mumble Link block of a test's own, so that a real game or Mumble on this machine is left alone."""

import contextlib
import secrets
import sys


@contextlib.contextmanager
def private_block():
    """Yield an unused block name, and remove the block afterwards."""
    name = f"/Link.{secrets.token_hex(6)}"
    try:
        yield name
    finally:
        remove_block(name)


def remove_block(name):
    """Remove the name, as Mumble does when it exits. Windows needs no such step."""
    if sys.platform != "win32":
        from _posixshmem import shm_unlink

        with contextlib.suppress(FileNotFoundError):
            shm_unlink(name)
