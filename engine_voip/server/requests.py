"""What clients ask for on their reliable streams: ignores, channels and groups."""

from engine_voip.base.errors import BadPacket, InputError
from engine_voip.base.players import TAG_BYTES, fold
from engine_voip.base.targets import TargetKind, check_channel
from engine_voip.protocol import control, signals
from engine_voip.routing import rules
from engine_voip.routing.groups import Group
from engine_voip.routing.router import Router
from engine_voip.routing.settings import MAKE_GROUPS
from engine_voip.server.events import Happening, Journal
from engine_voip.server.seat import Seat, Session
from engine_voip.server.sessions import Sessions

GUESS_COST = 10
"""A request that carries a group's password counts as this many, right or wrong."""
RETRY_S = 0.05


class Requests:
    def __init__(self, router: Router, sessions: Sessions, journal: Journal) -> None:
        self._router, self._sessions, self._journal = router, sessions, journal

    def receive(self, seat: Seat, session: Session, segment: bytes, now: float) -> None:
        # A segment that is not taken is not confirmed either, so the client sends it again and nothing is lost.
        if session.requests:
            raise BadPacket("request_rate")
        session.requests += session.stream.receive(segment, now)
        self._sessions.wake(seat, session.stream.due)
        self.serve(seat, now)

    def serve(self, seat: Seat, now: float) -> None:
        """Carry out as many of the waiting requests as the rate limit allows."""
        while seat.session and (waiting := seat.session.requests):
            try:
                request = signals.decode(control.FROM_CLIENT, waiting[0])
            except BadPacket:
                request = None
            entry = request.group if isinstance(request, control.Begin) else request
            guess = isinstance(entry, control.EnterGroup) and entry.password is not None
            if not seat.limits.requests.take(now, GUESS_COST if guess else 1):
                self._sessions.wake(seat, now + RETRY_S)
                return
            waiting.popleft()
            self._carry_out(seat, request, now)

    def find_group(self, name: str) -> Group | None:
        wanted = fold(name.strip())
        return next((group for group in self._router.groups.values() if fold(group.name) == wanted), None)

    def put_in_group(self, seat: Seat, group: Group | None) -> None:
        if group is not seat.member.group:
            self._router.join(seat.player, group)
            self._sessions.list_groups()
            self._sessions.restate([seat])
            self._journal.note(Happening.GROUP_CHANGED, seat.player, group.name if group else "")

    def _carry_out(self, seat: Seat, request: control.ClientControl | None, now: float) -> None:
        match request:
            case None:
                self._journal.dropped["malformed"] += 1
            case control.End():
                self._sessions.close(seat, "ended", now)
            case control.Begin() if not seat.member.connected:
                self._wish(seat, request.wishes, now)
                if request.group and not seat.group_given:
                    self._enter(seat, request.group, returning=True)
                seat.group_given = False
                self._router.update(seat.player, now, connected=True)
                self._sessions.mingle(seat)
                self._journal.note(Happening.CONNECTED, seat.player)
            case control.Wishes() if seat.member.connected:
                self._wish(seat, request, now)
            case control.EnterGroup() if seat.member.connected:
                self._enter(seat, request, returning=False)
            case control.LeaveGroup() if seat.member.connected:
                self.put_in_group(seat, None)
            case _:
                self._journal.dropped["out_of_turn"] += 1

    def _wish(self, seat: Seat, wishes: control.Wishes, now: float) -> None:
        tuned = set()
        for name in wishes.channels:
            try:
                tuned.add(check_channel(name))
            except InputError:
                self._journal.dropped["bad_name"] += 1
        member, added = seat.member, tuned - seat.member.tuned
        ignoring = [tag for tag in wishes.ignored if len(tag) == TAG_BYTES]
        self._router.update(seat.player, now, ignoring=ignoring, tuned=tuned, deaf=wishes.deaf, muted=wishes.muted)
        self._sessions.restate([seat])
        for channel in sorted(added):
            if not rules.on_channel(self._router, member, channel):
                allowed = TargetKind.RADIO in rules.permissions(self._router, member)
                why = f"The radio channel {channel!r} is private." if allowed else "This server gives you no radio."
                self._sessions.tell(seat, control.Refusal("forbidden", why))

    def _enter(self, seat: Seat, request: control.EnterGroup, *, returning: bool) -> None:
        group = self.find_group(request.name)
        if group and group is seat.member.group:
            return
        refusal = self._refusal(seat, request, group, returning)
        if not refusal and request.kind and not group:
            try:
                group = Group(request.name.strip(), request.kind, request.password or None)
                self._router.add_group(group)
            except InputError as error:
                refusal = control.Refusal("bad_group", f"The group was not made: {error}.")
        if refusal:
            self._journal.dropped[refusal.code] += 1
            self._sessions.tell(seat, refusal)
        else:
            self.put_in_group(seat, group)

    def _refusal(
        self, seat: Seat, request: control.EnterGroup, group: Group | None, returning: bool
    ) -> control.Refusal | None:
        if not group:
            if not request.kind:
                return control.Refusal("no_such_group", f"There is no group {request.name[:40]!r}.")
            if MAKE_GROUPS not in rules.permissions(self._router, seat.member):
                return control.Refusal("forbidden", "This server does not let you make groups.")
        elif request.kind and not (returning and request.kind is group.kind):
            return control.Refusal("group_exists", f"There is already a group {group.name!r}.")
        elif not group.admits(request.password):
            return control.Refusal("wrong_password", f"That is not the password of the group {group.name!r}.")
        return None
