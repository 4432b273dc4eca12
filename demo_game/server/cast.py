"""Who the bots are, where they walk and what they say. Each shows one thing that voice can do."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from demo_game.geometry import Point
from demo_game.maps import Team

RADIO_CHANNEL = "ops"
GROUP = "squad"
_DATA = Path(__file__).parents[1] / "data"


@cache
def _words() -> dict[str, str]:
    return msgspec.json.decode((_DATA / "lines.json").read_bytes(), type=dict[str, str])


class Line(NamedTuple):
    clip: str
    target: str = "spatial"

    @property
    def path(self) -> Path:
        return _DATA / f"{self.clip}.ogg"

    @property
    def words(self) -> str:
        return _words()[self.clip]


class Role(NamedTuple):
    name: str
    team: Team
    route: tuple[Point, ...]
    lines: tuple[Line, ...]
    rest_s: float
    """The pause between lines while nobody is close."""
    on_air: bool = False
    """Tuned to the radio channel, and in the group."""
    parrot: bool = False
    restless: bool = False
    """Walks on, even when someone comes close."""


PARROT = Role("Polly", Team.RED, ((-15, -5), (-17, -3), (-16, 0)), (Line("parrot"),), 45, on_air=True, parrot=True)
WALKER = Role(
    "Rook",
    Team.RED,
    ((-4, -10), (-21, -14), (-36, -14), (-36, -6), (-20, -8)),
    (Line("range"), Line("team", "team"), Line("sides")),
    10,
    restless=True,
)
CAVER = Role("Echo", Team.RED, ((-33, 9), (-39, 8), (-37, 12), (-29, 11)), (Line("cave"),), 20)
RECLUSE = Role("Hush", Team.BLUE, ((33, -13), (39, -12), (37, -15)), (Line("studio"),), 8)
CAST = (
    PARROT,
    WALKER,
    Role("Vega", Team.BLUE, ((12, -3), (12, 9), (3, 9), (3, -8), (12, -8)), (Line("wall"), Line("tag")), 10),
    CAVER,
    RECLUSE,
    Role(
        "Control",
        Team.BLUE,
        ((36, 12), (41, 11), (40, 14)),
        (Line("radio", f"radio {RADIO_CHANNEL}"), Line("group")),
        3,
        on_air=True,
    ),
    Role("Ghost", Team.SPECTATOR, ((-14, 14), (10, 14), (-2, 16)), (Line("ghost"),), 6),
)


def role(index: int) -> Role:
    """The cast in order, then more walkers."""
    if index < len(CAST):
        return CAST[index]
    start = index % len(WALKER.route)
    return WALKER._replace(name=f"{WALKER.name}{index}", route=WALKER.route[start:] + WALKER.route[:start])
