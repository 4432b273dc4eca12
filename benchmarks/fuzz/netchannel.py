"""The netchannel: what a stranger can send, and what a peer with the right keys can."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress

import msgspec

from benchmarks.fuzz import Target, conversation, parts
from engine_voip.base.errors import BadPacket
from engine_voip.net import handshake
from engine_voip.net.address import Address
from engine_voip.net.browser import info_request, read_info_response
from engine_voip.net.channel import Channel, Own, goodbye
from engine_voip.net.client import NetClient, Stage
from engine_voip.net.events import Reason
from engine_voip.net.info import format_info
from engine_voip.net.keys import Identity, expect_key
from engine_voip.net.reliable import ReliableStream
from engine_voip.net.server import NetServer
from engine_voip.protocol import signals, ticket
from engine_voip.protocol.ticket import GAME, Ticket
from engine_voip.relay.server import RelayServer
from engine_voip.testing.network import Clock

HERE, THERE = Address("127.0.0.1", 1), Address("127.0.0.1", 2)
_SERVER_KEY, _CLIENT_KEY = Identity(), Identity()
_NONCE = b"<nonce!>"
"""Stands for the client's random nonce, which the search could not guess."""


class _Pair(Target):
    traced = ("engine_voip.net",)

    def __init__(self, cleanup: ExitStack) -> None:
        self.clock = Clock()
        self.server = NetServer(_SERVER_KEY, GAME, info={"voip": 1, "hostname": "a\\b"}, latest_only={1})
        self.client = self.new_client()

    def new_client(self) -> NetClient:
        return NetClient(_CLIENT_KEY, GAME, expect_key(_SERVER_KEY.public_key), info={"name": "ann"}, latest_only={1})

    def connect(self, until: Stage = Stage.CONNECTED) -> list[bytes]:
        """Returns all that was said."""
        said = []
        while self.client.stage is not until:
            now = self.clock.advance(0.01)
            for datagram in self.client.outgoing(now):
                self.server.receive(datagram, HERE, now)
                said.append(datagram)
            for datagram, _ in self.server.outgoing(now):
                self.client.receive(datagram, now)
                said.append(datagram)
        return said


class Strangers(_Pair):
    title = "datagrams from a stranger, to server, joining client and browser"
    inputs = 1_000_000

    def seeds(self) -> Iterator[bytes]:
        yield from (datagram.replace(self.client._nonce, _NONCE) for datagram in self.connect())
        yield info_request("token")[:100]
        yield handshake.INFO_RESPONSE + format_info({"challenge": "token", "name": "a%b"}).encode()

    def feed(self, data: bytes) -> None:
        now = self.clock.advance(0.001)
        self.server.receive(data, THERE, now)
        if self.server.due <= now:
            self.server.outgoing(now)
        self.client.receive(data.replace(_NONCE, self.client._nonce), now)
        if self.client.stage is Stage.CLOSED:
            self.client._start_handshake()
        read_info_response(data)


class Sealed(_Pair):
    title = "blocks and fragments behind the seal, both ways"
    inputs = 400_000
    traced = ("engine_voip.net.channel", "engine_voip.net.server", "engine_voip.net.client")
    lifetime = 300

    def seeds(self) -> Iterator[bytes]:
        channel = Channel(None, (), {})
        channel.send(0, b"payload")
        channel.send(1, b"snapshot")
        channel.send_own(Own.PING, bytes(8))
        channel.send_own(Own.PONG, bytes(8))
        yield from channel.plaintexts(0.0)
        channel.reliable.send(b"command")
        yield from channel.plaintexts(0.0)
        yield conversation(*(bytes([Own.FRAGMENT, 1, 0, 7, index, 2]) + b"piece" for index in (1, 0)))
        yield goodbye(Reason.KICKED, "why")

    def feed(self, data: bytes) -> None:
        if not self.client.connected or not self.server.peers:
            self.client = self.new_client()
            self.connect()
        now, client, (peer,) = self.clock.advance(0.01), self.client, self.server.peers.values()
        for plaintext in parts(data):
            self.server.receive(client._seal.close(plaintext), THERE if len(data) % 8 == 7 else HERE, now)
            client.receive(peer.seal(plaintext), now)
        self.server.outgoing(now)
        self.server.events()
        client.outgoing(now)
        client.events()


class Segments(Target):
    title = "segments of the reliable stream"
    inputs = 1_000_000
    traced = ("engine_voip.net.reliable",)

    def seeds(self) -> Iterator[bytes]:
        stream = ReliableStream()
        stream.send(b"one")
        stream.send(b"and another")
        segments = list(iter(lambda: stream.outgoing(0.0, 20), b""))
        yield from (segments[0], conversation(*segments), conversation(*reversed(segments)))

    def feed(self, data: bytes) -> None:
        stream = ReliableStream()
        stream.send(b"unconfirmed")
        stream.outgoing(0.0, 100)
        for segment in parts(data):
            with suppress(BadPacket):
                stream.receive(segment, 0.1)
        stream.outgoing(1.0, 1000)


class Logins(_Pair):
    title = "credentials, tickets and link codes inside a finished handshake with a relay"
    inputs = 40_000
    traced = ("engine_voip.relay.admission", "engine_voip.relay.tickets", "engine_voip.net.info")
    lifetime = 100

    def __init__(self, cleanup: ExitStack) -> None:
        self.clock = Clock()
        self.relay = RelayServer([HERE], password="secret", ticket_secret="s" * 32, clock=self.clock)
        self.server = self.relay.net

    def seeds(self) -> Iterator[bytes]:
        jwt, link = Ticket.parse(self.relay.ticket("ann")).jwt, signals.encode(ticket.Link("ABCD-EFGH"))
        for password, token in (("secret", ""), ("", f"{jwt} resumption")):
            yield conversation(msgspec.msgpack.encode(handshake.Credentials("\\name\\ann", password, token)), link)

    def feed(self, data: bytes) -> None:
        credentials, *commands = parts(data)
        client = NetClient(_CLIENT_KEY, GAME, expect_key(self.relay.key.public_key))
        client._credentials = credentials
        for command in commands:
            client.send_reliable(command)
        self.clock.advance(60)  # Past the limit on guesses.
        for _ in range(4):
            now = self.clock.advance(0.01)
            for datagram in client.outgoing(now):
                self.server.receive(datagram, HERE, now)
            for datagram, _ in self.relay.attend(now):
                client.receive(datagram, now)
