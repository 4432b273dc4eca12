"""Voice records, signals and control messages, into a `VoiceServer` and into a `Voice` that decodes and mixes."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cache

import numpy as np

from benchmarks.fuzz import Target, conversation, parts, real_speech
from engine_voip.audio import BLOCK, BLOCK_S
from engine_voip.audio.transmitter import Transmitter
from engine_voip.base import targets as t
from engine_voip.base.errors import BadPacket
from engine_voip.base.players import player_tag
from engine_voip.client.session import Session
from engine_voip.client.voice import Voice
from engine_voip.codec.framing import carries_previous, frame_ms
from engine_voip.codec.packet import Packet
from engine_voip.net.reliable import ReliableStream
from engine_voip.protocol import VERSION, control, signals
from engine_voip.protocol.voice import read_aim, read_packet, write_aim, write_labels, write_packet
from engine_voip.testing.network import Clock
from tests.support.wire import EVERYTHING, Wire

_ID = 0xA5A5A5A5
"""Stands for the session's random id, which the search could not guess."""
_PARSERS = ("engine_voip.protocol", "engine_voip.codec.framing")
_AIMS = (t.Target(), t.Target.radio("ops"), t.Target.direct("bob"), t.Target(t.TargetKind.TEAM))

_WISHES = control.Wishes(frozenset({player_tag("bob")}), frozenset({"ops"}))
_PARTY = control.EnterGroup("party", "word", t.GroupKind.ISOLATED)
_REQUESTS = (_WISHES, _PARTY, control.EnterGroup("party"), control.LeaveGroup(), control.Begin(_WISHES, _PARTY))
_STANDING = control.Standing(
    "ann", True, False, True, True, "mine", False, frozenset(EVERYTHING.split()), {"normal": 25.0}, ("ops",), "party",
    (control.Group("party", t.GroupKind.OPEN, True),),
)  # fmt: skip
_NEWS = (
    control.Roster((control.Introduction(1, "bob", "Bob", 1), control.Introduction(2, 7, "Cy", 2)), (3,)),
    control.Status(_STANDING),
    control.Refusal("forbidden", "No."),
)


@cache
def _speeches() -> list[list[Packet]]:
    """The start of real speech in each format, with and without repair."""
    speeches, blocks = [], real_speech(8 * BLOCK).reshape(-1, BLOCK)
    for profile, loss in (("classic", 0.0), ("classic", 0.3), ("modern", 0.0), ("modern", 0.3)):
        transmitter = Transmitter()
        transmitter.configure(profile=profile, packet_ms=20, frames_per_packet=1, repair=True)
        transmitter.advise(loss, False, 0.0)
        speeches.append([packet for block in blocks for packet in transmitter.feed(block, 0.0)] + transmitter.finish())
    return speeches


def _to_server() -> Iterator[bytes]:
    for aim, packets in zip(_AIMS, _speeches(), strict=True):
        records = [write_aim(aim, t.Range.SHOUT) + write_packet(packet) for packet in packets]
        yield from (records[0], conversation(*records[-2:]))
    position = signals.Position(_ID, 1, player_tag("ann"), "hero", (1.0, 2.0, 3.0), 90.0, "", t.Range.NORMAL, True)
    others = signals.Hello(VERSION, 7), signals.Ping(_ID), signals.Report(_ID, [(1, 20, True)])
    yield from map(signals.write_signal, (position, *others, signals.Control(_ID, bytes(10))))


def _to_client() -> Iterator[bytes]:
    for number, packets in enumerate(_speeches()):
        (label,) = write_labels(1, number, number, np.array([number != 1]), np.array([[3.0, 4.0, 0.0]]), 25.0)
        yield from (label + write_packet(packets[0]), conversation(*(label + write_packet(p) for p in packets)))
    others = signals.Pong(_ID), signals.Reset(_ID), signals.Advice(20, True), signals.Facing(_ID, 90.0)
    yield from map(signals.write_signal, (signals.Welcome(VERSION, 7, _ID), *others, signals.Control(_ID, bytes(10))))


class Records(Target):
    title = "records and signals, read alone, both ways"
    inputs = 1_000_000
    traced = (*_PARSERS, "engine_voip.client.session")

    def __init__(self, cleanup: ExitStack) -> None:
        self.session = Session()

    def seeds(self) -> Iterator[bytes]:
        return (parts(seed)[0] for seed in (*_to_server(), *_to_client(), *map(signals.encode, _REQUESTS + _NEWS)))

    def feed(self, data: bytes) -> None:
        self.session.receive(data, 0.0)
        with suppress(BadPacket):
            packet, _ = read_packet(data, read_aim(data)[1])
            for frame in packet.frames:
                frame_ms(packet.codec, frame)
                carries_previous(packet.codec, frame)
        with suppress(BadPacket):
            signals.read_signal(signals.FROM_CLIENT, data)


