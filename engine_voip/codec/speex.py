"""Speex narrowband: 8 kHz, 20 ms frames. Names and numbers are those of speex.h and speex_bits.h."""

import ctypes
import functools
import weakref
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_void_p

import numpy as np

from engine_voip.base.errors import BadPacket
from engine_voip.codec.framing import frame_ms
from engine_voip.codec.interface import Samples
from engine_voip.codec.native import load_codec
from engine_voip.codec.packet import Codec

RATE = 8000
FRAME_SAMPLES = 160
DEFAULT_QUALITY = 8
"""38 bytes a frame: 1.9 kB a second."""

_NARROWBAND = 0
_SET_QUALITY = 4
_SET_COMPLEXITY = 16
_GET_LOOKAHEAD = 39
_COMPLEXITY = 4
_FULL_SCALE = np.float32(32767)
_BUFFER_BYTES = 128


class _Bits(ctypes.Structure):
    """SpeexBits. Only the library reads the fields."""

    _fields_ = (("chars", c_void_p), ("counters", c_int * 7), ("reserved", c_void_p))


@functools.cache
def _library() -> ctypes.CDLL:
    control = (c_int, (c_void_p, c_int, c_void_p))
    code = (c_int, (c_void_p, c_void_p, c_void_p))
    return load_codec(
        "libspeex",
        {
            "speex_lib_get_mode": (c_void_p, (c_int,)),
            "speex_encoder_init": (c_void_p, (c_void_p,)),
            "speex_decoder_init": (c_void_p, (c_void_p,)),
            "speex_encoder_destroy": (None, (c_void_p,)),
            "speex_decoder_destroy": (None, (c_void_p,)),
            "speex_encoder_ctl": control,
            "speex_decoder_ctl": control,
            "speex_encode": code,
            "speex_decode": code,
            "speex_bits_init_buffer": (None, (c_void_p, c_void_p, c_int)),
            "speex_bits_reset": (None, (c_void_p,)),
            "speex_bits_read_from": (None, (c_void_p, c_char_p, c_int)),
            "speex_bits_write": (c_int, (c_void_p, c_void_p, c_int)),
        },
    )


class _Coder:
    """The library's state and the buffers that it works in."""

    rate = RATE

    def __init__(self) -> None:
        self._lib = _library()
        self._samples = np.zeros(FRAME_SAMPLES, np.float32)
        self._samples_at = self._samples.ctypes.data
        self._bits, self._bit_buffer = _Bits(), ctypes.create_string_buffer(_BUFFER_BYTES)
        self._bits_at = ctypes.addressof(self._bits)
        self._lib.speex_bits_init_buffer(self._bits_at, self._bit_buffer, _BUFFER_BYTES)
        self._free: Callable[[], object] = lambda: None

    def _renew(self, init: Callable[[int], int], destroy: Callable[[int], None]) -> None:
        # SPEEX_RESET_STATE leaves some filter memory, and with it a trace of the earlier sound.
        self._free()
        self._state = init(self._lib.speex_lib_get_mode(_NARROWBAND))
        self._free = free = weakref.finalize(self, destroy, self._state)
        free.atexit = False  # An audio thread may outlive the main one.


class SpeexEncoder(_Coder):
    """An `Encoder` at a constant rate. `quality` runs from 0 to 10."""

    frame_samples = FRAME_SAMPLES

    def __init__(self, quality: int = DEFAULT_QUALITY) -> None:
        super().__init__()
        self._quality = quality
        self._frame = ctypes.create_string_buffer(_BUFFER_BYTES)
        self.reset()
        # The decoder holds back as much again.
        self.lookahead_samples = 2 * self._control(_GET_LOOKAHEAD)

    def encode(self, samples: Samples) -> bytes:
        np.multiply(samples, _FULL_SCALE, out=self._samples)
        self._lib.speex_bits_reset(self._bits_at)
        self._lib.speex_encode(self._state, self._samples_at, self._bits_at)
        return ctypes.string_at(self._frame, self._lib.speex_bits_write(self._bits_at, self._frame, _BUFFER_BYTES))

    def reset(self) -> None:
        self._renew(self._lib.speex_encoder_init, self._lib.speex_encoder_destroy)
        self._control(_SET_QUALITY, self._quality)
        self._control(_SET_COMPLEXITY, _COMPLEXITY)

    def _control(self, request: int, value: int = 0) -> int:
        argument = c_int(value)
        self._lib.speex_encoder_ctl(self._state, request, ctypes.byref(argument))
        return argument.value


class SpeexDecoder(_Coder):
    """A `Decoder` for frames of any quality."""

    def __init__(self) -> None:
        super().__init__()
        self.reset()

    def decode(self, frame: bytes) -> Samples:
        frame_ms(Codec.SPEEX, frame)  # The library would complain on the terminal.
        self._lib.speex_bits_read_from(self._bits_at, frame, len(frame))
        if self._lib.speex_decode(self._state, self._bits_at, self._samples_at):
            raise BadPacket("undecodable frame")
        return np.divide(self._samples, _FULL_SCALE, out=self._samples)

    def conceal(self, ms: int, following: bytes | None = None) -> Samples:
        self._lib.speex_decode(self._state, None, self._samples_at)
        return np.divide(self._samples, _FULL_SCALE, out=self._samples)

    def reset(self) -> None:
        self._renew(self._lib.speex_decoder_init, self._lib.speex_decoder_destroy)
