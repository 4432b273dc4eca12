"""The JWT in a ticket: HS256 over `sub`, `aud` and `exp`, and optionally `name`, `iat` and `int`."""

import hashlib
import math
import secrets
from typing import NamedTuple

import jwt
import msgspec

from engine_voip.base.errors import InputError
from engine_voip.base.players import PlayerId, check_name, check_player
from engine_voip.net.events import Reason, Refused
from engine_voip.protocol.ticket import MAX_JWT
from engine_voip.relay.settings import MAX_TICKET_S

MIN_SECRET_BYTES = 32


class _Claims(msgspec.Struct):
    sub: str
    exp: float
    name: str = ""
    iat: int | float | None = None
    nbf: float = 0.0
    whole_number: bool = msgspec.field(default=False, name="int")


class Pass(NamedTuple):
    """A genuine, unexpired ticket. `serial` tells it from others, and `issued_by` is the latest it can date from."""

    serial: str
    player: PlayerId
    name: str
    expires_at: float
    issued_by: float


class Tickets:
    """Mints and checks for one relay, whose public key is the audience. Times are seconds since 1970."""

    def __init__(self, secret: str, key: bytes) -> None:
        if not isinstance(secret, str) or len(secret.encode()) < MIN_SECRET_BYTES:
            raise InputError(f"a ticket secret is text of at least {MIN_SECRET_BYTES} bytes")
        self._secret, self._audience = secret, key.hex()

    def mint(self, player: PlayerId, name: str, now: float, lifetime_s: float) -> str:
        claims: dict[str, object] = {"sub": str(player), "aud": self._audience, "exp": math.ceil(now + lifetime_s)}
        claims |= {"iat": now, "jti": secrets.token_urlsafe(6)} | ({"int": True} if isinstance(player, int) else {})
        # The relay knows the name already. It rides along for a relay that restarts, if there is room.
        for payload in (claims | {"name": name}, claims):
            token = jwt.api_jws.encode(msgspec.json.encode(payload), self._secret, "HS256")
            if len(token) <= MAX_JWT:
                return token
        raise InputError(f"the player id {player!r} is too long for a ticket")

    def check(self, token: str, now: float) -> Pass:
        try:
            # Times are compared below, against the relay's own clock.
            options: jwt.types.Options = {"verify_exp": False, "verify_iat": False, "verify_nbf": False}
            decoded = jwt.decode(token, self._secret, ["HS256"], options, audience=self._audience)
            claims = msgspec.convert(decoded, _Claims)
            player = check_player(int(claims.sub) if claims.whole_number else claims.sub)
            check_name(claims.name)
        except (jwt.PyJWTError, ValueError, RecursionError) as error:
            raise Refused(Reason.BAD_TICKET, f"the ticket is not valid: {error}") from None
        if claims.exp <= now:
            raise Refused(Reason.EXPIRED_TICKET, "the ticket has expired: ask the game for a new one")
        if not claims.exp <= now + MAX_TICKET_S + 1 or claims.nbf > now:
            raise Refused(Reason.BAD_TICKET, "the ticket is not valid: its exp must be within a day, in seconds")
        issued_by = math.inf if claims.iat is None else claims.iat + isinstance(claims.iat, int)
        # Without the signature, which has more than one spelling in base64.
        serial = hashlib.sha256(token.rpartition(".")[0].encode()).hexdigest()[:32]
        return Pass(serial, player, claims.name, claims.exp, issued_by)
