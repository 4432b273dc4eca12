"""What every position source gives, and the conversion from a game's coordinates to ours."""

import hashlib
import math
import re
import unicodedata
from typing import NamedTuple, Protocol, Self

import msgspec

from engine_voip.base.errors import InputError
from engine_voip.base.players import MAX_NAME, Vector, check_position, printable
from engine_voip.base.targets import Range

STOPPED_AFTER_S = 5.0
"""Link or datagrams that are silent for this long have stopped. It is Mumble's figure, and rides out a game's hitch."""
TALK_LEASE_S = 1.0
"""A talk flag counts for this long after it was written, so a game that crashes does not leave the microphone open."""

PRESETS = {
    "metres": ("x,y,z", 1.0),
    "unreal": ("x,-y,z", 0.01),
    "unity": ("z,-x,y", 1.0),
    "quake": ("x,y,z", 0.0254),
    "link": ("x,z,y", 1.0),
}


class Pose(NamedTuple):
    """A player in our coordinates, with whatever else the game told."""

    position: Vector
    yaw: float | None = None
    room: str = ""
    character: str = ""
    range: Range | None = None
    talking: bool = False


class Reading(NamedTuple):
    """With no `pose`, the position is unknown. With both, the last good pose stands in for an unreadable one."""

    pose: Pose | None = None
    problem: str = ""


class Source(Protocol):
    name: str

    def read(self, now: float) -> Reading:
        """Never waits, and never raises."""

    def close(self) -> None: ...


class Axes(NamedTuple):
    """For each of our x, y and z, the index of the game's axis and its sign; and the metres in one of its units."""

    picks: tuple[tuple[int, int], ...]
    scale: float

    @classmethod
    def parse(cls, text: str, scale: float = 1.0) -> Self:
        words = text.lower().replace(",", " ").split()
        if sorted(re.sub("^[-+]", "", word) for word in words) != ["x", "y", "z"]:
            raise InputError(f"{text!r} must name x, y and z once each, as in x,-y,z")
        return cls(tuple(("xyz".index(word[-1]), -1 if word[0] == "-" else 1) for word in words), scale)

    def position(self, point: Vector) -> Vector:
        return check_position([sign * point[index] * self.scale for index, sign in self.picks])

    def heading(self, front: Vector) -> float | None:
        """The yaw of a direction, unless it is straight up or down."""
        x, y, _ = (sign * front[index] for index, sign in self.picks)
        return math.degrees(math.atan2(y, x)) if 0 < math.hypot(x, y) < math.inf else None

    def yaw(self, degrees: float) -> float:
        """Convert an angle that turns from the first of the game's axes named towards the second."""
        if not math.isfinite(degrees):
            raise InputError(f"the yaw must be a finite number, not {degrees}")
        (_, first), (_, second), _ = self.picks
        return (degrees * first * second + (180 if first < 0 else 0)) % 360


class Report(msgspec.Struct, forbid_unknown_fields=True):
    """The fields of a position file or a datagram, in the game's coordinates."""

    x: float
    y: float
    z: float
    yaw: float | None = None
    room: str | int = ""
    player: str | int = ""
    character: str | int = ""
    range: Range | None = None
    talk: bool = False

    def pose(self, axes: Axes) -> Pose:
        who = "/".join(filter(None, map(str, (self.player, self.character))))
        yaw = None if self.yaw is None else axes.yaw(self.yaw)
        position = axes.position((self.x, self.y, self.z))
        return Pose(position, yaw, label(str(self.room)), label(who), self.range, self.talk)


def label(text: str) -> str:
    """`text` if it can be a room or an id, or else a digest of it: cutting it short could merge two rooms."""
    text = unicodedata.normalize("NFC", text)  # Systems differ in whether an accent is one character or two.
    if len(text) <= MAX_NAME and printable(text) == text:
        return text
    return "#" + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]
