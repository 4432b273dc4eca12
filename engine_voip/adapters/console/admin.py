"""The `sv_voip` commands."""

from __future__ import annotations

from functools import partial
from typing import Any

from cvars import Console
from engine_voip.adapters.console.mirror import Mirror
from engine_voip.base.errors import InputError
from engine_voip.base.players import PlayerId
from engine_voip.server.operations import OPERATIONS, Operation
from engine_voip.server.voice_server import VoiceServer

# The server's other operations have a cvar, or a command below with a friendlier reply.
_AS_THEY_ARE = (
    "describe",
    "update",
    "set_room",
    "set_zone",
    "remove_zone",
    "groups",
    "create_group",
    "remove_group",
    "set_group",
)


class AdminCommands:
    def __init__(self, console: Console, mirror: Mirror[VoiceServer]) -> None:
        self._console = console
        self._mirror = mirror

    def register(self) -> None:
        command = partial(self._console.command, complete=self._names)
        command("sv_voip status", self._status, "Show players, mutes and dropped packets.")
        command("sv_voip mute", self._mute, "Mute a player for some seconds, or for good.")
        command("sv_voip unmute", self._unmute, "Lift a mute, even if the player has left.")
        command("sv_voip blacklist", self._blacklist, "Mute a player for good, or list the mutes.")
        command("sv_voip explain", self._explain, "Say why one player does or does not hear another.")
        for operation in map(OPERATIONS.__getitem__, _AS_THEY_ARE):
            help = f"{operation.usage} {operation.summary}".strip()
            command(f"sv_voip {operation.name}", partial(self._run, operation), help)

    @property
    def _server(self) -> VoiceServer:
        if self._mirror.attached is None:
            raise InputError("no voice server is running here")
        return self._mirror.attached

    def _names(self) -> list[str]:
        return [player.name for player in self._server.players.values()] if self._mirror.attached else []

    def _name(self, player: PlayerId) -> str:
        known = self._server.players.get(player)
        return known.name if known and known.name else str(player)

    def _mute(self, player: str, seconds: str = "") -> None:
        OPERATIONS["mute"].run_typed(self._server, [f"player={player}", *[f"seconds={seconds}"] * bool(seconds)])
        self._console.print(f"{self._name(self._server.find(player))} is muted" + f" for {seconds} s" * bool(seconds))

    def _unmute(self, player: str) -> None:
        found = self._server.find(player)
        self._server.unmute(found)
        self._console.print(f"{self._name(found)} is no longer muted")

    def _blacklist(self, player: str = "") -> None:
        if player:
            self._mute(player)
            return
        mutes = self._server.mutes()
        for mute in mutes:
            length = "for good" if mute.seconds_left is None else f"{mute.seconds_left:.0f} s left"
            self._console.print(f"{mute.name} (id {mute.player}): {length}")
        if not mutes:
            self._console.print("nobody is muted")

    def _explain(self, speaker: str, listener: str, *target: str) -> None:
        server = self._server
        self._console.print(server.explain(server.find(speaker), server.find(listener), " ".join(target)))

    def _status(self) -> None:
        server = self._server
        self._console.print(f"voice is {'on' if server.settings.enabled else 'off'}: {_pairs(server.counters())}")
        for info in sorted(map(server.describe, server.players), key=lambda info: info.number):
            states = {
                "no voice": not info.connected,
                "talking": info.talking,
                "muted": info.silenced,
                "no position": info.position is None,
                f"room {info.room}": info.room,
                f"team {info.team}": info.team is not None,
                f"group {info.group}": info.group,
            }
            notes = ", ".join(words for words, applies in states.items() if applies)
            self._console.print(f"{info.number:3} {self._name(info.player):20} {notes}".rstrip())
        if server.dropped:
            self._console.print(f"dropped: {_pairs(server.dropped)}")

    def _run(self, operation: Operation, *words: str) -> None:
        result = operation.run_typed(self._server, words)
        for row in result if isinstance(result, list) else filter(None, [result]):
            self._console.print(_pairs(row))


def _pairs(fields: dict[str, Any]) -> str:
    texts = {name: _words(value) for name, value in fields.items() if value is not None}
    return ", ".join(f"{name.replace('_', ' ')} {text}" for name, text in texts.items() if text)


def _words(value: Any) -> str:
    if isinstance(value, tuple | list):
        return " ".join(map(_words, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
