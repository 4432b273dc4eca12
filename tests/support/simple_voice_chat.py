"""The Simple Voice Chat server on a simulated clock, with real clients over real UDP, so that rates need no waiting."""

import uuid

from engine_voip.compat.simple_voice_chat import SimpleVoiceChatSettings
from engine_voip.compat.simple_voice_chat import packets as p
from engine_voip.compat.simple_voice_chat.server import SimpleVoiceChatServer
from engine_voip.net.address import Address
from engine_voip.net.udp import UdpSocket
from engine_voip.testing import Clock
from engine_voip.testing.simple_voice_chat import SimpleVoiceChatClient
from tests.support.process import wait_until


class Game:
    def __init__(self, rule=None, **settings):
        self.clock = Clock()
        self.udp = UdpSocket(Address("127.0.0.1", 0))
        self.server = SimpleVoiceChatServer(SimpleVoiceChatSettings(**settings), lambda: self.udp.address.port, rule)
        self.clients = {}
        self.away = set()
        """Clients that no longer read their socket."""

    def join(self, position=(0, 64, 0), connect=True, **state):
        player = uuid.UUID(int=len(self.clients) + 1)
        self.server.add(str(player), self.clock(), f"p{player.int}", position=position, **state)
        client = SimpleVoiceChatClient(lambda *message: self.server.message(str(player), *message, self.clock()))
        client.id = player
        self.clients[str(player)] = client
        if connect:
            client.connect()
            wait_until(lambda: self.run(0.05) or client.connected, step=0)
            self.run(0.05)
        return client

    def run(self, seconds=0.0):
        """Let time pass, in steps of a tick, with everything delivered in each."""
        for step in [0.0] + [0.05] * round(seconds / 0.05):
            now = self.clock.advance(step)
            self.udp.send(self.server.tick(now))
            while self._deliver(now):
                pass

    def _deliver(self, now):
        datagrams, messages = self.udp.receive(), self.server.messages(now)
        for datagram, address in datagrams:
            self.udp.send(self.server.receive(datagram, address, now))
        for player, channel, data in messages:
            self.clients[player].message(channel, data)
        packets = [client.poll() for client in self.clients.values() if client not in self.away]
        return datagrams or messages or any(packets)

    def hear(self, speaker, packet=None, whispering=False):
        """Send one frame, and return what each client got."""
        for client in self.clients.values():
            client.sounds.clear()
        speaker.sequence += 1
        speaker.send(packet or p.Mic(b"opus", speaker.sequence, whispering))
        self.run(0.05)
        return {client: client.sounds[speaker.id] for client in self.clients.values() if client.sounds[speaker.id]}

    def close(self):
        for end in (self.udp, *self.clients.values()):
            end.close()
