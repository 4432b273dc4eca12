"""The messages of protocol 71: we read the server's and write the client's."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from engine_voip.base.errors import BadPacket
from engine_voip.compat.ioquake3.bits import BitReader, BitWriter, Fields
from engine_voip.compat.ioquake3.snapshots import ENTITY_BITS, MAX_CLIENTS, SnapshotDelta, read_entity, read_snapshot

PROTOCOL = 71
MAX_MESSAGE = 16384
MAX_CONFIGSTRINGS = 1024
FRAME_MS = 20
"""The unit in which voice is numbered."""

SPATIAL = 1
DIRECT = 2
EVERYONE = (1 << MAX_CLIENTS) - 1


class ServerOp(IntEnum):
    NOP = 1
    GAMESTATE = 2
    CONFIGSTRING = 3
    BASELINE = 4
    COMMAND = 5
    SNAPSHOT = 7
    END = 8
    SPEEX = 9
    OPUS = 10


class ClientOp(IntEnum):
    MOVE = 2
    MOVE_NO_DELTA = 3
    COMMAND = 4
    END = 5
    OPUS = 7


class Acknowledgement(NamedTuple):
    """The server has run our commands up to this one."""

    number: int


class Command(NamedTuple):
    """A line for the other side's console, repeated until it is acknowledged."""

    number: int
    text: str


class Gamestate(NamedTuple):
    """The start of a map."""

    command_number: int
    configstrings: dict[int, str]
    baselines: dict[int, Fields]
    client_number: int
    checksum_feed: int


class VoicePacket(NamedTuple):
    """One Opus packet from `sender`. `sequence` counts 20 ms frames within the talk spurt `generation`."""

    sender: int
    generation: int
    sequence: int
    frames: int
    flags: int
    payload: bytes


class SpeexVoice(NamedTuple):
    """Voice from before January 2016, which we recognise and do not decode."""


class OutgoingVoice(NamedTuple):
    """Our own Opus packet. `recipients` has a bit for each client number; with `spatial` it also goes to the rest."""

    generation: int
    sequence: int
    frames: int
    recipients: int
    spatial: bool
    payload: bytes


class Move(NamedTuple):
    """Standing still at this time. `delta` lets the server build on the message that we acknowledge."""

    server_time_ms: int
    delta: bool


Block = Acknowledgement | Command | Gamestate | SnapshotDelta | VoicePacket | SpeexVoice


def read_server_message(message: bytes) -> Iterator[Block]:
    """Each block in turn. Raises `BadPacket` on reaching one that cannot be read."""
    reader = BitReader(message)
    yield Acknowledgement(reader.signed(32))
    while (op := reader.byte()) != ServerOp.END:
        if op == ServerOp.OPUS:
            yield _read_voice(reader)
        elif op == ServerOp.SNAPSHOT:
            yield read_snapshot(reader)
        elif op == ServerOp.COMMAND:
            yield Command(reader.signed(32), reader.string())
        elif op == ServerOp.GAMESTATE:
            yield _read_gamestate(reader)
        elif op == ServerOp.SPEEX:
            yield SpeexVoice()  # Told first, because the demos of one period hold a form that cannot be read.
            _read_voice(reader)
        elif op != ServerOp.NOP:
            raise BadPacket("unknown block")
    if _voice_follows_the_end(reader):
        yield SpeexVoice()


def _voice_follows_the_end(reader: BitReader) -> bool:
    """Until 2011 voice hid behind the end mark, where older programs would not look."""
    try:
        return (reader.byte(), reader.byte()) == (ServerOp.SPEEX, ServerOp.OPUS)
    except BadPacket:
        return False


def _read_voice(reader: BitReader) -> VoicePacket:
    sender, generation, sequence, frames = reader.signed(16), reader.byte(), reader.signed(32), reader.byte()
    length, flags = reader.read(16), reader.read(2)
    if not 0 <= sender < MAX_CLIENTS:
        raise BadPacket("sender")
    return VoicePacket(sender, generation, sequence, frames, flags, reader.data(length))


def _read_gamestate(reader: BitReader) -> Gamestate:
    command_number = reader.signed(32)
    configstrings, baselines = {}, {}
    while (op := reader.byte()) != ServerOp.END:
        if op == ServerOp.CONFIGSTRING and (index := reader.read(16)) < MAX_CONFIGSTRINGS:
            configstrings[index] = reader.string()
        elif op == ServerOp.BASELINE:
            number = reader.read(ENTITY_BITS)
            baselines[number] = read_entity(reader) or {}
        else:
            raise BadPacket("gamestate entry")
    client_number = reader.read(32)
    if client_number >= MAX_CLIENTS:
        raise BadPacket("client number")
    return Gamestate(command_number, configstrings, baselines, client_number, reader.signed(32))


def write_client_message(
    server_id: int,
    message_ack: int,
    command_ack: int,
    commands: Iterable[Command] = (),
    voice: OutgoingVoice | None = None,
    move: Move | None = None,
) -> bytes:
    """The server takes blocks in this order only, and one packet of voice at most."""
    writer = BitWriter().write(server_id, 32).write(message_ack, 32).write(command_ack, 32)
    for command in commands:
        writer.byte(ClientOp.COMMAND).write(command.number, 32).string(command.text)
    if voice:
        writer.byte(ClientOp.OPUS).byte(voice.generation).write(voice.sequence, 32).byte(voice.frames)
        writer.write(voice.recipients, 64).byte(voice.spatial).write(len(voice.payload), 16).data(voice.payload)
    if move:
        # One usercmd with a whole time and no other change. Only changed fields would need the scrambling key.
        writer.byte(ClientOp.MOVE if move.delta else ClientOp.MOVE_NO_DELTA).byte(1)
        writer.write(0, 1).write(move.server_time_ms, 32).write(0, 1)
    return writer.byte(ClientOp.END).finish()
