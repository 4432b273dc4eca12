"""The client's end of the netchannel. It does no I/O."""

import math
import os
import struct
from collections import Counter
from collections.abc import Collection, Mapping
from enum import Enum, auto

import msgspec

from engine_voip.base.errors import BadPacket, InputError, StorageError
from engine_voip.base.players import printable
from engine_voip.net import handshake
from engine_voip.net.channel import Channel, Own, goodbye, read_goodbye
from engine_voip.net.events import Connected, Disconnected, Event, Reason, Refused
from engine_voip.net.handshake import COOKIE_BYTES, MAX_LOGIN_BYTES, NONCE_BYTES, Credentials, Handshake
from engine_voip.net.info import CONNECTIONLESS, format_info, parse_info
from engine_voip.net.keys import Identity, Trust
from engine_voip.net.seal import ID_BYTES, Seal
from engine_voip.net.server import GOODBYE_COPIES, TIMEOUT_S

JOIN_TIMEOUT_S = 8.0
REPEAT_S = 0.25
"""How often an unanswered handshake message or ping is sent again."""
QUIET_S = 1.2
"""After this long without a datagram either way the client pings. That keeps a NAT open and finds a new address."""

_STEP_TIMEOUT_S = 3.0
_ROUND_TRIP_INTERVAL_S = 5.0
_TIME = struct.Struct(">d")


class Stage(Enum):
    """A connection passes through these in order. It can close in any, and a stuck handshake starts over."""

    CHALLENGING = auto()
    CONNECTING = auto()
    LOGGING_IN = auto()
    CONNECTED = auto()
    CLOSED = auto()


