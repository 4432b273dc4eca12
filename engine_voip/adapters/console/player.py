"""The `voip` commands."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cvars import Console, Cvar, quote
from engine_voip.adapters.console.mirror import Mirror
from engine_voip.base.errors import InputError
from engine_voip.base.players import PlayerId, printable
from engine_voip.base.targets import GroupKind, Range

if TYPE_CHECKING:
    from engine_voip.client.voice import Voice

_GAIN = Cvar("gain", 1.0)


class PlayerCommands:
    def __init__(self, console: Console, mirror: Mirror[Voice]) -> None:
        self._console = console
        self._mirror = mirror

    def register(self) -> None:
        command, names = self._console.command, self._names
        command("voip status", self._status, "Show the connection, devices and who is talking.")
        command("voip players", self._players, "List players, with ignores and gains.")
        command("voip ignore", self._ignore, "Stop hearing a player, by number or name.", complete=names)
        command("voip unignore", self._unignore, "Hear a player again.", complete=names)
        command("voip muteall", self._muteall, "Hear nobody.")
        command("voip unmuteall", self._unmuteall, "Hear everyone who is not ignored.")
        command("voip gain", self._gain, "Show or set one player's volume; 1 is normal.", complete=names)
        command("voip range", self._range, "Pick whisper, normal or shout.", complete=lambda: map(str, Range))
        command("voip devices", self._devices, "List microphones and speakers.")
        command("voip tune", self._tune, "Listen to a radio channel.")
        command("voip untune", self._untune, "Leave a radio channel.", complete=self._channels)
        command("voip groups", self._list_groups, "List groups.")
        command("voip create", self._create, "Make a normal, open or isolated group, and join it.")
        command("voip join", self._join, "Join a group.", complete=self._groups)
        command("voip leave", lambda: self._voice.leave_group(), "Leave your group.")
        command("voip link", lambda code: self._voice.link(code), "Give a relay the code that the game showed you.")

    @property
    def _voice(self) -> Voice:
        if self._mirror.attached is None:
            raise InputError("voice has not started yet: join a game first")
        return self._mirror.attached

    def _names(self) -> list[str]:
        return [player.name for player in self._voice.players.values()] if self._mirror.attached else []

    def _channels(self) -> tuple[str, ...]:
        return self._voice.standing.channels if self._mirror.attached else ()

    def _groups(self) -> list[str]:
        return [group.name for group in self._voice.standing.groups] if self._mirror.attached else []

    def _name(self, player: PlayerId) -> str:
        known = self._voice.players.get(player)
        return printable(known.name if known and known.name else str(player))

    def _other(self, typed: str) -> PlayerId:
        """Numbers are easily mixed up, and ignoring oneself would look as if it had worked."""
        found = self._voice.find(typed)
        if found == self._voice.standing.player:
            raise InputError(f"{self._name(found)} is you: `voip players` lists the others")
        return found

    def _ignore(self, player: str, *more: str) -> None:
        found = self._other(" ".join((player, *more)))
        self._voice.ignore(found)
        self._console.print(f"ignoring {self._name(found)}")

    def _unignore(self, player: str, *more: str) -> None:
        voice, typed = self._voice, " ".join((player, *more))
        try:
            found = voice.find(typed)
        except InputError:
            # Someone who has left has no number or name, but `voip players` shows their id.
            absent = [ignored for ignored in voice.ignored if str(ignored) == typed]
            if not absent:
                raise
            found = absent[0]
        voice.unignore(found)
        self._console.print(f"no longer ignoring {self._name(found)}")

    def _muteall(self) -> None:
        self._mirror.choose("mute_all", True)
        self._console.print("muting all voices")

    def _unmuteall(self) -> None:
        self._mirror.choose("mute_all", False)
        self._console.print("hearing all voices that are not ignored")

    def _gain(self, player: str, gain: str = "") -> None:
        found = self._other(player)
        if gain:
            self._voice.set_volume(found, _GAIN.parse(gain))
        self._console.print(f"gain of {self._name(found)} is {self._voice.volume(found):g}")

    def _range(self, range: str = "") -> None:
        if range:
            self._console.set("cl_voipRange", range)
        chosen = self._console["cl_voipRange"]
        metres = self._voice.standing.ranges.get(chosen) if self._mirror.attached else None
        self._console.print(f"range is {chosen}" + (f" ({metres:g} m)" if metres else ""))

    def _tune(self, channel: str, *more: str) -> None:
        self._voice.tune(" ".join((channel, *more)))

    def _untune(self, channel: str, *more: str) -> None:
        self._voice.untune(" ".join((channel, *more)))

    def _create(self, group: str, kind: str = GroupKind.NORMAL, password: str | None = None) -> None:
        self._voice.create_group(group, kind.lower(), password)

    def _join(self, group: str, password: str | None = None) -> None:
        self._voice.join_group(group, password)

    def _list_groups(self) -> None:
        standing = self._voice.standing
        for group in standing.groups:
            notes = [group.kind, *["password"] * group.locked, *["yours"] * (group.name == standing.group)]
            self._console.print(f"{printable(group.name)} ({', '.join(notes)})")
        if not standing.groups:
            self._console.print("there are no groups")

    def _devices(self) -> None:
        from engine_voip.audio.devices import list_devices  # Only here, so that a server never loads it.

        devices = list_devices()
        for cvar, names in (("s_alInputDevice", devices.inputs), ("s_alDevice", devices.outputs)):
            for name in ("default", *names, "none"):
                self._console.print(f"{'*' if name == self._console[cvar] else ' '} {cvar} {quote(printable(name))}")

    def _players(self) -> None:
        voice = self._voice
        for player, _, number in sorted(voice.players.values(), key=lambda known: known.number):
            notes = ["you"] * (player == voice.standing.player) + ["ignored"] * (player in voice.ignored)
            notes += [f"gain {voice.volume(player):g}"] * (voice.volume(player) != 1)
            self._console.print(f"{number:3} {self._name(player):20} {', '.join(notes)}".rstrip())
        for absent in sorted(printable(str(player)) for player in voice.ignored if player not in voice.players):
            self._console.print(f"  - {absent:20} ignored, not here")

    def _status(self) -> None:
        voice = self._voice
        status, standing, settings = voice.status, voice.standing, voice.settings
        limits = {
            "muted": settings.muted,
            "deafened": settings.deafened,
            "muting all": settings.mute_all,
            "muted by an admin": standing.silenced,
            "the server has voice off": standing.player is not None and not standing.enabled,
            "the server has no position for you": standing.enabled and not standing.located,
        }
        rows = {
            "voice": ", ".join(filter(None, [status.connection, status.reason, *(k for k in limits if limits[k])])),
            "microphone": f"{status.microphone or 'none'}, {'sending' if status.sending else 'not sending'}",
            "speakers": f"{status.output or 'none'}, {status.underruns} underruns",
            "speaking": f"to {settings.target}, {settings.range} range, {settings.profile} profile",
            "allowed": " ".join(sorted(standing.allowed)),
            "radio": ", ".join(standing.channels),
            "group": standing.group,
            "ignored": ", ".join(sorted(map(self._name, voice.ignored))),
            "traffic": f"{status.voice_bytes_sent} voice bytes sent, {status.voice_bytes_received} received",
            "dropped": ", ".join(f"{reason} {count}" for reason, count in sorted(status.dropped.items())),
        }
        heard = (
            f"{self._name(s.player)} ({s.path}): delay {s.delay_ms:.0f} ms, jitter {s.jitter_ms:.0f} ms,"
            f" loss {s.loss:.0%}, {s.repaired} frames repaired, {s.concealed} concealed"
            for s in voice.speakers
        )
        for label, text in (*rows.items(), *(("hearing", line) for line in heard)):
            if text:
                self._console.print(f"{label + ':':12}{printable(text)}")
