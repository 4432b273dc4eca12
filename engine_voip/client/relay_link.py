"""The client's side of a relay: joining, and rejoining after a restart or an outage.

`Joiner` decides, and does no I/O. `RelayLink` gives it an identity, addresses and sockets.
"""

import itertools
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from engine_voip.base.errors import BadPacket, InputError, StorageError, VoipError
from engine_voip.base.players import check_name, printable
from engine_voip.base.storage import StrPath, user_dir
from engine_voip.client.state import Connection, ConnectionChanged, Event, Notice
from engine_voip.net import events as net
from engine_voip.net.address import Address, resolve
from engine_voip.net.client import JOIN_TIMEOUT_S, NetClient, Stage
from engine_voip.net.events import Reason
from engine_voip.net.keys import Identity, KnownServers, Trust, expect_key
from engine_voip.net.password import check_password
from engine_voip.net.shells import arrivals
from engine_voip.net.udp import UdpSocket
from engine_voip.protocol import signals, ticket
from engine_voip.protocol.ticket import GAME, SCHEME, VOICE, Granted, Ticket

TIMEOUT_S = 4.0
"""Silence after which the client starts to rejoin."""
RETRY_S = 0.5

_PASSING = frozenset({Reason.NO_REPLY, Reason.TIMED_OUT, Reason.SHUTDOWN, Reason.TOO_SLOW, Reason.FULL})


@dataclass(frozen=True)
class Join:
    """All that is needed to join. It outlives the audio process, so that a new one can carry on."""

    addresses: tuple[Address, ...]
    state_dir: Path
    name: str = ""
    key: bytes = b""
    jwt: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    resumption: str = field(default="", repr=False)
    private_key: bytes = field(default=b"", repr=False)

    @classmethod
    def make(cls, ticket_or_address: str, *, password: str | None, name: str, state_dir: StrPath | None) -> Self:
        """Check what the game gave. No name is looked up and no file is read."""
        if not isinstance(ticket_or_address, str):
            raise InputError(f"a ticket or address is text, not {type(ticket_or_address).__name__}")
        folder = user_dir() if state_dir is None else Path(state_dir).absolute()
        if "/" in ticket_or_address or ticket_or_address.strip().startswith(SCHEME):
            given = Ticket.parse(ticket_or_address)
            return cls(given.addresses, folder, key=given.key, jwt=given.jwt)
        addresses = ticket.parse_addresses(ticket_or_address)
        if not all(address.port for address in addresses):
            raise InputError(f"the port in {ticket_or_address!r} cannot be 0")
        return cls(addresses, folder, check_name(name), password=check_password(password or ""))


class Joiner:
    """Keeps one connection to a relay alive. A first join fails for good; after that, only a refusal ends it.

    `joins` rises whenever the voice session must start afresh.
    """

    def __init__(self, join: Join, identity: Identity, trust: Trust) -> None:
        self.join = join
        self.state = ConnectionChanged(Connection.RECONNECTING if join.resumption else Connection.CONNECTING)
        self.joins = self.attempts = 0
        self.events: list[Event] = []
        self.dropped: Counter[str] = Counter()
        self._identity, self._trust = identity, trust
        self._code = ""
        self._retry_at = 0.0
        self._net = self._attempt()

    @property
    def searching(self) -> bool:
        """Whether no relay has answered this attempt yet."""
        return self._net.stage is Stage.CHALLENGING

    def receive(self, datagram: bytes, now: float) -> list[bytes]:
        """The voice messages in a datagram."""
        self._net.receive(datagram, now)
        return self._follow(now)

    def outgoing(self, messages: Iterable[bytes], now: float) -> list[bytes]:
        """Run the timers, and return the datagrams to send. `messages` are dropped unless joined."""
        if self._net.stage is Stage.CLOSED and self.state.connection is not Connection.FAILED and now >= self._retry_at:
            self._net = self._attempt()
        datagrams = self._net.outgoing(now)
        for message in messages:  # One to a datagram, which is the relay's quick path.
            self._net.send(VOICE, message)
            datagrams += self._net.outgoing(now)
        self._follow(now)
        return datagrams

    def link(self, code: str) -> None:
        """Send a link code, now or once joined."""
        self._code = code
        if self._net.connected:
            self._net.send_reliable(signals.encode(ticket.Link(code)))

    def leave(self, now: float) -> list[bytes]:
        self._net.disconnect()
        return self._net.outgoing(now)

    def _attempt(self) -> NetClient:
        self.attempts += 1
        join = self.join
        info, token = {"name": join.name}, f"{join.jwt} {join.resumption}"
        return NetClient(
            self._identity, GAME, self._trust, info=info, password=join.password, token=token, timeout_s=TIMEOUT_S
        )

    def _follow(self, now: float) -> list[bytes]:
        messages = []
        for event in self._net.events():
            match event:
                case net.Payload() if event.kind == VOICE:
                    messages.append(event.data)
                case net.Command():
                    self._obey(event.data)
                case net.Connected():
                    self.state = ConnectionChanged(Connection.CONNECTED)
                    self.joins += 1
                    if self._code:
                        self.link(self._code)
                case net.Disconnected(reason=reason, message=message):
                    again = reason in _PASSING and bool(self.joins or self.join.resumption)
                    if reason is Reason.NO_REPLY:
                        message = (
                            f"no reply from {self.join.addresses[0]}: check the address, and that UDP gets through"
                        )
                    self.state = ConnectionChanged(
                        Connection.RECONNECTING if again else Connection.FAILED, message, reason
                    )
                    self._retry_at = now + (4 * RETRY_S if reason is Reason.FULL else RETRY_S)
        if self._net.dropped:
            self.dropped += self._net.dropped
            self._net.dropped.clear()
        return messages

    def _obey(self, data: bytes) -> None:
        try:
            command = signals.decode(ticket.FROM_RELAY, data)
        except BadPacket as bad:
            self.dropped[bad.reason] += 1
            return
        if not isinstance(command, Granted):
            self._code = ""
            self.events.append(Notice("link_refused", printable(command.message)))
            return
        self.join = replace(self.join, resumption=command.resumption)
        if command.linked:
            self._code = ""
            self.joins += 1
            self.events.append(Notice("linked", "the link code was accepted"))


