"""Mumble Link: the block of shared memory in which a game shows its player's pose to a voice client.

Link's axes are left-handed: X right, Y up, Z forward, in metres. `swap_axes` converts to and from ours.
"""

import math
import mmap
import os
import struct
import sys
from typing import NamedTuple

from engine_voip.base.errors import VoipError
from engine_voip.base.players import Vector

VERSIONS = (1, 2)
REOPEN_S = 1.0
_NAME_CHARS = 256
_DESCRIPTION_CHARS = 2048
_CONTEXT_BYTES = 256
_READ_TRIES = 4
_ORIGIN = (0.0, 0.0, 0.0)


class LinkError(VoipError):
    """The block cannot be opened."""


class View(NamedTuple):
    """A position and two unit vectors, in Link's axes. A position of exactly 0, 0, 0 means unknown."""

    position: Vector = _ORIGIN
    front: Vector = _ORIGIN
    top: Vector = _ORIGIN

    @classmethod
    def facing(cls, position: Vector, yaw: float) -> "View":
        """The level view of someone at `position` who faces `yaw`, both in our axes."""
        front = (math.cos(math.radians(yaw)), math.sin(math.radians(yaw)), 0.0)
        return cls(swap_axes(position), swap_axes(front), (0.0, 1.0, 0.0))


class Frame(NamedTuple):
    """What the block holds. Nothing in it is checked: a game may write any float, NaN included."""

    version: int = 0
    """A game is linked while this is in `VERSIONS` and `tick` keeps changing."""
    tick: int = 0
    avatar: View = View()
    """Where the player's voice comes from."""
    camera: View = View()
    """Where the player listens from."""
    name: str = ""
    identity: str = ""
    context: bytes = b""
    """Equal for players who share a world."""
    description: str = ""


def swap_axes(vector: Vector) -> Vector:
    """Convert between right-handed z up and Link's left-handed Y up. It is its own inverse."""
    x, y, z = vector
    return x, z, y


class Layout:
    """The block's bytes, which depend on the size of C's `wchar_t`: 2 on Windows and 4 elsewhere."""

    def __init__(self, wide_bytes: int) -> None:
        self._wide_bytes = wide_bytes
        self._encoding = f"utf-{8 * wide_bytes}-{sys.byteorder[0]}e"
        name, description = _NAME_CHARS * wide_bytes, _DESCRIPTION_CHARS * wide_bytes
        self._struct = struct.Struct(f"=II9f{name}s9f{name}sI{_CONTEXT_BYTES}s{description}s")
        self.size = self._struct.size

    def pack(self, frame: Frame) -> bytes:
        """The block for `frame`. Text that is too long is cut."""
        context = frame.context[: _CONTEXT_BYTES - 1]
        return self._struct.pack(
            frame.version,
            frame.tick & 0xFFFFFFFF,
            *(number for vector in frame.avatar for number in vector),
            self._encode(frame.name, _NAME_CHARS),
            *(number for vector in frame.camera for number in vector),
            self._encode(frame.identity, _NAME_CHARS),
            len(context),
            context,
            self._encode(frame.description, _DESCRIPTION_CHARS),
        )

    def unpack(self, block: bytes) -> Frame:
        """Read `block` as Mumble does: under version 1 the camera is the avatar, with no identity or context."""
        fields = self._struct.unpack(block)
        version, tick, avatar, name = fields[0], fields[1], _view(fields[2:11]), self._decode(fields[11])
        identity, context_bytes, context, description = fields[21:]
        if version == 1:
            return Frame(version, tick, avatar, avatar, name, description=self._decode(description))
        context = context[: min(context_bytes, _CONTEXT_BYTES - 1)].partition(b"\0")[0]
        camera = _view(fields[12:21])
        return Frame(version, tick, avatar, camera, name, self._decode(identity), context, self._decode(description))

    def _encode(self, text: str, chars: int) -> bytes:
        cut = text.encode(self._encoding, "replace")[: (chars - 1) * self._wide_bytes]
        return cut.decode(self._encoding, "ignore").encode(self._encoding)  # The cut may have split a surrogate pair.

    def _decode(self, data: bytes) -> str:
        # What follows the terminator is often left over from longer text, and need not be valid.
        text = data[: -self._wide_bytes].decode(self._encoding, "replace").partition("\0")[0]
        return "" if "\ufffd" in text else text


