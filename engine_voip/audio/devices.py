"""Where sound comes from and goes to: OpenAL's devices, or files that stand in for them.

Importing this loads no sound library, and neither do the files.
"""

import atexit
import ctypes
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from engine_voip.audio import BLOCK, BLOCK_S, RATE, Block, openal
from engine_voip.audio.files import WavWriter, read_sound, to_mono_48k
from engine_voip.base.errors import VoipError
from engine_voip.base.players import fold
from engine_voip.base.storage import StrPath

DEFAULT = "default"
MAX_BACKLOG_BLOCKS = 100
"""After a stall, a microphone gives no more than this of what it heard meanwhile."""
DEAD_AFTER_S = 3.0
"""Some systems never report an unplugged device: it only stops. A Bluetooth headset may pause for less than this."""

Render = Callable[[], Block]

_NAME_PREFIX = "OpenAL Soft on "
_FRAME_BYTES = 8
_SUSPECT_AFTER_S = 0.05


class DeviceError(VoipError):
    """A device, or the file in its place, is missing or has gone. The message says what to do."""


class Devices(NamedTuple):
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def list_devices() -> Devices:
    """The names of the devices that are plugged in now. None is opened."""
    al = openal.load()
    return Devices(tuple(_present(al.ALC_CAPTURE_DEVICE_SPECIFIER)), tuple(_present(openal.ALC_ALL_DEVICES_SPECIFIER)))


def _present(kind: int) -> dict[str, bytes]:
    """OpenAL's names by the names that people see. The system's default comes first."""
    return {name.decode(errors="replace").removeprefix(_NAME_PREFIX): name for name in openal.load().strings(kind)}


def _choose(typed: str, kind: int, what: str) -> tuple[str, bytes | None]:
    """The device whose name is `typed` or, failing that, holds it in any case."""
    present = _present(kind)
    if not present:
        raise DeviceError(f"found no {what}: plug in or switch on the device, and check the system's sound settings")
    wanted = fold(typed.strip())
    if wanted in (DEFAULT, ""):
        return next(iter(present)), None
    found = [name for name in present if fold(name) == wanted] or [n for n in present if wanted in fold(n)]
    if len(found) > 1:
        raise DeviceError(f"several devices fit {typed!r}: choose one of {', '.join(map(repr, found))}")
    if not found:
        raise DeviceError(
            f"found no {what} called {typed!r}: plug it in, or choose one of {', '.join(map(repr, present))}"
        )
    return found[0], present[found[0]]


def _has_gone(device: int, quiet_s: float) -> bool:
    if quiet_s < _SUSPECT_AFTER_S:
        return False
    return quiet_s > DEAD_AFTER_S or not openal.load().integer(device, openal.ALC_CONNECTED)


class Microphone:
    """An open capture device. It records until it is closed."""

    def __init__(self, name: str = DEFAULT) -> None:
        self._al = al = openal.load()
        self.name, specifier = _choose(name, al.ALC_CAPTURE_DEVICE_SPECIFIER, "microphone")
        # PulseAudio would otherwise deliver 50 ms at a time.
        with openal.environment_default("PULSE_LATENCY_MSEC", "5"):
            self._device = al.alcCaptureOpenDevice(
                specifier, RATE, openal.AL_FORMAT_MONO_FLOAT32, MAX_BACKLOG_BLOCKS * BLOCK
            )
        if not self._device:
            raise DeviceError(
                f"cannot open the microphone {self.name!r}: check that it is plugged in, that no other program holds "
                "it, and that the system lets this program use it"
            )
        al.alcCaptureStart(self._device)
        self._heard_at: float | None = None

    def read(self, now: float) -> list[Block]:
        """The whole blocks that have arrived since the last call."""
        al = self._al
        count = al.integer(self._device, al.ALC_CAPTURE_SAMPLES) // BLOCK
        if count or self._heard_at is None:
            self._heard_at = now
        if not count:
            if _has_gone(self._device, now - self._heard_at):
                raise DeviceError(f"the microphone {self.name!r} has gone: plug it in again, or choose another")
            return []
        samples = (ctypes.c_float * (count * BLOCK))()
        al.alcCaptureSamples(self._device, samples, count * BLOCK)
        return list(np.frombuffer(memoryview(samples), np.float32).reshape(count, BLOCK)[-MAX_BACKLOG_BLOCKS:])

    def close(self) -> None:
        if self._device:
            self._al.alcCaptureCloseDevice(self._device)
            self._device = None


