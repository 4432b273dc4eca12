"""The connectionless steps that lead to a netchan: a challenge, then `connect` with our userinfo."""

import secrets
from dataclasses import dataclass, field

from engine_voip.base.errors import BadPacket, InputError
from engine_voip.compat.ioquake3 import refusals
from engine_voip.compat.ioquake3.huffman import compress
from engine_voip.compat.ioquake3.match import number_in
from engine_voip.compat.ioquake3.messages import PROTOCOL
from engine_voip.compat.ioquake3.refusals import JoinError
from engine_voip.net.info import CONNECTIONLESS, format_info, split_info

DEFAULT_PORT = 27960
RETRY_S = 1.0
"""A server answers one query a second from each IP address, after the first ten."""
MAX_NAME = 31
MAX_PASSWORD = 200

# Voice rides on snapshots and waits behind `rate`, so we ask for the most that a server allows of both.
_RATE = 90_000
_SNAPS = 125
_USUAL_GAME = "Quake3Arena"


def check_text(text: str, what: str, limit: int, forbidden: str = '\\";') -> None:
    """Refuse text that the engine would change on the way, or read as something else."""
    if not isinstance(text, str) or len(text) > limit:
        raise InputError(f"an ioquake3 {what} is text of at most {limit} characters")
    if not all(" " <= letter <= "~" and letter not in forbidden + "%" for letter in text):
        raise InputError(f"an ioquake3 {what} holds only printable ASCII, and none of {' '.join(forbidden + '%')}")


def read_connectionless(datagram: bytes) -> tuple[list[str], str]:
    """The words of the first line, and the rest."""
    line, _, rest = datagram.removeprefix(CONNECTIONLESS).decode("latin-1").partition("\n")
    return line.split(), rest


@dataclass(frozen=True)
class Identity:
    """Who we say we are. Keeping `qport` lets a new connection take over the slot of one that was lost."""

    name: str
    password: str = field(default="", repr=False)
    spectate: bool = True
    qport: int = field(default_factory=lambda: secrets.randbits(16))
    guid: str = field(default_factory=lambda: secrets.token_hex(16).upper())

    def __post_init__(self) -> None:
        check_text(self.name, "name", MAX_NAME)
        check_text(self.password, "password", MAX_PASSWORD)
        if not self.name.strip():
            raise InputError("an ioquake3 name cannot be empty")

    def userinfo(self, challenge: int) -> str:
        info = {"protocol": PROTOCOL, "challenge": challenge, "qport": self.qport, "name": self.name}
        info |= {"cl_guid": self.guid, "cl_voipProtocol": "opus", "rate": _RATE, "snaps": _SNAPS, "model": "sarge"}
        if self.password:
            info["password"] = self.password
        if self.spectate:
            info |= {"team": "spectator", "teampref": "spectator"}  # The older key, and the newer.
        return format_info(info)


class Handshake:
    def __init__(self, identity: Identity, nonce: int) -> None:
        self.objection: JoinError | None = None
        """A refusal that we are trying to get round."""
        self._identity = identity
        self._nonce = str(nonce)
        self._challenge: int | None = None
        self._ask(f"getchallenge {nonce} {_USUAL_GAME}".encode())

    def _ask(self, request: bytes) -> None:
        self._request, self._send_at = CONNECTIONLESS + request, 0.0

    def outgoing(self, now: float) -> list[bytes]:
        if now < self._send_at:
            return []
        self._send_at = now + RETRY_S
        return [self._request]

    def receive(self, datagram: bytes) -> int | None:
        """The challenge, once the server has let us in. Raises `JoinError` if it will not."""
        words, rest = read_connectionless(datagram)
        match words:
            case ["challengeResponse", challenge, *more] if self._challenge is None and more[:1] in ([], [self._nonce]):
                self._connect(challenge, more[1:])
            case ["connectResponse", challenge] if number_in(challenge) == self._challenge:
                return self._challenge
            case ["print"] if self._challenge is None and not self.objection:
                # Most likely the game has another name than the usual one, and `getinfo` tells it.
                self.objection = refusals.refusal(rest)
                self._ask(f"getinfo {self._nonce}".encode())
            case ["print"]:
                raise refusals.refusal(rest)
            case ["infoResponse"] if self._challenge is None and split_info(rest).get("challenge") == self._nonce:
                self._ask(f'getchallenge {self._nonce} "{split_info(rest).get("gamename", "")}"'.encode("latin-1"))
            case _:
                raise BadPacket("unexpected reply")
        return None

    def _connect(self, challenge: str, protocol: list[str]) -> None:
        if not protocol:
            raise JoinError(refusals.LEGACY)
        if (number := number_in(protocol[0])) != PROTOCOL:
            raise JoinError(f"the server speaks protocol {number}, and we speak ioquake3's {PROTOCOL} only")
        self._challenge, self.objection = number_in(challenge), None
        if self._challenge is None:
            raise BadPacket("challenge")
        self._ask(b"connect " + compress(f'"{self._identity.userinfo(self._challenge)}"'.encode()))
