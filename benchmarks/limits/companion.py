"""The companion's position sources."""

import socket
from contextlib import closing

from benchmarks.limits.trial import scratch, trial
from engine_voip.companion import position_file, sources
from engine_voip.companion.pose import Axes
from tests.support.process import wait_until

_AXES = Axes.parse("x,y,z")


@trial(position_file, "MAX_FILE_BYTES", 50)
def _file(size):
    with scratch() as folder:
        (folder / "position.txt").write_bytes(b"1 2 3\n".rjust(size))
        return position_file.FileSource(folder / "position.txt", _AXES).read(0.0).pose is not None


@trial(sources, "MAX_DATAGRAM_BYTES", 100)
def _datagram(size):
    with closing(sources.DatagramSource(0, _AXES)) as source, socket.socket(type=socket.SOCK_DGRAM) as game:
        silence = source.read(0.0)
        game.sendto(b'{"x": 1, "y": 2, "z": 3}'.ljust(size), ("127.0.0.1", source.port))
        wait_until(lambda: source.read(0.0) != silence)
        return source.read(0.0).pose is not None
