"""Objects between the game's process and its own audio process, over a socket that never blocks."""

import pickle
import socket
from typing import Any

from engine_voip.client.flat import flatten, restore

_LENGTH_BYTES = 4
_CHUNK = 1 << 16


class Pipe:
    """Both ends are ours and no other program can reach the socket, so pickle is safe here."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(False)
        self.socket = end
        self.closed = False
        self._unsent = bytearray()
        self._unread = bytearray()

    @property
    def backlog(self) -> int:
        return len(self._unsent)

    def send(self, items: list[Any]) -> None:
        """Queue `items`, and write as much as the socket takes."""
        if items:
            data = pickle.dumps(list(map(flatten, items)), pickle.HIGHEST_PROTOCOL)
            self._unsent += len(data).to_bytes(_LENGTH_BYTES)
            self._unsent += data
        try:
            while self._unsent:
                del self._unsent[: self.socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # `receive` finds the end, after all that the other side still wrote.

    def receive(self) -> list[Any]:
        unread = self._unread
        try:
            while chunk := self.socket.recv(_CHUNK):
                unread += chunk
                if len(chunk) < _CHUNK:
                    break
            else:
                self.closed = True
        except BlockingIOError:
            pass
        except OSError:
            self.closed = True
        items: list[Any] = []
        while len(unread) >= (end := _LENGTH_BYTES + int.from_bytes(unread[:_LENGTH_BYTES])):
            items += map(restore, pickle.loads(unread[_LENGTH_BYTES:end]))
            del unread[:end]
        return items
