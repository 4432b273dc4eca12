"""The server's connectionless side: info, challenges, and handshakes at a pace that spares the players."""

import hashlib
import hmac
import math
import os
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

import msgspec

from engine_voip.base.errors import BadPacket
from engine_voip.net import handshake
from engine_voip.net.address import Address, Datagram
from engine_voip.net.handshake import COOKIE_BYTES, NONCE_BYTES, Credentials, Handshake
from engine_voip.net.info import format_info, parse_info
from engine_voip.net.keys import KEY_BYTES, Identity, fingerprint
from engine_voip.net.seal import ID_BYTES, Seal

HANDSHAKES_PER_S = 300
"""Each takes about half a millisecond. Those beyond this rate wait, and sites take turns."""
MAX_WAITING = 4096
MAX_WAITING_PER_SITE = 1024
HANDSHAKE_LIFETIME_S = 10.0

_HANDSHAKE_BURST = 4
_COOKIE_PERIOD_S = 15.0
_MAX_INFO_CHALLENGE = 128


@dataclass(frozen=True)
class Login:
    """Someone who has finished the handshake. `identity` is the fingerprint of a key that they proved to hold."""

    identity: str
    address: Address
    info: Mapping[str, str]
    password: str = field(repr=False)
    token: str = field(repr=False)


@dataclass(slots=True)
class Visit:
    """One attempt to join from a proven address. It is kept for a while, to answer repeats."""

    connection_id: bytes
    cookie: bytes
    address: Address
    welcome: bytes
    expires_at: float
    handshake: Handshake | None
    verdict: bytes = b""


