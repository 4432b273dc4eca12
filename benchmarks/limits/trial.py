"""A trial offers the product a load, and tells whether all of it was carried."""

import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from cvars import ConsoleError
from engine_voip.base.errors import BadPacket, VoipError
from engine_voip.base.settings import Settings

TRIALS = []
_SUSTAINED_S = 4


def value_of(module, name):
    """A constant of `module`, or the default of a setting that it declares."""
    if name.isupper():
        return getattr(module, name)
    shapes = (each for each in vars(module).values() if isinstance(each, type) and issubclass(each, Settings))
    return next(shape.declared()[name].default for shape in shapes if name in shape.declared())


@dataclass(frozen=True)
class Trial:
    """`step` is the least by which the limit can be passed. A `heavy` trial meets its limit only in the full run."""

    module: ModuleType
    name: str
    offer: Callable[[float], object]
    usual: float
    step: float
    heavy: bool

    def __str__(self):
        return f"{self.module.__name__.removeprefix('engine_voip.')}.{self.name}"

    @property
    def limit(self):
        return value_of(self.module, self.name)

    @property
    def loads(self):
        """Usual, ten times that, the limit, and just past it."""
        return self.usual, 10 * self.usual, self.limit, self.limit + self.step

    def carries(self, load):
        """Only the product's own errors count as a refusal. Any other is a crash, and is raised."""
        try:
            return self.offer(load) is not False
        except (VoipError, ConsoleError, BadPacket):
            return False


def trial(module, name, usual, offer=None, *, step=1, heavy=False):
    """Register `offer(load)`, which returns False or raises if some was refused. Without it, this is a decorator."""

    def register(offer):
        TRIALS.append(Trial(module, name, offer, usual, step, heavy))
        return offer

    return register(offer) if offer else register


def sustains(per_s, clock, attempt):
    """Whether `attempt()` keeps succeeding at that rate, once a flood has used up the allowance for bursts."""
    if all(attempt() for _ in range(10_000)):
        return True
    clock.advance(2 / per_s)
    for _ in range(round(_SUSTAINED_S * per_s)):
        clock.advance(1 / per_s)
        if not attempt():
            return False
    return True


def unless_counted(dropped, reason, action):
    """An attempt that fails if `action()` adds to that counter."""

    def attempt():
        before = dropped[reason]
        action()
        return dropped[reason] == before

    return attempt


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
