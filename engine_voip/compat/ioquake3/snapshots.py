"""Snapshots: where the players are. They have no length, so each must be read to reach the voice behind it.

Reading needs no state, because the size of a delta never depends on its base. `SnapshotHistory` applies the deltas.
"""

import struct
from collections.abc import Mapping
from typing import NamedTuple

from engine_voip.base.errors import BadPacket
from engine_voip.base.players import Vector
from engine_voip.compat.ioquake3.bits import FLOAT, BitReader, Fields

MAX_CLIENTS = 64
ENTITY_BITS = 10
NO_ENTITY = 1023
BACKUP = 32
"""How many messages back a delta may reach."""

_NOT_ACTIVE = 2
_MAX_AREA_BYTES = 32
_PLAYER_TYPE = 1
_ARRAY_BITS = (16, 16, 16, 32)  # stats, persistant, ammo, powerups


def _widths(table: str) -> dict[str, int]:
    pairs = (field.split(":") for field in table.split())
    return {name: FLOAT if width == "f" else int(width) for name, width in pairs}


# In wire order, under the engine's names, with their bits; f is a packed float.
PLAYER_FIELDS = _widths("""
    commandTime:32 origin[0]:f origin[1]:f bobCycle:8 velocity[0]:f velocity[1]:f viewangles[1]:f viewangles[0]:f
    weaponTime:16 origin[2]:f velocity[2]:f legsTimer:8 pm_time:16 eventSequence:16 torsoAnim:8 movementDir:4
    events[0]:8 legsAnim:8 events[1]:8 pm_flags:16 groundEntityNum:10 weaponstate:4 eFlags:16 externalEvent:10
    gravity:16 speed:16 delta_angles[1]:16 externalEventParm:8 viewheight:8 damageEvent:8 damageYaw:8 damagePitch:8
    damageCount:8 generic1:8 pm_type:8 delta_angles[0]:16 delta_angles[2]:16 torsoTimer:12 eventParms[0]:8
    eventParms[1]:8 clientNum:8 weapon:5 viewangles[2]:f grapplePoint[0]:f grapplePoint[1]:f grapplePoint[2]:f
    jumppad_ent:10 loopSound:16
""")
ENTITY_FIELDS = _widths("""
    pos.trTime:32 pos.trBase[0]:f pos.trBase[1]:f pos.trDelta[0]:f pos.trDelta[1]:f pos.trBase[2]:f apos.trBase[1]:f
    pos.trDelta[2]:f apos.trBase[0]:f event:10 angles2[1]:f eType:8 torsoAnim:8 eventParm:8 legsAnim:8
    groundEntityNum:10 pos.trType:8 eFlags:19 otherEntityNum:10 weapon:8 clientNum:8 angles[1]:f pos.trDuration:32
    apos.trType:8 origin[0]:f origin[1]:f origin[2]:f solid:24 powerups:16 modelindex:8 otherEntityNum2:10
    loopSound:8 generic1:8 origin2[2]:f origin2[0]:f origin2[1]:f modelindex2:8 angles[0]:f time:32 apos.trTime:32
    apos.trDuration:32 apos.trBase[2]:f apos.trDelta[0]:f apos.trDelta[1]:f apos.trDelta[2]:f time2:32 angles[2]:f
    angles2[0]:f angles2[2]:f constantLight:32 frame:16
""")

_PLAYER_WIDTHS, _ENTITY_WIDTHS = tuple(PLAYER_FIELDS.values()), tuple(ENTITY_FIELDS.values())
_ORIGIN = [list(PLAYER_FIELDS).index(f"origin[{axis}]") for axis in range(3)]
_PITCH, _YAW, _VIEWER = map(list(PLAYER_FIELDS).index, ("viewangles[0]", "viewangles[1]", "clientNum"))
_BASE = [list(ENTITY_FIELDS).index(f"pos.trBase[{axis}]") for axis in range(3)]
_TYPE = list(ENTITY_FIELDS).index("eType")


class SnapshotDelta(NamedTuple):
    """What changed since the snapshot `distance` messages ago; 0 means since nothing. None removes an entity."""

    server_time_ms: int
    distance: int
    flags: int
    player: Fields
    entities: dict[int, Fields | None]

    @property
    def active(self) -> bool:
        """Whether the receiver is in the game. Only then does voice come."""
        return not self.flags & _NOT_ACTIVE


class Snapshot(NamedTuple):
    """The point of view and the entities in sight. Positions are in the game's units, and angles in degrees."""

    player: Fields
    entities: Mapping[int, Fields]

    @property
    def viewer(self) -> int:
        """Whose eyes these are: ours, or those of the player whom we follow."""
        return self.player.get(_VIEWER, 0)

    @property
    def origin(self) -> Vector:
        return _vector(self.player, _ORIGIN)

    @property
    def yaw(self) -> float:
        return _float(self.player.get(_YAW, 0))

    @property
    def pitch(self) -> float:
        """Positive is downward."""
        return _float(self.player.get(_PITCH, 0))

    def position_of(self, number: int) -> Vector | None:
        """Where another player is, if the server shows them to us."""
        entity = self.entities.get(number, {})
        return _vector(entity, _BASE) if entity.get(_TYPE) == _PLAYER_TYPE else None


def _float(packed: int) -> float:
    """The value of a float field as `BitReader.fields` leaves it."""
    if packed < 0:
        return float(~packed - 4096)
    return float(struct.unpack("<f", packed.to_bytes(4, "little"))[0])


def _vector(fields: Fields, indices: list[int]) -> Vector:
    x, y, z = (_float(fields.get(index, 0)) for index in indices)
    return x, y, z


def read_entity(reader: BitReader) -> Fields | None:
    """The changed fields of one entity, or None if it is gone."""
    if reader.flag():
        return None
    return reader.fields(_ENTITY_WIDTHS, zero_flags=True) if reader.flag() else {}


def read_snapshot(reader: BitReader) -> SnapshotDelta:
    server_time_ms, distance, flags, area_bytes = reader.signed(32), reader.byte(), reader.byte(), reader.byte()
    if area_bytes > _MAX_AREA_BYTES:
        raise BadPacket("area mask")
    reader.read(8 * area_bytes)
    player = reader.fields(_PLAYER_WIDTHS, zero_flags=False)
    if reader.flag():
        for width in _ARRAY_BITS:
            if reader.flag():
                reader.read(width * reader.read(16).bit_count())
    entities = {}
    while (number := reader.read(ENTITY_BITS)) != NO_ENTITY:
        entities[number] = read_entity(reader)
    return SnapshotDelta(server_time_ms, distance, flags, player, entities)


class SnapshotHistory:
    """The snapshots since one gamestate, as far back as a delta may reach."""

    def __init__(self, baselines: Mapping[int, Fields]) -> None:
        self._baselines = baselines
        self._kept: dict[int, tuple[int, Snapshot]] = {}

    def rebuild(self, sequence: int, delta: SnapshotDelta) -> Snapshot | None:
        """The whole snapshot of message `sequence`, or None if we do not have its base."""
        base = Snapshot({}, {})
        if delta.distance:
            wanted = sequence - delta.distance
            found, base = self._kept.get(wanted % BACKUP, (None, base))
            if found != wanted:
                return None
        entities = dict(base.entities)
        for number, changes in delta.entities.items():
            if changes is None:
                entities.pop(number, None)
            else:
                entities[number] = entities.get(number, self._baselines.get(number, {})) | changes
        snapshot = Snapshot(base.player | delta.player, entities)
        self._kept[sequence % BACKUP] = sequence, snapshot
        return snapshot