class Doorway:
    """Replies are added to `replies`. `due` is when `work` next has something to do."""

    def __init__(self, key: Identity, game: str, taken_ids: Container[bytes], dropped: Counter[str]) -> None:
        self.replies: list[Datagram] = []
        self.info = ""
        self.due = math.inf
        self._key = key
        self._protocol = handshake.protocol_name(game)
        self._taken_ids = taken_ids
        self._dropped = dropped
        self._secret = os.urandom(32)
        self._waiting: dict[str, dict[bytes, tuple[Address, bytes, bytes]]] = {}  # By site, then by cookie.
        self._waiting_count = 0
        self._next_turn_at = 0.0
        self._by_cookie: dict[bytes, Visit] = {}
        self._by_id: dict[bytes, Visit] = {}  # Oldest first.

    def sign(self, address: Address, context: bytes, size: int) -> bytes:
        """Bytes that only someone who receives at `address` can learn."""
        return hashlib.blake2s(f"{address} ".encode() + context, key=self._secret, digest_size=size).digest()

    def receive(self, datagram: bytes, address: Address, now: float) -> tuple[Visit, Login, Seal] | None:
        """Take a connectionless datagram. If it completes a handshake, the caller must set the visit's verdict."""
        if datagram.startswith(handshake.LOGIN):
            return self._login(datagram[len(handshake.LOGIN) :], address)
        if datagram.startswith(handshake.CONNECT):
            self._connect(datagram[len(handshake.CONNECT) :], address, now)
        elif datagram.startswith(handshake.GETCHALLENGE):
            if len(datagram) < handshake.GETCHALLENGE_BYTES:
                raise BadPacket("unpadded_request")
            nonce = datagram[len(handshake.GETCHALLENGE) :][:NONCE_BYTES]
            cookie = self._cookie(address, nonce, now)
            self.replies.append((handshake.CHALLENGE + nonce + cookie + self._protocol, address))
        elif datagram.startswith(handshake.GETINFO):
            self.replies.append((self._info_response(datagram), address))
        else:
            raise BadPacket("unknown_command")
        return None

    def work(self, now: float) -> None:
        """Forget old visits, and answer the waiting clients whose turn has come."""
        while self._by_id and (oldest := next(iter(self._by_id.values()))).expires_at <= now:
            self._forget(oldest)
        self._next_turn_at = max(self._next_turn_at, now - (_HANDSHAKE_BURST - 1) / HANDSHAKES_PER_S)
        while self._waiting and self._next_turn_at <= now:
            self._next_turn_at += 1 / HANDSHAKES_PER_S
            site = next(iter(self._waiting))
            queue = self._waiting.pop(site)
            cookie = next(iter(queue))
            address, nonce, message = queue.pop(cookie)
            self._waiting_count -= 1
            if queue:
                self._waiting[site] = queue
            try:
                self._welcome(cookie, address, nonce, message, now)
            except BadPacket as error:
                self._dropped[error.reason] += 1
        if self._waiting:
            self.due = self._next_turn_at
        else:
            self.due = next(iter(self._by_id.values())).expires_at if self._by_id else math.inf

    def _cookie(self, address: Address, nonce: bytes, now: float) -> bytes:
        return self.sign(address, b"%d %b" % (now // _COOKIE_PERIOD_S, nonce), COOKIE_BYTES)

    def _info_response(self, request: bytes) -> bytes:
        """The challenge and as many pairs as the request's size pays for."""
        words = request[len(handshake.GETINFO) :].replace(b"\0", b" ").split(maxsplit=1)
        response = handshake.INFO_RESPONSE
        if words and len(words[0]) <= _MAX_INFO_CHALLENGE and words[0].isascii():
            response += format_info({"challenge": words[0].decode()}).encode()
        if len(response) > len(request):
            raise BadPacket("unpadded_request")
        words = self.info.encode().split(b"\\")
        for key, value in zip(words[1::2], words[2::2], strict=True):
            if len(response) + len(key) + len(value) + 2 <= len(request):
                response += b"\\%b\\%b" % (key, value)
        return response

    def _connect(self, body: bytes, address: Address, now: float) -> None:
        if len(body) != NONCE_BYTES + COOKIE_BYTES + KEY_BYTES:
            raise BadPacket("bad_handshake")
        nonce, cookie, message = body[:NONCE_BYTES], body[NONCE_BYTES:-KEY_BYTES], body[-KEY_BYTES:]
        if not any(
            hmac.compare_digest(cookie, self._cookie(address, nonce, at)) for at in (now, now - _COOKIE_PERIOD_S)
        ):
            raise BadPacket("bad_cookie")
        if visit := self._by_cookie.get(cookie):
            self.replies.append((visit.welcome, address))
            return
        queue = self._waiting.get(address.site, {})
        if cookie in queue:
            return
        if len(queue) >= MAX_WAITING_PER_SITE or self._waiting_count >= MAX_WAITING:
            raise BadPacket("too_many_joining")
        queue[cookie] = address, nonce, message
        self._waiting[address.site] = queue
        self._waiting_count += 1
        self.due = min(self.due, self._next_turn_at)

    def _welcome(self, cookie: bytes, address: Address, nonce: bytes, message: bytes, now: float) -> None:
        connection_id = os.urandom(ID_BYTES)
        while connection_id[0] > 0x7F or connection_id in self._by_id or connection_id in self._taken_ids:
            connection_id = os.urandom(ID_BYTES)
        noise = Handshake(self._key, self._protocol, initiator=False)
        noise.read(message)
        welcome = handshake.WELCOME + nonce + noise.write(connection_id + self.info.encode())
        visit = Visit(connection_id, cookie, address, welcome, now + HANDSHAKE_LIFETIME_S, noise)
        self._by_id[connection_id] = self._by_cookie[cookie] = visit
        self.replies.append((welcome, address))

    def _login(self, body: bytes, address: Address) -> tuple[Visit, Login, Seal] | None:
        visit = self._by_id.get(body[:ID_BYTES])
        if visit is None or visit.address != address:
            raise BadPacket("unknown_connection")
        noise, visit.handshake = visit.handshake, None
        if noise is None:
            if not visit.verdict:
                raise BadPacket("bad_handshake")
            self.replies.append((visit.verdict, address))
            return None
        try:
            given = msgspec.msgpack.decode(noise.read(body[ID_BYTES:]), type=Credentials)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise BadPacket("bad_handshake") from None
        login = Login(fingerprint(noise.remote_key), address, parse_info(given.info), given.password, given.token)
        return visit, login, noise.seal(visit.connection_id)

    def _forget(self, visit: Visit) -> None:
        del self._by_id[visit.connection_id], self._by_cookie[visit.cookie]
