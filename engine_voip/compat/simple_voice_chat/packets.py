"""UDP packets, and the sealed datagrams that hold them.

to the server   ff, player id, varint length, box
to a client     ff, varint length, box
box             random nonce (12), then AES-128-GCM of the packet's type byte and body, under the player's secret
"""

import os
import struct
from collections.abc import Sequence
from typing import Annotated, NamedTuple
from uuid import UUID

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from engine_voip.base.errors import BadPacket
from engine_voip.compat.simple_voice_chat import fields as f
from engine_voip.net.address import Address, Datagram

MARKER = b"\xff"
NONCE_BYTES = 12
PING_ID = UUID("58bc9ae9-c7a8-45e4-a11c-efbb67199425").bytes
"""In place of a player's id, it marks the unsealed ping that port checkers send."""
PING_BYTES = 24

_BOX_OVERHEAD = NONCE_BYTES + 16
_WHISPERING, _HAS_CATEGORY = 1, 2
_CATEGORY = f.text(16)


class Flags(NamedTuple):
    whispering: bool = False
    category: str | None = None


def _read_flags(reader: f.Reader) -> Flags:
    bits = f.U8.read(reader)
    return Flags(bool(bits & _WHISPERING), _CATEGORY.read(reader) if bits & _HAS_CATEGORY else None)


def _write_flags(flags: Flags) -> bytes:
    if flags.category is None:
        return f.U8.write(flags.whispering)
    return f.U8.write(flags.whispering | _HAS_CATEGORY) + _CATEGORY.write(flags.category)


_Flags = Annotated[Flags, f.Field(_read_flags, _write_flags)]


class Mic(NamedTuple):
    """Empty `opus` ends a sentence."""

    opus: f.Bytes
    sequence: f.Long
    whispering: f.Bool


class PlayerSound(NamedTuple):
    channel: f.Id
    sender: f.Id
    opus: f.Bytes
    sequence: f.Long
    distance: f.Float
    flags: _Flags


class GroupSound(NamedTuple):
    channel: f.Id
    sender: f.Id
    opus: f.Bytes
    sequence: f.Long
    flags: _Flags


class LocationSound(NamedTuple):
    channel: f.Id
    sender: f.Id
    x: f.Double
    y: f.Double
    z: f.Double
    opus: f.Bytes
    sequence: f.Long
    distance: f.Float
    flags: _Flags


class Authenticate(NamedTuple):
    player: f.Id
    secret: f.Key

    def __repr__(self) -> str:
        return f"Authenticate(player={self.player})"  # The key must not reach a log by accident.


class AuthenticateAck(NamedTuple):
    pass


class Ping(NamedTuple):
    id: f.Id
    timestamp: f.Long


class KeepAlive(NamedTuple):
    pass


class ConnectionCheck(NamedTuple):
    pass


class ConnectionCheckAck(NamedTuple):
    pass


Sound = PlayerSound | GroupSound | LocationSound
Packet = Mic | Sound | Authenticate | AuthenticateAck | Ping | KeepAlive | ConnectionCheck | ConnectionCheckAck

_RECORDS: dict[bytes, type[Packet]] = {
    b"\x01": Mic,
    b"\x02": PlayerSound,
    b"\x03": GroupSound,
    b"\x04": LocationSound,
    b"\x05": Authenticate,
    b"\x06": AuthenticateAck,
    b"\x07": Ping,
    b"\x08": KeepAlive,
    b"\x09": ConnectionCheck,
    b"\x0a": ConnectionCheckAck,
}
_TYPES = {record: code for code, record in _RECORDS.items()}


def write_packet(packet: Packet) -> bytes:
    return _TYPES[type(packet)] + f.write_record(packet)


def unframe(datagram: bytes, *, to_server: bool) -> tuple[bytes, bytes]:
    """The player's id (empty towards a client) and the box."""
    reader = f.Reader(datagram)
    if reader.take(1) != MARKER:
        raise BadPacket("wrong_marker")
    return reader.take(16 * to_server), reader.sized()


def open_box(cipher: AESGCM, box: bytes) -> Packet:
    if len(box) <= _BOX_OVERHEAD:
        raise BadPacket("truncated")
    try:
        plain = cipher.decrypt(box[:NONCE_BYTES], box[NONCE_BYTES:], None)
    except InvalidTag:
        raise BadPacket("does_not_open") from None
    if plain[:1] not in _RECORDS:
        raise BadPacket("unknown_type")
    return f.read_record(_RECORDS[plain[:1]], f.Reader(plain, 1))


def seal(packet: Packet, receivers: Sequence[tuple[AESGCM, Address]], sender: bytes = b"") -> list[Datagram]:
    """One datagram for each receiver. `sender` is a client's own id."""
    plain = write_packet(packet)
    head = MARKER + sender + f.varint(len(plain) + _BOX_OVERHEAD)
    nonces = struct.unpack(f"{NONCE_BYTES}s" * len(receivers), os.urandom(NONCE_BYTES * len(receivers)))
    return [
        (head + nonce + cipher.encrypt(nonce, plain, None), address)
        for nonce, (cipher, address) in zip(nonces, receivers, strict=True)
    ]
