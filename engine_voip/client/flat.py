"""What crosses the pipe every frame, as plain tuples.

Pickle imports the module of each class that it meets, every time, and that was a third of a game's cost for a frame.
"""

from functools import lru_cache
from itertools import repeat
from typing import Any

from engine_voip.base.players import PlayerId
from engine_voip.base.targets import Path, Range, Target, TargetKind
from engine_voip.client.commands import Frame, Outgoing, Snapshot
from engine_voip.client.state import Connection, Speaker, Status

_FRAME, _OUTGOING, _SNAPSHOT = range(3)
_PATH = Speaker._fields.index("path")
_PATHS = {str(path): path for path in Path}
_CONNECTIONS = {str(connection): connection for connection in Connection}

_build = tuple.__new__  # A named tuple's own constructor is Python code.


def flatten(item: Any) -> Any:
    """Anything but a frame, outgoing messages or a snapshot is returned as it is."""
    kind = type(item)
    if kind is Frame:
        at, talking, target, loudness, *rest = item
        return _FRAME, at, talking, (str(target.kind), target.channel, target.players, str(loudness)), rest
    if kind is Outgoing:
        return _OUTGOING, tuple(item)
    if kind is Snapshot:
        status, speakers, *rest = item
        flat_speakers = [[*speaker[:_PATH], str(speaker.path), *speaker[_PATH + 1 :]] for speaker in speakers]
        return _SNAPSHOT, str(status.connection), status[1:], flat_speakers, rest
    return item


def restore(item: Any) -> Any:
    if type(item) is not tuple:
        return item
    if item[0] == _OUTGOING:
        return _build(Outgoing, item[1])
    if item[0] == _FRAME:
        _, at, talking, aim, rest = item
        return _build(Frame, (at, talking, *_aim(*aim), *rest))
    _, connection, status, flat_speakers, rest = item
    for fields in flat_speakers:
        fields[_PATH] = _PATHS[fields[_PATH]]
    speakers = tuple(map(_build, repeat(Speaker), flat_speakers))
    return _build(Snapshot, (_build(Status, (_CONNECTIONS[connection], *status)), speakers, *rest))


@lru_cache(maxsize=16)
def _aim(kind: str, channel: str, players: frozenset[PlayerId], loudness: str) -> tuple[Target, Range]:
    return Target(TargetKind(kind), channel, players), Range(loudness)
