"""Actions that last while a key is down."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(eq=False)
class Press:
    """One press of a key. What it started ends with it, even if the key is bound to something else by then."""

    down: bool = True


class Action:
    """A `+name` and `-name` pair, made by `Console.action`. It is held until the last key on it goes up."""

    def __init__(self, on_change: Callable[[bool], object] | None = None) -> None:
        self._on_change = on_change
        self._holders: dict[Press | None, str] = {}

    @property
    def held(self) -> bool:
        return bool(self._holders)

    @property
    def arguments(self) -> tuple[str, ...]:
        """The words after `+name`, for each key that holds it, oldest first."""
        return tuple(self._holders.values())

    def press(self, holder: Press | None, argument: str) -> None:
        """Hold it for a key, or for a typed command if `holder` is None."""
        was_held = self.held
        self._holders.pop(holder, None)
        self._holders[holder] = argument
        if not was_held and self._on_change:
            self._on_change(True)

    def release(self, holder: Press | None) -> None:
        if self._holders.pop(holder, None) is not None and not self.held and self._on_change:
            self._on_change(False)

    def release_all(self) -> None:
        for holder in list(self._holders):
            self.release(holder)
