"""The player's group: requests that await the server's answer, and what it takes to return after a lost session."""

import math
from collections import deque
from typing import NamedTuple

from engine_voip.base.players import fold
from engine_voip.protocol.control import EnterGroup, LeaveGroup, Standing

Request = EnterGroup | LeaveGroup

MAX_WAITING = 64
"""Past this many requests, the newest takes the place of the one before it."""
PATIENCE_S = 5.0
"""The game may move a player on before the client sees a request granted. After this long, it counts as refused."""

_REFUSALS = frozenset({"no_such_group", "group_exists", "wrong_password", "bad_group"})


class Home(NamedTuple):
    entry: EnterGroup | None = None
    """Joins the group that the player chose, or makes it again. One that the game gave is the game's to give again."""
    answered: Request | None = None
    """The request that was last answered."""


class Membership:
    """One request is on its way at a time, so each answer is plainly its own. Requests outlive a session."""

    def __init__(self) -> None:
        self.home = Home()
        self.granted: bool | None = None
        """Whether the player got the group that they wanted. Whoever acts on that sets it back to None."""
        self._waiting: deque[Request] = deque()
        self._not_before = -math.inf
        self._asked_at: float | None = None
        self._standing: Standing | None = None

    @property
    def changing(self) -> bool:
        """While it is, the client cannot know whom its speech would reach."""
        return bool(self._waiting)

    def ask(self, request: Request, not_before: float) -> None:
        if len(self._waiting) >= MAX_WAITING:
            self._waiting.pop()
        if not self._waiting or request != self._waiting[-1]:
            self._waiting.append(request)
        self._not_before = not_before
        self._review()

    def due(self, now: float) -> Request | None:
        """The request to send now, if any."""
        if self._asked_at is not None and now > self._asked_at + PATIENCE_S:
            self._answer(granted=False)
            self._review()
        if not self._waiting or not self._standing or self._asked_at is not None or now < self._not_before:
            return None
        self._asked_at = now
        return self._waiting[0]

    def start_over(self) -> None:
        self._standing = self._asked_at = None

    def stand(self, standing: Standing) -> None:
        returning, self._standing = self._standing is None, standing
        if self.home.entry and not self._holds(self.home.entry):
            self.home = Home()
            if returning and not self._waiting:
                self.granted = False
        self._review()

    def refuse(self, code: str) -> None:
        """Take the code of any refusal from the server."""
        if self._asked_at is None or not self._standing:
            return
        request = self._waiting[0]
        # Targets and radio channels can be forbidden too.
        may_not_make = isinstance(request, EnterGroup) and request.kind and "groups" not in self._standing.allowed
        if code in _REFUSALS or (code == "forbidden" and may_not_make):
            self._answer(granted=False)
            self._review()

    def _holds(self, request: Request) -> bool:
        name = request.name if isinstance(request, EnterGroup) else ""
        return self._standing is not None and fold(self._standing.group) == fold(name)

    def _review(self) -> None:
        while self._waiting and self._holds(self._waiting[0]):
            self._answer(granted=True)

    def _answer(self, granted: bool) -> None:
        request, self._asked_at = self._waiting.popleft(), None
        self.home = Home(self._entry(request) if granted else self.home.entry, request)
        if not self._waiting:
            self.granted = granted

    def _entry(self, request: Request) -> EnterGroup | None:
        standing = self._standing
        group = next((group for group in standing.groups if group.name == standing.group), None) if standing else None
        if not group or not isinstance(request, EnterGroup):
            return None
        if group.locked and not request.password:
            return self.home.entry  # They were in it already. It must not be made again without its password.
        return EnterGroup(group.name, request.password if group.locked else None, group.kind)
