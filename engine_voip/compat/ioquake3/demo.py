"""Demo files. There is no header: only records of a sequence number, a length and a server message."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

from engine_voip.compat.ioquake3.messages import MAX_MESSAGE

HEADER = struct.Struct("<ii")
_END = HEADER.pack(-1, -1)


class BrokenDemo(Exception):
    """The records stop before the end mark. The message says how, and all before that point is good."""


def read_records(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Each sequence number and message. The recorder's own voice repeats a number, so repeats are not duplicates."""
    while (header := file.read(HEADER.size)) != _END:
        if len(header) < HEADER.size:
            raise BrokenDemo("cut short")
        sequence, length = HEADER.unpack(header)
        if not 0 < length <= MAX_MESSAGE:
            raise BrokenDemo("damaged")
        message = file.read(length)
        if len(message) < length:
            raise BrokenDemo("cut short")
        yield sequence, message
