"""What the bridge and `engine-voip admin` can ask of a relay."""

import functools
from typing import Any

from engine_voip.relay.bridge import Bridge, Fields, Handler
from engine_voip.relay.feed import update_players
from engine_voip.relay.relay import Relay
from engine_voip.relay.server import RelayServer
from engine_voip.server import operations
from engine_voip.server.operations import Operation

_OWN = ("ticket", "link_code", "clients", "kick", "ban", "ban_identity", "ban_address", "unban", "bans")

OPERATIONS = {name: Operation(getattr(RelayServer, name)) for name in (*operations.OPERATIONS, *_OWN)}

_JOIN, _LEAVE = Operation(RelayServer.add, "join"), Operation(RelayServer.remove, "leave")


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
    return Bridge(handlers | {"update": functools.partial(update_players, relay)}, events)
