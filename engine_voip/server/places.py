"""Where players are: from the game's feed or, on a server that has none, from what clients report."""

import math
from collections.abc import Iterable

from engine_voip.base.errors import BadPacket, InputError
from engine_voip.base.players import MAX_COORDINATE_M, PlayerId, check_name
from engine_voip.protocol import signals
from engine_voip.routing.members import Member
from engine_voip.routing.router import Router
from engine_voip.server.events import Happening, Journal
from engine_voip.server.seat import Seat, Session
from engine_voip.server.sessions import Sessions

GATHER_REPORTS_S = 0.05
"""Clients' positions trickle in between packets, and take effect together this often."""
MAX_CHARACTER = 256


class Places:
    def __init__(self, router: Router, sessions: Sessions, journal: Journal) -> None:
        self._router, self._sessions, self._journal = router, sessions, journal
        self.fed = False
        """Whether the game has ever given a position. From then on clients are not believed, even if it stops."""
        router.on_located = self._on_located

    def choose_source(self, believe_clients: bool, keep: Iterable[PlayerId] = ()) -> None:
        """If clients are no longer believed, what they reported is forgotten, but for the players in `keep`."""
        sessions = self._sessions
        believed, sessions.wants_positions = sessions.wants_positions, believe_clients and not self.fed
        self._router.gather_moves_s = GATHER_REPORTS_S if sessions.wants_positions else 0.0
        kept = set(keep)
        for seat in sessions.seats.values():
            if believed and not sessions.wants_positions:
                seat.reported_room = seat.character = ""
                if seat.player not in kept:
                    seat.yaw = None
                    self._router.place(seat.member, None, 0.0)
            self.rehouse(seat)
        sessions.restate(sessions.seats.values())

    def begin_feed(self, players: Iterable[PlayerId]) -> None:
        """The game has given its first positions, for these players."""
        self.fed = True
        self.choose_source(False, keep=players)

    def rehouse(self, seat: Seat) -> None:
        """Put a player in the right room: the game's word comes before the client's."""
        member, lobby = seat.member, self._router.settings.lobby
        if member.guest:
            room = lobby
        elif seat.given_room is not None:
            room = seat.given_room
        else:
            room = lobby if lobby and self._sessions.wants_positions and not member.located else seat.reported_room
        if room != member.room:
            self._router.update(seat.player, 0.0, room=room)
            self._sessions.restate([seat])
            self._sessions.mingle(seat)

    def report(self, seat: Seat, session: Session, report: signals.Position, now: float) -> None:
        """Take a client's word for where it is, or raise `BadPacket`."""
        if not self._sessions.wants_positions:
            raise BadPacket("overruled_position")
        if report.player != seat.member.key:
            raise BadPacket("foreign_position")
        if report.sequence <= session.position_sequence:
            raise BadPacket("stale_position")
        if not math.isfinite(report.yaw) or (report.position and not math.hypot(*report.position) <= MAX_COORDINATE_M):
            raise BadPacket("bad_position")
        moved_on = report.room != seat.reported_room or report.character != seat.character
        if moved_on:
            try:
                names = check_name(report.room), check_name(report.character, limit=MAX_CHARACTER)
            except InputError:
                raise BadPacket("bad_name") from None
        # A change of room or of being located reroutes everyone, so it counts as a request. The next report repeats it.
        if moved_on or seat.member.located != (report.position is not None):
            if not seat.limits.requests.take(now):
                raise BadPacket("request_rate")
            if moved_on:
                seat.reported_room, seat.character = names
        session.position_sequence, seat.yaw = report.sequence, report.yaw
        self._router.place(seat.member, report.position, now)
        if moved_on:
            self.rehouse(seat)

    def _on_located(self, member: Member) -> None:
        seat = self._sessions.seats.get(member.slot)
        if seat:
            if self._sessions.wants_positions:
                self.rehouse(seat)
            self._sessions.restate([seat])
            if not member.located:
                self._journal.note(Happening.POSITION_LOST, seat.player)
