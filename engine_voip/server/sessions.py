"""The server's end of each client's session: opening and closing it, and telling the client what it needs to know."""

import heapq
import itertools
import math
import secrets
from collections.abc import Iterable, Iterator

from engine_voip.base.errors import BadPacket
from engine_voip.protocol import VERSION, control, signals
from engine_voip.routing import rules
from engine_voip.routing.router import Router
from engine_voip.server.events import Happening, Journal
from engine_voip.server.outbox import Outbox
from engine_voip.server.seat import Seat, Session

FULL_ROSTER = 128
"""Clients are told of everyone on a server, or failing that in a room, of up to this many. Others come when heard."""
MAX_KNOWN = 256
"""Past this many, a client's roster forgets its oldest silent players."""
ROSTER_INTERVAL_S = 0.1
REFUSAL_INTERVAL_S = 5.0
FACING_INTERVAL_S = 0.5
SESSION_COST = 5
"""Opening a session counts as this many requests."""


class Sessions:
    """Work waits in a heap of times, so an idle player costs nothing."""

    def __init__(self, router: Router, outbox: Outbox, journal: Journal) -> None:
        self._router, self._outbox, self._journal = router, outbox, journal
        self.seats: dict[int, Seat] = {}
        """By the router's slot."""
        self.by_handle: dict[int, Seat] = {}
        self.wants_positions = False
        self._alarms: list[tuple[float, int, Seat]] = []
        self._tiebreak = itertools.count()
        self.groups: tuple[control.Group, ...] = ()

    @property
    def due(self) -> float:
        return self._alarms[0][0] if self._alarms else math.inf

    def wake(self, seat: Seat, at: float = -math.inf) -> None:
        if at < seat.wake_at:
            seat.wake_at = at
            heapq.heappush(self._alarms, (at, next(self._tiebreak), seat))

    def awake(self, now: float) -> Iterator[Seat]:
        """The seats whose time has come. Each has to ask again for any later time that it needs."""
        while self._alarms and self._alarms[0][0] <= now:
            at, _, seat = heapq.heappop(self._alarms)
            if at == seat.wake_at and self.by_handle.get(seat.handle) is seat:
                seat.wake_at = math.inf
                yield seat

    def signal(self, seat: Seat, signal: signals.ServerSignal) -> None:
        self._outbox.post(seat, signals.write_signal(signal))

    def greet(self, seat: Seat, hello: signals.Hello, now: float) -> None:
        if hello.version != VERSION:
            self.signal(seat, signals.Welcome(VERSION, hello.nonce, 0))
            raise BadPacket("wrong_version")
        if not seat.session or seat.session.nonce != hello.nonce:
            if not seat.limits.requests.take(now, SESSION_COST):
                raise BadPacket("request_rate")
            self.close(seat, "replaced", now)
            seat.session = Session(secrets.randbits(32), hello.nonce, now)
            self.wake(seat, now + signals.TIMEOUT_S)
        seat.session.heard_at = now
        self.signal(seat, signals.Welcome(VERSION, hello.nonce, seat.session.id))

    def close(self, seat: Seat, why: str, now: float) -> None:
        """End the session, if there is one. The player stays in their group, which may be what keeps them private."""
        session, seat.session = seat.session, None
        seat.queue.clear()
        seat.lossy_until = -math.inf
        # A later session starts as a newcomer to every voice: it needs introductions, and has no claim on old frames.
        for speaker in session.known if session else ():
            speaker.strike_off(seat)
        if self._router.update(seat.player, now, connected=False):
            self._journal.note(Happening.DISCONNECTED, seat.player, why)
        if self.wants_positions:
            self._router.place(seat.member, None, now)

    def tell(self, seat: Seat, message: control.ServerControl) -> None:
        if seat.session:
            seat.session.send(message)
            self.wake(seat)

    def refuse(self, seat: Seat, code: str, message: str, now: float) -> None:
        """Tell a speaker why nobody hears them, but not for each packet."""
        if seat.session and now >= seat.session.refused_at.get(code, -math.inf) + REFUSAL_INTERVAL_S:
            seat.session.refused_at[code] = now
            self.tell(seat, control.Refusal(code, message))

    def restate(self, seats: Iterable[Seat]) -> None:
        """These players' standing may have changed."""
        for seat in seats:
            if seat.session:
                seat.restate = True
                self.wake(seat)

    def list_groups(self) -> None:
        """A group may have come or gone."""
        groups = tuple(control.Group(g.name, g.kind, g.password is not None) for g in self._router.groups.values())
        if groups != self.groups:
            self.groups = groups
            self.restate(self.seats.values())

    def face(self, seat: Seat, now: float) -> None:
        """Pass the feed's yaw on to a listener. It may be lost, so it is repeated while it is needed."""
        session = seat.session
        if not session or seat.yaw is None or not seat.voices or self.wants_positions:
            return
        if seat.yaw != session.told_yaw or now >= session.told_yaw_at + FACING_INTERVAL_S:
            session.told_yaw, session.told_yaw_at = seat.yaw, now
            self._outbox.spread([seat], [b""], signals.write_signal(signals.Facing(session.id, seat.yaw)), now)

    def mingle(self, seat: Seat) -> None:
        """Introduce a player and their company to each other."""
        router = self._router
        slots = router.by_slot if len(router.by_slot) <= FULL_ROSTER else router.in_room[seat.member.room]
        company = [self.seats[slot] for slot in slots] if len(slots) <= FULL_ROSTER else [seat]
        for other in company:
            for listener, stranger in (seat, other), (other, seat):
                if not listener.member.guest or router.table.in_lobby[stranger.member.slot]:
                    self.introduce(listener, stranger)

    def introduce(self, listener: Seat, stranger: Seat) -> None:
        """Put `stranger` in the roster that `listener` is sent next."""
        session = listener.session
        if not session or not listener.member.connected or stranger in session.known:
            return
        if len(session.known) >= MAX_KNOWN:
            silent = (old for old in session.known if old is not listener and not old.is_heard_by(listener))
            for old in list(itertools.islice(silent, 1)):
                old.strike_off(listener)
                self._forget(session, old)
        session.known[stranger] = None
        session.joined.append(stranger)
        self.wake(listener, session.roster_at + ROSTER_INTERVAL_S)

    def part(self, seat: Seat) -> None:
        """Take a player out of every roster."""
        for other in self.seats.values():
            if other.session and seat in other.session.known:
                self._forget(other.session, seat)
                self.wake(other, other.session.roster_at + ROSTER_INTERVAL_S)

    def rename(self, seat: Seat) -> None:
        for other in self.seats.values():
            if other.session and seat in other.session.known:
                self._forget(other.session, seat)
                self.introduce(other, seat)

    def flush(self, seat: Seat, now: float, *, urgent: bool = False) -> None:
        """Send what is due on the reliable stream. `urgent` sends the roster even if one has just gone."""
        session = seat.session
        if not session:
            return
        if session.joined or session.left:
            if urgent or now >= session.roster_at + ROSTER_INTERVAL_S:
                joined = (control.Introduction(s.handle, s.player, s.member.name, s.number) for s in session.joined)
                session.send(control.Roster(tuple(joined), tuple(session.left)))
                session.joined, session.left, session.roster_at = [], [], now
            else:
                self.wake(seat, session.roster_at + ROSTER_INTERVAL_S)
        if seat.restate and seat.member.connected:
            seat.restate = False
            standing = self.standing(seat)
            if standing != session.standing:
                session.standing = standing
                session.send(control.Status(standing))
        while segment := session.stream.outgoing(now, signals.MAX_SEGMENT):
            self.signal(seat, signals.Control(session.id, segment))
        self.wake(seat, min(session.stream.due, session.heard_at + signals.TIMEOUT_S))

    def standing(self, seat: Seat) -> control.Standing:
        router, member = self._router, seat.member
        return control.Standing(
            player=seat.player,
            enabled=router.settings.enabled,
            silenced=member.silenced,
            located=member.located,
            wants_position=self.wants_positions,
            room=member.room,
            flat=router.is_flat(member.room),
            allowed=rules.permissions(router, member),
            ranges={str(kind): m if m < math.inf else 0.0 for kind, m in router.settings.ranges_m.items()},
            channels=tuple(sorted(c for c in member.channels | member.tuned if rules.on_channel(router, member, c))),
            group=member.group.name if member.group else "",
            groups=self.groups,
        )

    def _forget(self, session: Session, seat: Seat) -> None:
        del session.known[seat]
        if seat in session.joined:
            session.joined.remove(seat)
        session.left.append(seat.handle)
