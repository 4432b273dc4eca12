"""The one error of this package."""

import difflib
from collections.abc import Iterable


class ConsoleError(ValueError):
    """Something that the user can put right. The console prints it, with file and line, and carries on."""


def did_you_mean(typed: str, names: Iterable[str]) -> str:
    """The end of a message that suggests the nearest name, or nothing if none is near."""
    spelled = {name.lower(): name for name in names}
    near = difflib.get_close_matches(typed.lower(), spelled, n=1, cutoff=0.7)
    return f"; did you mean {spelled[near[0]]}?" if near else ""
