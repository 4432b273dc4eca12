"""OpenAL Soft from its wheel, bound by PyOpenAL. Nothing is loaded before the first call of `load`."""

import ctypes
import ctypes.util
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import POINTER, c_char_p, c_float, c_int, c_uint, c_uint8, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from engine_voip.base.errors import MissingLibraryError
from engine_voip.codec.native import find_library

# Names from alext.h and efx.h that PyOpenAL lacks.
ALC_CONNECTED = 0x313
ALC_ALL_DEVICES_SPECIFIER = 0x1013
ALC_FLOAT_SOFT = 0x1406
ALC_STEREO_SOFT = 0x1501
ALC_FORMAT_CHANNELS_SOFT = 0x1990
ALC_FORMAT_TYPE_SOFT = 0x1991
ALC_OUTPUT_LIMITER_SOFT = 0x199A
ALC_OUTPUT_MODE_SOFT = 0x19AC
ALC_STEREO_BASIC_SOFT = 0x19AE
ALC_STEREO_HRTF_SOFT = 0x19B2
AL_FORMAT_MONO_FLOAT32 = 0x10010
AL_FORMAT_STEREO_FLOAT32 = 0x10011
AL_SOURCE_RADIUS = 0x1031
AL_DIRECT_CHANNELS_SOFT = 0x1033
AL_REMIX_UNMATCHED_SOFT = 0x0002
AL_AUXILIARY_SEND_FILTER = 0x20006
AL_FILTER_TYPE = 0x8001
AL_FILTER_LOWPASS = 0x0001
AL_LOWPASS_GAIN = 0x0001
AL_EFFECT_TYPE = 0x8001
AL_EFFECT_REVERB = 0x0001
AL_EFFECTSLOT_EFFECT = 0x0001
AL_REVERB_GAIN = 0x0003
AL_REVERB_GAINHF = 0x0004
AL_REVERB_DECAY_TIME = 0x0005
AL_REVERB_REFLECTIONS_GAIN = 0x0007
AL_REVERB_REFLECTIONS_DELAY = 0x0008
AL_REVERB_LATE_REVERB_GAIN = 0x0009
AL_REVERB_LATE_REVERB_DELAY = 0x000A

BufferCallback = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_int)

PERIODS = 3

# OpenAL takes these from a file alone. Its own periods add about 45 ms. A stream that may move would, when its
# microphone is unplugged, go on with another one that the player never chose.
_CONFIG = f"""
[general]
period_size = 240
periods = {PERIODS}
[pulse]
allow-moves = false
"""

_EXTENSIONS: dict[str, tuple[Any, ...]] = {
    "alcLoopbackOpenDeviceSOFT": (c_void_p, c_char_p),
    "alcRenderSamplesSOFT": (None, c_void_p, c_void_p, c_int),
    "alcSetThreadContext": (c_uint8, c_void_p),
    "alBufferCallbackSOFT": (None, c_uint, c_int, c_int, BufferCallback, c_void_p),
    "alBufferDataStatic": (None, c_uint, c_int, c_void_p, c_int, c_int),
    "alGenFilters": (None, c_int, POINTER(c_uint)),
    "alFilteri": (None, c_uint, c_int, c_int),
    "alFilterf": (None, c_uint, c_int, c_float),
    "alGenEffects": (None, c_int, POINTER(c_uint)),
    "alEffecti": (None, c_uint, c_int, c_int),
    "alEffectf": (None, c_uint, c_int, c_float),
    "alGenAuxiliaryEffectSlots": (None, c_int, POINTER(c_uint)),
    "alAuxiliaryEffectSloti": (None, c_uint, c_int, c_int),
}

_IGNORE = ctypes.CFUNCTYPE(None)(lambda: None)
_loading = threading.Lock()