class Speakers:
    """An open output device. OpenAL's own thread calls `render` at the last moment, so no queue adds delay."""

    def __init__(self, name: str, render: Render) -> None:
        self._al = al = openal.load()
        self.name, specifier = _choose(name, openal.ALC_ALL_DEVICES_SPECIFIER, "speakers")
        self.underruns = 0
        self._render = render
        self._device = al.alcOpenDevice(specifier)
        attributes = {al.ALC_FREQUENCY: RATE, openal.ALC_OUTPUT_LIMITER_SOFT: 0}
        context = self._device and al.create_context(self._device, attributes)
        if not context:
            if self._device:
                al.alcCloseDevice(self._device)
            raise DeviceError(
                f"cannot open the speakers {self.name!r}: check that they are plugged in, and that no other program "
                "holds them"
            )
        self._context: int = context
        self._depth_s = openal.PERIODS / al.integer(self._device, al.ALC_REFRESH)
        self._dry_at: float | None = None
        self._asked = True
        self._asked_at = 0.0
        self._rest = b""
        self._failure: Exception | None = None
        self._filling = threading.Lock()
        self._open = False
        self._callback = openal.BufferCallback(self._fill)
        with al.using(context):
            buffer, source = al.generate(al.alGenBuffers), al.generate(al.alGenSources)
            al.alBufferCallbackSOFT(buffer, openal.AL_FORMAT_STEREO_FLOAT32, RATE, self._callback, None)
            al.alSourcei(source, al.AL_BUFFER, buffer)
            # The mix is finished: OpenAL must not place it a second time.
            al.alSourcei(source, openal.AL_DIRECT_CHANNELS_SOFT, openal.AL_REMIX_UNMATCHED_SOFT)
            al.alSourcePlay(source)
        self._source, self._resting = source, False
        # Only now, since the calls above wait for OpenAL's thread, and `render` may wait for our caller.
        self._open = True
        atexit.register(self._destroy)

    def _fill(self, _user: int | None, address: int, size: int) -> int:
        with self._filling:
            if not self._open or self._failure:
                ctypes.memset(address, 0, size)
                return size
            data = self._rest
            try:
                while len(data) < size:
                    data += self._render().tobytes()
            except Exception as error:  # It cannot pass through OpenAL, so `poll` raises it.
                self._failure, data = error, bytes(size)
            ctypes.memmove(address, data, size)
            self._rest = data[size:]
            self._count_underrun(size / _FRAME_BYTES / RATE)
        return size

    def _count_underrun(self, written_s: float) -> None:
        """OpenAL reports none, so follow when the device's buffer would run dry. The 1% allows for its own clock."""
        now = time.perf_counter()
        if self._dry_at is None or now > self._dry_at:
            self.underruns += self._dry_at is not None
            self._dry_at = now + self._depth_s
        self._dry_at = min(self._dry_at + 1.01 * written_s, now + self._depth_s)
        self._asked = True

    def rest(self, resting: bool) -> None:
        """Play silence without calling `render`, or go back to it. The caller must hold no lock that `render` takes."""
        if resting != self._resting:
            self._resting, self._asked, self._dry_at = resting, True, None
            with self._al.using(self._context):
                (self._al.alSourcePause if resting else self._al.alSourcePlay)(self._source)

    def poll(self, now: float) -> None:
        """Raise `DeviceError` if the device has gone, or whatever `render` raised."""
        if self._failure:
            raise self._failure
        if self._asked:
            self._asked, self._asked_at = False, now
        elif _has_gone(self._device, _SUSPECT_AFTER_S if self._resting else now - self._asked_at):
            raise DeviceError(f"the speakers {self.name!r} have gone: plug them in again, or choose others")

    def close(self) -> None:
        """Returns at once, so the caller may hold a lock that `render` is waiting for."""
        if self._open:
            self._open = False
            threading.Thread(target=self._destroy, name="close speakers").start()

    def _destroy(self) -> None:
        self._open = False
        atexit.unregister(self._destroy)
        # Closing holds a lock of OpenAL's that a mixer needs too, so let the last `render` finish first.
        with self._filling:
            device, self._device = self._device, None
        if device:
            self._al.alcDestroyContext(self._context)
            self._al.alcCloseDevice(device)


class _Pace:
    """Counts the blocks that fall due on the caller's clock."""

    def __init__(self, now: float) -> None:
        self._start = now
        self.done = 0

    def take(self, now: float) -> int:
        # The margin keeps a clock that adds up 0.01s from falling a block short.
        due = max(0, int((now - self._start) / BLOCK_S + 1e-3) - self.done)
        self.done += due
        return due


class FileMicrophone:
    """Plays a sound file in real time from `now`, over and over."""

    def __init__(self, path: StrPath, now: float) -> None:
        self.name = str(path)
        try:
            samples = to_mono_48k(*read_sound(path))
        except VoipError as error:
            raise DeviceError(str(error)) from error
        self._length = max(len(samples), 1)
        self._samples = np.resize(samples, self._length + BLOCK)
        self._pace = _Pace(now)

    def read(self, now: float) -> list[Block]:
        count = min(self._pace.take(now), MAX_BACKLOG_BLOCKS)
        starts = (index * BLOCK % self._length for index in range(self._pace.done - count, self._pace.done))
        return [self._samples[start : start + BLOCK].copy() for start in starts]

    def close(self) -> None:
        """The file was closed as soon as it had been read."""


class NoSpeakers:
    """Renders in real time and plays nothing, so that playout, meters and events still run."""

    name = "none"
    underruns = 0

    def __init__(self, render: Render, now: float) -> None:
        self._render = render
        self._pace = _Pace(now)

    def poll(self, now: float) -> None:
        for _ in range(self._pace.take(now)):
            self._play(self._render())

    def _play(self, block: Block) -> None:
        """Nobody is listening."""

    def close(self) -> None:
        """Nothing is open."""


class FileSpeakers(NoSpeakers):
    """Writes a stereo WAV in real time, silence included.

    If the disk fills, `poll` raises `StorageError` once and then goes on without the file. Opening it again would erase
    what it holds.
    """

    def __init__(self, path: StrPath, render: Render, now: float) -> None:
        super().__init__(render, now)
        self.name = str(path)
        try:
            self._writer: WavWriter | None = WavWriter(path, channels=2)
        except VoipError as error:
            raise DeviceError(str(error)) from error

    def _play(self, block: Block) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.write(block)
            self._writer = writer

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None
