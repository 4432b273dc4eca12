"""A console command."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from cvars.errors import ConsoleError

Completer = Callable[[], Iterable[str]]


@dataclass(frozen=True)
class Command:
    """Made by `Console.command`. The handler's parameters say how many words it takes, and name them in its usage."""

    name: str
    handler: Callable[..., object]
    help: str = ""
    complete: Completer | None = None

    @property
    def usage(self) -> str:
        words = [self.name]
        for parameter in inspect.signature(self.handler).parameters.values():
            name = parameter.name.upper().strip("_")
            if parameter.kind is parameter.VAR_POSITIONAL:
                words.append(f"[{name}...]")
            elif parameter.kind is not parameter.KEYWORD_ONLY:
                words.append(name if parameter.default is parameter.empty else f"[{name}]")
        return " ".join(words)

    def run(self, arguments: Sequence[str]) -> None:
        try:
            inspect.signature(self.handler).bind(*arguments)
        except TypeError:
            raise ConsoleError(f"usage: {self.usage}") from None
        self.handler(*arguments)