class OpenAL:
    """Every function and constant of PyOpenAL's `al` and `alc` modules, and the extensions above, as attributes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        al, alc = _import_pyopenal(path)
        for name, value in (vars(al) | vars(alc)).items():
            if name.startswith(("al", "AL")):
                setattr(self, name, value)
            # PyOpenAL's own check doubles the cost of a call, and blames it for the errors of other threads.
            if hasattr(value, "errcheck"):
                del value.errcheck
        # A list of devices has zero bytes inside it, where ctypes would cut a string.
        self.alcGetString.restype = c_void_p
        with tempfile.TemporaryDirectory() as folder:
            config = Path(folder, "alsoft.conf")
            config.write_text(_CONFIG)
            with environment_default("ALSOFT_CONF", str(config)), environment_default("ALSOFT_LOGLEVEL", "0"):
                for name, signature in _EXTENSIONS.items():
                    address = self.alcGetProcAddress(None, name.encode())
                    if not address:
                        raise OSError(f"it lacks {name}")
                    setattr(self, name, ctypes.CFUNCTYPE(*signature)(address))
                # The first device to open makes OpenAL read its settings.
                self.alcCloseDevice(self.alcLoopbackOpenDeviceSOFT(None))
        _quieten_alsa()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"OpenAL has no {name}")

    def create_context(self, device: int, attributes: dict[int, int]) -> int | None:
        flat = [number for pair in attributes.items() for number in pair]
        context: int | None = self.alcCreateContext(device, (c_int * (len(flat) + 1))(*flat))
        return context

    @contextmanager
    def using(self, context: int) -> Iterator[None]:
        """Direct this thread's `al` calls to `context`. A process may hold many mixers and a device besides."""
        self.alcSetThreadContext(context)
        try:
            yield
            if error := self.alGetError():
                raise RuntimeError(f"OpenAL refused a call with error {error:#x}")
        finally:
            self.alcSetThreadContext(None)

    def generate(self, function: Any) -> int:
        """Make one object with an `alGen...` function."""
        name = c_uint()
        function(1, name)
        return name.value

    def integer(self, device: int, parameter: int) -> int:
        value = c_int()
        self.alcGetIntegerv(device, parameter, 1, value)
        return value.value

    def strings(self, parameter: int) -> list[bytes]:
        """A list of device names. Asking makes OpenAL look for devices again."""
        names = []
        address = self.alcGetString(None, parameter)
        while address and (name := ctypes.string_at(address)):
            names.append(name)
            address += len(name) + 1
        return names


def load() -> OpenAL:
    """The process's one OpenAL. Raises `MissingLibraryError`."""
    with _loading:
        return _load()


@cache
def _load() -> OpenAL:
    package = "pyalsoft" if sys.version_info >= (3, 12) else "cyal"
    path = find_library(package, "libopenal*", "soft_oal*", "OpenAL32*")
    try:
        ctypes.CDLL(str(path))  # PyOpenAL would hide the reason for a failure.
        return OpenAL(path)
    except (OSError, ImportError) as error:
        raise MissingLibraryError(
            f"cannot load OpenAL from {path}: {error}. If that names a system library, install it "
            "(libatomic.so.1 is in libatomic1); otherwise reinstall engine_voip with pip"
        ) from error


def _quieten_alsa() -> None:
    """With no sound card, ALSA prints eight lines at every attempt to open one. `DeviceError` says it once."""
    if sys.platform == "linux":
        with suppress(OSError):  # OpenAL found a sound server, and never loaded ALSA.
            ctypes.CDLL("libasound.so.2", os.RTLD_NOLOAD).snd_lib_error_set_handler(_IGNORE)


def _import_pyopenal(path: Path) -> tuple[Any, Any]:
    """PyOpenAL searches the system for its library as it is imported, and spoils PATH on the way."""
    search, search_path = ctypes.util.find_library, os.environ.setdefault("PATH", "")
    ctypes.util.find_library = lambda name: str(path) if name == "soft_oal" else search(name)
    try:
        from openal import al, alc
    finally:
        ctypes.util.find_library = search
        os.environ["PATH"] = search_path
    return al, alc


@contextmanager
def environment_default(name: str, value: str) -> Iterator[None]:
    """Set a variable for a while, unless the user has set it."""
    if name in os.environ:
        yield
        return
    os.environ[name] = value
    try:
        yield
    finally:
        os.environ.pop(name, None)
