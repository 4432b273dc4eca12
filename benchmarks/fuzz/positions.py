"""The companion's position sources. Whatever they are given, a pose must be one that `Voice.update` accepts."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec

from benchmarks.fuzz import Target, conversation, parts
from engine_voip.adapters.mumble_link import LAYOUT, Frame, View
from engine_voip.base.errors import InputError
from engine_voip.base.players import check_name, check_position
from engine_voip.base.targets import Range
from engine_voip.companion.pose import Axes, Pose, Report
from engine_voip.companion.position_file import FileSource, parse_position
from engine_voip.companion.sources import DatagramSource, LinkSource
from engine_voip.testing.network import Clock
from tests.support.mumble_link import private_block

_AXES = Axes.parse("z,-x,y", 0.01)
_LINES = (
    b"1 2.5 -3e2 90 deep cave\n",
    b"(1.0, 2.0, 3.0)",
    b"\xef\xbb\xbfX=1 Y=2 Z=3 P=0 Y=90 R=0\r\n",
    b'x=1;y=2;z=3\nroom="mine" player=7 character=b range=shout talk=true\n',
)
_LINK_STARTS = (0, 1068, 2128)
"""Of the version, the camera and the context. What lies between is mostly padding."""


def _check(pose: Pose | None) -> None:
    if pose:
        check_position(pose.position), check_name(pose.room), check_name(pose.character)
        assert pose.yaw is None or math.isfinite(pose.yaw)


class Lines(Target):
    title = "the text of a position file"
    inputs = 1_000_000
    traced = ("engine_voip.companion",)

    def seeds(self) -> Iterator[bytes]:
        return iter(_LINES)

    def feed(self, data: bytes) -> None:
        with suppress(InputError):
            _check(parse_position(data.decode(errors="ignore"), _AXES))


class Files(Lines):
    title = "a position file that keeps changing"
    inputs = 100_000

    def __init__(self, cleanup: ExitStack) -> None:
        self.clock, self.path = Clock(), Path("position.txt")
        self.source = FileSource(self.path, _AXES)
        self._file = cleanup.enter_context(self.path.open("wb", buffering=0))

    def feed(self, data: bytes) -> None:
        self._file.seek(0)
        self._file.truncate(self._file.write(data))
        for _ in range(1 + len(data) % 2):
            _check(self.source.read(self.clock.advance(0.05)).pose)


class Datagrams(Lines):
    title = "JSON datagrams"

    def __init__(self, cleanup: ExitStack) -> None:
        self.clock = Clock()
        self.source = cleanup.enter_context(closing(DatagramSource(0, _AXES)))

    def seeds(self) -> Iterator[bytes]:
        yield msgspec.json.encode(Report(1, 2.5, -3e20, 90, "mine", 7, "b", Range.SHOUT, True))
        yield b'\xef\xbb\xbf{"x": "1", "y": 2, "z": 3, "room": "\\u00e9\\n"}'

    def feed(self, data: bytes) -> None:
        self.source._take(data, self.clock.advance(0.05))
        _check(self.source.read(self.clock()).pose)


class Link(Lines):
    title = "Mumble Link's shared memory"
    inputs = 500_000
    traced = ("engine_voip.companion", "engine_voip.adapters.mumble_link")

    def __init__(self, cleanup: ExitStack) -> None:
        with private_block() as block:  # The mapping outlives the name, and libFuzzer exits without cleaning up.
            self.source = cleanup.enter_context(closing(LinkSource(_AXES, 0.0, block=block)))
        self._memory = self.source._reader._block.memory(0.0)
        self._tick = 0

    def seeds(self) -> Iterator[bytes]:
        view = View.facing((1, 2, 3), 90)
        for version in (1, 2):
            block = LAYOUT.pack(Frame(version, 1, view, view, "game", "ann", b"world"))
            yield conversation(*(block[start : start + 64] for start in _LINK_STARTS))

    def feed(self, data: bytes) -> None:
        block = bytearray(LAYOUT.size)
        for start, piece in zip(_LINK_STARTS, parts(data), strict=False):
            block[start : start + len(piece)] = piece
        self._tick += 1
        block[4:8] = self._tick.to_bytes(4)
        self._memory[:] = block
        _check(self.source.read(0.0).pose)
