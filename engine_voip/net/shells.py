"""The netchannel on real sockets. Each frame: `poll`, handle the events, send, `flush`."""

import time
from collections.abc import Iterator

from engine_voip.base.waiting import wait_readable
from engine_voip.net.address import Address, Datagram, resolve
from engine_voip.net.client import ClientEvent, NetClient
from engine_voip.net.server import NetServer, ServerEvent
from engine_voip.net.udp import UdpSocket

_MAX_BATCHES = 32
"""One poll reads no more, so that a flood cannot hold up the caller's frame."""


def arrivals(udp: UdpSocket, wait_s: float = 0.0) -> Iterator[Datagram]:
    """The datagrams that wait at `udp`, after waiting up to `wait_s` for the first."""
    if wait_s > 0:
        wait_readable([udp], wait_s)
    for _ in range(_MAX_BATCHES):
        batch = udp.receive()
        if not batch:
            return
        yield from batch


class UdpServer:
    """Runs `net` on a port. Raises `ListenError` if that cannot be opened. Port 0 picks a free one: see `address`."""

    def __init__(self, net: NetServer, listen: Address) -> None:
        self.net = net
        self._udp = UdpSocket(listen)
        self.address = self._udp.address

    def poll(self, wait_s: float = 0.0) -> list[ServerEvent]:
        """Read what has arrived, waiting up to `wait_s` for something to happen."""
        datagrams = list(arrivals(self._udp, min(wait_s, self.net.due - time.monotonic())))
        self.net.receive_batch(datagrams, time.monotonic())
        return self.net.events()

    def flush(self) -> None:
        """Send what is queued. Call it after every `poll`."""
        self._udp.send(self.net.outgoing(time.monotonic()))

    def fileno(self) -> int:
        return self._udp.fileno()

    def close(self) -> None:
        self.net.close()
        self.flush()
        self._udp.close()


class UdpClient:
    """Runs `net` against `server`. A host name is looked up here, which blocks, and raises `InputError` if unknown."""

    def __init__(self, net: NetClient, server: Address) -> None:
        self.net = net
        self.server = resolve(server)[0]
        self._udp = UdpSocket.towards(self.server)

    def poll(self, wait_s: float = 0.0) -> list[ClientEvent]:
        """Read what has arrived, waiting up to `wait_s` for something to happen."""
        for datagram, _ in arrivals(self._udp, min(wait_s, self.net.due - time.monotonic())):
            self.net.receive(datagram, time.monotonic())
        return self.net.events()

    def flush(self) -> None:
        """Send what is queued. Call it after every `poll`."""
        self._udp.send([(datagram, self.server) for datagram in self.net.outgoing(time.monotonic())])

    def fileno(self) -> int:
        return self._udp.fileno()

    def close(self) -> None:
        self.net.disconnect()
        self.flush()
        self._udp.close()
