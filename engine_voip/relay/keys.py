"""A relay's secrets, made on first use and kept in its state folder, readable only by their owner."""

import secrets
from collections.abc import Callable
from pathlib import Path

from engine_voip.base.errors import InputError
from engine_voip.base.storage import read_text, user_dir, write_atomic
from engine_voip.net.keys import Identity


def read_secret(path: Path) -> str:
    """The one line in a file that holds a password or a secret."""
    text = read_text(path)
    if text is None:
        raise InputError(f"there is no file {path}")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) != 1:
        raise InputError(f"{path} must hold one line, not {len(lines)}")
    return lines[0]


def kept_secret(path: Path, make: Callable[[], str]) -> str:
    if not path.exists():
        write_atomic(path, f"{make()}\n".encode())
    return read_secret(path)


def relay_key(folder: Path | None, *, pinned: bool) -> Identity:
    """A key that clients pin, as those with a password do, must last even if the relay has no folder."""
    if folder:
        return Identity.load(folder / "key.json")
    return Identity.load(user_dir() / "relay-key.json") if pinned else Identity()


def ticket_secret(folder: Path | None) -> str:
    return kept_secret(folder / "ticket-secret", secrets.token_urlsafe) if folder else secrets.token_urlsafe()
