"""A headless ioquake3 client. This is the shell that owns the socket, the clock and the files."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from engine_voip.audio import RATE
from engine_voip.audio.files import read_sound, to_mono_48k
from engine_voip.base.errors import InputError
from engine_voip.base.players import MAX_COORDINATE_M, Vector
from engine_voip.base.storage import StrPath
from engine_voip.compat.ioquake3.connection import SEND_PERIOD_S, TIMEOUT_S, Connection
from engine_voip.compat.ioquake3.events import Audio, Event, Joined, Lost, Notice, Player, Talking
from engine_voip.compat.ioquake3.handshake import DEFAULT_PORT, Identity
from engine_voip.compat.ioquake3.hearing import Hearing
from engine_voip.compat.ioquake3.match import Match, number_in
from engine_voip.compat.ioquake3.messages import DIRECT, FRAME_MS, SPATIAL, VoicePacket
from engine_voip.compat.ioquake3.paks import GameFolder
from engine_voip.compat.ioquake3.people import Audience, Ignores, Who
from engine_voip.compat.ioquake3.recorder import Recorder, Recording
from engine_voip.compat.ioquake3.speaking import Clip, LiveMicrophone, Source, Talker
from engine_voip.net.address import parse_address, resolve
from engine_voip.net.shells import arrivals
from engine_voip.net.udp import UdpSocket

METRES_PER_UNIT = 0.0254

_QUIET_S = 0.4  # The wire has no end of speech.
_RECONNECT_PAUSE_S = 3.0  # A server ignores a client that comes back sooner.
_VOICE_RATE = 25_000  # Below this many bytes a second, the stock client turns voice off.


class Client:
    """Joins the server at `address` on `connect` or on entering a `with` block. Then keep calling `poll` or `listen`.

    `out` is a folder to record into, and `output` a sound device or .wav path to play on. `decoded_audio=False` saves
    the work of making `Audio` events. `game_dir` holds the game's files, for pure servers.
    """

    def __init__(
        self,
        address: str,
        *,
        name: str = "engine_voip",
        password: str = "",
        game_dir: StrPath | None = None,
        spectate: bool = True,
        reconnect: bool = True,
        timeout_s: float = TIMEOUT_S,
        out: StrPath | None = None,
        overwrite: bool = False,
        output: StrPath | None = None,
        decoded_audio: bool = True,
    ) -> None:
        if not timeout_s > 0:
            raise InputError(f"timeout_s must be above 0, not {timeout_s!r}")
        self.mute_all = False
        """Set it to have the server send us nobody's voice."""
        self.recording: Recording | None = None
        """After `close`, what was written to `out`."""
        self._identity = Identity(name, password, spectate)
        self._address = parse_address(address, DEFAULT_PORT)
        self._game = None if game_dir is None else GameFolder(game_dir)
        self._recorder = None if out is None else Recorder(out, overwrite)
        self._output = None if output is None else os.fspath(output)
        if self._output and os.path.lexists(self._output) and self._output.lower().endswith(".wav") and not overwrite:
            raise InputError(f"{self._output} exists: choose another name, or replace it with --overwrite")
        self._reconnect, self._timeout_s, self._decoded_audio = reconnect, timeout_s, decoded_audio
        self._match = Match()
        self._connection = self._new_connection(time.monotonic())
        self._ignores, self._audience, self._talker = Ignores(), Audience(), Talker()
        self._udp: UdpSocket | None = None
        self._hearing: Hearing | None = None
        self._resources = ExitStack()
        self._events: list[Event] = []
        self._notes: list[str] = []
        self._dropped: Counter[str] = Counter()
        self._latest: dict[int, tuple[float, VoicePacket]] = {}
        self._joined_at: float | None = None
        self._announced_gamestates = 0
        self._resume_at = 0.0
        self._closed = False

    def connect(self) -> Self:
        """Return once we are in the game, or raise a `JoinError` that names the cause and the cure."""
        if self._closed:
            raise InputError("this client is closed: make a new one")
        try:
            if not self._udp:
                self._address = resolve(self._address)[0]
                self._udp = self._resources.enter_context(UdpSocket.towards(self._address))
                self._connection = self._new_connection(time.monotonic())
                self._resources.callback(self._leave, self._udp)
            while self._joined_at is None:
                self._step(self._udp, SEND_PERIOD_S)
        except BaseException:
            self.close()
            raise
        return self

    def close(self) -> None:
        """Leave the server, and complete the recording."""
        self._closed, self._udp = True, None
        self._talker.use(None, time.monotonic())
        self._resources.close()

    __enter__ = connect

    def __exit__(self, *_: object) -> None:
        self.close()

    def poll(self, wait_s: float = SEND_PERIOD_S) -> list[Event]:
        """Receive, send and return what happened. Raises `JoinError` once there is no way back to the server."""
        if not self._udp:
            raise InputError("this client is not connected: use it in a `with` block, or call connect()")
        self._step(self._udp, min(wait_s, FRAME_MS / 1000 if self.saying else SEND_PERIOD_S))
        events, self._events = self._events, []
        return events

    def listen(self, seconds: float = math.inf) -> Iterator[Event]:
        """Poll for so long, and yield each event."""
        end = time.monotonic() + seconds
        while (left_s := end - time.monotonic()) > 0:
            self._events = self.poll(left_s)
            while self._events:  # A caller who breaks out of the loop gets the rest next time.
                yield self._events.pop(0)

    @property
    def connected(self) -> bool:
        return self._connection.active and not self._closed

    @property
    def settled(self) -> bool:
        """Whether the server has acknowledged every ignore, mute and command so far."""
        self._choose_whom_to_hear()
        return self._connection.settled

    @property
    def number(self) -> int:
        """Our client number."""
        return self._match.own_number

    @property
    def players(self) -> dict[int, Player]:
        return {number: self._player(number) for number in sorted(self._match.seats)}

    @property
    def speakers(self) -> list[Player]:
        """Who is talking now."""
        return [self._player(number) for number in self._latest]

    @property
    def dropped(self) -> Counter[str]:
        """Unusable packets, by reason."""
        sink = self._hearing or self._recorder
        return self._dropped + self._connection.dropped + (sink.dropped if sink else Counter())

    @property
    def saying(self) -> bool:
        """Whether a clip or a microphone is being sent."""
        return self._talker.source is not None

    def say(self, sound: Any, rate: int = RATE, *, to: Who | Iterable[Who] = "all") -> None:
        """Start sending a sound file or an array, once. `to` is `all`, `spatial`, a player or a list of these."""
        samples = to_mono_48k(*read_sound(sound)) if isinstance(sound, str | os.PathLike) else to_mono_48k(sound, rate)
        self.transmit(Clip(samples), to=to)

    def transmit(self, source: Source, *, to: Who | Iterable[Who] = "all") -> None:
        """Send a `LiveMicrophone` or `FileMicrophone` until `stop_talking`, `say` or `close`, which all close it."""
        self._audience = Audience()  # If `to` is refused, nothing more goes to the earlier listeners either.
        self._audience = Audience.of(to, self._match.seats)
        self._talker.use(source, time.monotonic())

    def stop_talking(self) -> None:
        self._talker.use(None, time.monotonic())

    def ignore(self, who: Who) -> None:
        """Have the server withhold a player's voice. They need not have joined yet."""
        self._ignores.add(who)

    def unignore(self, who: Who) -> None:
        self._choose_whom_to_hear()
        self._ignores.remove(who, self._match.seats)

    def command(self, text: str) -> None:
        """Send the game a command, such as `say hello` or `follow 2`. One goes each second or so."""
        self._connection.command(text)

    def _new_connection(self, now: float) -> Connection:
        return Connection(self._identity, self._match, now, self._game, self._timeout_s)

    def _send(self, udp: UdpSocket, datagrams: list[bytes]) -> None:
        udp.send([(datagram, self._address) for datagram in datagrams])

    def _leave(self, udp: UdpSocket) -> None:
        self._send(udp, self._connection.farewell())

    def _step(self, udp: UdpSocket, wait_s: float) -> None:
        connection, packets = self._connection, []
        for datagram, source in arrivals(udp, wait_s):
            if source == self._address:
                packets += connection.receive(datagram, time.monotonic())
            else:
                self._dropped["stranger"] += 1
        now = time.monotonic()
        if connection.active and connection.gamestates != self._announced_gamestates:
            self._enter_map(now)
        self._choose_whom_to_hear()
        self._hear([packet for packet in packets if not self.mute_all and packet.sender not in connection.ignored], now)
        if connection.active:
            for voice in self._talker.speak(self._audience.recipients(self._match.seats), self._audience.spatial, now):
                connection.speak(voice)
        else:
            self._talker.wait(now)
        if now >= self._resume_at:
            self._send(udp, connection.outgoing(now))
        if failure := connection.failure:
            if not (failure.passing and self._reconnect and self._joined_at is not None):
                raise failure
            self._start_over(udp, str(failure), now)

    def _choose_whom_to_hear(self) -> None:
        self._connection.ignored = self._ignores.numbers(self._match.seats)
        self._connection.mute_all = self.mute_all

    def _enter_map(self, now: float) -> None:
        self._announced_gamestates = self._connection.gamestates
        self._events.append(Joined(self.number, self._match.map))
        if self._joined_at is not None:
            return
        if self._decoded_audio or self._output is not None:
            self._hearing = Hearing(self._output, now)
            self._resources.callback(self._hearing.close)
        if self._recorder:
            self._recorder.open()
            self._resources.callback(self._finish_recording, self._recorder, now)
        self._joined_at = now
        if 0 < (limit := number_in(self._match.serverinfo.get("sv_maxrate", "")) or 0) < _VOICE_RATE:
            cure = f"its admin should raise sv_maxRate to {_VOICE_RATE} or more"
            self._events.append(Notice(f"the server sends {limit} bytes a second at most, so voice may lag: {cure}"))

    def _start_over(self, udp: UdpSocket, reason: str, now: float) -> None:
        if self._announced_gamestates:
            self._events.append(Lost(reason))
            self._notes.append(f"after {now - (self._joined_at or now):.1f} s {reason}")
        self._leave(udp)
        self._dropped += self._connection.dropped
        self._announced_gamestates, self._resume_at = 0, now + _RECONNECT_PAUSE_S
        self._connection = self._new_connection(self._resume_at)

    def _finish_recording(self, recorder: Recorder, started_at: float) -> None:
        if not recorder.closed:  # It is after a full disk, which has been reported.
            recorder.advance(round((time.monotonic() - started_at) * 1000))
            self.recording = recorder.finish(self._notes)

    def _hear(self, packets: list[VoicePacket], now: float) -> None:
        if self._joined_at is None:
            return
        if self._recorder:
            self._recorder.advance(round((now - self._joined_at) * 1000))
        for packet in packets:
            number, flags = packet.sender, packet.flags
            if number not in self._latest or self._latest[number][1].flags != flags:
                self._events.append(Talking(self._player(number), bool(flags & SPATIAL), bool(flags & DIRECT)))
            self._latest[number] = now, packet
            if self._recorder:
                self._recorder.add(packet, self._match)
            if self._hearing:
                self._hearing.push(packet, now)
        self._latest = {number: latest for number, latest in self._latest.items() if now - latest[0] < _QUIET_S}
        if self._hearing:
            self._play(self._hearing, bool(packets), now)

    def _play(self, hearing: Hearing, moved: bool, now: float) -> None:
        if moved and self._output is not None and (snapshot := self._connection.snapshot):
            offsets = {number: self._offset(packet) for number, (_, packet) in self._latest.items()}
            hearing.arrange(offsets, snapshot.yaw, -snapshot.pitch)
        heard = hearing.poll(now)
        if self._decoded_audio:
            self._events += (Audio(self._player(n), np.concatenate(blocks)) for n, blocks in heard.voices.items())
        if isinstance(self._talker.source, LiveMicrophone):
            for block in heard.mix:
                self._talker.source.cleanup.played(block)

    def _offset(self, packet: VoicePacket) -> Vector | None:
        """From our point of view to a speaker who is heard only spatially."""
        snapshot = self._connection.snapshot
        if packet.flags != SPATIAL or not snapshot or packet.sender == snapshot.viewer:
            return None
        there, here = self._position(packet.sender), self._position(snapshot.viewer)
        return (there[0] - here[0], there[1] - here[1], there[2] - here[2]) if there and here else None

    def _position(self, number: int) -> Vector | None:
        snapshot = self._connection.snapshot
        units = snapshot and (snapshot.origin if number == snapshot.viewer else snapshot.position_of(number))
        if not units or not math.hypot(*units) < MAX_COORDINATE_M:
            return None
        return units[0] * METRES_PER_UNIT, units[1] * METRES_PER_UNIT, units[2] * METRES_PER_UNIT

    def _player(self, number: int) -> Player:
        seat = self._match.seats.get(number)
        return Player(number, seat.name if seat else "", seat.team if seat else "", self._position(number))
