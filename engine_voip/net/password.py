"""Checking secrets that people type, and so could guess."""

import hmac
import unicodedata

from engine_voip.base.errors import InputError
from engine_voip.base.rate import TokenBucket
from engine_voip.net.address import Address
from engine_voip.net.events import Reason, Refused

MAX_PASSWORD = 128
GUESS_BURST = 5
GUESS_INTERVAL_S = 5.0
MAX_GUESSING_SITES = 10_000


def check_password(password: object) -> str:
    """Return `password` if it can be one. The message never shows it."""
    if not isinstance(password, str) or len(password) > MAX_PASSWORD or not password.isprintable():
        raise InputError(f"a password is one line of text, of at most {MAX_PASSWORD} characters")
    return password


class GuessLimit:
    """Allows each site `GUESS_BURST` wrong guesses, and then one every `GUESS_INTERVAL_S`. Right ones are free."""

    def __init__(self) -> None:
        self._wrong: dict[str, TokenBucket] = {}

    def check(self, address: Address, now: float) -> None:
        """Call before looking at a guess: past the limit, even a right one must tell nothing."""
        bucket = self._wrong.get(address.site)
        if bucket is None:
            return
        if not bucket.take(now):
            message = f"too many wrong passwords or codes from your address; wait {GUESS_INTERVAL_S:g} s"
            raise Refused(Reason.TOO_MANY_ATTEMPTS, message)
        bucket.take(now, -1)

    def count_wrong(self, address: Address, now: float) -> None:
        bucket = self._wrong.pop(address.site, None) or TokenBucket(1 / GUESS_INTERVAL_S, GUESS_BURST)
        bucket.take(now)
        self._wrong[address.site] = bucket
        if len(self._wrong) > MAX_GUESSING_SITES:
            del self._wrong[next(iter(self._wrong))]

    def compare(self, given: str, password: str, address: Address, now: float) -> None:
        """Raise `Refused` unless `given` is `password`."""
        self.check(address, now)
        if not hmac.compare_digest(_comparable(given), _comparable(password)):
            self.count_wrong(address, now)
            raise Refused(Reason.WRONG_PASSWORD, "wrong password" if given else "the server needs a password")


def _comparable(text: str) -> bytes:
    # Keyboards differ in whether an accent is one character or two.
    return unicodedata.normalize("NFC", text).encode(errors="replace")