class NetClient:
    """One connection. Give it datagrams with `receive`, then read `events` and send `outgoing`; call that by `due`.

    `trust` checks the server's key, before `password`, `token` and `info` are sent. The server's replies may come from
    any address, since a host with several may answer from another; the handshake tells them from strangers'.
    """

    def __init__(
        self,
        identity: Identity,
        game: str,
        trust: Trust,
        *,
        info: Mapping[str, object] | None = None,
        password: str = "",
        token: str = "",
        latest_only: Collection[int] = (),
        timeout_s: float = TIMEOUT_S,
        join_timeout_s: float = JOIN_TIMEOUT_S,
    ) -> None:
        self.stage = Stage.CHALLENGING
        self.server_info: Mapping[str, str] = {}
        self.server_key = b""
        self.round_trip_s: float | None = None
        self.dropped: Counter[str] = Counter()
        self._identity = identity
        self._protocol = handshake.protocol_name(game)
        self._trust = trust
        password, token = (text.encode(errors="replace").decode() for text in (password, token))
        self._credentials = msgspec.msgpack.encode(Credentials(format_info(info or {}), password, token))
        if len(self._credentials) > MAX_LOGIN_BYTES:
            raise InputError(f"the user info, password and ticket together exceed {MAX_LOGIN_BYTES} bytes")
        self._timeout_s = timeout_s
        self._join_timeout_s = join_timeout_s
        self._channel = Channel(self, latest_only, self.dropped)
        self._events: list[Event[NetClient]] = []
        self._goodbyes: list[bytes] = []
        self._give_up_at = self._step_ends_at = math.inf
        self._heard_at = self._sent_at = self._pinged_at = -math.inf
        self._start_handshake()

    @property
    def connected(self) -> bool:
        return self.stage is Stage.CONNECTED

    @property
    def due(self) -> float:
        """When `outgoing` or `events` next has something, unless a datagram comes first."""
        if self._goodbyes or self._events:
            return 0.0
        if self.stage is Stage.CLOSED:
            return math.inf
        if self.stage is Stage.CONNECTED:
            return max(0.0, min(self._channel.due, self._ping_at(), self._give_up_at))
        return max(0.0, min(self._sent_at + REPEAT_S, self._give_up_at))

    def send(self, kind: int, data: bytes) -> None:
        """Queue an unreliable payload. It is dropped unless the client is connected."""
        if self.stage is Stage.CONNECTED:
            self._channel.send(kind, data)

    def send_reliable(self, data: bytes) -> None:
        """Queue a command, also while joining. Raises `BacklogFull` past the limits of `ReliableStream`."""
        if self.stage is not Stage.CLOSED:
            self._channel.reliable.send(data)

    def disconnect(self, message: str = "left") -> None:
        """Leave. Send `outgoing` once more afterwards."""
        if self.stage is Stage.CLOSED:
            return
        if self._seal:
            self._goodbyes = [self._seal.close(goodbye(Reason.LEFT, message)) for _ in range(GOODBYE_COPIES)]
        self._close(Reason.LEFT, message)

    def receive(self, datagram: bytes, now: float) -> None:
        if self.stage is Stage.CLOSED:
            return
        try:
            if datagram.startswith(CONNECTIONLESS):
                self._receive_handshake(datagram, now)
            elif self._seal and datagram[:ID_BYTES] == self._id:
                self._receive_sealed(self._seal, datagram, now)
            else:
                raise BadPacket("unknown_connection")
        except BadPacket as error:
            self.dropped[error.reason] += 1
        except Refused as refusal:
            self._close(refusal.reason, refusal.message)

    def events(self) -> list[Event["NetClient"]]:
        """All that has happened since the last call."""
        events, self._events = self._events, []
        return events

    def outgoing(self, now: float) -> list[bytes]:
        """Run the timers, and return what is to be sent to the server."""
        if self._give_up_at == math.inf:
            self._give_up_at = now + self._join_timeout_s
        if now >= self._give_up_at and self.stage is Stage.CONNECTED:
            self._close(Reason.TIMED_OUT, f"the server has not answered for {self._timeout_s:g} s")
        elif now >= self._give_up_at and self.stage is not Stage.CLOSED:
            self._close(Reason.NO_REPLY, "no reply from the server: check its address, and that UDP gets through")
        if self.stage is Stage.CLOSED:
            goodbyes, self._goodbyes = self._goodbyes, []
            return goodbyes
        if self.stage is Stage.CONNECTED and self._seal:
            if now >= self._ping_at():
                self._pinged_at = now
                self._channel.send_own(Own.PING, _TIME.pack(now))
            datagrams = list(map(self._seal.close, self._channel.plaintexts(now)))
        else:
            if now >= self._step_ends_at:
                self._start_handshake()
            datagrams = [self._request] if now >= self._sent_at + REPEAT_S else []
        if datagrams:
            self._sent_at = now
        return datagrams

    def _ping_at(self) -> float:
        wanted_at = min(min(self._heard_at, self._sent_at) + QUIET_S, self._pinged_at + _ROUND_TRIP_INTERVAL_S)
        return max(wanted_at, self._pinged_at + REPEAT_S)

    def _start_handshake(self) -> None:
        self._nonce = os.urandom(NONCE_BYTES)
        self._noise = Handshake(self._identity, self._protocol, initiator=True)
        self._seal: Seal | None = None
        self._id = b""
        request = (handshake.GETCHALLENGE + self._nonce).ljust(handshake.GETCHALLENGE_BYTES, b"\0")
        self._step(Stage.CHALLENGING, request, math.inf)

    def _step(self, stage: Stage, request: bytes, ends_at: float) -> None:
        self.stage = stage
        self._request = request
        self._step_ends_at = ends_at
        self._sent_at = -math.inf

    def _receive_handshake(self, datagram: bytes, now: float) -> None:
        challenge, welcome = handshake.CHALLENGE + self._nonce, handshake.WELCOME + self._nonce
        if self.stage is Stage.CHALLENGING and datagram.startswith(challenge):
            cookie, protocol = datagram[len(challenge) :][:COOKIE_BYTES], datagram[len(challenge) + COOKIE_BYTES :]
            if not protocol:
                raise BadPacket("truncated")
            if protocol != self._protocol:
                theirs, ours = (printable(name.decode(errors="replace")) for name in (protocol, self._protocol))
                raise Refused(Reason.WRONG_VERSION, f"wrong version: the server speaks {theirs}, this client {ours}")
            # The wait for a welcome can be long when many join at once, and starting over would lose our turn.
            request = handshake.CONNECT + self._nonce + cookie + self._noise.write()
            self._step(Stage.CONNECTING, request, now + 2 * _STEP_TIMEOUT_S)
        elif self.stage is Stage.CONNECTING and datagram.startswith(welcome):
            self._receive_welcome(datagram[len(welcome) :], now)
        else:
            raise BadPacket("unexpected_handshake")

    def _receive_welcome(self, message: bytes, now: float) -> None:
        try:
            payload = self._noise.read(message)
        except BadPacket:
            self._start_handshake()
            raise
        self.server_key = self._noise.remote_key
        try:
            self._trust(self.server_key)
        except StorageError as error:
            raise Refused(Reason.REFUSED, f"the server's key cannot be checked: {error}") from None
        self._id = payload[:ID_BYTES]
        self.server_info = parse_info(payload[ID_BYTES:].decode(errors="replace"))
        request = handshake.LOGIN + self._id + self._noise.write(self._credentials)
        self._seal = self._noise.seal(self._id)
        self._step(Stage.LOGGING_IN, request, now + _STEP_TIMEOUT_S)

    def _receive_sealed(self, seal: Seal, datagram: bytes, now: float) -> None:
        plaintext = seal.open(datagram)
        if plaintext[:1] == bytes([Own.GOODBYE]):
            raise Refused(*read_goodbye(plaintext[1:]))
        self._heard_at = now
        self._give_up_at = now + self._timeout_s
        if self.stage is Stage.LOGGING_IN:
            self.stage = Stage.CONNECTED
            self._events.append(Connected(self))
        own = self._channel.read(plaintext, seal.sequence, now, self._events)
        if Own.PING in own:
            self._channel.send_own(Own.PONG, own[Own.PING])
        if Own.PONG in own and 0 <= (round_trip_s := now - _TIME.unpack(own[Own.PONG])[0]) < self._timeout_s:
            self.round_trip_s = round_trip_s

    def _close(self, reason: Reason, message: str) -> None:
        self.stage = Stage.CLOSED
        self._events.append(Disconnected(self, reason, message))


ClientEvent = Event[NetClient]
