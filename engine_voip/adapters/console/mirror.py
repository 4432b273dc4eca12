"""Cvars made from a settings declaration, and kept equal to the settings of whatever is attached."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from cvars import Console, Cvar, Flag
from engine_voip.base.settings import Settings


class Configurable(Protocol):
    @property
    def settings(self) -> Settings: ...

    def configure(self, **settings: Any) -> None: ...


C = TypeVar("C", bound=Configurable)


class Mirror(Generic[C]):
    """The cvars outlive what is attached, so they can be set before it exists and between one and the next.

    `trials` may refuse a setting's new value by raising. They run only while something is attached.
    """

    def __init__(
        self,
        console: Console,
        declaration: type[Settings],
        flags: Mapping[str, Flag],
        trials: Mapping[str, Callable[[Any], object]] | None = None,
    ) -> None:
        self.attached: C | None = None
        self._trials = trials or {}
        self._seen: Settings | None = None
        self._without_cvar: dict[str, Any] = {}
        self._cvars: dict[str, Cvar[Any]] = {
            name: console.cvar(
                declared.cvar,
                declared.default,
                declared.doc,
                (Flag.ARCHIVE if declared.saved else Flag.TEMPORARY) | flags.get(name, Flag.NONE),
                low=declared.low,
                high=declared.high,
                choices=declared.choices,
                check=declared.check,
                on_change=partial(self._apply, name),
            )
            for name, declared in declaration.declared().items()
            if declared.cvar
        }
        console.on_refresh(self._follow)

    def settings(self, *, defaults: Flag = Flag.NONE) -> dict[str, Any]:
        """What was set on the console, and the other cvars that have the flag `defaults`, as keyword arguments."""
        self._follow()
        cvars = {name: cvar.value for name, cvar in self._cvars.items() if cvar.chosen or cvar.flags & defaults}
        return cvars | self._without_cvar

    def choose(self, name: str, value: Any) -> None:
        """Change a setting that has no cvar."""
        self._apply(name, value)
        self._without_cvar[name] = value

    def attach(self, target: C | None) -> None:
        """What was set on the console wins; the other cvars take the values that `target` was made with."""
        if target is not None:
            changes = {
                name: value for name, value in self.settings().items() if getattr(target.settings, name) != value
            }
            target.configure(**changes)
        self._seen = None
        self.attached = target
        self._follow()

    def _apply(self, name: str, value: Any) -> None:
        if self.attached is not None and getattr(self.attached.settings, name) != value:
            if name in self._trials:
                self._trials[name](value)
            self.attached.configure(**{name: value})

    def _follow(self) -> None:
        # The game may call `configure` itself. With a stale cvar, `cl_voipMute 1` could then change nothing.
        if self.attached is None or self.attached.settings is self._seen:
            return
        settings = self._seen = self.attached.settings
        self._without_cvar = {name: getattr(settings, name) for name in self._without_cvar}
        for name, cvar in self._cvars.items():
            chosen = cvar.chosen
            cvar.assign(getattr(settings, name))
            cvar.chosen = chosen
