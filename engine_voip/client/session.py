"""The client's end of the conversation with a `VoiceServer`. It reads no clock and touches no sound."""

import math
import secrets
from collections import Counter
from dataclasses import replace

from engine_voip.base.errors import BadPacket, InputError
from engine_voip.base.players import Player, check_name, check_player, printable
from engine_voip.client.membership import Membership, Request
from engine_voip.client.state import Connection, ConnectionChanged, Event, Notice
from engine_voip.net.reliable import BacklogFull, ReliableStream
from engine_voip.protocol import MAX_MESSAGE, VERSION, control, signals
from engine_voip.protocol.control import Standing
from engine_voip.protocol.voice import VOICE_BIT, Delivery, read_delivery

HELLO_INTERVAL_S = 0.25
_SLOW_HELLO_INTERVAL_S = 1.0

_CONNECTED = ConnectionChanged(Connection.CONNECTED)
_LOST = ConnectionChanged(Connection.RECONNECTING, "the voice server stopped answering", "lost")
_RESET = ConnectionChanged(Connection.RECONNECTING, "the voice server started a new session", "reset")
_NO_REPLY = ConnectionChanged(
    Connection.CONNECTING, "the server does not answer; it may have no voice chat", "no_reply"
)


class Session:
    """Opens a session, keeps it alive, and opens another, with the same wishes, whenever it is lost."""

    def __init__(self) -> None:
        self.state = ConnectionChanged(Connection.CONNECTING)
        self.standing = Standing()
        self.roster: dict[int, Player] = {}
        """Players by handle. A change makes a new dictionary."""
        self.id: int | None = None
        self.advice: signals.Advice | None = None
        self.yaw: float | None = None
        """Which way the server's feed says that the player faces."""
        self.events: list[Event] = []
        self.dropped: Counter[str] = Counter()
        self.voice_bytes = 0
        self.membership = Membership()
        self._wishes = control.Wishes()
        self._signals: list[signals.ClientSignal] = []
        self._heard_at: float | None
        self._call_at: float
        self._start_over(self.state)

    @property
    def connected(self) -> bool:
        return self.state is _CONNECTED

    def restart(self) -> None:
        """Forget the server: the carrier's connection is a new one."""
        self._start_over(ConnectionChanged(Connection.CONNECTING))

    def end(self) -> list[bytes]:
        """Switch off. Returns a goodbye, which spares the server its time-out."""
        self._tell(control.End())
        goodbye = self._segments(self._heard_at or 0.0)
        self._start_over(ConnectionChanged(Connection.OFF))
        return goodbye

    def wish(self, wishes: control.Wishes) -> None:
        if wishes != self._wishes:
            self._wishes = wishes
            self._tell(wishes)

    def request(self, request: Request, not_before: float = -math.inf) -> None:
        """Ask to enter or leave a group, as soon as there is a session."""
        self.membership.ask(request, not_before)

    def signal(self, signal: signals.ClientSignal) -> None:
        self._signals.append(signal)

    def receive(self, message: bytes, now: float) -> list[Delivery]:
        """Take one message, and return the voice in it."""
        deliveries: list[Delivery] = []
        if self.state.connection is Connection.OFF:
            return deliveries
        at = 0
        try:
            if len(message) > MAX_MESSAGE:
                raise BadPacket("oversized")
            while at < len(message):
                if message[at] & VOICE_BIT:
                    delivery, end = read_delivery(message, at)
                    deliveries.append(delivery)
                    self.voice_bytes += end - at
                else:
                    signal, end = signals.read_signal(signals.FROM_SERVER, message, at)
                    self._on_signal(signal, now)
                at = end
        except BadPacket as bad:
            self.dropped[bad.reason] += 1
        return deliveries

    def outgoing(self, now: float) -> list[bytes]:
        if self.state.connection in (Connection.OFF, Connection.FAILED):
            return []
        if self._heard_at is None:
            self._heard_at = now
        silent = now - self._heard_at > signals.TIMEOUT_S
        if silent and self.id is not None:
            self._start_over(_LOST)
        elif silent and self.state.connection is Connection.CONNECTING:
            self.state = _NO_REPLY
        if now >= self._call_at:
            if self.id is None:
                self._signals.append(signals.Hello(VERSION, self._nonce))
                self._call_at = now + (_SLOW_HELLO_INTERVAL_S if silent else HELLO_INTERVAL_S)
            else:
                # An unanswered ping is soon repeated, so that heavy loss is not mistaken for a lost server.
                self._signals.append(signals.Ping(self.id))
                self._call_at = now + HELLO_INTERVAL_S
        if request := self.membership.due(now):
            self._tell(request)
        messages = [signals.write_signal(signal) for signal in self._signals]
        self._signals.clear()
        return messages + self._segments(now)

    def _start_over(self, state: ConnectionChanged) -> None:
        self.state = state
        self.id = None
        self.standing = Standing()
        self.roster = {}
        self.membership.start_over()
        self._signals.clear()
        self._stream = ReliableStream()
        self._nonce = secrets.randbits(32)
        self._heard_at = None
        self._call_at = 0.0

    def _tell(self, message: control.ClientControl) -> None:
        if self.id is not None:
            try:
                self._stream.send(signals.encode(message))
            except BacklogFull:
                self._start_over(_LOST)

    def _segments(self, now: float) -> list[bytes]:
        messages = []
        while self.id is not None and (segment := self._stream.outgoing(now, signals.MAX_SEGMENT)):
            messages.append(signals.write_signal(signals.Control(self.id, segment)))
        return messages

    def _on_signal(self, signal: signals.ServerSignal, now: float) -> None:
        match signal:
            case signals.Advice():
                self.advice = signal
            case signals.Welcome():
                if self.id is None and signal.nonce == self._nonce:
                    self._on_welcome(signal, now)
            case _ if signal.session != self.id:
                self.dropped["old_session"] += 1
            case signals.Facing():
                self.yaw = signal.yaw if math.isfinite(signal.yaw) else None
            case signals.Reset():
                self._start_over(_RESET)
            case signals.Pong():
                self._heard_at = now
                self._call_at = now + signals.PING_INTERVAL_S
            case signals.Control():
                self._heard_at = now
                for message in self._stream.receive(signal.segment, now):
                    self._on_control(signals.decode(control.FROM_SERVER, message))

    def _on_welcome(self, welcome: signals.Welcome, now: float) -> None:
        if welcome.version != VERSION:
            reason = f"the server speaks voice protocol {welcome.version} and this client {VERSION}; update the older"
            self.state = ConnectionChanged(Connection.FAILED, reason, "wrong_version")
            return
        self.id = welcome.session
        self._heard_at = now
        self._call_at = now + signals.PING_INTERVAL_S
        self._tell(control.Begin(self._wishes, self.membership.home.entry))

    def _on_control(self, message: control.ServerControl) -> None:
        match message:
            case control.Roster():
                self._on_roster(message)
            case control.Status():
                self._on_standing(message.standing)
            case control.Refusal():
                self.events.append(Notice(printable(message.code), printable(message.message)))
                self.membership.refuse(message.code)

    def _on_roster(self, change: control.Roster) -> None:
        roster = self.roster = dict(self.roster)
        for handle in change.left:
            roster.pop(handle, None)
        for handle, player, name, number in change.joined:
            try:
                roster[handle] = Player(check_player(player), check_name(name), number)
            except InputError:
                self.dropped["bad_name"] += 1

    def _on_standing(self, standing: Standing) -> None:
        self.state = _CONNECTED
        self.standing = replace(standing, room=printable(standing.room), group=printable(standing.group))
        self.membership.stand(self.standing)
