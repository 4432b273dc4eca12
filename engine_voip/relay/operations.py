"""What the bridge and `engine-voip admin` can ask of a relay."""

import functools
from typing import Any

from engine_voip.base.errors import InputError
from engine_voip.relay.bridge import Bridge, Fields, Handler
from engine_voip.relay.relay import Relay
from engine_voip.relay.server import RelayServer
from engine_voip.server import operations
from engine_voip.server.operations import Operation

_OWN = ("ticket", "link_code", "clients", "kick", "ban", "ban_identity", "ban_address", "unban", "bans")

OPERATIONS = {name: Operation(getattr(RelayServer, name)) for name in (*operations.OPERATIONS, *_OWN)}

_JOIN, _LEAVE = Operation(RelayServer.add), Operation(RelayServer.remove)


def make_bridge(relay: Relay) -> Bridge:
    def run(operation: Operation, fields: Fields) -> Any:
        with relay.paused() as server:
            result = operation.run(server, fields)
        if operation.name in ("ticket", "link_code"):
            return {"player": fields["player"], operation.name.removeprefix("link_"): result}
        return result

    def events() -> list[Fields]:
        return [{"op": "event", "event": e.kind, "player": e.player, "detail": e.detail} for e in relay.events()]

    named = {"join": _JOIN, "leave": _LEAVE, **OPERATIONS}
    handlers: dict[str, Handler] = {name: functools.partial(run, operation) for name, operation in named.items()}
    return Bridge(handlers | {"update": functools.partial(_update, relay)}, events)


def _update(relay: Relay, fields: Fields) -> None:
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
