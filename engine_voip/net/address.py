"""UDP addresses, as people type them and as sockets give them."""

import ipaddress
import socket
from typing import NamedTuple

from engine_voip.base.errors import InputError


class Address(NamedTuple):
    """A host and a port. On a received datagram, `local` may say which of our own addresses it was sent to."""

    host: str
    port: int
    local: str = ""

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def site(self) -> str:
        """What limits and bans count as one place: an IPv4 address, or the /64 that one IPv6 subscriber holds."""
        if ":" not in self.host:
            return self.host
        return str(ipaddress.ip_network((self.host.partition("%")[0], 64), strict=False))


Datagram = tuple[bytes, Address]


def parse_address(text: str, default_port: int | None = None) -> Address:
    """Read `host`, `host:port`, `[v6]:port` or a bare IPv6 address. Names are not looked up."""
    host, port = text.strip(), None
    if host.startswith("["):
        host, bracket, rest = host[1:].partition("]")
        if not bracket or rest[:1] not in ("", ":") or ":" not in host:
            raise InputError(f"{text!r} is not an address: write IPv6 as [::1]:PORT")
        port = rest[1:] if rest else None
    elif host.count(":") == 1:
        host, port = host.split(":")
    if ":" in host:
        try:
            host = str(ipaddress.IPv6Address(host))
        except ValueError:
            raise InputError(f"{text!r} is not an address: write HOST:PORT, or [::1]:PORT for IPv6") from None
    elif not host or not all(c.isalnum() or c in ".-_" for c in host):
        raise InputError(f"{text!r} is not an address: it needs a host name or IP address, as in 127.0.0.1:27970")
    elif port is None and host.isdecimal() and int(host[:6]):  # The system would take it for an IPv4 address.
        raise InputError(f"{text!r} is only a port: write HOST:{host}, as in 127.0.0.1:{host}")
    else:
        host = host.lower()
    if port is None:
        if default_port is None:
            raise InputError(f"{text!r} has no port: write {str(Address(host, 0))[:-1]}PORT")
        return Address(host, default_port)
    if not (port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) <= 0xFFFF):
        raise InputError(f"the port in {text!r} must be a number from 0 to 65535")
    return Address(host, int(port))


def resolve(address: Address) -> list[Address]:
    """Every IP address of a host, IPv4 first. This blocks while a name is looked up."""
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_DGRAM)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot find the host {address.host!r}: {getattr(error, 'strerror', error)}") from None
    hosts = dict.fromkeys(from_socket(entry[4]).host for entry in found)
    return [Address(host, address.port) for host in sorted(hosts, key=lambda host: ":" in host)]


def from_socket(name: tuple[object, ...]) -> Address:
    """The address in a socket's tuple. An IPv4 peer of an IPv6 socket gets its IPv4 form."""
    host = str(name[0])
    if "." in host:
        host = host.removeprefix("::ffff:")
    elif len(name) == 4 and name[3] and "%" not in host:
        host = f"{host}%{name[3]}"
    return Address(host, int(str(name[1])))


def socket_host(host: str, family: int) -> str:
    """`host` as a socket of `family` takes it."""
    return f"::ffff:{host}" if family == socket.AF_INET6 and ":" not in host else host
