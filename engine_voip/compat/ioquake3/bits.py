"""The bit stream inside every message. A value is its odd low bits as they are, then each byte's Huffman code."""

from collections.abc import Sequence
from itertools import islice
from typing import Self

from bitarray import bitarray, decodetree

from engine_voip.base.errors import BadPacket
from engine_voip.compat.ioquake3.huffman import CODES

FLOAT = 0
"""The width of a field that holds a packed float."""

MAX_STRING = 8191

Fields = dict[int, int]
"""Values by field index. A float stays packed until needed: its 32 bits, or the complement of its 13-bit form."""


def _patterns(width: int) -> list[str]:
    """Every value of `width` bits, as it is sent: lowest bit first."""
    return [f"{value | 1 << width:b}"[:0:-1] for value in range(1 << width)]


# Small values are read from a text of noughts and ones, because slices and look-ups are what Python does quickly.
# Runs of bytes are left to bitarray.
_LONGEST = 11
_RAW = [_patterns(width) for width in range(_LONGEST)]
_RAW_VALUES = {pattern: value for patterns in _RAW[:8] for value, pattern in enumerate(patterns)}
_BYTES = {code + rest: (byte, len(code)) for byte, code in enumerate(CODES) for rest in _RAW[_LONGEST - len(code)]}
_CODEBOOK = {byte: bitarray(code, endian="little") for byte, code in enumerate(CODES)}
_TREE = decodetree(_CODEBOOK)


class BitReader:
    """Reads one message. Raises `BadPacket` at a code that stands for nothing, and at the end of the bits."""

    __slots__ = ("_at", "_bits", "_text")

    def __init__(self, data: bytes) -> None:
        self._bits = bitarray(data, endian="little")
        self._text = self._bits.to01() + "0" * (_LONGEST - 1)  # So that the last code can be looked up too.
        self._at = 0

    def flag(self) -> bool:
        self._at += 1
        if self._at > len(self._bits):
            raise BadPacket("message cut short")
        return self._text[self._at - 1] == "1"

    def byte(self) -> int:
        return self.read(8)

    def read(self, width: int) -> int:
        """An unsigned value of `width` bits."""
        text, at, shift = self._text, self._at, width & 7
        try:
            value = _RAW_VALUES[text[at : at + shift]]
            at += shift
            while shift < width:
                byte, length = _BYTES[text[at : at + _LONGEST]]
                value |= byte << shift
                at += length
                shift += 8
        except KeyError:
            raise BadPacket("huffman code") from None
        if at > len(self._bits):
            raise BadPacket("message cut short")
        self._at = at
        return value

    def signed(self, width: int) -> int:
        value = self.read(width)
        return value - (value >> (width - 1) << width)

    def data(self, count: int) -> bytes:
        decoder = self._bits[self._at : self._at + count * _LONGEST].decode(_TREE)
        try:
            data = bytes(islice(decoder, count))
        except ValueError:
            raise BadPacket("huffman code") from None
        if len(data) < count:
            raise BadPacket("message cut short")
        self._at += decoder.index
        return data

    def string(self) -> str:
        text = bytes(islice(iter(self.byte, 0), MAX_STRING + 1))
        if len(text) > MAX_STRING:
            raise BadPacket("oversized string")
        return text.decode("latin-1")

    def fields(self, widths: Sequence[int], zero_flags: bool) -> Fields:
        """A count, then for each of that many fields a flag, followed by the value if it changed.

        With `zero_flags`, a second flag tells whether the value is other than zero.
        """
        count = self.read(8)
        if count > len(widths):
            raise BadPacket("field count")
        text, at, index, changed = self._text, self._at, 0, {}
        try:
            while (found := text.find("1", at, at + count - index)) >= 0:
                index += found - at
                at = found + 1 + zero_flags
                value = 0
                if text[at - 1] == "1":
                    width = widths[index]
                    whole = width == FLOAT and text[at] == "0"
                    if width == FLOAT:
                        width = 13 if whole else 32
                        at += 1
                    # The loop of `read` again: half of a demo's parsing time is spent here, and a call would add to it.
                    shift = width & 7
                    value = _RAW_VALUES[text[at : at + shift]]
                    at += shift
                    while shift < width:
                        byte, length = _BYTES[text[at : at + _LONGEST]]
                        value |= byte << shift
                        at += length
                        shift += 8
                    if whole:
                        value = ~value
                changed[index] = value
                index += 1
        except (KeyError, IndexError):
            raise BadPacket("huffman code") from None
        self._at = at + count - index
        return changed


class BitWriter:
    """Builds one message. Each method returns the writer."""

    def __init__(self) -> None:
        self._bits = bitarray(endian="little")

    def write(self, value: int, width: int) -> Self:
        """The low `width` bits of `value`, which may be negative."""
        value &= (1 << width) - 1
        odd = width & 7
        self._bits.extend(_RAW[odd][value & ((1 << odd) - 1)])
        return self.data((value >> odd).to_bytes(width >> 3, "little"))

    def byte(self, value: int) -> Self:
        return self.write(value, 8)

    def data(self, data: bytes) -> Self:
        self._bits.encode(_CODEBOOK, data)
        return self

    def string(self, text: str) -> Self:
        return self.data(text.encode("latin-1") + b"\0")

    def finish(self) -> bytes:
        """The message. The engine expects at least one spare bit."""
        return self._bits.tobytes().ljust(len(self._bits) // 8 + 1, b"\0")
