"""The bridge's `update`, which is the same for every front."""

from collections.abc import Callable
from typing import Any, Protocol

from engine_voip.base.errors import InputError
from engine_voip.relay.bridge import Fields


class Fed(Protocol):
    @property
    def update(self) -> Callable[..., object]: ...

    @property
    def move(self) -> Callable[[list[Any], list[Any]], object]: ...


def update_players(relay: Fed, fields: Fields) -> None:
    """Apply every good row, and then name the bad ones: one player's bad position must not freeze the others."""
    rows = fields.pop("players") if fields.keys() == {"players"} else [fields]
    if not isinstance(rows, list):
        raise InputError("update: players must be a list of objects")
    moves = [row for row in rows if _is_move(row)]
    others = [row for row in rows if not _is_move(row)] if len(moves) < len(rows) else []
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


def _is_move(row: Any) -> bool:
    return type(row) is dict and len(row) == 2 and type(row.get("player")) in (str, int) and bool(row.get("position"))
