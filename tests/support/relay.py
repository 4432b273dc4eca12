"""A `RelayServer` and its clients on the simulated clock and network, with real sessions but no audio."""

import itertools
from pathlib import Path

from engine_voip.base.players import player_tag
from engine_voip.base.targets import Range, Target
from engine_voip.client.relay_link import Join, Joiner
from engine_voip.client.session import Session
from engine_voip.codec.packet import Codec, Packet
from engine_voip.net import Address, Identity, expect_key
from engine_voip.protocol import signals
from engine_voip.protocol.ticket import VOICE
from engine_voip.protocol.voice import write_aim, write_packet
from engine_voip.relay.server import RelayServer
from engine_voip.testing.network import Clock, Network
from tests.support.wire import frame

RELAY = Address("192.0.2.1", 27970)
STEP_S = 0.02


class Caller:
    def __init__(self, joiner, identity, address):
        self.joiner, self.identity, self.address = joiner, identity, address
        self.session, self.joins = Session(), 0
        self.outbox, self.heard = [], []
        self.count = itertools.count(1)

    @property
    def fate(self):
        return self.joiner.state.code or self.joiner.state.connection

    @property
    def player(self):
        return self.session.standing.player

    def speak(self):
        packet = Packet(Codec.OPUS, 1, next(self.count), (frame(0),))
        self.outbox.append(write_aim(Target(), Range.NORMAL) + write_packet(packet))

    def report(self, position):
        fields = next(self.count), player_tag(self.player), "", position, 0.0, "", Range.NORMAL, False
        self.session.signal(signals.Position(self.session.id, *fields))


class SimulatedRelay:
    def __init__(self, **options):
        self.clock = Clock(1.8e9)
        self.network = Network(self.clock, delay_ms=10)
        self.callers = []
        self._options = options
        self.start()

    def start(self, **changes):
        """Start the relay. Any earlier one just vanishes, as if killed."""
        self.server = RelayServer([RELAY], clock=self.clock, wall_clock=self.clock, **self._options | changes)

    def call(self, ticket=None, *, password=None, name="", identity=None, host="198.51.100.1"):
        join = Join.make(ticket or str(RELAY), password=password, name=name, state_dir=Path())
        identity = identity or Identity()
        joiner = Joiner(join, identity, expect_key(self.server.key.public_key))
        self.callers.append(Caller(joiner, identity, Address(host, 1000 + len(self.callers))))
        return self.callers[-1]

    def join(self, *arguments, **options):
        caller = self.call(*arguments, **options)
        self.run(0.4)
        return caller

    def player(self, player, **state):
        self.server.update(player, **{"position": (0, 0), **state})
        return self.join(self.server.ticket(player, name=str(player)[:20]))

    def hearers(self, speaker):
        for caller in self.callers:
            caller.heard.clear()
        speaker.speak()
        self.run(0.1)
        return {caller for caller in self.callers if caller.heard}

    def run(self, seconds):
        for _ in range(round(seconds / STEP_S)):
            now = self.clock.advance(STEP_S)
            for caller in self.callers:
                self._step(caller, now)
            server = self.server
            server.net.receive_batch(self.network.receive(RELAY), now)
            datagrams = server.attend(now)
            for player, message in server.outgoing():
                if peer := server.peer_of.get(player):
                    peer.send(VOICE, message)
            for datagram, address in datagrams + server.net.outgoing(now):
                self.network.send(datagram, RELAY, address)

    def _step(self, caller, now):
        messages = [
            m for datagram, _ in self.network.receive(caller.address) for m in caller.joiner.receive(datagram, now)
        ]
        if caller.joins != caller.joiner.joins:
            caller.session, caller.joins = Session(), caller.joiner.joins
        for message in messages:
            caller.heard += caller.session.receive(message, now)
        for datagram in caller.joiner.outgoing(caller.session.outgoing(now) + caller.outbox, now):
            self.network.send(datagram, caller.address, RELAY)
        caller.outbox = []