class RelayLink:
    """A `Joiner` on real sockets. It never blocks on the network and never raises: `state` tells what went wrong."""

    def __init__(self, join: Join, now: float) -> None:
        self._failure: ConnectionChanged | None = None
        notices: list[Event] = []
        try:
            self._claimed = Identity.claim(join.state_dir / "identity.json")
        except StorageError as error:
            self._claimed = Identity()
            notices.append(Notice("temporary_identity", f"{error}; using a temporary identity"))
        if join.private_key not in (b"", self._claimed.private_key):
            self._claimed.release()
        identity = Identity(join.private_key or self._claimed.private_key)
        known = KnownServers(join.state_dir / "known_servers")
        trust = expect_key(join.key) if join.key else known.trust(str(join.addresses[0]))
        self._joiner = Joiner(replace(join, private_key=identity.private_key), identity, trust)
        self._joiner.events += notices
        self._sockets: dict[Address, UdpSocket] = {}
        self._found: list[Address] = []
        self._relay: Address | None = None
        self._turns = itertools.count()
        self._lookup_error = f"cannot find the host {join.addresses[0].host!r} in time"
        self._give_up_at = now + JOIN_TIMEOUT_S
        self._look_up()

    @property
    def join(self) -> Join:
        return self._joiner.join

    @property
    def joins(self) -> int:
        return self._joiner.joins

    @property
    def state(self) -> ConnectionChanged:
        return self._failure or self._joiner.state

    @property
    def dropped(self) -> Counter[str]:
        return self._joiner.dropped

    def sockets(self) -> list[UdpSocket]:
        return list(self._sockets.values())

    def take_events(self) -> list[Event]:
        events, self._joiner.events = self._joiner.events, []
        return events

    def link(self, code: str) -> None:
        self._joiner.link(code)

    def receive(self, now: float) -> list[bytes]:
        messages = []
        for address, udp in self._sockets.items():
            for datagram, _ in arrivals(udp):
                if self._joiner.searching:
                    self._relay = address
                messages += self._joiner.receive(datagram, now)
        return messages

    def send(self, messages: Iterable[bytes], now: float) -> None:
        """Call it on every step, since it also runs the timers."""
        if self._failure:
            return
        if not self._found and not self.join.resumption:
            if now >= self._give_up_at or not (self._lookup.is_alive() or self._found):
                self._failure = ConnectionChanged(Connection.FAILED, self._lookup_error, "unknown_host")
            return
        datagrams = self._joiner.outgoing(messages, now)
        if self._looked_up_for != self._joiner.attempts and not self._lookup.is_alive():
            self._look_up()  # The relay may have come back at another address.
        if datagrams and self._joiner.searching and (found := self._found):
            self._relay = found[next(self._turns) % len(found)]
        self._transmit(datagrams)

    def close(self, now: float) -> None:
        self._transmit(self._joiner.leave(now))
        for udp in self._sockets.values():
            udp.close()
        self._sockets.clear()
        self._claimed.release()

    def _transmit(self, datagrams: list[bytes]) -> None:
        if not datagrams or not self._relay:
            return
        if self._relay not in self._sockets:
            try:
                self._sockets[self._relay] = UdpSocket.towards(self._relay)
            except VoipError:  # No IPv6 here, say. Another address may serve, or the join ends with no reply.
                self.dropped["no_socket"] += 1
                return
        self._sockets[self._relay].send([(datagram, self._relay) for datagram in datagrams])

    def _look_up(self) -> None:
        def work() -> None:
            found = []
            for address in self.join.addresses:
                try:
                    found += resolve(address)
                except InputError as error:
                    self._lookup_error = str(error)
            self._found = found or self._found

        self._looked_up_for = self._joiner.attempts
        self._lookup = threading.Thread(target=work, name="relay lookup", daemon=True)
        self._lookup.start()
