"""Messages on a stream: a kind, a length and the bytes."""

import asyncio
import contextlib
import struct

TEXT, VOICE = 0, 1
HEADER = struct.Struct("!BH")
MAX_BACKLOG_BYTES = 1 << 16


def send(writer, kind, data):
    if writer.transport.get_write_buffer_size() > MAX_BACKLOG_BYTES:
        writer.transport.abort()  # The other side has stopped reading.
    elif not writer.is_closing():
        writer.write(HEADER.pack(kind, len(data)) + data)


async def messages(reader):
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            kind, size = HEADER.unpack(await reader.readexactly(HEADER.size))
            yield kind, await reader.readexactly(size)
