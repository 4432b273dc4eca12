"""Voice records. Numbers are big-endian, and bit fields start at the top bit.

    to the server   aim, packet
    to a client     label, packet

    aim      1, target (3 bits), range (2), 0 (2); count (8); a radio channel's `count` UTF-8 bytes, or `count` tags
    label    1, path (3 bits), effect (2), placed (1), 0 (1); speaker's handle (16); range in metres (half float);
             offset x, y, z (8 each, signed, in 127ths of the range; with no limit to the range, only a direction)
    packet   generation (8), sequence (16), codec (2), last (1), 0 (5), frames (4), redundant (4);
             each frame's length (8 each); the frames

The packet's bytes pass through the server unchanged, so a delivery costs only its label. Bit fields take few values,
so bitstring reads each value once and a cache serves the rest.
"""

import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import bitstring
import numpy as np
from numpy.typing import ArrayLike, NDArray

from engine_voip.base.errors import BadPacket, InputError
from engine_voip.base.players import TAG_BYTES, player_tag
from engine_voip.base.targets import MAX_DIRECT, Effect, Path, Placement, Range, Target, TargetKind, check_channel
from engine_voip.codec.packet import MAX_FRAMES, Codec, Packet

T = TypeVar("T")

VOICE_BIT = 0x80
LABEL_BYTES = 8

PATHS, EFFECTS = tuple(Path), tuple(Effect)
_KINDS, _RANGES, _CODECS = tuple(TargetKind), tuple(Range), tuple(Codec)

_AIM_BITS = "u1, u3, u2, u2, u8"
_LABEL_BITS = "u1, u3, u2, u1, u1"
_SHAPE_BITS = "u2, u1, u5, u4, u4"
_HEADER = struct.Struct(">BH2s")
_PLACE = struct.Struct(">ebbb")
_LABEL = np.dtype([("flags", "u1"), ("handle", ">u2"), ("range_m", ">f2"), ("offset", "i1", 3)])
_OFFSET_STEPS = 127


class Aim(NamedTuple):
    """A packet's target as the server reads it, with `player_tag`s in place of ids."""

    kind: TargetKind
    range: Range
    channel: str = ""
    tags: frozenset[bytes] = frozenset()


class Delivery(NamedTuple):
    handle: int
    placement: Placement
    packet: Packet


def _pack_bits(layout: str, *values: int) -> bytes:
    return bitstring.pack(layout, *values).to_bytes()


def _unpack_bits(layout: str, data: bytes) -> list[int]:
    return [int(str(value)) for value in bitstring.Bits.from_bytes(data).unpack(layout)]


def _pick(table: Sequence[T], code: int, reason: str) -> T:
    if code >= len(table):
        raise BadPacket(reason)
    return table[code]


@lru_cache(maxsize=1024)
def _write_shape(codec: Codec, last: bool, count: int, redundant: int) -> bytes:
    return _pack_bits(_SHAPE_BITS, codec, last, 0, count, redundant)


@lru_cache(maxsize=1024)
def _read_shape(data: bytes) -> tuple[Codec, bool, int, int]:
    codec, last, spare, count, redundant = _unpack_bits(_SHAPE_BITS, data)
    if spare or count > MAX_FRAMES or redundant > count or (redundant == count and not last):
        raise BadPacket("frame_count")
    return _pick(_CODECS, codec, "unknown_codec"), bool(last), count, redundant


def write_packet(packet: Packet) -> bytes:
    frames = packet.frames
    shape = _write_shape(packet.codec, packet.last, len(frames), packet.redundant)
    header = _HEADER.pack(packet.generation & 0xFF, packet.sequence & 0xFFFF, shape)
    return b"".join((header, bytes(map(len, frames)), *frames))


def read_packet(data: bytes, start: int) -> tuple[Packet, int]:
    """Return the packet at `start`, and where it ends. The frames' content is not checked."""
    try:
        generation, sequence, shape = _HEADER.unpack_from(data, start)
    except struct.error:
        raise BadPacket("truncated") from None
    codec, last, count, redundant = _read_shape(shape)
    start += _HEADER.size
    end = start + count
    frames: tuple[bytes, ...] = ()
    for length in data[start:end]:
        frames += (data[end : end + length],)
        end += length
    if end > len(data):
        raise BadPacket("truncated")
    # This skips a named tuple's constructor, which would be a third of the time.
    return tuple.__new__(Packet, (codec, generation, sequence, frames, redundant, last)), end


