"""Coverage-guided fuzzing of each parser. A module here is one parser, and its `Target`s are the ways into it."""

from collections.abc import Iterable
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from engine_voip.audio import RATE, Block
from engine_voip.audio.files import read_sound, to_mono_48k

ROOT = Path(__file__).parents[2]
PARSERS = ("netchannel", "voice", "console", "bridge", "positions", "simple_voice_chat", "ioquake3", "demos")

_SEPARATOR = b"\xfe\xfd"
_MAX_PARTS = 8


class Target:
    """A receiver, in the current folder. `feed` may raise nothing, whatever it is given."""

    title: str
    inputs: int
    """In a full run."""
    traced: tuple[str, ...]
    """Modules and packages whose coverage guides the search. Tracing is slow, so they are only those that parse."""
    lifetime = 1000
    """Inputs before the receiver is made anew. What one input leaves behind is met by the next."""

    def __init__(self, cleanup: ExitStack) -> None:
        pass

    def seeds(self) -> Iterable[bytes]:
        raise NotImplementedError

    def feed(self, data: bytes) -> None:
        raise NotImplementedError


def targets(parser: str) -> dict[str, type[Target]]:
    module = import_module(f"{__name__}.{parser}")
    found = (value for value in vars(module).values() if isinstance(value, type) and issubclass(value, Target))
    return {target.__name__: target for target in found if "title" in vars(target)}


def conversation(*messages: bytes) -> bytes:
    """One input that stands for several messages. `parts` splits it again."""
    return _SEPARATOR.join(messages)


def parts(data: bytes) -> list[bytes]:
    return data.split(_SEPARATOR, _MAX_PARTS - 1)


def real_speech(samples: int) -> Block:
    """Not from `tests.support.speech`, whose imports would triple the time that each short search takes."""
    return to_mono_48k(*read_sound(ROOT / "tests" / "speech" / "novel.wav"))[RATE:][:samples]
