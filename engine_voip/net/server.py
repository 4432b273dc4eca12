"""The server's end of the netchannel. It does no I/O, and its work grows with the traffic, not with the peers."""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from engine_voip.base.errors import BadPacket
from engine_voip.base.rate import TokenBucket
from engine_voip.net.address import Address, Datagram
from engine_voip.net.channel import ECHO_BYTES, Channel, Own, goodbye, read_goodbye
from engine_voip.net.doorway import Doorway, Login, Visit
from engine_voip.net.events import Connected, Disconnected, Event, Reason, Refused, Rejected
from engine_voip.net.info import CONNECTIONLESS, format_info, parse_info
from engine_voip.net.keys import Identity
from engine_voip.net.password import GuessLimit
from engine_voip.net.reliable import MAX_RELIABLE_BYTES, BacklogFull
from engine_voip.net.seal import ID_BYTES, MAX_DATAGRAM, OVERHEAD, Seal

TIMEOUT_S = 15.0
GOODBYE_COPIES = 3
DATAGRAMS_PER_S = 1000
"""From one peer, with a burst of twice as many. Payloads that `receive_batch` returns are the caller's to limit."""


class Peer:
    """A connected client. `data` is the application's: it starts as whatever `admit` returned."""

    # A relay reads a peer for each datagram that it sends, and slots take fewer cache misses than a dictionary.
    __slots__ = (
        "_allowance",
        "_channel",
        "_id",
        "_moves",
        "_server",
        "_wake_at",
        "address",
        "connected",
        "data",
        "heard_at",
        "identity",
        "info",
        "keys",
    )

    def __init__(self, server: "NetServer", visit: Visit, login: Login, seal: Seal, data: Any, now: float) -> None:
        self.identity = login.identity
        self.address = login.address
        self.info = login.info
        self.data = data
        self.connected = True
        self.heard_at = now
        self.keys = seal
        self._server = server
        self._id = visit.connection_id
        self._channel = Channel(self, server.latest_only, server.dropped)
        self._allowance = TokenBucket(DATAGRAMS_PER_S, 2 * DATAGRAMS_PER_S)
        self._moves = 0
        self._wake_at = math.inf

    @property
    def round_trip_s(self) -> float | None:
        """Measured on reliable commands; None before the first is confirmed."""
        return self._channel.reliable.round_trip_s

    def seal(self, plaintext: bytes) -> bytes:
        """Make a datagram of a kind's byte and one whole payload, for callers that bypass `send` to save time."""
        return self.keys.close(plaintext)

    def send(self, kind: int, data: bytes) -> None:
        """Queue an unreliable payload. All that is queued by the next `outgoing` shares datagrams."""
        if self.connected:
            self._channel.send(kind, data)
            self._server._unflushed[self] = None

    def send_reliable(self, data: bytes) -> None:
        """Queue a command. A peer that falls a megabyte behind is disconnected."""
        if not self.connected:
            return
        try:
            self._channel.reliable.send(data)
            self._server._unflushed[self] = None
        except BacklogFull:
            if len(data) > MAX_RELIABLE_BYTES:
                raise
            self.disconnect(Reason.TOO_SLOW, "the connection is too slow for the server's messages")

    def disconnect(self, reason: Reason = Reason.KICKED, message: str = "kicked from the server") -> None:
        """Tell the client why, and report `Disconnected`. What is still queued is not sent."""
        if self.connected:
            for _ in range(GOODBYE_COPIES):
                self._server._doorway.replies.append((self.seal(goodbye(reason, message)), self.address))
            self._server._remove(self, reason, message)


ServerEvent = Event[Peer] | Rejected


