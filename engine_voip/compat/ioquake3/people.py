"""Choosing players. A choice follows the person: it never passes to whoever takes their client number next."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from engine_voip.base.players import Player, PlayerId, find_player
from engine_voip.compat.ioquake3.match import Seat, plain
from engine_voip.compat.ioquake3.messages import EVERYONE

Who = int | str
"""A client number, or a name in any letter case."""


class Audience(NamedTuple):
    """Whom we speak to."""

    everyone: bool = False
    spatial: bool = False
    visits: frozenset[int] = frozenset()

    @classmethod
    def of(cls, to: Who | Iterable[Who], seats: Mapping[int, Seat]) -> "Audience":
        """Read `all`, `spatial`, a player or a list of these. Raises `UnknownPlayerError` unless each fits one."""
        words = [str(word).strip().lower() for word in ([to] if isinstance(to, int | str) else to)]
        players: dict[PlayerId, Player] = {number: Player(number, seat.name, number) for number, seat in seats.items()}
        numbers = (int(find_player(word, players)) for word in words if word not in ("all", "spatial"))
        return cls("all" in words, "spatial" in words, frozenset(seats[number].visit for number in numbers))

    def recipients(self, seats: Mapping[int, Seat]) -> int:
        """A bit for each client number that is still theirs."""
        if self.everyone:
            return EVERYONE
        return sum(1 << number for number, seat in seats.items() if seat.visit in self.visits)


class Ignores:
    """A name is ignored whenever someone bears it, and a number means its present or next holder."""

    def __init__(self) -> None:
        self._wishes: set[str] = set()
        self._visits: dict[int, str] = {}

    def add(self, who: Who) -> None:
        self._wishes.add(plain(str(who)).lower())

    def remove(self, who: Who, seats: Mapping[int, Seat]) -> None:
        word = plain(str(who)).lower()
        visits = {seat.visit for number, seat in seats.items() if fits(word, number, seat.name)}
        words = {word, *(wish for visit, wish in self._visits.items() if visit in visits)}
        self._wishes -= words
        self._visits = {visit: wish for visit, wish in self._visits.items() if wish not in words}

    def numbers(self, seats: Mapping[int, Seat]) -> set[int]:
        """Who is ignored now. A player who was found once stays ignored under any new name."""
        for wish in list(self._wishes):
            for number, seat in seats.items():
                if fits(wish, number, seat.name):
                    self._visits[seat.visit] = wish
                    if wish.isdecimal():
                        self._wishes.discard(wish)
        return {number for number, seat in seats.items() if seat.visit in self._visits}


def fits(who: str, number: int, name: str) -> bool:
    """Whether `who` means the player with that number and name."""
    word = plain(who).lower()
    return word == (str(number) if word.isdecimal() else name.lower())
