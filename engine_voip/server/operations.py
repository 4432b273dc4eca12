"""The things that can be done to a `VoiceServer`, as a table, so that a bridge or a console need not restate them."""

import inspect
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from engine_voip.base.errors import InputError
from engine_voip.base.players import PlayerId
from engine_voip.server.voice_server import VoiceServer


class Operation:
    """One method of a server. Each checks its own arguments, so any JSON value is safe to pass."""

    def __init__(self, method: Callable[..., Any], name: str = "") -> None:
        self._method = method
        self._signature = inspect.signature(method)
        self._parameters = [p for p in self._signature.parameters.values() if p.name != "self"]
        self.name = name or method.__name__
        self.summary = (inspect.getdoc(method) or "").splitlines()[0]
        self.usage = " ".join(map(_usage, self._parameters))

    def run(self, server: object, fields: Mapping[str, Any]) -> Any:
        """Call it with named arguments. The result is made of lists, dictionaries and plain values."""
        try:
            bound = self._signature.bind(server, **fields)
        except TypeError as error:
            raise InputError(f"{self.name}: {error}; it takes {self.usage or 'nothing'}") from None
        return _plain(self._method(*bound.args, **bound.kwargs))

    def run_typed(self, server: VoiceServer, words: Sequence[str]) -> Any:
        """Call it with the words that a person typed: values in order, or `field=value`. Players go by name too."""
        in_order = iter([p.name for p in self._parameters if p.kind is p.POSITIONAL_OR_KEYWORD])
        hints = self._hints(server)
        fields = {}
        for word in words:
            name, equals, text = word.partition("=")
            if not equals or name not in hints:
                name, text = next(in_order, ""), word
            if not name:
                raise InputError(f"{self.name} cannot use {word!r}; it takes {self.usage or 'nothing'}")
            fields[name] = server.find(text) if hints[name] == PlayerId else _read(name, text, hints[name])
        return self.run(server, fields)

    def _hints(self, server: VoiceServer) -> dict[str, Any]:
        hints = typing.get_type_hints(self._method)
        del hints["return"]
        if "state" in hints:
            hints |= typing.get_type_hints(typing.get_args(hints.pop("state"))[0])
        if hints.pop("settings", None):
            hints |= {name: type(setting.default) for name, setting in server.settings.declared().items()}
        return hints


def _usage(parameter: inspect.Parameter) -> str:
    if parameter.kind is parameter.VAR_KEYWORD:
        return "[field=value...]"
    word = f"{parameter.name}=..." if parameter.kind is parameter.KEYWORD_ONLY else parameter.name
    return f"<{word}>" if parameter.default is parameter.empty else f"[{word}]"


def _read(name: str, text: str, hint: Any) -> Any:
    kinds = typing.get_args(hint) if typing.get_origin(hint) not in (None, Iterable) else (hint,)
    items = [item.strip() for item in text.split(",") if item.strip()]
    try:
        if Iterable[float] in kinds:
            return [float(item) for item in items] or None
        if Iterable[str] in kinds:
            return items
        if int in kinds and text.isdecimal():
            return int(text)
        return text if str in kinds or Any in kinds else msgspec.convert(text, kinds[0], strict=False)
    except ValueError:
        numbers = "numbers with commas between" if Iterable[float] in kinds else "a number"
        wanted = "true or false" if bool in kinds else numbers
        raise InputError(f"{name} must be {wanted}, not {text!r}") from None


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    return [_plain(item) for item in value] if isinstance(value, list) else msgspec.to_builtins(value)


OPERATIONS = {
    method.__name__: Operation(method)
    for method in (
        VoiceServer.update,
        VoiceServer.describe,
        VoiceServer.explain,
        VoiceServer.mute,
        VoiceServer.unmute,
        VoiceServer.mutes,
        VoiceServer.set_room,
        VoiceServer.set_zone,
        VoiceServer.remove_zone,
        VoiceServer.create_group,
        VoiceServer.remove_group,
        VoiceServer.set_group,
        VoiceServer.groups,
        VoiceServer.configure,
        VoiceServer.counters,
    )
}
"""By name. Adding and removing players is left to each front, which has connections to think of."""
