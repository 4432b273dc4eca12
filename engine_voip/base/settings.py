"""Settings are declared once. Keyword arguments, cvars, config files and the reference all read the declaration."""

import dataclasses
import difflib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, cast

from engine_voip.base.errors import InputError

T = TypeVar("T", bool, int, float, str)

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Setting(Generic[T]):
    """One declaration. Its type is that of its default."""

    default: T
    doc: str
    low: float | None = None
    high: float | None = None
    choices: tuple[T, ...] = ()
    cvar: str = ""
    saved: bool = True
    check: Callable[[T], object] | None = None

    def accept(self, name: str, value: Any) -> T:
        """Return `value` as this setting holds it, or raise `InputError`."""
        kind = type(self.default)
        if kind is str and hasattr(value, "__fspath__"):
            value = value.__fspath__()
        if kind is int and isinstance(value, float) and value.is_integer():
            value = int(value)  # JSON has one kind of number, and some programs write them all with a point.
        allowed = (int, float) if kind is float else kind
        if not isinstance(value, allowed) or isinstance(value, bool) != (kind is bool):
            raise InputError(f"{name} must be {_KINDS[kind]}, not {value!r}")
        given: Any = value
        if self.choices:
            given = given.lower() if kind is str else given
            if given not in self.choices:
                raise InputError(f"{name} must be one of {', '.join(map(str, self.choices))}, not {value!r}")
        if self.low is not None and self.high is not None and not self.low <= given <= self.high:
            raise InputError(f"{name} must be from {self.low:g} to {self.high:g}, not {value!r}")
        accepted = kind(given)
        if self.check:
            try:
                self.check(accepted)
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
        return accepted


def setting(
    default: T,
    doc: str,
    *,
    within: tuple[float, float] | None = None,
    choices: tuple[T, ...] = (),
    cvar: str = "",
    saved: bool = True,
    check: Callable[[T], object] | None = None,
) -> T:
    """Declare a field of a `Settings` class. `saved=False` keeps it out of stored configs."""
    low, high = within or (None, None)
    declared = Setting(default, doc, low, high, choices, cvar, saved, check)
    return cast(T, dataclasses.field(default=cast(Any, default), metadata={"setting": declared}))


@dataclass(frozen=True)
class Settings:
    """Base of a frozen dataclass whose fields come from `setting`. An instance always holds valid values."""

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            object.__setattr__(self, name, declared.accept(name, getattr(self, name)))

    @classmethod
    def declared(cls) -> dict[str, Setting[Any]]:
        """Every setting by name, in the order of declaration."""
        return {field.name: field.metadata["setting"] for field in dataclasses.fields(cls)}

    def replace(self, /, **changes: Any) -> Self:
        """Return a copy with `changes`, or raise `InputError` for the first bad name or value."""
        names = self.declared()
        for name in changes.keys() - names:
            near = difflib.get_close_matches(name, names, n=1)
            raise InputError(f"there is no setting {name!r}" + (f"; did you mean {near[0]!r}?" if near else ""))
        return dataclasses.replace(self, **changes)