class ServerMessages(Target):
    title = "voice and signals into `VoiceServer`"
    inputs = 500_000
    traced = (*_PARSERS, "engine_voip.server.speech", "engine_voip.server.places")

    def __init__(self, cleanup: ExitStack) -> None:
        self.wire = Wire(allow=EVERYTHING, client_positions=True, lobby="hall")
        for player in ("ann", "bob"):
            self.wire.join(player, team="red")
            self.wire.wish(player, channels=["ops"])
        self.wire.report_position("bob", (0, 0, 0))
        self._pump_at = 0.0

    def seeds(self) -> Iterator[bytes]:
        return _to_server()

    def feed(self, data: bytes) -> None:
        wire = self.wire
        now, session = wire.clock.advance(0.02), wire["ann"].session
        for message in parts(data.replace(_ID.to_bytes(4), (session.id or 0).to_bytes(4))):
            wire.server.receive("ann", message, now)
        wire.deliver()
        if now >= self._pump_at:
            self._pump_at = now + 0.5
            wire.pump()
        self.reconnect()

    def reconnect(self) -> None:
        """An input may end the session, and those after it would then get no further than the door."""
        if not self.wire.server._seats["ann"].member.connected:
            self.wire.clock.advance(1)
            self.wire["ann"].session.restart()
            self.wire.pump()


class ServerRequests(ServerMessages):
    title = "control messages into `VoiceServer`"
    inputs = 200_000
    traced = ("engine_voip.server.requests", "engine_voip.routing.groups", "engine_voip.base")

    def seeds(self) -> Iterator[bytes]:
        yield from map(signals.encode, (*_REQUESTS, control.End()))
        yield conversation(*map(signals.encode, _REQUESTS))

    def feed(self, data: bytes) -> None:
        for message in parts(data):
            self.wire["ann"].session._stream.send(message)
        self.wire.clock.advance(0.2)
        self.wire.pump()
        self.reconnect()


class ClientMessages(Target):
    title = "voice and signals into `Voice`, with real decoders and mixer"
    inputs = 200_000
    traced = (*_PARSERS, *(f"engine_voip.audio.{name}" for name in ("playout", "spurt", "decoding")))
    lifetime = 2000

    def __init__(self, cleanup: ExitStack) -> None:
        self.clock = Clock()
        self.voice = cleanup.enter_context(Voice(in_process=True, clock=self.clock, output=_check_sound))
        self._stream = ReliableStream()
        self.step()

    def seeds(self) -> Iterator[bytes]:
        return _to_client()

    def feed(self, data: bytes) -> None:
        for message in parts(data):
            self.voice.receive(message)
        self.step()

    def tell(self, *messages: bytes) -> None:
        for message in messages:
            self._stream.send(message)
        while segment := self._stream.outgoing(self.clock(), signals.MAX_SEGMENT):
            self.voice.receive(signals.write_signal(signals.Control(_ID, segment)))

    def step(self) -> None:
        """Run one block, and play the server's part in keeping the session open."""
        now = self.clock.advance(BLOCK_S)
        self.voice.update(position=(0, 0, 0))
        self.voice.events()
        for message in self.voice.outgoing():
            match signals.read_signal(signals.FROM_CLIENT, message)[0]:
                case signals.Hello(_, nonce):
                    self.voice.receive(signals.write_signal(signals.Welcome(VERSION, nonce, _ID)))
                    self._stream = ReliableStream()
                    self.tell(*map(signals.encode, _NEWS))
                case signals.Ping():
                    self.voice.receive(signals.write_signal(signals.Pong(_ID)))
                case signals.Control(_, segment):
                    with suppress(BadPacket):  # The input may have forged pieces, which the client now confirms.
                        self._stream.receive(segment, now)


class ClientNews(ClientMessages):
    title = "control messages into `Voice`"
    inputs = 150_000
    traced = ("engine_voip.client.session", "engine_voip.base")

    def seeds(self) -> Iterator[bytes]:
        yield from map(signals.encode, _NEWS)

    def feed(self, data: bytes) -> None:
        self.tell(*parts(data))
        self.step()


def _check_sound(block: np.ndarray) -> None:
    assert np.abs(block).max() <= 1, "the mix clips, or is not a number"
