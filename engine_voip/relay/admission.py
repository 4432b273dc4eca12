"""Who gets in, and as whom: by resumption token, ticket or password, and later by link code."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from engine_voip.base.players import MAX_NAME, PlayerId, printable
from engine_voip.net.address import Address
from engine_voip.net.doorway import Login
from engine_voip.net.events import Reason, Refused
from engine_voip.net.password import GuessLimit, check_password
from engine_voip.relay.bans import Bans
from engine_voip.relay.grants import Grant, Grants
from engine_voip.relay.tickets import Tickets

LINK_CODE_S = 300.0

_ALPHABET = "23456789ABCDEFGHJKMNPQRSTVWXYZ"  # Nothing that is mistaken for something else when read out.


def random_code(groups: int) -> str:
    """Groups of four characters, each group worth nearly 20 bits."""
    return "-".join("".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(groups))


class Entry(NamedTuple):
    """An accepted login. `token` is the resumption token that it came with, if any."""

    grant: Grant
    token: str = ""


class Admission:
    """An empty `password` admits nobody. `wall_clock` gives seconds since 1970."""

    def __init__(self, tickets: Tickets, password: str, folder: Path | None, wall_clock: Callable[[], float]) -> None:
        self.tickets = tickets
        self.password = check_password(password)
        self.bans = Bans(folder / "bans.json" if folder else None)
        self.grants = Grants(folder / "grants.json" if folder else None, wall_clock())
        self.grants.follow_password(self.password)
        self.wall_clock = wall_clock
        self._guesses = GuessLimit()
        self._codes: dict[PlayerId, tuple[str, float]] = {}

    def admit(self, login: Login, now: float, has_room: Callable[[PlayerId], bool]) -> Entry:
        """Judge a login, or raise `Refused`."""
        self._check_bans(None, login.identity, login.address)
        jwt, _, token = login.token.partition(" ")
        ticket = None
        if token and (grant := self.grants.resume(login.identity, token)):
            entry = Entry(grant, token)
        elif jwt:
            ticket = self.tickets.check(jwt, self.wall_clock())
            entry = Entry(Grant(ticket.player, ticket.name, bound=True))
        elif self.password:
            self._guesses.compare(login.password, self.password, login.address, now)
            name = printable(login.info.get("name", "")).strip()[:MAX_NAME]
            entry = Entry(Grant(login.identity, name or f"player-{login.identity[:4]}", bound=False))
        else:
            raise Refused(Reason.WRONG_PASSWORD, "this relay has no password: it takes tickets from its game")
        self._check_bans(entry.grant.player, login.identity, login.address)
        if not has_room(entry.grant.player):
            raise Refused(Reason.FULL, "the relay is full")
        if ticket:
            self.grants.use_ticket(ticket, login.identity)
        return entry

    def link_code(self, player: PlayerId, now: float) -> str:
        """A new code for `player`, in place of any earlier one."""
        code = random_code(2)
        self._codes[player] = _plain(code), now + LINK_CODE_S
        return code

    def redeem(self, code: str, identity: str, address: Address, now: float) -> PlayerId:
        """Use up a link code and return its player, or raise `Refused`."""
        self._guesses.check(address, now)
        typed = _plain(code).encode()
        for player, (known, expires_at) in self._codes.items():
            if secrets.compare_digest(known.encode(), typed) and now < expires_at:
                self._check_bans(player, identity, address)
                del self._codes[player]
                return player
        self._guesses.count_wrong(address, now)
        raise Refused(Reason.REFUSED, "the link code is wrong, used or expired: ask the game for a new one")

    def revoke(self, player: PlayerId, reason: Reason, message: str) -> None:
        """Void every way back in that `player` holds now."""
        self._codes.pop(player, None)
        self.grants.revoke(player, reason, message)
        self.grants.revoke_tickets(player, self.wall_clock())

    def _check_bans(self, player: PlayerId | None, identity: str, address: Address) -> None:
        if ban := self.bans.find(player, identity, address):
            raise Refused(Reason.BANNED, explained("banned from this relay", ban.reason))


def explained(what: str, reason: str) -> str:
    return f"{what}: {reason}" if reason else what


def _plain(code: str) -> str:
    return "".join(filter(str.isalnum, code)).upper()
