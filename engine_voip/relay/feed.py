"""The bridge's `update`, which is the same for every front."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from engine_voip.base.errors import InputError
from engine_voip.base.players import PlayerId
from engine_voip.relay.bridge import Fields
from engine_voip.routing.members import Member

_COMPARABLE = frozenset({"name", "room", "team", "alive", "spectator"})


class Fed(Protocol):
    @property
    def members(self) -> Mapping[PlayerId, Member]: ...

    @property
    def update(self) -> Callable[..., object]: ...

    @property
    def move(self) -> Callable[[list[Any], list[Any]], object]: ...


def update_players(relay: Fed, fields: Fields) -> None:
    """Apply every good row, and then name the bad ones: one player's bad position must not freeze the others."""
    if "players" in fields and len(fields) > 1:
        raise InputError(f"update: {min(fields.keys() - {'players'})!r:.60} cannot stand beside players")
    rows = fields.get("players", [fields])
    if not isinstance(rows, list):
        raise InputError("update: players must be a list of objects")
    members = relay.members
    moves: list[Any] = []
    others: list[Any] = []
    for row in rows:
        (moves if _is_move(row, members) else others).append(row)
    if others and not set(map(_whose, others)).isdisjoint(map(_whose, moves)):
        moves, others = [], rows  # Rows about one player must apply in their order.
    try:
        if moves:
            relay.move([row["player"] for row in moves], [row["position"] for row in moves])
    except InputError:
        others = rows
    errors = []
    for row in others:
        try:
            if not isinstance(row, dict) or "player" not in row or "self" in row:
                raise InputError(f"each of players is an object with a player, not {row!r:.60}")
            relay.update(**row)
        except InputError as error:
            errors.append(
                f"{row['player']!r:.60}: {error}" if isinstance(row, dict) and "player" in row else str(error)
            )
    if errors:
        raise InputError(f"update: {'; '.join(errors[:5])}" + (f" and {len(errors) - 5} more" if errors[5:] else ""))


def _whose(row: Any) -> str:
    return str(row.get("player")) if isinstance(row, dict) else ""


def _is_move(row: Any, members: Mapping[PlayerId, Member]) -> bool:
    """Whether the position is the row's only news. Most hosts repeat the room with every position."""
    if type(row) is not dict or type(row.get("player")) not in (str, int) or not row.get("position"):
        return False
    if len(row) > 2:
        member = members.get(row["player"])
        for name, value in row.items():
            known = getattr(member, name) if member and name in _COMPARABLE else ...
            if (known != value or type(known) is not type(value)) and name not in ("player", "position"):
                return False
    return True