class NetServer:
    """Give it datagrams with `receive`, then read `events` and send `outgoing`; call that again by `due`.

    `game` names the application and its version, which clients must match. An empty `password` lets anyone in.
    `admit` sees each login that has passed the other checks, and may raise `Refused`. Of the kinds in `latest_only`,
    such as snapshots, a payload that was overtaken by a newer one is dropped.
    """

    def __init__(
        self,
        key: Identity,
        game: str,
        *,
        info: Mapping[str, object] | None = None,
        password: str = "",
        max_peers: int | None = 64,
        admit: Callable[[Login], Any] | None = None,
        latest_only: Collection[int] = (),
        timeout_s: float = TIMEOUT_S,
    ) -> None:
        self.password = password
        self.max_peers = max_peers
        self.latest_only = latest_only
        self.timeout_s = timeout_s
        self.peers: dict[str, Peer] = {}
        """By identity."""
        self.dropped: Counter[str] = Counter()
        self._admit = admit
        self._by_id: dict[bytes, Peer] = {}
        self._doorway = Doorway(key, game, self._by_id, self.dropped)
        self._guesses = GuessLimit()
        self._events: list[Any] = []
        self._unflushed: dict[Peer, None] = {}
        self._timers: list[tuple[float, int, bytes]] = []
        self._order = itertools.count()
        self.info = info or {}

    @property
    def info(self) -> Mapping[str, object]:
        """What `getinfo` and the handshake tell. Assign a new mapping to change it."""
        return parse_info(self._doorway.info)

    @info.setter
    def info(self, values: Mapping[str, object]) -> None:
        self._doorway.info = format_info(values)

    @property
    def due(self) -> float:
        """When `outgoing` or `events` next has something, unless a datagram comes first."""
        if self._unflushed or self._events or self._doorway.replies:
            return 0.0
        return min(self._doorway.due, self._timers[0][0]) if self._timers else self._doorway.due

    def receive(self, datagram: bytes, address: Address, now: float) -> None:
        self.receive_batch([(datagram, address)], now)

    def receive_batch(self, datagrams: Iterable[Datagram], now: float, kind: int = -1) -> list[tuple[Peer, bytes]]:
        """Take many datagrams. Those that hold just one payload of `kind` are returned instead of becoming events."""
        payloads = []
        find = self._by_id.get
        for datagram, address in datagrams:
            peer = find(datagram[:ID_BYTES])
            try:
                if peer is None:
                    self._receive_stranger(datagram, address, now)
                    continue
                plaintext = peer.keys.open(datagram)
                peer.heard_at = now
                if plaintext and plaintext[0] == kind and address == peer.address:
                    payloads.append((peer, plaintext[1:]))
                else:
                    self._receive_blocks(peer, plaintext, address, now)
            except BadPacket as error:
                self.dropped[error.reason] += 1
        return payloads

    def events(self) -> list[ServerEvent]:
        """All that has happened since the last call."""
        events, self._events = self._events, []
        return events

    def outgoing(self, now: float) -> list[Datagram]:
        """Run the timers, and return what is to be sent."""
        if now >= self._doorway.due:
            self._doorway.work(now)
        while self._timers and self._timers[0][0] <= now:
            at, _, connection_id = heapq.heappop(self._timers)
            peer = self._by_id.get(connection_id)
            if peer is None or at != peer._wake_at:
                continue
            peer._wake_at = math.inf
            if now >= peer.heard_at + self.timeout_s:
                peer.disconnect(Reason.TIMED_OUT, f"nothing was heard for {self.timeout_s:g} s")
            else:
                self._unflushed[peer] = None
        datagrams, self._doorway.replies = self._doorway.replies, []
        for peer in self._unflushed:
            datagrams += ((peer.seal(plaintext), peer.address) for plaintext in peer._channel.plaintexts(now))
            wake_at = min(peer._channel.due, peer.heard_at + self.timeout_s)
            if wake_at < peer._wake_at:
                peer._wake_at = wake_at
                heapq.heappush(self._timers, (wake_at, next(self._order), peer._id))
        self._unflushed.clear()
        return datagrams

    def close(self, message: str = "the server has stopped") -> None:
        """Say goodbye to every peer. Send `outgoing` once more afterwards."""
        for peer in list(self.peers.values()):
            peer.disconnect(Reason.SHUTDOWN, message)

    def _receive_stranger(self, datagram: bytes, address: Address, now: float) -> None:
        if not datagram.startswith(CONNECTIONLESS):
            raise BadPacket("truncated" if len(datagram) < OVERHEAD else "unknown_connection")
        if len(datagram) > MAX_DATAGRAM:
            raise BadPacket("too_long")
        if arrival := self._doorway.receive(datagram, address, now):
            self._judge(*arrival, now)

    def _judge(self, visit: Visit, login: Login, seal: Seal, now: float) -> None:
        try:
            if self.password:
                self._guesses.compare(login.password, self.password, login.address, now)
            if self.max_peers is not None and len(self.peers) >= self.max_peers and login.identity not in self.peers:
                raise Refused(Reason.FULL, "the server is full")
            data = self._admit(login) if self._admit else None
        except Refused as refusal:
            visit.verdict = seal.close(goodbye(refusal.reason, refusal.message))
            self._events.append(Rejected(login.address, refusal.reason, refusal.message))
        else:
            if earlier := self.peers.get(login.identity):
                earlier.disconnect(Reason.REPLACED, "the same identity has connected from elsewhere")
            visit.verdict = seal.close(bytes([Own.ACCEPT]))
            peer = self.peers[login.identity] = Peer(self, visit, login, seal, data, now)
            self._by_id[visit.connection_id] = peer
            self._unflushed[peer] = None
            self._events.append(Connected(peer))
        self._doorway.replies.append((visit.verdict, login.address))

    def _receive_blocks(self, peer: Peer, plaintext: bytes, address: Address, now: float) -> None:
        if not peer._allowance.take(now):
            raise BadPacket("datagram_rate")
        self._unflushed[peer] = None
        own = peer._channel.read(plaintext, peer.keys.sequence, now, self._events)
        if Own.GOODBYE in own:
            self._remove(peer, Reason.LEFT, read_goodbye(own[Own.GOODBYE])[1])
            return
        if address != peer.address:
            # Anyone can copy a datagram and send it from elsewhere. Only the client can answer a sealed ping there.
            proof = self._doorway.sign(address, b"move %d %b" % (peer._moves, peer._id), ECHO_BYTES)
            if own.get(Own.PONG) == proof:
                peer.address = address
                peer._moves += 1
            elif len(plaintext) > ECHO_BYTES:
                self._doorway.replies.append((peer.seal(bytes([Own.PING]) + proof), address))
        if Own.PING in own:
            peer._channel.send_own(Own.PONG, own[Own.PING])

    def _remove(self, peer: Peer, reason: Reason, message: str) -> None:
        peer.connected = False
        del self.peers[peer.identity], self._by_id[peer._id]
        self._unflushed.pop(peer, None)
        self._events.append(Disconnected(peer, reason, message))
