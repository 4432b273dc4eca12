"""The Simple Voice Chat server, without I/O: messages and datagrams in, messages and datagrams out."""

import hmac
import logging
import math
from collections import Counter
from collections.abc import Callable
from typing import Any
from uuid import UUID

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from engine_voip.base.errors import BadPacket, InputError
from engine_voip.base.players import PlayerId
from engine_voip.base.targets import Path, Range
from engine_voip.compat.simple_voice_chat import messages as m
from engine_voip.compat.simple_voice_chat import packets as p
from engine_voip.compat.simple_voice_chat.post import TICK_S, Message
from engine_voip.compat.simple_voice_chat.roster import Roster
from engine_voip.compat.simple_voice_chat.seat import MAX_WAITING, Line, Seat
from engine_voip.compat.simple_voice_chat.settings import MAX_OPUS_BYTES, SimpleVoiceChatSettings
from engine_voip.net.address import Address, Datagram
from engine_voip.routing.reach import PATHS, Route
from engine_voip.routing.router import SPATIAL, GameRule, Router

log = logging.getLogger(__name__)

MISSED_KEEP_ALIVES = 10
SECRET_INTERVAL_S = 1.0
MAX_MESSAGE_BYTES = 4096

_GROUP = PATHS.index(Path.GROUP)
_OPUS_VOIP = 0

Receivers = list[tuple[AESGCM, Address]]


