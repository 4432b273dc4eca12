"""Players' states and groups: the requests that change them, and the messages that announce them."""

import unicodedata
from collections import Counter

from engine_voip.base.targets import MAX_GROUP_NAME
from engine_voip.compat.simple_voice_chat import messages as m
from engine_voip.compat.simple_voice_chat.post import Post
from engine_voip.compat.simple_voice_chat.seat import Seat
from engine_voip.routing.groups import MAX_GROUPS, Group
from engine_voip.routing.router import Router

MAX_PASSWORD = 24


class Roster:
    def __init__(self, router: Router, dropped: Counter[str]) -> None:
        self.seats: dict[bytes, Seat] = {}
        """By the id's bytes, as a datagram gives them."""
        self.post = Post(self._picture, dropped)
        self._router = router
        self._dropped = dropped

    def add(self, seat: Seat) -> None:
        self.seats[seat.id.bytes] = seat
        self.announce(seat)

    def remove(self, seat: Seat) -> None:
        del self.seats[seat.id.bytes]
        self.post.close(seat)
        if not seat.vanished:
            self.post.send(m.RemoveState(seat.id), self.post.readers)
        self._bury(self._router.join(seat.member.player, None))

    def announce(self, seat: Seat) -> None:
        self.post.send(seat.state(), [seat] if seat.vanished else self.post.readers)

    def set_vanished(self, seat: Seat, vanished: bool) -> None:
        if vanished != seat.vanished:
            seat.vanished = vanished
            others = (other for other in self.post.readers if other is not seat)
            self.post.send(m.RemoveState(seat.id) if vanished else seat.state(), others)

    def grant(self, seat: Seat, request: m.GroupRequest) -> None:
        match request:
            case m.LeaveGroup():
                self._move(seat, None)
            case m.SetGroup():
                group = self._router.groups.get(request.group)
                if group and group.admits(request.password):
                    self._move(seat, group)
                else:
                    self._refuse(seat, wrong_password=group is not None)
            case m.CreateGroup() if not _is_acceptable(request):
                self._dropped["bad_group"] += 1
            case m.CreateGroup() if len(self._router.groups) >= MAX_GROUPS:
                self._dropped["too_many_groups"] += 1
                self._refuse(seat, wrong_password=False)
            case m.CreateGroup(name, password, group_type):
                group = Group(name, m.GROUP_KINDS[group_type if 0 <= group_type < len(m.GROUP_KINDS) else 0], password)
                self._router.add_group(group)
                self.post.send(_introduce(group), self.post.readers)
                self._move(seat, group)

    def _move(self, seat: Seat, group: Group | None) -> None:
        emptied = self._router.join(seat.member.player, group)
        self.announce(seat)
        self.post.send(m.JoinedGroup(group.id if group else None, False), [seat])
        self._bury(emptied)

    def _refuse(self, seat: Seat, wrong_password: bool) -> None:
        self.post.send(m.JoinedGroup(None, wrong_password), [seat])
        # The client reads a refusal as "you are in no group". Its player must know that the old one still listens.
        if seat.member.group:
            self.post.send(m.JoinedGroup(seat.member.group.id, False), [seat])

    def _bury(self, group: Group | None) -> None:
        if group:
            self.post.send(m.RemoveGroup(group.id), self.post.readers)

    def _picture(self, seat: Seat) -> list[m.ToClient]:
        states = tuple(other.state() for other in self.seats.values() if other is seat or not other.vanished)
        picture: list[m.ToClient] = [m.States(states), *map(_introduce, self._router.groups.values())]
        if seat.member.group:
            picture.append(m.JoinedGroup(seat.member.group.id, False))
        return picture


def _introduce(group: Group) -> m.AddGroup:
    return m.AddGroup(group.id, group.name, group.password is not None, False, False, m.GROUP_KINDS.index(group.kind))


def _is_acceptable(request: m.CreateGroup) -> bool:
    name = request.name
    return (
        0 < len(name) <= MAX_GROUP_NAME
        and not name[0].isspace()
        and not any(unicodedata.category(c).startswith(("C", "Zl", "Zp")) for c in name)
        and len(request.password or "") <= MAX_PASSWORD
    )
