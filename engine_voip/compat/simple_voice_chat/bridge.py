"""The bridge's operations for the Simple Voice Chat relay."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import msgspec

from engine_voip.base.errors import InputError
from engine_voip.compat.simple_voice_chat.post import Message
from engine_voip.compat.simple_voice_chat.relay import SimpleVoiceChatRelay
from engine_voip.relay.bridge import Bridge, Fields, Handler
from engine_voip.relay.feed import update_players


def make_bridge(relay: SimpleVoiceChatRelay) -> Bridge:
    def message(fields: Fields) -> None:
        try:
            player, channel, data = msgspec.convert(list(map(fields.get, Message._fields)), tuple[str, str, bytes])
        except msgspec.ValidationError:
            raise InputError("message takes a player, a channel, and data in base64") from None
        relay.message(player, channel, data)

    def counters() -> Fields:
        reading = relay.reading()
        return {**reading.counters, "dropped": dict(reading.dropped)}

    def events() -> list[Fields]:
        errors = [{"op": "error", "line": None, "reason": reason} for reason in relay.errors()]
        return [*errors, *({"op": "message", **message._asdict()} for message in relay.messages())]

    calls: dict[str, Callable[..., Any]] = {
        "join": relay.add,
        "leave": relay.remove,
        "explain": relay.explain,
        "counters": counters,
    }
    handlers: dict[str, Handler] = {op: functools.partial(_call, op, call) for op, call in calls.items()}
    return Bridge(handlers | {"update": functools.partial(update_players, relay), "message": message}, events)


def _call(op: str, call: Callable[..., Any], fields: Fields) -> Any:
    try:
        inspect.signature(call).bind(**fields)
    except TypeError as error:
        raise InputError(f"{op}: {error}") from None
    return call(**fields)
