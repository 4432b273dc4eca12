"""The JSON lines by which a game drives a relay. The bridge logs what it did not expect, which counts as a find."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any
from uuid import UUID

import msgspec

from benchmarks.fuzz import Target
from engine_voip.compat.simple_voice_chat import bridge as simple_voice_chat
from engine_voip.compat.simple_voice_chat import messages
from engine_voip.compat.simple_voice_chat.relay import SimpleVoiceChatRelay
from engine_voip.relay import operations
from engine_voip.relay.relay import Relay

_ODD_VALUES = (None, True, -1, 1 << 63, 10**400, 1e308, 0.5, "", "x" * 300, "\0\n", [], [[]], [1, "a"], {}, {"a": 1})
_ANN, _BOB = str(UUID(int=1)), str(UUID(int=2))


class RelayLines(Target):
    title = "lines to a relay"
    inputs = 1_000_000
    traced = ("engine_voip.relay.bridge", "engine_voip.relay.feed", "engine_voip.base", "engine_voip.routing.members")
    lifetime = 10_000
    lines: tuple[dict[str, Any], ...] = (
        {"op": "join", "player": "cy", "name": "Cy", "number": 7, "team": "red", "yaw": 1.5, "id": 1},
        {"op": "leave", "player": "cy"},
        {"op": "update", "players": [{"player": "ann", "position": [1, 2.5, 3]}, {"player": 2, "room": "mine"}]},
        {"op": "update", "player": "ann", "position": [1, 2], "alive": False, "spectator": True, "guest": False},
        {"op": "update", "player": "bob", "channels": ["ops"], "allow": ["radio"], "deny": "team", "data": {"a": 1}},
        *({"op": op, "player": "ann"} for op in ("describe", "unmute", "link_code")),
        *({"op": op, "player": "ann", "reason": "why"} for op in ("kick", "ban")),
        *({"op": op} for op in ("mutes", "groups", "counters", "clients", "bans")),
        *({"op": op, "name": "party"} for op in ("remove_zone", "remove_group")),
        {"op": "ticket", "player": 2, "name": "Two"},
        {"op": "explain", "speaker": "ann", "listener": "bob", "target": "radio ops", "range": "shout"},
        {"op": "mute", "player": "ann", "seconds": 60},
        {"op": "set_room", "room": "mine", "flat": True},
        {"op": "set_zone", "name": "party", "corner": [0, 0], "opposite": [5, 5], "soundproof": True, "effect": "cave"},
        {"op": "create_group", "name": "party", "kind": "open", "password": "word"},
        {"op": "set_group", "player": "ann", "name": "party"},
        {"op": "configure", "distance": 12.5, "allow": "spatial radio", "max_voices": 4, "enabled": True},
        {"op": "configure", "public_address": "[::1]:7,localhost", "lobby": "hall", "ticket_s": 5},
        {"op": "ban_identity", "identity": "ab" * 16},
        {"op": "ban_address", "address": "203.0.113.0/24"},
        {"op": "unban", "who": "ann"},
    )

    def __init__(self, cleanup: ExitStack) -> None:
        relay = cleanup.enter_context(Relay(0, host="127.0.0.1"))
        relay.move(["ann", "bob"], [(0, 0), (1, 1)])
        self.bridge = operations.make_bridge(relay)

    def seeds(self) -> Iterator[bytes]:
        """Changing bytes seldom turns one JSON type into another, so each field is also given values of other types."""
        for line in self.lines:
            yield msgspec.json.encode(line)
            for field in sorted(line.keys() - {"op"}):
                for odd in _ODD_VALUES:
                    yield msgspec.json.encode(line | {field: odd})
                    if isinstance(line[field], list):
                        yield msgspec.json.encode(line | {field: [odd, *line[field][1:]]})

    def feed(self, data: bytes) -> None:
        msgspec.json.encode(self.bridge.answer(data, 1))


class SimpleVoiceChatLines(RelayLines):
    title = "lines to a Simple Voice Chat relay"
    inputs = 1_000_000
    traced = (*RelayLines.traced, "engine_voip.compat.simple_voice_chat.bridge")
    lines = (
        {"op": "join", "player": _BOB, "name": "Bob", "position": [1, 2, 3], "room": "nether", "vanished": True},
        {"op": "leave", "player": _BOB},
        {"op": "update", "players": [{"player": _ANN, "position": [1, 2.5, 3]}]},
        {"op": "update", "player": _ANN, "spectator": True, "alive": False, "silenced": True, "vanished": False},
        {"op": "explain", "speaker": _ANN, "listener": _BOB},
        {"op": "counters"},
        *(
            {"op": "message", "player": _ANN, "channel": channel, "data": data}
            for channel, data in map(messages.write_message, (messages.RequestSecret(20), messages.LeaveGroup()))
        ),
    )

    def __init__(self, cleanup: ExitStack) -> None:
        relay = cleanup.enter_context(SimpleVoiceChatRelay(None, bind="127.0.0.1", port=0))
        relay.add(_ANN, name="Ann")
        self.bridge = simple_voice_chat.make_bridge(relay)


class RelayValues(RelayLines):
    """Most changes to JSON text only break its syntax. One changed byte of MessagePack gives another type or value."""

    title = "well-formed JSON with any values, to a relay"
    inputs = 2_000_000
    traced = (*RelayLines.traced, "engine_voip.relay.server", "engine_voip.server.voice_server")

    def seeds(self) -> Iterator[bytes]:
        return map(msgspec.msgpack.encode, self.lines)

    def feed(self, data: bytes) -> None:
        try:
            line = msgspec.json.encode(msgspec.msgpack.decode(data))
        except (msgspec.MsgspecError, ValueError, TypeError, RecursionError, OverflowError):
            return
        super().feed(line)
