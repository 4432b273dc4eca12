"""`Voice`: all that a game's client needs."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from engine_voip.audio import RATE, Block
from engine_voip.audio.files import Pcm, check_samples, decode_pcm, read_sound, to_mono
from engine_voip.base.errors import InputError
from engine_voip.base.players import (
    Player,
    PlayerId,
    check_angle,
    check_name,
    check_player,
    check_position,
    find_player,
)
from engine_voip.base.settings import Setting
from engine_voip.base.storage import StrPath
from engine_voip.base.targets import MAX_CHANNELS, GroupKind, Range, Target, check_channel, check_group
from engine_voip.client import commands as c
from engine_voip.client.aim import Aimer
from engine_voip.client.commands import MAX_CLIP_S
from engine_voip.client.mirror import MAX_EVENTS, Mirror
from engine_voip.client.preferences import MAX_VOLUME, Preferences
from engine_voip.client.process import AudioProcess, InProcess
from engine_voip.client.settings import VoiceSettings
from engine_voip.client.state import Connection, Event, Notice, Speaker, Status
from engine_voip.protocol import check_message, control
from engine_voip.protocol.control import Standing

if TYPE_CHECKING:
    from engine_voip.audio.devices import Devices

_RENEW_S = 0.1
_IDLE_RENEW_S = 0.5
_CURVE_POINTS = 101
_GAIN = Setting(1.0, "", 0, MAX_VOLUME)
_SHARE = Setting(0.0, "", 0, 1)
_GROUP_KIND = Setting("normal", "", choices=tuple(map(str, GroupKind)))
_NO_TARGET = Notice("no_target", "Nobody hears you: there is nobody to whisper to.")
_RANGE = VoiceSettings.declared()["range"]
_RANGES = {str(loudness): loudness for loudness in Range}


class Voice:
    """One player's microphone, speakers and session with a `VoiceServer`.

    `Voice()` leaves the bytes to the game's own connection. Each frame, give `receive` what came from the server, call
    `update`, and send the server what `outgoing` returns. `Voice.connect` uses a relay, and needs only `update`.

    `settings` are those of `VoiceSettings`. With a `state_dir`, ignores, volumes and what `configure` changes are kept
    there for the next run; settings given here overrule those kept.

    Sound runs in a process of its own, so no call here waits. `in_process=True` is for bots and tests: it opens no
    sound device, does all its work inside `update`, on `clock`, and gives `output` each 10 ms of the stereo mix.
    Use a `Voice` from one thread.
    """

    def __init__(
        self,
        *,
        state_dir: StrPath | None = None,
        in_process: bool = False,
        clock: Callable[[], float] = time.monotonic,
        output: Callable[[Block], object] | None = None,
        **settings: Any,
    ) -> None:
        if not in_process and (output or clock is not time.monotonic):
            raise InputError("clock and output need in_process=True: the audio process cannot call them")
        self._clock = clock
        self._events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self._preferences = None if state_dir is None else Preferences(Path(state_dir), self._events.append)
        choices = self._preferences.load() if self._preferences else c.Choices(VoiceSettings())
        choices = replace(choices, settings=choices.settings.replace(**settings))
        engine = InProcess(clock, output) if in_process else AudioProcess()
        self._mirror = Mirror(engine, choices, clock, self._events)
        self._mirror.exchange(work=False)
        self._aimer = Aimer()
        self._frame = c.Frame()

    @classmethod
    def connect(
        cls,
        ticket_or_address: str,
        *,
        password: str | None = None,
        name: str = "",
        state_dir: StrPath | None = None,
        **options: Any,
    ) -> Self:
        """Join a relay by ticket, or by `HOST:PORT` and password. Returns at once; `status` and `events` follow it.

        The player's identity and the relay's key are kept in `state_dir`. `options` are those of `Voice`.
        """
        from engine_voip.client.relay_link import Join

        join = Join.make(ticket_or_address, password=password, name=name, state_dir=state_dir)
        voice = cls(state_dir=state_dir, **options)
        voice._mirror.connect = c.Connect(join)
        voice._mirror.send(voice._mirror.connect)
        return voice

    # Each frame

    def receive(self, message: bytes) -> None:
        """Take a message from the `VoiceServer`. A bad one is dropped and counted in `status.dropped`."""
        self._mirror.queue(message if type(message) is bytes else check_message(message))

    def update(
        self,
        talking: bool = False,
        *,
        yaw: float | None = None,
        pitch: float = 0.0,
        target: str | Target | None = None,
        range: str | None = None,
        crosshair: PlayerId | None = None,
        attacker: PlayerId | None = None,
        muffle: Mapping[PlayerId, float] | None = None,
        position: Iterable[float] | None = None,
        room: str = "",
        character: str = "",
    ) -> None:
        """Call once a frame. `talking` is the talk key, which counts as released 1 s after the last call.

        `yaw` (counter-clockwise from +x) and `pitch` (up) are where the listener looks, in degrees; with no yaw, the
        last one given stands, or else the server's. `target` and `range` overrule the settings for this frame.
        `crosshair` and `attacker` are the players whom those targets mean. `muffle` gives speakers behind walls a
        number from 0 to 1. `position`, `room` and `character` are for a server with no feed; None is "unknown".
        """
        mirror, before, now = self._mirror, self._frame, self._clock()
        settings = mirror.choices.settings
        mid_sentence = before.talking if talking else mirror.status.sending
        aimed = self._aimer.resolve(
            settings.target if target is None else target, mirror.players, crosshair, attacker, mid_sentence
        )
        frame = c.Frame(
            now,
            bool(talking),
            aimed,
            _RANGES[settings.range if range is None else _RANGE.accept("range", range)],
            before.yaw if yaw is None else check_angle("yaw", yaw),
            check_angle("pitch", pitch),
            _muffle(muffle) if muffle else {},
            None if position is None else check_position(position),
            room if room is before.room else check_name(room, "room"),
            character if character is before.character else check_name(character, "character id"),
        )
        if frame.talking and not before.talking and self._aimer.misses(mirror.players):
            self._events.append(_NO_TARGET)
        renew_s = _RENEW_S if frame.talking or mirror.status.saying else _IDLE_RENEW_S
        if frame[1:] != before[1:] or now - before.at >= renew_s:
            self._frame = frame
            mirror.queue(frame)
        mirror.exchange(work=True)

    def outgoing(self) -> list[bytes]:
        """Messages for the `VoiceServer`, each at most `MAX_MESSAGE` bytes. They may be sent unreliably."""
        self._mirror.exchange(work=False)
        return self._mirror.take_outgoing()

    def fileno(self) -> int:
        """Readable when `outgoing` may have something. A game that waits on it between frames cuts the delay.

        It changes if the audio process has to be started again, so ask each time.
        """
        return self._mirror.engine.fileno()

    def reset(self) -> None:
        """Start a new session, because the game has connected to a server anew."""
        self._mirror.forget_outgoing()
        self._mirror.send(c.Restart())

    def reconnect(self) -> None:
        """Try the relay again after the connection has failed. Devices and recordings stay open."""
        if not self._mirror.connect:
            raise InputError("reconnect is for relays: use Voice.connect, or reset")
        if self.status.connection is Connection.FAILED:
            self._mirror.send(self._mirror.connect)

    def close(self) -> None:
        """Close the microphone and end the audio process. `outgoing` then holds a goodbye, which need not be sent."""
        if self._preferences and not self._mirror.closed:
            self._preferences.close()
            self._preferences = None
        self._mirror.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # For a HUD; as of the last `update`

    @property
    def status(self) -> Status:
        return self._mirror.status

    @property
    def standing(self) -> Standing:
        return self._mirror.standing

    @property
    def speakers(self) -> tuple[Speaker, ...]:
        """Those who are being heard."""
        return self._mirror.speakers

    @property
    def players(self) -> Mapping[PlayerId, Player]:
        """Those whom the server has introduced: everyone on a small server, and those heard on a large one."""
        return self._mirror.players

    def events(self) -> list[Event]:
        """What has happened since the last call."""
        return [self._events.popleft() for _ in range(len(self._events))]

    def find(self, typed: str) -> PlayerId:
        """The id of the player whose number or name someone typed."""
        return find_player(typed, self.players)

    @staticmethod
    def devices() -> "Devices":
        """The names that `input_device` and `output_device` take. Asking the system takes a moment: it is for menus."""
        from engine_voip.audio.devices import list_devices

        return list_devices()

    # The player's choices

    @property
    def settings(self) -> VoiceSettings:
        return self._mirror.choices.settings

    def configure(self, **changes: Any) -> None:
        """Change settings, at once. If one is bad, none changes."""
        settings = self.settings.replace(**changes)
        if "target" in changes:
            self._aimer.forget_numbers()
        self._choose(settings=settings)
        self._renew_frame()
        declared = settings.declared()
        saved = {name: getattr(settings, name) for name in changes if declared[name].saved}
        if self._preferences and saved:
            self._preferences.set_settings(saved)

    @property
    def ignored(self) -> frozenset[PlayerId]:
        return self._mirror.choices.ignored

    def ignore(self, player: PlayerId) -> None:
        """Stop hearing a player, present or not. The server stops sending their voice, and does not tell them."""
        if len(self.ignored) >= control.MAX_IGNORED and player not in self.ignored:
            raise InputError(f"at most {control.MAX_IGNORED} players can be ignored")
        self._set_ignored(self.ignored | {check_player(player)}, player)

    def unignore(self, player: PlayerId) -> None:
        self._set_ignored(self.ignored - {check_player(player)}, player)

    def volume(self, player: PlayerId) -> float:
        return self._mirror.choices.volumes.get(player, 1.0)

    def set_volume(self, player: PlayerId, volume: float) -> None:
        """From 0 to 4; 1 is normal."""
        volume = _number(_GAIN, "a player's volume", volume)
        self._choose(volumes={**self._mirror.choices.volumes, check_player(player): volume})
        if self._preferences:
            self._preferences.set_volume(player, volume)

    def set_distance_curve(self, curve: Callable[[float], float] | None) -> None:
        """`curve` gives the gain at a distance, which runs from 0 to 1, the speaker's range. None is the default."""
        if curve is not None and not callable(curve):
            raise InputError(f"a distance curve is a function, not {curve!r}")
        shares = (point / (_CURVE_POINTS - 1) for point in range(_CURVE_POINTS))
        table = tuple(_number(_GAIN, f"the curve at {share:g}", curve(share)) for share in shares) if curve else None
        self._choose(curve=table)

    def tune(self, channel: str) -> None:
        """Listen to a radio channel, and be able to speak on it. `standing.channels` shows what the server granted."""
        channels = self._mirror.choices.channels | {check_channel(channel)}
        if len(channels) > MAX_CHANNELS:
            raise InputError(f"a player can be on {MAX_CHANNELS} radio channels at most")
        self._choose(channels=channels)

    def untune(self, channel: str) -> None:
        self._choose(channels=self._mirror.choices.channels - {check_channel(channel)})

    def create_group(self, name: str, kind: str = "normal", password: str | None = None) -> None:
        """Make a group and enter it. `standing.group` shows success, and a `Notice` a refusal.

        Nothing is sent between asking to enter or leave a group and the answer, nor the rest of a refused sentence.
        """
        self._enter_group(name, password, GroupKind(_GROUP_KIND.accept("a group's kind", kind)))

    def join_group(self, name: str, password: str | None = None) -> None:
        self._enter_group(name, password, None)

    def leave_group(self) -> None:
        self._mirror.change_group(control.LeaveGroup())

    def link(self, code: str) -> None:
        """Become the player for whom a relay's game made this one-time code."""
        if not self._mirror.connect:
            raise InputError("link codes are for relays: use Voice.connect")
        self._mirror.send(c.LinkCode(check_name(code, "link code")))

    # Sound from the game

    def say(self, sound: Any, rate: int = RATE) -> None:
        """Speak a file or an array in place of the microphone, after what is already queued.

        It needs no talk key, and starts at the first `update` after connecting, and goes to each update's target.
        """
        samples, rate = _load(sound, rate)
        self._say(to_mono(samples), rate)

    def stop_saying(self) -> None:
        self._say(None, RATE)

    def play(self, sound: Any, rate: int = RATE, *, gain: float = 1.0, offset: Iterable[float] | None = None) -> None:
        """Play a file or an array on stream 0, where the echo canceller knows it. `offset` places it, in world axes."""
        place = None if offset is None else check_position(offset)
        self._mirror.send(c.Play(*_load(sound, rate), _number(_GAIN, "gain", gain), place))

    def raw_samples(self, data: Pcm, rate: int, width: int, channels: int) -> None:
        """Queue PCM, laid out as in a WAV, behind what stream 0 already holds: `S_RawSamples`, for music."""
        self._mirror.send(c.RawSamples(*_load(decode_pcm(data, rate, width, channels), rate)))

    def _say(self, samples: Block | None, rate: int) -> None:
        mirror = self._mirror
        mirror.says += 1
        mirror.status = mirror.status._replace(saying=samples is not None and not mirror.closed)
        mirror.send(c.Say(samples, rate, mirror.says))
        self._renew_frame()

    def _renew_frame(self) -> None:
        """Have the next update sent even if nothing in it has changed."""
        self._frame = self._frame._replace(at=-math.inf)

    def _choose(self, **changes: Any) -> None:
        self._mirror.choose(replace(self._mirror.choices, **changes))

    def _set_ignored(self, ignored: frozenset[PlayerId], player: PlayerId) -> None:
        self._choose(ignored=ignored)
        if self._preferences:
            self._preferences.set_ignored(player, player in ignored)

    def _enter_group(self, name: str, password: str | None, kind: GroupKind | None) -> None:
        check_group(name, password)
        self._mirror.change_group(control.EnterGroup(name.strip(), password or None, kind))


def _number(limits: Setting[float], name: str, value: Any) -> float:
    """Games compute with numpy's numbers too."""
    return limits.accept(name, float(value) if isinstance(value, np.floating) else value)


def _muffle(shares: Mapping[PlayerId, float]) -> dict[PlayerId, float]:
    # Only what is unusual pays for the full checks.
    try:
        return {
            who if type(who) in (int, str) else check_player(who): (
                float(share) if 0 <= share <= 1 else _number(_SHARE, "muffle", share)
            )
            for who, share in shares.items()
        }
    except (TypeError, AttributeError):
        raise InputError(f"muffle gives each player's id a number from 0 to 1, which {shares!r} does not") from None


def _load(sound: Any, rate: int) -> tuple[Block, int]:
    if isinstance(sound, str | os.PathLike):
        samples, rate = read_sound(sound)
    else:
        samples = check_samples(sound, rate)
    if len(samples) > MAX_CLIP_S * rate:
        raise InputError(f"a sound lasts {MAX_CLIP_S} s at most, not {len(samples) / rate:.0f}: pass it in pieces")
    return samples, int(rate)
