"""What can be known of a frame without decoding it. Pure Python, so that a server loads no codec."""

from engine_voip.base.errors import BadPacket
from engine_voip.codec.packet import Codec

SPEEX_FRAME_MS = 20
MAX_OPUS_MS = 120
MAX_OPUS_FRAME_BYTES = 1275
MAX_OPUS_BYTES = 4000
"""A whole Opus packet, padding included. The same limit as ioquake3's."""

# A narrowband frame opens with a zero bit and four bits of mode, and the mode fixes its length.
_SPEEX_BYTES = (1, 6, 15, 20, 28, 38, 46, 62, 10, *[0] * 23)

# RFC 6716, table 2: the top five bits of an Opus packet give its mode and the length of each coded frame.
_OPUS_FRAME_US = (10_000, 20_000, 40_000, 60_000) * 3 + (10_000, 20_000) * 2 + (2_500, 5_000, 10_000, 20_000) * 4
_CELT_ONLY = 0x80
_STEREO = 0x04


def frame_ms(codec: Codec, frame: bytes) -> int:
    """The speech in `frame`: a multiple of 10 ms. Raises `BadPacket` unless the frame is well formed."""
    if not frame:
        raise BadPacket("empty frame")
    if codec == Codec.SPEEX:
        if _SPEEX_BYTES[frame[0] >> 3] != len(frame):
            raise BadPacket("speex framing")
        return SPEEX_FRAME_MS
    total_us = _OPUS_FRAME_US[frame[0] >> 3]
    if frame[0] & 3 or len(frame) > MAX_OPUS_FRAME_BYTES:
        total_us *= _opus_layout(frame)[0]
    if total_us % 10_000 or total_us > MAX_OPUS_MS * 1000:
        raise BadPacket("opus duration")
    return total_us // 1000


def carries_previous(codec: Codec, frame: bytes) -> bool:
    """Whether `frame`, which `frame_ms` accepted, holds Opus error correction: a coarse copy of the frame before it."""
    if codec == Codec.SPEEX or frame[0] & _CELT_ONLY:
        return False
    _, start, size = _opus_layout(frame)
    if not size:
        return False
    # RFC 6716, 4.2.3: each channel opens with an activity bit for every 20 ms, then the bit that we want.
    activity_bits = max(1, _OPUS_FRAME_US[frame[0] >> 3] // 20_000)
    mask = 0x80 >> activity_bits
    if frame[0] & _STEREO:
        mask |= mask >> (activity_bits + 1)
    return bool(frame[start] & mask)


def _opus_layout(packet: bytes) -> tuple[int, int, int]:
    """Check RFC 6716's section 3.4. Return the number of coded frames, and the first one's offset and size."""
    code, at, end = packet[0] & 3, 1, len(packet)
    if end > MAX_OPUS_BYTES:
        raise BadPacket("oversized frame")
    count, varying = (2 if code else 1), code == 2
    sizes = []
    try:
        if code == 3:
            count, varying, padded = packet[1] & 0x3F, packet[1] >= 0x80, packet[1] & 0x40
            at = 2
            while padded:
                end -= min(packet[at], 254)
                padded = packet[at] == 255
                at += 1
        for _ in range(count - 1 if varying else 0):
            two_bytes = packet[at] >= 252
            sizes.append(packet[at] + 4 * packet[at + 1] if two_bytes else packet[at])
            at += 1 + two_bytes
    except IndexError:
        raise BadPacket("opus framing") from None
    rest = end - at - sum(sizes)
    if not count or rest < 0 or (not varying and rest % count):
        raise BadPacket("opus framing")
    sizes.append(rest if varying else rest // count)
    if sizes[-1] > MAX_OPUS_FRAME_BYTES:
        raise BadPacket("oversized frame")
    return count, at, sizes[0]