class SimpleVoiceChatServer:
    """`open_port` is called when a client asks for voice. It returns the UDP port, or None if that cannot be opened.

    Positions stay y-up: only distances matter here.
    """

    def __init__(
        self, settings: SimpleVoiceChatSettings, open_port: Callable[[], int | None], rule: GameRule | None = None
    ) -> None:
        self.settings = settings
        self.router = Router(settings.routing(), rule)
        self.dropped: Counter[str] = Counter()
        self._received = self._delivered = 0
        self._open_port = open_port
        self._port: int | None = None
        self._roster = Roster(self.router, self.dropped)
        self._seats: dict[PlayerId, Seat] = {}
        self._plans: dict[Seat, tuple[Route, Receivers, Receivers]] = {}
        self._waiting: dict[Seat, None] = {}
        self._serve_at = self._keep_alive_at = math.inf

    @property
    def due(self) -> float:
        """When `tick` next has work."""
        return min(self._serve_at, self._keep_alive_at)

    def counters(self) -> dict[str, int]:
        return {
            "players": len(self._seats),
            "connected": sum(seat.member.connected for seat in self._seats.values()),
            "groups": len(self.router.groups),
            "packets_received": self._received,
            "packets_delivered": self._delivered,
        }

    # From the game

    def add(self, player: str, now: float, name: str = "", *, vanished: bool = False, **state: Any) -> None:
        try:
            uuid = UUID(player)
        except (AttributeError, TypeError, ValueError):
            raise InputError(f"a Simple Voice Chat player's id is a UUID, not {player!r}") from None
        if uuid.bytes in self._roster.seats:
            raise InputError(f"the player {player} has joined already")
        seat = self._seats[player] = Seat(uuid, self.router.add(player, now, name, connected=False, **state), vanished)
        self._roster.add(seat)

    def update(self, player: str, now: float, *, vanished: bool | None = None, **state: Any) -> None:
        self.router.update(player, now, **state)
        if vanished is not None:
            self._roster.set_vanished(self._seats[player], vanished)

    def remove(self, player: str) -> None:
        seat = self._seats.pop(self.router.member(player).player)
        self._roster.remove(seat)
        self._waiting.pop(seat, None)
        self._plans.pop(seat, None)
        self.router.remove(player)

    def message(self, player: str, channel: str, data: bytes, now: float) -> None:
        seat = self._seats[self.router.member(player).player]
        if not self.settings.enabled:
            return
        try:
            if len(data) > MAX_MESSAGE_BYTES:
                raise BadPacket("oversized")
            self._note(seat, m.read_message(channel, data), now)
        except BadPacket as bad:
            self.dropped[bad.reason] += 1
        else:
            self._serve(seat, now)

    def messages(self, now: float) -> list[Message]:
        return self._roster.post.collect(now)

    # From the network

    def receive(self, datagram: bytes, address: Address, now: float) -> list[Datagram]:
        """What to send because of one datagram."""
        try:
            player, box = p.unframe(datagram, to_server=True)
            if player == p.PING_ID and self.settings.allow_pings and len(box) >= p.PING_BYTES:
                return [(box[: p.PING_BYTES], address)]
            seat = self._roster.seats.get(player)
            if not seat or not (line := seat.line):
                raise BadPacket("unknown_player")
            if line.address and line.address[:2] != address[:2]:
                raise BadPacket("wrong_address")
            packet = p.open_box(line.cipher, box)
            if type(packet) is p.Mic:
                return self._relay(seat, line, packet, box[: p.NONCE_BYTES], now)
            line.check_control(box[: p.NONCE_BYTES])
            return self._answer(seat, line, packet, address, now)
        except BadPacket as bad:
            self.dropped[bad.reason] += 1
            return []

    def tick(self, now: float) -> list[Datagram]:
        """Grant requests that were waiting, time clients out, and return keep-alives."""
        if now >= self._serve_at:
            self._serve_at = math.inf
            for seat in list(self._waiting):
                self._serve(seat, now)
        if now < self._keep_alive_at:
            return []
        interval_s = self.settings.keep_alive_ms / 1000
        self._keep_alive_at = now + interval_s
        for seat in self._seats.values():
            if seat.line and now - seat.line.heard_at >= MISSED_KEEP_ALIVES * interval_s:
                log.info("%s's voice connection timed out", seat.member)
                self._hang_up(seat, now)
                seat.wants_secret = True
                self._serve(seat, now)
        return p.seal(p.KeepAlive(), self._receivers([seat for seat in self._seats.values() if seat.member.connected]))

    def _note(self, seat: Seat, message: m.ToServer | m.ToClient, now: float) -> None:
        if isinstance(message, m.RequestSecret):
            self._note_request(seat, message.compatibility_version, now)
        elif not seat.compatible:
            raise BadPacket("never_asked")
        elif isinstance(message, m.UpdateState):
            seat.wants_disabled = message.disabled
        elif not isinstance(message, m.GroupRequest):
            raise BadPacket("wrong_direction")
        elif not self.settings.groups:
            raise BadPacket("groups_off")
        else:
            if len(seat.group_requests) == MAX_WAITING:
                self.dropped["too_many_requests"] += 1  # The oldest, so that the player's last wish comes true.
            seat.group_requests.append(message)

    def _note_request(self, seat: Seat, version: int, now: float) -> None:
        if version != m.VERSION:
            if now >= seat.next_secret_at:
                seat.next_secret_at = now + SECRET_INTERVAL_S
                log.warning("%s has compatibility version %d, and needs %d (2.6.x)", seat.member, version, m.VERSION)
            seat.compatible = seat.wants_secret = False
            self._roster.post.close(seat)
            self._hang_up(seat, now)
            raise BadPacket("wrong_version")
        seat.compatible = seat.wants_secret = True
        if self._port is None and (port := self._open_port()) is not None:
            self._port, self._keep_alive_at = port, now
            for other in list(self._waiting):
                self._serve(other, now)

    def _serve(self, seat: Seat, now: float) -> None:
        """Grant what the player's limits allow, and come back for the rest."""
        if seat.wants_secret and self._port is not None and now >= seat.next_secret_at:
            self._issue_secret(seat, self._port, now)
        if seat.wants_disabled is not None and seat.change_rate.take(now):
            self.router.update(seat.member.player, now, deaf=seat.wants_disabled)
            seat.wants_disabled = None
            self._roster.announce(seat)
        while seat.group_requests and seat.change_rate.take(now):
            self._roster.grant(seat, seat.group_requests.popleft())
        if seat.wants_secret or seat.wants_disabled is not None or seat.group_requests:
            self._waiting[seat] = None
            self._serve_at = min(self._serve_at, now + TICK_S)
        else:
            self._waiting.pop(seat, None)

    def _issue_secret(self, seat: Seat, port: int, now: float) -> None:
        self._hang_up(seat, now)
        seat.wants_secret, seat.next_secret_at, seat.line = False, now + SECRET_INTERVAL_S, Line()
        settings = self.settings
        secret = m.Secret(
            secret=seat.line.secret,
            port=port,
            player=seat.id,
            codec=_OPUS_VOIP,
            mtu=settings.mtu,
            distance=settings.distance,
            keep_alive_ms=settings.keep_alive_ms,
            groups_enabled=settings.groups,
            voice_host=settings.voice_host,
            allow_recording=True,
        )
        self._roster.post.open(seat)
        self._roster.post.send(secret, [seat])

    def _hang_up(self, seat: Seat, now: float) -> None:
        seat.line = None
        self._set_connected(seat, False, now)

    def _set_connected(self, seat: Seat, connected: bool, now: float) -> None:
        if seat.member.connected != connected:
            self.router.update(seat.member.player, now, connected=connected)
            self._plans.clear()  # They hold keys and addresses.
            self._roster.announce(seat)

    def _answer(self, seat: Seat, line: Line, packet: p.Packet, address: Address, now: float) -> list[Datagram]:
        if not seat.control_rate.take(now):
            raise BadPacket("control_rate")
        answer: p.Packet | None = None
        if isinstance(packet, p.Authenticate):
            if packet.player != seat.id or not hmac.compare_digest(packet.secret, line.secret):
                raise BadPacket("wrong_secret")
            line.address, answer = line.address or address, p.AuthenticateAck()
        elif not line.address:
            raise BadPacket("not_connected")
        elif isinstance(packet, p.ConnectionCheck):
            self._set_connected(seat, True, now)
            answer = p.ConnectionCheckAck()
        elif not isinstance(packet, p.KeepAlive | p.Ping):
            raise BadPacket("wrong_direction")
        line.heard_at = now
        return [] if answer is None else p.seal(answer, self._receivers([seat]))

    def _relay(self, seat: Seat, line: Line, mic: p.Mic, nonce: bytes, now: float) -> list[Datagram]:
        opus, sequence, whispering = mic
        if not seat.member.connected:
            raise BadPacket("not_connected")
        if len(opus) > MAX_OPUS_BYTES:
            raise BadPacket("oversized")
        if sequence < 0:
            raise BadPacket("negative_sequence")  # A client would play the bytes as raw samples.
        line.check_voice(sequence, nonce)
        line.heard_at = now
        if not seat.voice_rate.take(now):
            raise BadPacket("voice_rate")
        loudness = Range.WHISPER if whispering else Range.NORMAL
        _, grouped, nearby = self._plan(seat, self.router.route(seat.member, SPATIAL, loudness, now))
        if not opus:
            self.router.stop(seat.member)
        datagrams = []
        if grouped:
            datagrams += p.seal(p.GroupSound(seat.id, seat.id, opus, sequence, p.Flags()), grouped)
        if nearby:
            distance = self.router.settings.ranges_m[loudness]
            datagrams += p.seal(p.PlayerSound(seat.id, seat.id, opus, sequence, distance, p.Flags(whispering)), nearby)
        self._received += 1
        self._delivered += len(datagrams)
        return datagrams

    def _plan(self, seat: Seat, route: Route) -> tuple[Route, Receivers, Receivers]:
        plan = self._plans.get(seat)
        if not plan or plan[0] is not route:
            in_group, members, seats = route.reach.paths[route.rows] == _GROUP, self.router.by_slot, self._seats
            grouped, nearby = (
                self._receivers([seats[members[slot].player] for slot in route.listeners[which].tolist()])
                for which in (in_group, ~in_group)
            )
            plan = self._plans[seat] = route, grouped, nearby
        return plan

    @staticmethod
    def _receivers(seats: list[Seat]) -> Receivers:
        return [(line.cipher, line.address) for seat in seats if (line := seat.line) and line.address]
