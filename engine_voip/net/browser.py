"""Asking servers about themselves with `getinfo`, without joining."""

import ipaddress
import secrets
import time
from typing import NamedTuple

from engine_voip.base.players import printable
from engine_voip.base.waiting import wait_readable
from engine_voip.net.address import Address, resolve
from engine_voip.net.handshake import GETINFO, INFO_RESPONSE
from engine_voip.net.info import MAX_INFO_BYTES, parse_info
from engine_voip.net.shells import arrivals
from engine_voip.net.udp import UdpSocket

MAX_UNANSWERED = 1024
_REQUEST_BYTES = MAX_INFO_BYTES + 64


class ServerInfo(NamedTuple):
    """One answer. `address` is the one that was asked. Nothing in `info` is authenticated."""

    address: Address
    info: dict[str, str]
    round_trip_s: float


def info_request(challenge: str) -> bytes:
    """A `getinfo` datagram, padded so that the whole answer is no larger."""
    return (GETINFO + b" " + challenge.encode()).ljust(_REQUEST_BYTES, b"\0")


def read_info_response(datagram: bytes) -> dict[str, str] | None:
    """The pairs in an `infoResponse`, safe to print, or None if `datagram` is something else."""
    if not datagram.startswith(INFO_RESPONSE):
        return None
    info = parse_info(datagram[len(INFO_RESPONSE) :].decode(errors="replace"))
    return {printable(key): printable(value) for key, value in info.items()}


class Browser:
    """`ask` any number of servers, then `poll` for their answers. Each question is answered at most once."""

    def __init__(self) -> None:
        self._sockets: dict[tuple[bool, bool], UdpSocket] = {}
        self._asked: dict[str, tuple[Address, float]] = {}

    def ask(self, server: Address) -> None:
        """Send one question. A host name is looked up first, which blocks, and raises `InputError` if unknown."""
        target = resolve(server)[0]
        kind = ":" in target.host, ipaddress.ip_address(target.host).is_loopback
        if kind not in self._sockets:
            self._sockets[kind] = UdpSocket.towards(target)
        if len(self._asked) >= MAX_UNANSWERED:
            del self._asked[next(iter(self._asked))]
        challenge = secrets.token_hex(8)
        self._asked[challenge] = server, time.monotonic()
        self._sockets[kind].send([(info_request(challenge), target)])

    def poll(self, wait_s: float = 0.0) -> list[ServerInfo]:
        """The answers that have come, waiting up to `wait_s` for the first datagram."""
        if self._sockets:
            wait_readable(list(self._sockets.values()), wait_s)
        answers = []
        for udp in self._sockets.values():
            for datagram, _ in arrivals(udp):
                info = read_info_response(datagram) or {}
                if asked := self._asked.pop(info.pop("challenge", ""), None):
                    answers.append(ServerInfo(asked[0], info, time.monotonic() - asked[1]))
        return answers

    def close(self) -> None:
        for udp in self._sockets.values():
            udp.close()
