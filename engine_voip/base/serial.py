"""Counters wrap on the wire. They are widened on arrival, so that no other code meets a rollover."""


def unwrap(wire: int, newest: int, bits: int = 16) -> int:
    """Return the full count nearest to `newest` whose low `bits` are `wire`."""
    half = 1 << (bits - 1)
    return newest + ((wire - newest + half) & (2 * half - 1)) - half
