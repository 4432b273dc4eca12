"""A non-blocking UDP socket that moves datagrams in batches."""

import contextlib
import errno
import ipaddress
import socket
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Self

from engine_voip.base.errors import VoipError
from engine_voip.net.address import Address, Datagram, from_socket, resolve, socket_host

BUFFER_BYTES = 4 << 20
"""Asked of the system for each direction. Linux grants at most `net.core.rmem_max` and `wmem_max`."""

BATCH = 64
"""The most datagrams that one `receive` gives."""

_PLAIN_READ_BYTES = 2048


class ListenError(VoipError):
    """A port cannot be opened. The message says why."""


def bind_failure(error: OSError, address: Address, transport: str = "UDP") -> ListenError:
    cause = {
        errno.EADDRINUSE: f"{transport} port {address.port} is already in use; stop the other program or pick another",
        errno.EADDRNOTAVAIL: f"{address.host} is not an address of this computer",
    }.get(error.errno or 0, error.strerror)
    return ListenError(f"cannot listen on {address}: {cause}")


class UdpSocket:
    """`receive()` gives up to 64 waiting datagrams and `send(datagrams)` sends any number; neither blocks or raises.

    The host `::` takes IPv4 too. `batched` uses Linux's batched system calls where there are any. Sends that the
    system refuses are counted in `errors`.
    """

    def __init__(self, listen: Address, *, batched: bool = True) -> None:
        local = resolve(listen)[0]
        try:
            self._socket = _bound_socket(local)
        except OSError as error:
            raise bind_failure(error, listen) from None
        self._family = self._socket.family
        self.address = from_socket(self._socket.getsockname())
        self.errors: Counter[str] = Counter()
        self.receive: Callable[[], list[Datagram]] = self._receive_plainly
        self.send: Callable[[Sequence[Datagram]], None] = self._send_plainly
        if batched and sys.platform == "linux":
            from engine_voip.net.mmsg import BatchedCalls

            calls = BatchedCalls(self._socket, self.errors)
            self.receive, self.send = calls.receive, calls.send

    @classmethod
    def towards(cls, server: Address) -> Self:
        """A client's socket for the IP address `server`. For a server on this computer it opens no port to others."""
        if ipaddress.ip_address(server.host).is_loopback:
            return cls(Address("::1" if ":" in server.host else "127.0.0.1", 0), batched=False)
        return cls(Address("::" if ":" in server.host else "0.0.0.0", 0), batched=False)

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _receive_plainly(self) -> list[Datagram]:
        datagrams = []
        for _ in range(BATCH):
            try:
                data, name = self._socket.recvfrom(_PLAIN_READ_BYTES)
            except BlockingIOError:
                break
            except OSError:  # Windows reports an oversized datagram here, and a port that an earlier one found closed.
                continue
            datagrams.append((data, from_socket(name)))
        return datagrams

    def _send_plainly(self, datagrams: Sequence[Datagram]) -> None:
        for data, address in datagrams:
            try:
                self._socket.sendto(data, (socket_host(address.host, self._family), address.port))
            except OSError as error:
                self.errors[errno.errorcode.get(error.errno or 0, "unknown")] += 1


def _bound_socket(local: Address) -> socket.socket:
    sock = socket.socket(socket.AF_INET6 if ":" in local.host else socket.AF_INET, socket.SOCK_DGRAM)
    try:
        if local.host == "::":
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        for buffer in (socket.SO_RCVBUF, socket.SO_SNDBUF):
            with contextlib.suppress(OSError):  # BSDs refuse a size past their limit, and keep their default.
                sock.setsockopt(socket.SOL_SOCKET, buffer, BUFFER_BYTES)
        sock.bind((local.host, local.port))
    except OSError:
        sock.close()
        raise
    sock.setblocking(False)
    return sock
