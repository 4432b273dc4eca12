"""The voice blacklist: players whom an admin has muted, by id, present or not."""

import math
import time
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from engine_voip.base.players import PlayerId, printable
from engine_voip.base.storage import load_json, save_change

FILE_NAME = "mutes.json"


class Mute(NamedTuple):
    player: PlayerId
    name: str
    seconds_left: float | None
    """None for a lasting mute."""


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    player: PlayerId
    name: str = ""
    until: float | None = None
    """Seconds since 1970, since the server's own clock means nothing after a restart."""


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1]
    mutes: list[_Entry]


class Mutes:
    """Kept in `folder`, if there is one."""

    def __init__(self, folder: Path | None, now: float) -> None:
        self._path = folder and folder / FILE_NAME
        stored = load_json(self._path, _File) if self._path else None
        self.unsaved = False
        self._mutes = {
            entry.player: (printable(entry.name), math.inf if entry.until is None else now + entry.until - time.time())
            for entry in (stored.mutes if stored else ())
        }

    def until(self, player: PlayerId) -> float:
        """When the player may speak again."""
        return self._mutes[player][1] if player in self._mutes else -math.inf

    def set(self, player: PlayerId, name: str, until: float) -> None:
        self._mutes[player] = name or self._mutes.get(player, ("",))[0], until

    def current(self, now: float) -> list[Mute]:
        self._mutes = {player: mute for player, mute in self._mutes.items() if mute[1] > now}
        return [
            Mute(player, name, until - now if until < math.inf else None)
            for player, (name, until) in self._mutes.items()
        ]

    def save(self, now: float) -> None:
        entries = [_Entry(player, name, left and time.time() + left) for player, name, left in self.current(now)]
        if self._path:
            self.unsaved = True
            save_change(self._path, _File(1, entries))
            self.unsaved = False
