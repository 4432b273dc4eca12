"""A player's computer: the real session and the real connection to a relay, with no sound."""

import math
from dataclasses import dataclass
from pathlib import Path

from benchmarks.soak.carriers import Inbox, Loopback, Simulated
from benchmarks.soak.judge import Judge
from engine_voip.base.players import PlayerId
from engine_voip.base.targets import Range, Target
from engine_voip.client.relay_link import Join, Joiner
from engine_voip.client.session import Session
from engine_voip.codec.packet import Codec, Packet
from engine_voip.net.keys import Identity, expect_key
from engine_voip.protocol import signals
from engine_voip.protocol.voice import write_aim, write_packet
from engine_voip.testing.network import Link


@dataclass
class Speech:
    target: Target
    loudness: Range
    ends_at: float
    repeats: bool
    """Whether each packet repeats the frames of the one before, as under loss."""
    sequence: int = 0
    previous: tuple[bytes, ...] = ()


class Client:
    def __init__(self, player: PlayerId, ticket: str, carrier: Simulated | Loopback, judge: Judge) -> None:
        self.player = player
        self.session = Session()
        self.inbox: Inbox = []
        self.speech: Speech | None = None
        self.storm: tuple[Link[bytes], Link[bytes]] | None = None
        """The links up and down, while the network is bad."""
        self.storm_ends_at = self.wake_at = -math.inf
        self._carrier, self._judge = carrier, judge
        self._address = carrier.plug(self.inbox)
        self._generation = 0
        self.join(ticket)

    def join(self, ticket: str) -> None:
        join = Join.make(ticket, password=None, name="", state_dir=Path())
        self.joiner = Joiner(join, Identity(), expect_key(join.key))
        self._joins = 0

    def change_address(self) -> None:
        old, self._address = self._address, self._carrier.plug(self.inbox)
        self._carrier.unplug(old)

    def leave(self, now: float, goodbye: bool) -> None:
        for datagram in self.joiner.leave(now) if goodbye else ():
            self._carrier.send(datagram, self._address)
        self._carrier.unplug(self._address)

    def step(self, now: float, frames_per_packet: int) -> None:
        session, joiner = self.session, self.joiner
        arrived = _through(self.storm[1], self.inbox) if self.storm else self.inbox
        messages = [message for datagram in arrived for message in joiner.receive(datagram, now)]
        self.inbox.clear()
        if joiner.joins != self._joins:
            self._joins = joiner.joins
            session.restart()
        for message in messages:
            for delivery in session.receive(message, now):
                self._judge.reaches_listener(self.player, delivery, session.roster.get(delivery.handle))
                if self.storm and session.id is not None:  # Only those who report loss are sent repeated frames.
                    session.signal(signals.Report(session.id, [(delivery.handle, 20, False)]))
        session.events.clear()
        messages = session.outgoing(now)
        if self.speech:
            messages += self._speak(self.speech, now, frames_per_packet)
        datagrams = joiner.outgoing(messages, now)
        for datagram in _through(self.storm[0], datagrams) if self.storm else datagrams:
            self._carrier.send(datagram, self._address)
        if now >= self.storm_ends_at:
            self.storm = None
        busy = self.speech or self.storm or now < self._judge.calm_at[self.player]
        self.wake_at = now if busy else now + signals.PING_INTERVAL_S

    def _speak(self, speech: Speech, now: float, count: int) -> list[bytes]:
        new = (self._judge.say(self.player, speech.target, speech.loudness, now),) * count
        old, last = speech.previous, now >= speech.ends_at
        packet = Packet(Codec.OPUS, self._generation, speech.sequence - len(old), old + new, len(old), last)
        speech.sequence += count
        speech.previous = new if speech.repeats else ()
        if last:
            self.speech = None
            self._generation += 1
        return [write_aim(speech.target, speech.loudness) + write_packet(packet)] if self.session.connected else []


def _through(link: Link[bytes], datagrams: list[bytes]) -> list[bytes]:
    for datagram in datagrams:
        link.send(datagram)
    return link.receive()
