"""Lasting key pairs, and the keys of servers that were met before."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import quote

import filelock
import msgspec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from engine_voip.base.errors import StorageError
from engine_voip.base.storage import StrPath, load_json, save_json
from engine_voip.net.events import Reason, Refused

KEY_BYTES = 32

Trust = Callable[[bytes], None]
"""Is shown a server's public key before anything secret is sent. It raises `Refused` to stop the join."""


class _KeyFile(msgspec.Struct):
    format: Literal[1]
    key: Annotated[bytes, msgspec.Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]


def fingerprint(public_key: bytes) -> str:
    """A key's short name, fit to be a player's lasting id."""
    return hashlib.sha256(public_key).hexdigest()[:32]


def try_lock(path: Path) -> filelock.BaseFileLock | None:
    """Take the lock at `path`, or return None if it is held. The system frees it when its process ends."""
    lock = filelock.FileLock(path, mode=0o600, thread_local=False)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        return None
    except OSError as error:
        raise StorageError(f"cannot write in {path.parent}: {error.strerror}") from error
    return lock


class Identity:
    """An X25519 key pair: a server's key, or a player's identity. `Identity()` makes a temporary one."""

    def __init__(self, private_key: bytes | None = None) -> None:
        self.temporary = private_key is None
        self.private_key = private_key or os.urandom(KEY_BYTES)
        self.public_key = X25519PrivateKey.from_private_bytes(self.private_key).public_key().public_bytes_raw()
        self.fingerprint = fingerprint(self.public_key)
        self._lock: filelock.BaseFileLock | None = None

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """The key pair in `path`. It is made on first use, readable only by its owner."""
        if load_json(Path(path), _KeyFile) is None:
            save_json(Path(path), _KeyFile(1, os.urandom(KEY_BYTES)))
        stored = load_json(Path(path), _KeyFile)  # Read back: another process may have been making one too.
        return cls(stored.key if stored else None)

    @classmethod
    def claim(cls, path: StrPath) -> Self:
        """Like `load`, but while another client holds that identity, give a temporary one instead of replacing them."""
        lock = try_lock(Path(f"{path}.lock"))
        if lock is None:
            return cls()
        try:
            identity = cls.load(path)
        except StorageError:
            lock.release()
            raise
        identity._lock = lock
        return identity

    def release(self) -> None:
        """Let another client claim this identity."""
        if self._lock:
            self._lock.release()


class KnownServers:
    """Pins each server's key on first use, in a file of its own in `folder`."""

    def __init__(self, folder: StrPath) -> None:
        self._folder = Path(folder)

    def trust(self, server: str, remedy: str = "") -> Trust:
        """The check for the server of this name. `remedy` can name a command of yours that calls `forget`."""
        path = self._path(server)

        def check(key: bytes) -> None:
            known = self.pinned(server)
            if known is None:
                save_json(path, _KeyFile(1, key))
            elif known != key:
                raise Refused(
                    Reason.KEY_CHANGED,
                    f"the key of {server} has changed from {fingerprint(known)} to {fingerprint(key)}, so no "
                    "password was sent. Someone may be posing as the server. If its admin confirms the new key, "
                    f"accept it: {remedy or f'delete {path}'} and connect again",
                )

        return check

    def pinned(self, server: str) -> bytes | None:
        """The key that `server` showed first, if it has been met."""
        known = load_json(self._path(server), _KeyFile)
        return known.key if known else None

    def forget(self, server: str) -> bool:
        """Accept whichever key `server` shows next. Returns whether one was pinned."""
        try:
            self._path(server).unlink()
        except FileNotFoundError:
            return False
        except OSError as error:
            raise StorageError(f"cannot delete {self._path(server)}: {error.strerror}") from error
        return True

    def _path(self, server: str) -> Path:
        return self._folder / f"key-{quote(server, safe='')}.json"


def expect_key(expected: bytes) -> Trust:
    """The check for a server whose key is known beforehand."""

    def check(key: bytes) -> None:
        if key != expected:
            message = f"the server's key is {fingerprint(key)}, not the expected {fingerprint(expected)}"
            raise Refused(Reason.KEY_CHANGED, message)

    return check