def write_aim(target: Target, loudness: Range) -> bytes:
    """The bytes that go before each packet for this target."""
    names = target.channel.encode()
    head = (1, _KINDS.index(target.kind), _RANGES.index(loudness), 0, len(names) or len(target.players))
    return _pack_bits(_AIM_BITS, *head) + (names or b"".join(sorted(map(player_tag, target.players))))


@lru_cache(maxsize=1024)
def _read_aim_head(data: bytes) -> tuple[TargetKind, Range, int]:
    if len(data) < 2:
        raise BadPacket("truncated")
    _, code, loudness, spare, count = _unpack_bits(_AIM_BITS, data)
    kind = _pick(_KINDS, code, "bad_target")
    if kind is TargetKind.DIRECT and count <= MAX_DIRECT:
        count *= TAG_BYTES
    elif kind is not TargetKind.RADIO and count:
        raise BadPacket("bad_target")
    if spare:
        raise BadPacket("bad_target")
    return kind, _pick(_RANGES, loudness, "bad_target"), 2 + count


def read_aim(data: bytes) -> tuple[Aim, int]:
    """Return the aim that `data` starts with, and where it ends. Equal bytes give an equal aim, so it can be kept."""
    kind, loudness, end = _read_aim_head(data[:2])
    if end > len(data):
        raise BadPacket("truncated")
    if kind is TargetKind.RADIO:
        try:
            return Aim(kind, loudness, channel=check_channel(data[2:end].decode())), end
        except (UnicodeDecodeError, InputError):
            raise BadPacket("bad_target") from None
    return Aim(kind, loudness, tags=frozenset(data[i : i + TAG_BYTES] for i in range(2, end, TAG_BYTES))), end


_LABEL_FLAGS = {
    _pack_bits(_LABEL_BITS, 1, p, e, placed, 0)[0]: (path, effect, bool(placed))
    for p, path in enumerate(PATHS)
    for e, effect in enumerate(EFFECTS)
    for placed in (0, 1)
}
_FLAGS_BY_CODE = np.array(list(_LABEL_FLAGS), np.uint8).reshape(len(PATHS), len(EFFECTS), 2)


def write_labels(
    handles: ArrayLike,
    paths: ArrayLike,
    effects: ArrayLike,
    placed: NDArray[np.bool_],
    offsets: NDArray[np.float64],
    ranges_m: ArrayLike,
) -> list[bytes]:
    """One label for each row of `offsets`. `paths` and `effects` index `PATHS` and `EFFECTS`; scalars serve all rows.

    A row that is not `placed` tells nothing of its offset or range.
    """
    labels = np.empty(len(placed), _LABEL)
    labels["flags"] = _FLAGS_BY_CODE[np.asarray(paths), np.asarray(effects), placed.view(np.uint8)]
    labels["handle"] = handles
    labels["range_m"] = ranges = np.where(placed, ranges_m, 0.0)
    offsets = np.where(placed[:, None], offsets, 0.0)
    spans = np.maximum(ranges, np.abs(offsets).max(axis=1, initial=1.0))
    labels["offset"] = np.rint(offsets * (_OFFSET_STEPS / spans)[:, None])
    rows: list[bytes] = labels.view(f"V{LABEL_BYTES}").tolist()
    return rows


@lru_cache(maxsize=256)
def _read_label(label: bytes) -> tuple[int, Placement]:
    if len(label) < LABEL_BYTES:
        raise BadPacket("truncated")
    range_m, x, y, z = _PLACE.unpack_from(label, 3)
    if label[0] not in _LABEL_FLAGS or not 0 <= range_m < math.inf:
        raise BadPacket("bad_label")
    path, effect, placed = _LABEL_FLAGS[label[0]]
    step_m = max(range_m, 1.0) / _OFFSET_STEPS
    offset = (x * step_m, y * step_m, z * step_m) if placed else None
    return int.from_bytes(label[1:3]), Placement(path, offset, range_m, effect)


def read_delivery(data: bytes, start: int) -> tuple[Delivery, int]:
    """Return the labelled packet at `start`, and where it ends."""
    handle, placement = _read_label(data[start : start + LABEL_BYTES])
    packet, end = read_packet(data, start + LABEL_BYTES)
    return Delivery(handle, placement, packet), end
