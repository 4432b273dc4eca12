"""A text file that a game's mod rewrites, and that may be read at any moment of the rewriting."""

import math
import re
import time
from pathlib import Path

import msgspec

from engine_voip.base.errors import InputError, StorageError
from engine_voip.base.storage import read_text
from engine_voip.companion.pose import TALK_LEASE_S, Axes, Pose, Reading, Report

MAX_FILE_BYTES = 4096
SETTLE_S = 0.04
"""A line with no line break may be unfinished, so it must stay the same for this long."""
PATIENCE_S = 2.0
"""The wait instead for a line that has lost its break or a field, and before a bad one is reported."""
GONE_AFTER_S = 0.5
"""Some mods delete the file and make it anew."""

_PLAIN_FIELDS = ("x", "y", "z", "yaw", "room")
_NUMBERS = _PLAIN_FIELDS[:4]
_GAP = r"\s*[,;]\s*|\s+"
_KEY = re.compile(r"(?:^|[\s,;]+)([a-z]+)\s*=\s*", re.IGNORECASE)
_ROTATOR = re.compile(r"\bP=\S+\s+Y=(\S+)\s+R=\S+", re.IGNORECASE)  # Unreal's pitch, yaw and roll.
_FRACTION = re.compile(r"-?\d+\.\d+")


def _split_fields(text: str) -> dict[str, str]:
    """The fields of `X Y Z [YAW [ROOM]]` or of `X=.. Y=.. Z=..`, in the order written."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    line = " ".join(lines).removeprefix("(").rstrip(",;")
    line = line.removesuffix(")") if lines and lines[0].startswith("(") else line
    if _KEY.match(line):
        _, *parts = _KEY.split(_ROTATOR.sub(r"YAW=\1", line))
        fields = dict(zip(map(str.lower, parts[::2]), parts[1::2], strict=True))
        if 2 * len(fields) != len(parts):
            raise InputError("it names a field twice")
        return fields
    if len(lines) > 1:
        raise InputError(f"it has {len(lines)} lines, and must have one")
    gaps = re.findall(_GAP, line)[: len(_NUMBERS)]
    if "," in gaps and not all("," in gap for gap in gaps):
        raise InputError("its commas could be decimal commas: write 1.5, not 1,5")
    if "," in gaps and any("," in gap and gap != "," for gap in gaps):
        raise InputError("its commas could group thousands: write 1200.5, not 1,200.5")
    return dict(zip(_PLAIN_FIELDS, re.split(_GAP, line, maxsplit=len(_NUMBERS)), strict=False))


def parse_position(text: str, axes: Axes) -> Pose:
    """Raises `InputError` with the cause."""
    if not text.strip():
        raise InputError("it is empty")
    fields: dict[str, object] = {}
    for name, value in _split_fields(text).items():
        value = value[1:-1] if value.startswith('"') and value.endswith('"') else value
        try:
            fields[name] = float(value) if name in _NUMBERS else value.lower() if name in ("range", "talk") else value
        except ValueError:
            raise InputError(f"{name.upper()} must be a number such as -12.5, not {value[:20]!r}") from None
    if not fields.keys() >= {"x", "y", "z"}:
        raise InputError("it needs X, Y and Z")
    try:
        return msgspec.convert(fields, Report, strict=False).pose(axes)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None


class FileSource:
    """With a `max_age_s` of 0, a file that does not change stays valid."""

    def __init__(self, path: Path, axes: Axes, max_age_s: float = 0.0) -> None:
        self.name = path.name
        self._path, self._axes, self._max_age_s = path, axes, max_age_s or math.inf
        self._pose: Pose | None = None
        self._taken = ""
        self._written_at = -math.inf
        self._seen, self._seen_at = "", -math.inf
        self._short_since = math.inf
        self._found_at = -math.inf
        self._good_at: float | None = None

    def read(self, now: float) -> Reading:
        if self._good_at is None:
            self._good_at = now
        problem = ""
        try:
            self._look(now)
        except FileNotFoundError:
            if now - self._found_at >= GONE_AFTER_S:
                self._pose, self._taken = None, ""
                return Reading(None, f"there is no file {self._path}")
        except (OSError, StorageError, InputError) as error:
            if now - self._good_at >= PATIENCE_S:
                problem = f"cannot read a position from {self._path}: {getattr(error, 'strerror', error)}"
        age_s = now - self._written_at
        if self._pose and age_s > self._max_age_s:
            return Reading(None, problem or f"{self._path} has not been written for {self._max_age_s:g} s")
        # A line that stays shorter may have dropped its talk flag, and the microphone cannot wait to be sure.
        if self._pose and self._pose.talking and (age_s > TALK_LEASE_S or now - self._short_since >= SETTLE_S):
            return Reading(self._pose._replace(talking=False), problem)
        return Reading(self._pose, problem)

    def close(self) -> None:
        """The file is never held open, which on Windows would stop the mod from replacing it."""

    def _look(self, now: float) -> None:
        found = self._path.stat()
        self._found_at = now
        if found.st_size > MAX_FILE_BYTES:
            raise InputError(f"it is larger than {MAX_FILE_BYTES} bytes")
        text = read_text(self._path) or ""
        if not text or text != self._taken:
            pose = parse_position(text, self._axes)
            self._good_at = now
            if not self._is_whole(text, now):
                return
            self._pose, self._taken = pose, text
        else:
            self._seen = ""
        self._good_at, self._short_since = now, math.inf
        self._written_at = now - abs(time.time() - found.st_mtime)

    def _is_whole(self, text: str, now: float) -> bool:
        """The start of a line often parses too: `1 2 3` may be on its way to `1 2 30 90 cave`."""
        fields, before, before_at = _split_fields(text), self._seen, self._seen_at
        if text != before:
            self._seen, self._seen_at = text, now
        ended = text.endswith("\n")
        if ended and "\n" not in (text.strip() + self._taken.strip()):
            return True
        lost_break = self._taken.endswith("\n") and not ended
        if lost_break or (self._taken and len(fields) < len(_split_fields(self._taken))):
            # Timed over all such lines, since no one of them stands still while the player walks.
            growing = text != before and text.startswith(before)
            self._short_since = now if growing else min(self._short_since, now)
            if now - self._short_since < PATIENCE_S:
                return False
        if now - self._seen_at >= SETTLE_S:
            return True
        # A mod that writes each frame never lets a line settle. Only its last field can be cut, so judge that.
        if not before or text.startswith(before) or now - before_at > 2 * SETTLE_S:
            return False
        earlier = _split_fields(before)
        name, last = list(fields.items())[-1]
        return fields.keys() == earlier.keys() and (len(last) >= len(earlier[name]) or bool(_FRACTION.fullmatch(last)))
