"""Ids, names and positions, checked where they enter."""

import hashlib
import math
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from engine_voip.base.errors import InputError, UnknownPlayerError

PlayerId = int | str
"""A player's lasting id, chosen by the game. 7 and "7" are different players."""

Vector = tuple[float, float, float]
"""Metres; right-handed, z up."""

MAX_NAME = 64
MAX_ID = 128
MAX_COORDINATE_M = 1e9
TAG_BYTES = 8

# Controls, surrogates and line breaks, then the marks that reorder the text around them.
_UNSAFE_CATEGORIES = frozenset({"Cc", "Cs", "Zl", "Zp"})
_DIRECTION_MARKS = frozenset(map(chr, (*range(0x202A, 0x202F), *range(0x2066, 0x206A))))


class Player(NamedTuple):
    """Someone on the server. `number` and `name` are only ways to type `player`."""

    player: PlayerId
    name: str
    number: int


def printable(text: str) -> str:
    """`text` without the characters that could steer a terminal or forge a log line."""
    if text.isprintable():
        return text
    return "".join(c for c in text if c not in _DIRECTION_MARKS and unicodedata.category(c) not in _UNSAFE_CATEGORIES)


def check_name(name: object, what: str = "name", limit: int = MAX_NAME) -> str:
    """Return `name` if it is printable text of at most `limit` characters. It may be empty."""
    if not isinstance(name, str):
        raise InputError(f"a {what} must be text, not {name!r}")
    if len(name) > limit:
        raise InputError(f"a {what} has at most {limit} characters, and {name[:20]!r}... has {len(name)}")
    if printable(name) != name:
        raise InputError(f"the {what} {name!r} holds a control character")
    return name


def check_player(player: object) -> PlayerId:
    """Return `player` if it can be an id."""
    if isinstance(player, int) and not isinstance(player, bool) and -(2**63) <= player < 2**64:
        return player
    if isinstance(player, str) and player:
        return check_name(player, "player id", MAX_ID)
    raise InputError(f"a player id is a 64-bit integer or non-empty text, not {player!r}")


def check_position(position: Iterable[Any]) -> Vector:
    """Return `position` as three floats. Two numbers mean z = 0."""
    try:
        x, y, *rest = map(float, position)
        (z,) = rest or (0.0,)
        usable = not isinstance(position, str | bytes)
    except (TypeError, ValueError, OverflowError):
        usable = False
    if not usable:
        raise InputError(f"a position is two or three numbers, not {position!r}")
    if not math.hypot(x, y, z) <= MAX_COORDINATE_M:
        raise InputError(f"a position must be finite and within {MAX_COORDINATE_M:g} m of the origin: {position!r}")
    return x, y, z


def check_angle(name: str, degrees: Any) -> float:
    """Return `degrees` as a finite float."""
    try:
        if math.isfinite(degrees):
            return float(degrees)
    except (TypeError, OverflowError):
        pass
    raise InputError(f"{name} must be a finite number of degrees, not {degrees!r}")


def player_tag(player: PlayerId) -> bytes:
    """The fixed-size form in which a packet names a player. Unlike a slot, it never comes to mean someone else."""
    text = "s" + player if isinstance(player, str) else f"i{int(player)}"  # By value, for a game's own enums.
    return hashlib.sha256(text.encode()).digest()[:TAG_BYTES]


def fold(text: str) -> str:
    """Text as typed names are compared: in any case, and with an accent as one character or as two."""
    return unicodedata.normalize("NFC", text.casefold())


def find_player(typed: str, players: Mapping[PlayerId, Player]) -> PlayerId:
    """The player whose number, id or name (in any case) someone typed. Raises unless exactly one fits."""
    everyone = players.values()
    found = (
        [p for p in everyone if str(p.number) == typed]
        or [p for p in everyone if str(p.player) == typed]
        or [p for p in everyone if fold(p.name) == fold(typed)]
    )
    if not found:
        raise UnknownPlayerError(f"no player has the number or name {typed!r}")
    if len(found) > 1:
        numbers = ", ".join(str(p.number) for p in found)
        raise UnknownPlayerError(f"several players are called {typed!r}: use a number ({numbers})")
    return found[0].player
