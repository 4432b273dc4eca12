"""A typed console variable."""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from cvars.errors import ConsoleError
from cvars.syntax import check_text

MAX_VALUE = 4096

T = TypeVar("T", bool, int, float, str)
Value = bool | int | float | str

_TRUTH = {"1": True, "true": True, "on": True, "yes": True, "0": False, "false": False, "off": False, "no": False}


class Flag(enum.Flag):
    NONE = 0
    ARCHIVE = enum.auto()
    """Saved in the config."""
    TEMPORARY = enum.auto()
    """Never saved, even by `seta`."""
    USERINFO = enum.auto()
    SERVERINFO = enum.auto()
    LATCHED = enum.auto()
    """A typed value waits for `Console.apply_latched`."""
    CHEAT = enum.auto()
    """Can be typed only while `Console.cheats` is on."""
    READ_ONLY = enum.auto()
    """Only the program sets it."""


def as_text(value: Value) -> str:
    """A value as the console shows and saves it."""
    if isinstance(value, bool):
        return str(int(value))
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)


@dataclass(eq=False)
class Cvar(Generic[T]):
    """Made by `Console.cvar`. Its type is that of its default."""

    name: str
    default: T
    help: str = ""
    flags: Flag = Flag.NONE
    low: float | None = None
    high: float | None = None
    choices: tuple[T, ...] = ()
    check: Callable[[T], object] | None = None
    latched: T | None = field(default=None, init=False)
    """The value that waits for `Console.apply_latched`."""
    chosen: bool = field(default=False, init=False)
    """Whether anyone has set it, even to its default."""
    _value: T = field(init=False)
    _callbacks: list[Callable[[T], object]] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        self._value = self.parse(self.default)

    @property
    def value(self) -> T:
        return self._value

    @property
    def text(self) -> str:
        return as_text(self._value)

    @property
    def allowed(self) -> str:
        """The values that it takes, in words."""
        if self.choices:
            return f"one of {', '.join(map(as_text, self.choices))}"
        kind = {bool: "0 or 1", int: "a whole number", float: "a number"}.get(type(self.default), "text")
        if self.low is None:
            return kind if self.high is None else f"{kind} of at most {as_text(self.high)}"
        if self.high is None:
            return f"{kind} of at least {as_text(self.low)}"
        return f"{kind} from {as_text(self.low)} to {as_text(self.high)}"

    def on_change(self, callback: Callable[[T], object]) -> None:
        """Call `callback` with each new value. If it raises, the change is undone."""
        self._callbacks.append(callback)

    def parse(self, given: Value) -> T:
        """Return `given` as this variable would hold it, or raise `ConsoleError`."""
        text = as_text(given)
        try:
            if len(check_text(text)) > MAX_VALUE:
                raise ConsoleError(f"a value has at most {MAX_VALUE} characters")
            value: T | None = self._convert(text)
            if value is not None and self.check:
                self.check(value)
        except ValueError as error:
            raise ConsoleError(f"{self.name}: {error}") from None
        if value is None:
            raise ConsoleError(f"{self.name} must be {self.allowed}, not {text!r}")
        return value

    def _convert(self, text: str) -> Any:
        if isinstance(self.default, bool):
            return _TRUTH.get(text.strip().lower())
        if isinstance(self.default, str):
            return {str(c).lower(): c for c in self.choices}.get(text.strip().lower()) if self.choices else text
        try:
            number = int(text) if text.lstrip("+-").isdecimal() else float(text)
            value = type(self.default)(number)
            usable = math.isfinite(value) and (isinstance(value, float) or value == number)
        except (ValueError, OverflowError):
            return None
        in_range = (self.low is None or value >= self.low) and (self.high is None or value <= self.high)
        return value if usable and in_range and (not self.choices or value in self.choices) else None

    def assign(self, value: T) -> None:
        """Take a parsed value and tell the callbacks. Programs call `Console.set`, which also checks and archives."""
        before = self._value
        if value != before:
            self._value = value
            for told, callback in enumerate(self._callbacks):
                try:
                    callback(value)
                except Exception:
                    self._value = before
                    for earlier in self._callbacks[:told]:
                        earlier(before)
                    raise
        self.latched = None
        self.chosen = True
