"""Objects between the game's process and its own audio process, over a socket that never blocks."""

import io
import pickle
import socket
from collections import deque
from typing import Any

from engine_voip.client.commands import SOUNDS
from engine_voip.client.flat import flatten, restore

_HEADER_BYTES = 5
_CHUNK = 1 << 16
_ITEMS, _PIECE, _LAST_PIECE = range(3)


class _Pickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        """An id or a room may be one of the game's own enums, whose class the audio process does not have."""
        if isinstance(item, int | str) and not type(item).__module__.startswith("engine_voip."):
            return (int, (int.__int__(item),)) if isinstance(item, int) else (str, (str.__str__(item),))
        return NotImplemented


def _pickle(item: Any) -> memoryview:
    file = io.BytesIO()
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(item)
    return file.getbuffer()


class Pipe:
    """Both ends are ours and no other program can reach the socket, so pickle is safe here.

    Sounds go in pieces, behind everything else: a mute or a voice packet must not wait for minutes of music.
    """

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(False)
        self.socket = end
        self.closed = False
        self.bytes_read = 0
        self._unsent = bytearray()
        self._unread = bytearray()
        self._sounds: deque[memoryview] = deque()
        self._pieces = bytearray()

    @property
    def backlog(self) -> int:
        return len(self._unsent) + sum(map(len, self._sounds))

    def send(self, items: list[Any]) -> None:
        """Queue `items`, and write as much as the socket takes."""
        urgent = []
        for item in items:
            if isinstance(item, SOUNDS) and item.samples is not None:
                self._sounds.append(_pickle(item))
            else:
                urgent.append(flatten(item))
        if urgent:
            self._queue(_ITEMS, _pickle(urgent))
        try:
            while self._unsent or self._queue_piece():
                del self._unsent[: self.socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # `receive` finds the end, after all that the other side still wrote.
            self._sounds.clear()

    def beat(self) -> None:
        """Have the next `send` write something, to show that this end is alive."""
        if not self.backlog:
            self._queue(_ITEMS, _pickle([]))

    def receive(self) -> list[Any]:
        unread = self._unread
        try:
            while chunk := self.socket.recv(_CHUNK):
                unread += chunk
                self.bytes_read += len(chunk)
                if len(chunk) < _CHUNK:
                    break
            else:
                self.closed = True
        except BlockingIOError:
            pass
        except OSError:
            self.closed = True
        items: list[Any] = []
        while len(unread) >= (end := _HEADER_BYTES + int.from_bytes(unread[1:_HEADER_BYTES])):
            kind, data = unread[0], unread[_HEADER_BYTES:end]
            del unread[:end]
            if kind == _ITEMS:
                items += map(restore, pickle.loads(data))
                continue
            self._pieces += data
            if kind == _LAST_PIECE:
                items.append(pickle.loads(self._pieces))
                self._pieces = bytearray()
        return items

    def _queue(self, kind: int, data: memoryview) -> None:
        self._unsent += bytes([kind]) + len(data).to_bytes(_HEADER_BYTES - 1)
        self._unsent += data

    def _queue_piece(self) -> bool:
        if not self._sounds:
            return False
        sound = self._sounds.popleft()
        if rest := sound[_CHUNK:]:
            self._sounds.appendleft(rest)
        self._queue(_PIECE if rest else _LAST_PIECE, sound[:_CHUNK])
        return True
