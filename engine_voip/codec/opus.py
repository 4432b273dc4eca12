"""Opus, mono at 48 kHz. Names and numbers are those of opus.h and opus_defines.h."""

import ctypes
import functools
from ctypes import c_char_p, c_int, c_void_p

import numpy as np

from engine_voip.base.errors import BadPacket, InputError
from engine_voip.codec.framing import MAX_OPUS_FRAME_BYTES, MAX_OPUS_MS
from engine_voip.codec.interface import Samples
from engine_voip.codec.native import load_codec

RATE = 48_000
DEFAULT_BITRATE = 36_000

_PER_MS = RATE // 1000
_APPLICATION_VOIP = 2048
_SET_BITRATE = 4002
_SET_COMPLEXITY = 4010
_SET_INBAND_FEC = 4012
_SET_PACKET_LOSS_PERC = 4014
_GET_LOOKAHEAD = 4027
_COMPLEXITY = 5


@functools.cache
def _library() -> ctypes.CDLL:
    return load_codec(
        "libopus",
        {
            "opus_encoder_get_size": (c_int, (c_int,)),
            "opus_decoder_get_size": (c_int, (c_int,)),
            "opus_encoder_init": (c_int, (c_void_p, c_int, c_int, c_int)),
            "opus_decoder_init": (c_int, (c_void_p, c_int, c_int)),
            # Variadic: on Apple Silicon ctypes must be told of the fixed arguments only.
            "opus_encoder_ctl": (c_int, (c_void_p, c_int)),
            "opus_encode_float": (c_int, (c_void_p, c_void_p, c_int, c_void_p, c_int)),
            "opus_decode_float": (c_int, (c_void_p, c_char_p, c_int, c_void_p, c_int, c_int)),
        },
    )


class OpusEncoder:
    """An `Encoder` at a variable rate, which makes one Opus packet of each `frame_ms`."""

    rate = RATE

    def __init__(
        self, frame_ms: int = 20, bitrate: int = DEFAULT_BITRATE, max_bytes: int = MAX_OPUS_FRAME_BYTES
    ) -> None:
        if frame_ms not in (10, 20, 40, 60):
            raise InputError(f"an Opus frame lasts 10, 20, 40 or 60 ms, not {frame_ms!r}")
        self._lib = _library()
        self.frame_samples = frame_ms * _PER_MS
        self._state = ctypes.create_string_buffer(self._lib.opus_encoder_get_size(1))
        self._samples = np.zeros(self.frame_samples, np.float32)
        self._samples_at = self._samples.ctypes.data
        self._frame = ctypes.create_string_buffer(max_bytes)
        self._tuning = (bitrate, 0)
        self.reset()
        lookahead = c_int()
        self._lib.opus_encoder_ctl(self._state, _GET_LOOKAHEAD, ctypes.byref(lookahead))
        self.lookahead_samples = lookahead.value

    def tune(self, bitrate: int, fec_loss_percent: int = 0) -> None:
        """Set the bits a second, and the loss that error correction should expect: 0 turns it off."""
        self._tuning = (bitrate, fec_loss_percent)
        self._lib.opus_encoder_ctl(self._state, _SET_BITRATE, c_int(bitrate))
        self._lib.opus_encoder_ctl(self._state, _SET_INBAND_FEC, c_int(fec_loss_percent > 0))
        self._lib.opus_encoder_ctl(self._state, _SET_PACKET_LOSS_PERC, c_int(fec_loss_percent))

    def encode(self, samples: Samples) -> bytes:
        self._samples[:] = samples
        room = len(self._frame)
        size = self._lib.opus_encode_float(self._state, self._samples_at, self.frame_samples, self._frame, room)
        if size < 0:
            raise InputError(f"Opus cannot encode into {room} bytes (error {size})")
        return ctypes.string_at(self._frame, size)

    def reset(self) -> None:
        self._lib.opus_encoder_init(self._state, RATE, 1, _APPLICATION_VOIP)
        self._lib.opus_encoder_ctl(self._state, _SET_COMPLEXITY, c_int(_COMPLEXITY))
        self.tune(*self._tuning)


class OpusDecoder:
    """A `Decoder` for any legal Opus packet. Stereo is mixed down."""

    rate = RATE

    def __init__(self) -> None:
        self._lib = _library()
        self._decode = self._lib.opus_decode_float
        self._state = ctypes.create_string_buffer(self._lib.opus_decoder_get_size(1))
        self._state_at = ctypes.addressof(self._state)
        self._samples = np.zeros(MAX_OPUS_MS * _PER_MS, np.float32)
        self._samples_at = self._samples.ctypes.data
        self.reset()

    def decode(self, frame: bytes) -> Samples:
        count = self._decode(self._state_at, frame, len(frame), self._samples_at, MAX_OPUS_MS * _PER_MS, 0)
        if count < 0 or not frame:
            raise BadPacket("undecodable frame")
        return self._samples[:count]

    def conceal(self, ms: int, following: bytes | None = None) -> Samples:
        count = min(ms, MAX_OPUS_MS) * _PER_MS
        if not following or self._decode(self._state_at, following, len(following), self._samples_at, count, 1) < 0:
            self._decode(self._state_at, None, 0, self._samples_at, count, 0)
        return self._samples[:count]

    def reset(self) -> None:
        self._lib.opus_decoder_init(self._state_at, RATE, 1)
