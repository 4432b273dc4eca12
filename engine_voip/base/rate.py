"""Rate limits."""


class TokenBucket:
    """Allows `rate` units a second, and up to `burst` at once."""

    __slots__ = ("_at", "_tokens", "burst", "rate")

    def __init__(self, rate: float, burst: float) -> None:
        self.rate = rate
        self.burst = burst
        self._tokens = burst
        self._at = 0.0

    def take(self, now: float, amount: float = 1.0) -> bool:
        """Spend `amount` if there is that much."""
        tokens = self._tokens
        if now > self._at:
            tokens += (now - self._at) * self.rate
            self._at = now
            if tokens > self.burst:
                tokens = self.burst
        if tokens < amount:
            self._tokens = tokens
            return False
        self._tokens = tokens - amount
        return True
