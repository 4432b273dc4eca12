"""The protocol's field types. A record is a `NamedTuple` whose annotations name them, in wire order."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar, get_type_hints
from uuid import UUID

from engine_voip.base.errors import BadPacket

R = TypeVar("R", bound=tuple[Any, ...])

_MAX_VARINT_BYTES = 5


class Reader:
    __slots__ = ("_at", "_data")

    def __init__(self, data: bytes, at: int = 0) -> None:
        self._data, self._at = data, at

    def take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if size < 0 or self._at > len(self._data):
            raise BadPacket("truncated")
        return self._data[start : self._at]

    def sized(self) -> bytes:
        """Bytes behind their length, which is a varint."""
        size = 0
        for index in range(_MAX_VARINT_BYTES):
            byte = self.take(1)[0]
            size |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return self.take(size)
        raise BadPacket("bad_length")


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


class Field(NamedTuple):
    read: Callable[[Reader], Any]
    write: Callable[[Any], bytes]


def number(code: str) -> Field:
    layout = struct.Struct(f">{code}")
    return Field(lambda reader: layout.unpack(reader.take(layout.size))[0], layout.pack)


def text(limit: int) -> Field:
    """UTF-8 of at most `limit` UTF-16 code units, as Java counts."""

    def read(reader: Reader) -> str:
        try:
            value = reader.sized().decode()
        except UnicodeDecodeError:
            raise BadPacket("bad_text") from None
        if len(value.encode("utf-16-le")) > 2 * limit:
            raise BadPacket("bad_text")
        return value

    return Field(read, lambda value: BYTES.write(value.encode()))


def optional(field: Field) -> Field:
    return Field(
        lambda reader: field.read(reader) if BOOL.read(reader) else None,
        lambda value: b"\0" if value is None else b"\1" + field.write(value),
    )


def repeated(field: Field, count: int | None = None) -> Field:
    """Exactly `count` values or, with none given, as many as a leading i32 says."""

    def read(reader: Reader) -> tuple[Any, ...]:
        size = I32.read(reader) if count is None else count
        if size < 0:
            raise BadPacket("bad_length")
        return tuple(field.read(reader) for _ in range(size))

    def write(values: tuple[Any, ...]) -> bytes:
        return (I32.write(len(values)) if count is None else b"") + b"".join(map(field.write, values))

    return Field(read, write)


def nested(record: type[tuple[Any, ...]]) -> Field:
    return Field(lambda reader: read_record(record, reader), write_record)


@cache
def _layout(record: type) -> tuple[Field, ...]:
    return tuple(hint.__metadata__[0] for hint in get_type_hints(record, include_extras=True).values())


def read_record(record: type[R], reader: Reader) -> R:
    """Spare bytes after the record are ignored, as the original ignores them."""
    return record(*[field.read(reader) for field in _layout(record)])


def write_record(record: tuple[Any, ...]) -> bytes:
    return b"".join([field.write(value) for field, value in zip(_layout(type(record)), record, strict=True)])


BOOL, U8, I32 = number("?"), number("B"), number("i")
BYTES = Field(Reader.sized, lambda value: varint(len(value)) + value)
ID = Field(lambda reader: UUID(bytes=reader.take(16)), lambda value: value.bytes)

Bool = Annotated[bool, BOOL]
Byte = Annotated[int, U8]
Short = Annotated[int, number("h")]
Int = Annotated[int, I32]
Long = Annotated[int, number("q")]
Float = Annotated[float, number("f")]
Double = Annotated[float, number("d")]
Bytes = Annotated[bytes, BYTES]
Key = Annotated[bytes, Field(lambda reader: reader.take(16), bytes)]
Id = Annotated[UUID, ID]
MaybeId = Annotated[UUID | None, optional(ID)]
