"""The peer of the jitter benchmark: Debian's libspeexdsp, driven as Mumble's AudioOutputSpeech drives it.

One buffer for each spurt, in 10 ms steps with a 10 ms margin. A spurt waits, under 200 ms, for as many packets as
were lately queued. The delay is adjusted only on a miss or a near-silent frame. Over 10 misses in a row end a spurt.
"""

import ctypes
from ctypes import byref, c_char_p, c_int32, c_uint16, c_uint32, c_void_p

_STEP = 480
_SET_MARGIN, _GET_AVAILABLE_COUNT = 0, 3


class _Packet(ctypes.Structure):
    _fields_ = (
        ("data", c_char_p),
        ("len", c_uint32),
        ("timestamp", c_uint32),
        ("span", c_uint32),
        ("sequence", c_uint16),
        ("user_data", c_uint32),
    )


class MumblePlayout:
    """Schedules 20 ms frames by number. It is told each frame's level instead of decoding it."""

    def __init__(self):
        try:
            self._lib = ctypes.CDLL("libspeexdsp.so.1")
        except OSError:
            raise SystemExit("libspeexdsp is missing: install Debian's libspeexdsp1") from None
        self._lib.jitter_buffer_init.restype = c_void_p
        self._buffer = None
        self._average_queued = 0.0
        self._scratch = ctypes.create_string_buffer(8)
        self._sent = []

    @property
    def idle(self):
        return self._buffer is None

    def push(self, timestamp_ms, frame, level, last):
        if self.idle:
            self._buffer = c_void_p(self._lib.jitter_buffer_init(_STEP))
            self._lib.jitter_buffer_ctl(self._buffer, _SET_MARGIN, byref(c_int32(_STEP)))
            self._misses, self._half_played, self._ending = 0, False, False
            self._lowest = self._highest = 0.0
        self._sent.append((frame, level, last))
        packet = _Packet(b"-", 1, timestamp_ms * _STEP // 10, 2 * _STEP, 0, len(self._sent) - 1)
        self._lib.jitter_buffer_put(self._buffer, byref(packet))

    def pull(self):
        """Play 10 ms. Return the frame that starts now, if one does."""
        if self._half_played:
            self._half_played = False
            if self._ending:
                self._close()
            return None
        lib, buffer, queued = self._lib, self._buffer, c_int32()
        lib.jitter_buffer_ctl(buffer, _GET_AVAILABLE_COUNT, byref(queued))
        if not lib.jitter_buffer_get_pointer_timestamp(buffer) and queued.value < round(self._average_queued):
            self._misses += 1
            if self._misses < 20:
                return None
        packet = _Packet(ctypes.cast(self._scratch, c_char_p), len(self._scratch))
        if lib.jitter_buffer_get(buffer, byref(packet), _STEP, byref(c_int32())):
            lib.jitter_buffer_update_delay(buffer, byref(packet), None)
            lib.jitter_buffer_tick(buffer)
            self._misses += 1
            if self._misses > 10:
                self._close()
            return None
        frame, level, self._ending = self._sent[packet.user_data]
        self._misses, self._half_played = 0, True
        peak = self._average_queued
        self._average_queued = queued.value if queued.value >= peak else peak * 0.99
        if self._near_silent(level):
            lib.jitter_buffer_update_delay(buffer, None, None)
        lib.jitter_buffer_tick(buffer)
        lib.jitter_buffer_tick(buffer)
        return frame

    def _near_silent(self, level):
        if level >= self._highest:
            self._highest = level
        elif level <= self._lowest:
            self._lowest = level
        else:
            self._highest *= 0.99
            self._lowest += 0.0001 * level
        return level < self._lowest + 0.01 * (self._highest - self._lowest)

    def _close(self):
        self._lib.jitter_buffer_destroy(self._buffer)
        self._buffer = None
