"""What the netchannel reports. On a server `peer` is a `Peer`; on a client it is the `NetClient` itself."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeAlias, TypeVar

from engine_voip.base.errors import VoipError
from engine_voip.net.address import Address

P = TypeVar("P")


class Reason(StrEnum):
    """Why a join failed or a connection ended."""

    NO_REPLY = "no_reply"
    WRONG_VERSION = "wrong_version"
    KEY_CHANGED = "key_changed"
    WRONG_PASSWORD = "wrong_password"
    TOO_MANY_ATTEMPTS = "too_many_attempts"
    BAD_TICKET = "bad_ticket"
    EXPIRED_TICKET = "expired_ticket"
    BANNED = "banned"
    FULL = "full"
    REFUSED = "refused"
    KICKED = "kicked"
    REPLACED = "replaced"
    TIMED_OUT = "timed_out"
    TOO_SLOW = "too_slow"
    LEFT = "left"
    SHUTDOWN = "shutdown"


class Refused(VoipError):
    """Raised by a server's `admit` or a client's `trust` to stop a join. `message` is for the player."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message


@dataclass(frozen=True, slots=True)
class Connected(Generic[P]):
    peer: P


@dataclass(frozen=True, slots=True)
class Disconnected(Generic[P]):
    """The last event of a connection, and on a client also that of a failed join."""

    peer: P
    reason: Reason
    message: str


@dataclass(frozen=True, slots=True)
class Payload(Generic[P]):
    """An unreliable payload. It comes at most once, and `sequence` rises in the order of sending."""

    peer: P
    kind: int
    data: bytes
    sequence: int


@dataclass(frozen=True, slots=True)
class Command(Generic[P]):
    """A reliable message. Each comes once, in order."""

    peer: P
    data: bytes


@dataclass(frozen=True, slots=True)
class Rejected:
    """A server turned someone away. It is for the log: there never was a peer."""

    address: Address
    reason: Reason
    message: str


Event: TypeAlias = Connected[P] | Disconnected[P] | Payload[P] | Command[P]
