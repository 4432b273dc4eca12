"""Sound files, and raw samples in the formats that games hold."""

import struct
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from engine_voip.audio import RATE, Block
from engine_voip.audio.resample import resample
from engine_voip.base.errors import InputError, MissingLibraryError, StorageError
from engine_voip.base.storage import StrPath

MIN_RATE = 1_000
MAX_RATE = 768_000
MAX_CHANNELS = 32
MAX_FILE_SAMPLES = 3600 * RATE * 2
MAX_WAV_BYTES = 2**32 - 64  # The header counts in 32 bits: six hours of stereo.
MAX_AMPLITUDE = 16.0  # Float files may pass full scale a little. Far beyond it, they are integers in disguise.

_WAV_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")

Pcm = bytes | bytearray | memoryview | NDArray[Any]


def read_sound(path: StrPath) -> tuple[Block, int]:
    """Samples and rate of a WAV, FLAC or Ogg file. Mono is shaped (frames,), anything else (frames, channels)."""
    try:
        import soundfile
    except (ImportError, OSError) as error:
        raise MissingLibraryError(
            f"cannot load libsndfile to read {path}: {error}. Reinstall engine_voip with pip"
        ) from error

    try:
        with Path(path).open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            if sound.frames * sound.channels > MAX_FILE_SAMPLES:
                raise InputError("it is longer than an hour of 48 kHz stereo")
            samples, rate = sound.read(sound.frames, dtype="float32"), sound.samplerate
        if not len(samples):
            raise InputError("it holds no samples")
        return check_samples(samples, rate), rate
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path} is not a readable WAV, FLAC or Ogg file: {error.error_string}") from error
    except ValueError as error:
        raise InputError(f"cannot use {path}: {error}") from error


def check_samples(samples: Any, rate: int) -> Block:
    """Return `samples` as float32 from -1 to 1. Arrays of uint8, int8, int16 and int32 are scaled from their range."""
    if not isinstance(rate, int | np.integer) or not MIN_RATE <= rate <= MAX_RATE:
        raise InputError(f"a sample rate is a whole number from {MIN_RATE} to {MAX_RATE}, not {rate!r}")
    array = np.asarray(samples)
    if array.ndim not in (1, 2) or (array.ndim == 2 and not 1 <= array.shape[1] <= MAX_CHANNELS):
        raise InputError(f"samples are shaped (frames,) or (frames, 1 to {MAX_CHANNELS} channels), not {array.shape}")
    if array.dtype == np.uint8:
        return np.asarray(array / 128 - 1, np.float32)
    if array.dtype.kind == "i" and array.itemsize <= 4:
        return np.asarray(array / 2 ** (8 * array.itemsize - 1), np.float32)
    if array.dtype.kind != "f":
        raise InputError(f"samples are floats or 8, 16 or 32-bit integers, not {array.dtype}")
    if array.size and not -MAX_AMPLITUDE <= array.min() <= array.max() <= MAX_AMPLITUDE:
        raise InputError(f"float samples run from -1 to 1, and these run from {array.min():g} to {array.max():g}")
    return np.ascontiguousarray(array, np.float32)


def decode_pcm(data: Pcm, rate: int, width: int, channels: int, frames: int | None = None) -> Block:
    """The first `frames` of interleaved samples, or all of them, shaped (frames, channels).

    Bytes are laid out as in a WAV: little-endian integers of `width` bytes, unsigned only at width 1. A float array is
    taken as it is.
    """
    if not isinstance(width, int) or not 1 <= width <= 4:
        raise InputError(f"a sample is 1, 2, 3 or 4 bytes wide, not {width!r}")
    if not isinstance(channels, int) or not 1 <= channels <= MAX_CHANNELS:
        raise InputError(f"sound has 1 to {MAX_CHANNELS} channels, not {channels!r}")
    if isinstance(data, np.ndarray):
        if data.dtype.kind != "f" and data.itemsize != width:
            raise InputError(f"an array of {data.dtype} does not hold samples {width} bytes wide")
        values = data.ravel()
    else:
        raw = np.frombuffer(data, np.uint8)
        if len(raw) % width:
            raise InputError(f"{len(raw)} bytes are not a whole number of {width}-byte samples")
        if width == 3:
            raw = np.pad(raw.reshape(-1, 3), ((0, 0), (1, 0))).ravel()
        values = raw.view({1: "u1", 2: "<i2", 3: "<i4", 4: "<i4"}[width])
    if frames is None:
        frames = -(-len(values) // channels)
    if not 0 <= frames * channels <= len(values):
        raise InputError(f"the data holds {len(values)} samples, not {frames} frames of {channels} channels")
    return check_samples(values[: frames * channels].reshape(frames, channels), rate)


def to_mono(samples: Block) -> Block:
    return samples.mean(axis=1, dtype=np.float32) if samples.ndim == 2 else samples


def to_stereo(samples: Block) -> Block:
    """Mono goes to both sides. Channels past the front pair are shared between them."""
    if samples.ndim == 1 or samples.shape[1] == 1:
        return np.repeat(samples.reshape(-1, 1), 2, axis=1)
    if samples.shape[1] == 2:
        return samples
    stereo: Block = samples[:, :2] + 0.5 * samples[:, 2:].sum(axis=1, keepdims=True)
    return stereo


def to_mono_48k(samples: Any, rate: int) -> Block:
    """Any recording, in the form that a microphone gives."""
    return resample(to_mono(check_samples(samples, rate)), rate, RATE)


class WavWriter:
    """Writes 16-bit sound. Unlike libsndfile's, its file is valid after every write, even if the process is killed."""

    def __init__(self, path: StrPath, channels: int = 1, rate: int = RATE) -> None:
        self.path = Path(path)
        self.frames = 0
        self._frame_bytes = 2 * channels
        self._format = (b"WAVEfmt ", 16, 1, channels, rate, rate * self._frame_bytes, self._frame_bytes, 16)
        try:
            self._file = self.path.open("wb")
        except OSError as error:
            raise StorageError(f"cannot write {path}: {error.strerror}") from error
        self.skip(0)

    def write(self, samples: Block) -> None:
        """Append float samples. After a `StorageError` the writer is closed, and the file keeps what it had."""
        self._append(len(samples), np.rint(samples * 32768).clip(-32768, 32767).astype("<i2").tobytes())

    def skip(self, frames: int) -> None:
        """Append silence, at no cost for its length."""
        self._append(frames, b"")

    def _append(self, frames: int, data: bytes) -> None:
        size = (self.frames + frames) * self._frame_bytes
        if size > MAX_WAV_BYTES:
            self.close()
            raise StorageError(f"{self.path} has reached 4 GB, the most that a WAV can hold")
        try:
            if data:
                self._file.seek(_WAV_HEADER.size + size - len(data))
                self._file.write(data)
            elif frames:
                self._file.truncate(_WAV_HEADER.size + size)
            self._file.seek(0)
            self._file.write(_WAV_HEADER.pack(b"RIFF", _WAV_HEADER.size - 8 + size, *self._format, b"data", size))
            self._file.flush()
        except OSError as error:
            self.close()
            raise StorageError(f"cannot write {self.path}: {error.strerror or error}") from error
        self.frames += frames

    def close(self) -> None:
        with suppress(OSError):  # Everything is flushed already, or a write has failed and said so.
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
