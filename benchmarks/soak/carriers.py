"""Two ways to run the relay: on a simulated clock, and on loopback sockets. `Match` drives either."""

import selectors
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import count
from pathlib import Path
from typing import Any

from engine_voip.net.address import Address, Datagram
from engine_voip.net.shells import arrivals
from engine_voip.net.udp import UdpSocket
from engine_voip.protocol.ticket import VOICE
from engine_voip.relay.relay import Relay
from engine_voip.relay.server import RelayServer
from engine_voip.testing.network import Clock

Inbox = list[bytes]


class Simulated:
    """The relay works halfway through each step, so a clean link has a round trip of one step."""

    def __init__(self, folder: Path, **settings: Any) -> None:
        self.clock = Clock()
        self._settings = {"state_dir": folder, "clock": self.clock, "wall_clock": self.clock, **settings}
        self._server: RelayServer | None = None
        self._inboxes: dict[Address, Inbox] = {}
        self._sent: list[Datagram] = []
        self._ports = count()

    def start(self) -> AbstractContextManager[RelayServer]:
        self._server = RelayServer([Address("127.0.0.1", 1)], **self._settings)
        return self.paused()

    def paused(self) -> AbstractContextManager[RelayServer]:
        assert self._server
        return nullcontext(self._server)

    def stop(self, goodbye: bool) -> None:
        if self._server:
            goodbyes, self._server = self._server.close(), None
            self._deliver(goodbyes if goodbye else [])

    def plug(self, inbox: Inbox) -> Address:
        host, port = divmod(next(self._ports), 200)
        address = Address(f"127.{host >> 8 & 255}.{host & 255}.1", 1024 + port)
        self._inboxes[address] = inbox
        return address

    def unplug(self, address: Address) -> None:
        del self._inboxes[address]

    def send(self, datagram: bytes, source: Address) -> None:
        self._sent.append((datagram, source))

    def wait(self, step_s: float) -> None:
        ends_at = self.clock() + step_s
        now, server = self.clock.advance(step_s / 2), self._server
        sent, self._sent = self._sent, []
        if server:
            for peer, message in server.net.receive_batch(sent, now, VOICE):
                if peer in server.player_of:
                    server.receive(server.player_of[peer], message, now)
            datagrams = server.attend(now)
            for player, message in server.outgoing(0.0, now):
                if peer := server.peer_of.get(player):
                    datagrams.append((peer.seal(bytes([VOICE]) + message), peer.address))
            while server.net.due < ends_at:  # Handshakes are paced more finely than a step.
                datagrams += server.attend(self.clock.advance(max(server.net.due - self.clock(), 0.0)))
            self._deliver(datagrams)
        self.clock.now = ends_at

    def close(self) -> None:
        self.stop(goodbye=True)

    def _deliver(self, datagrams: list[Datagram]) -> None:
        for datagram, address in datagrams:
            if (inbox := self._inboxes.get(address)) is not None:
                inbox.append(datagram)


class Loopback:
    """A `Relay` on its own thread, and one socket for each client."""

    def __init__(self, folder: Path, **settings: Any) -> None:
        self.clock = time.monotonic
        self._settings = {"state_dir": folder, **settings}
        self._relay: Relay | None = None
        self._address = Address("127.0.0.1", 0)
        self._sockets: dict[Address, UdpSocket] = {}
        self._selector = selectors.DefaultSelector()
        self._step_at = self.clock()
        self._placeholder: UdpSocket | None = None

    @contextmanager
    def start(self) -> Iterator[RelayServer]:
        """Clients send nothing meanwhile, so the game has told the relay everything before the first one is back."""
        if self._placeholder:
            self._placeholder.close()
        self._relay = Relay(self._address.port, host=self._address.host, **self._settings)
        self._address = self._relay.address
        with self._relay.paused() as server:
            yield server

    def paused(self) -> AbstractContextManager[RelayServer]:
        assert self._relay
        return self._relay.paused()

    def stop(self, goodbye: bool) -> None:
        """A real relay always says goodbye. Its port is held meanwhile, so that no other program gets our traffic."""
        if self._relay:
            self._relay.close()
            self._relay, self._placeholder = None, UdpSocket(self._address, batched=False)

    def plug(self, inbox: Inbox) -> Address:
        udp = UdpSocket.towards(self._address)
        self._sockets[udp.address] = udp
        self._selector.register(udp, selectors.EVENT_READ, (udp, inbox))
        return udp.address

    def unplug(self, address: Address) -> None:
        with self._sockets.pop(address) as udp:
            self._selector.unregister(udp)

    def send(self, datagram: bytes, source: Address) -> None:
        self._sockets[source].send([(datagram, self._address)])

    def wait(self, step_s: float) -> None:
        self._step_at = max(self._step_at + step_s, self.clock())
        time.sleep(max(0.0, self._step_at - self.clock()))
        for key, _ in self._selector.select(0):
            udp, inbox = key.data
            inbox += (datagram for datagram, _ in arrivals(udp))

    def close(self) -> None:
        self.stop(goodbye=True)
        self._selector.close()
        for udp in filter(None, (self._placeholder, *self._sockets.values())):
            udp.close()