def _view(numbers: tuple[float, ...]) -> View:
    x, y, z, front_x, front_y, front_z, top_x, top_y, top_z = numbers
    return View((x, y, z), (front_x, front_y, front_z), (top_x, top_y, top_z))


if sys.platform == "win32":
    LAYOUT = Layout(2)

    def default_name() -> str:
        """The name that Mumble and games use."""
        return "MumbleLink"

    def _map(name: str, create: bool) -> mmap.mmap:
        # This opens or creates, whatever `create` says. Windows drops the block with its last user.
        return mmap.mmap(-1, LAYOUT.size, tagname=name)

else:
    # multiprocessing.shared_memory wraps this call, but before Python 3.13 it removes the block at exit.
    from _posixshmem import shm_open  # type: ignore[import-not-found]

    LAYOUT = Layout(4)

    def default_name() -> str:
        """The name that Mumble and games use."""
        return f"/MumbleLink.{os.getuid()}"

    def _map(name: str, create: bool) -> mmap.mmap:
        descriptor = shm_open(name, os.O_RDWR | (os.O_CREAT if create else 0), 0o600)
        try:
            found = os.fstat(descriptor)
            if found.st_uid != os.getuid():
                raise OSError(0, "it belongs to another user")
            if found.st_size < LAYOUT.size:
                os.ftruncate(descriptor, LAYOUT.size)
            return mmap.mmap(descriptor, LAYOUT.size)
        finally:
            os.close(descriptor)


class _Block:
    """The mapping, opened again each `REOPEN_S`: Mumble removes the name when it exits, and makes a new block."""

    def __init__(self, name: str | None, create: bool) -> None:
        self._name = name or default_name()
        self._create = create
        self._memory: mmap.mmap | None = None
        self._reopen_at = -math.inf

    def memory(self, now: float) -> mmap.mmap | None:
        if now >= self._reopen_at:
            self.close()
            self._reopen_at = now + REOPEN_S
            try:
                self._memory = _map(self._name, self._create)
            except OSError as error:
                if self._create or not isinstance(error, FileNotFoundError):
                    raise LinkError(f"cannot open Mumble Link's memory {self._name}: {error.strerror}") from error
        return self._memory

    def close(self) -> None:
        if self._memory is not None:
            self._memory.close()
            self._memory = None


class LinkReader:
    """The voice client's end. It makes the block, so start it before a game that looks only once.

    It never clears or removes the block, so a running game stays linked when the reader restarts.
    """

    def __init__(self, now: float, name: str | None = None) -> None:
        self._block = _Block(name, create=True)
        self._block.memory(now)

    def read(self, now: float) -> Frame:
        """What the block holds now. Raises `LinkError`, at most once each `REOPEN_S`, if it cannot be opened."""
        memory = self._block.memory(now)
        if memory is None:
            return Frame()
        # There is no lock, so a copy may mix two frames. Two equal copies in a row make that unlikely.
        block = memory[:]
        for _ in range(_READ_TRIES):
            earlier, block = block, memory[:]
            if block == earlier:
                break
        return LAYOUT.unpack(block)

    def close(self) -> None:
        """Let go of the block."""
        self._block.close()


class LinkWriter:
    """The game's end. The voice client may start, stop and start again at any time."""

    def __init__(self, game: str, description: str = "", name: str | None = None) -> None:
        self._block = _Block(name, create=False)
        self._frame = Frame(version=2, name=game, description=description)
        self._written: mmap.mmap | None = None

    def write(self, position: Vector, yaw: float, now: float, *, context: str = "", identity: str = "") -> None:
        """Show a pose, in our axes. Call it each frame. Raises `LinkError` as `LinkReader.read` does."""
        self._written = None
        memory = self._block.memory(now)
        if memory is not None:
            view = View.facing(position, yaw)
            self._frame = self._frame._replace(
                tick=self._frame.tick + 1, avatar=view, camera=view, identity=identity, context=context.encode()
            )
            memory[:] = LAYOUT.pack(self._frame)
            self._written = memory

    def close(self) -> None:
        """Clear the block, so that the reader need not wait for the tick to stand still."""
        if self._written is not None:
            self._written[:] = LAYOUT.pack(Frame())
            self._written = None
        self._block.close()
