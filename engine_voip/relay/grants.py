"""What the relay remembers of those it let in: resumption tokens, and which identity used which ticket."""

import hashlib
import hmac
import logging
import secrets
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import msgspec

from engine_voip.base.errors import StorageError
from engine_voip.base.players import PlayerId
from engine_voip.base.storage import load_json, write_atomic
from engine_voip.net.events import Reason, Refused
from engine_voip.relay.settings import MAX_TICKET_S
from engine_voip.relay.tickets import Pass

RESUMPTION_S = 3600.0
"""How long after losing its connection a client can resume."""
MAX_GRANTS = 20_000

log = logging.getLogger(__name__)


class Grant(msgspec.Struct, array_like=True):
    """An identity's right to be a player. It is `bound` if the game said so, by a ticket or a link code."""

    player: PlayerId
    name: str
    bound: bool
    token_hash: bytes = b""
    lost_at: float | None = None
    revoked: tuple[Reason, str] | None = None


class _File(msgspec.Struct):
    format: Literal[1]
    grants: dict[str, Grant] = {}
    used_tickets: dict[str, tuple[str, PlayerId, float]] = {}
    """By serial: the identity that it is bound to, or "" once revoked; its player; its expiry."""
    removed_at: list[tuple[PlayerId, float]] = []
    password_mark: bytes = b""
    """Tells at a start whether the password is still the one under which the grants were made."""


class Grants:
    """Times are seconds since 1970. Changes reach the disk from another thread, so that no voice waits for it."""

    def __init__(self, path: Path | None, now: float) -> None:
        self._path = path
        stored = (load_json(path, _File) if path else None) or _File(1)
        self._grants, self._used, self._removed_at = stored.grants, stored.used_tickets, dict(stored.removed_at)
        self._password_mark = stored.password_mark
        for grant in self._grants.values():
            grant.lost_at = grant.lost_at or now
        self.unsaved = self._failed = False
        self._writer = ThreadPoolExecutor(1, "relay state")
        self._writing: Future[None] | None = None

    def resume(self, identity: str, token: str) -> Grant | None:
        """The grant behind a token, or None if it is unknown. Raises `Refused` if it was revoked."""
        grant = self._grants.get(identity)
        if not grant or not hmac.compare_digest(grant.token_hash, _hash(token)):
            return None
        if grant.revoked:
            raise Refused(*grant.revoked)
        return grant

    def use_ticket(self, ticket: Pass, identity: str) -> None:
        """Bind a ticket to the first identity that shows it, or raise `Refused`."""
        holder, _, _ = self._used.get(ticket.serial, (identity, None, None))
        if not holder or ticket.issued_by < self._removed_at.get(ticket.player, 0.0):
            raise Refused(Reason.BAD_TICKET, "the ticket was revoked: ask the game for a new one")
        if holder != identity:
            raise Refused(Reason.BAD_TICKET, "the ticket has been used by someone else")
        self._used[ticket.serial] = identity, ticket.player, ticket.expires_at
        self.unsaved = True

    def issue(self, identity: str, grant: Grant, token: str = "") -> str:
        """Record that `identity` is connected, and return its token: a new one, unless it resumed with `token`."""
        token = token or secrets.token_urlsafe(16)
        grant.token_hash, grant.lost_at = _hash(token), None
        self._grants.pop(identity, None)
        self._grants[identity] = grant
        self.unsaved = True
        return token

    def lose(self, identity: str, grant: Grant, now: float, *, left: bool) -> None:
        if self._grants.get(identity) is grant:
            grant.lost_at = now
            if left:
                grant.revoked = grant.revoked or (Reason.LEFT, "this client has left the relay")
            self.unsaved = True

    def revoke(self, player: PlayerId, reason: Reason, message: str, but: Grant | None = None) -> None:
        """End the resumption of all who were `player`."""
        for grant in self._grants.values():
            if grant.player == player and grant is not but and not grant.revoked:
                grant.revoked = reason, message
                self.unsaved = True

    def revoke_tickets(self, player: PlayerId, now: float) -> None:
        """Void those that were used and, if they tell when they were issued, those that were not."""
        for serial, (_, owner, expires_at) in self._used.items():
            if owner == player:
                self._used[serial] = "", owner, expires_at
        self._removed_at[player] = now
        self.unsaved = True

    def recent(self) -> dict[PlayerId, tuple[str, str]]:
        """The name and identity with which each player last joined."""
        return {grant.player: (grant.name, identity) for identity, grant in self._grants.items()}

    def follow_password(self, password: str) -> None:
        """If it is a new one, those who came by password and are away will need it."""
        mark = _hash(password)
        if mark == self._password_mark:
            return
        self._password_mark = mark
        self.unsaved |= bool(self._grants)
        for grant in self._grants.values():
            if not grant.bound and grant.lost_at is not None and not grant.revoked:
                grant.token_hash = b""

    def forget_old(self, now: float) -> None:
        absent = [(identity, g.lost_at) for identity, g in self._grants.items() if g.lost_at is not None]
        for identity, lost_at in absent:
            if lost_at < now - RESUMPTION_S or len(self._grants) > MAX_GRANTS:
                del self._grants[identity]
        self._used = {serial: use for serial, use in self._used.items() if use[2] > now}
        self._removed_at = {player: at for player, at in self._removed_at.items() if at > now - MAX_TICKET_S}

    def save(self, *, wait: bool = False) -> None:
        """Start writing what has changed. Without `wait`, do nothing while an earlier write is under way."""
        if not self._path:
            self.unsaved = False
        elif self.unsaved and (wait or not self._writing or self._writing.done()):
            self.unsaved = False
            self._writing = self._writer.submit(self._write, self._path, self._encode())
        if wait and self._writing:
            self._writing.result()

    def close(self) -> None:
        self._writer.shutdown()
        if self._path and (self.unsaved or self._failed):
            self._write(self._path, self._encode())

    def _write(self, path: Path, data: bytes) -> None:
        self._failed = False
        try:
            write_atomic(path, data)
        except StorageError as error:
            self._failed = True
            log.error("%s; players may need new tickets after a restart", error)

    def _encode(self) -> bytes:
        return msgspec.json.encode(
            _File(1, self._grants, self._used, list(self._removed_at.items()), self._password_mark)
        )


def _hash(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()[:16]
