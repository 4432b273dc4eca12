"""The `voicechat:` messages, which travel over the game's own connection."""

from typing import Annotated, NamedTuple

from engine_voip.base.errors import BadPacket
from engine_voip.base.targets import GroupKind
from engine_voip.compat.simple_voice_chat import fields as f

VERSION = 20
GROUP_KINDS = (GroupKind.NORMAL, GroupKind.OPEN, GroupKind.ISOLATED)
"""By `group_type`."""

Short = Annotated[str, f.text(16)]
Name = Annotated[str, f.text(512)]
Text = Annotated[str, f.text(32767)]
Password = Annotated[str | None, f.optional(f.text(512))]
MaybeText = Annotated[str | None, f.optional(f.text(32767))]


class RequestSecret(NamedTuple):
    compatibility_version: f.Int


class UpdateState(NamedTuple):
    disabled: f.Bool


class CreateGroup(NamedTuple):
    name: Name
    password: Password
    group_type: f.Short


class SetGroup(NamedTuple):
    group: f.Id
    password: Password


class LeaveGroup(NamedTuple):
    pass


class Secret(NamedTuple):
    secret: f.Key
    port: f.Int
    player: f.Id
    codec: f.Byte
    mtu: f.Int
    distance: f.Double
    keep_alive_ms: f.Int
    groups_enabled: f.Bool
    voice_host: Text
    allow_recording: f.Bool

    def __repr__(self) -> str:
        return f"Secret(player={self.player})"  # The key must not reach a log by accident.


class State(NamedTuple):
    disabled: f.Bool
    disconnected: f.Bool
    player: f.Id
    name: Text
    group: f.MaybeId


class States(NamedTuple):
    states: Annotated[tuple[State, ...], f.repeated(f.nested(State))]


class RemoveState(NamedTuple):
    player: f.Id


class AddGroup(NamedTuple):
    group: f.Id
    name: Name
    has_password: f.Bool
    persistent: f.Bool
    hidden: f.Bool
    group_type: f.Short


class RemoveGroup(NamedTuple):
    group: f.Id


class JoinedGroup(NamedTuple):
    group: f.MaybeId
    wrong_password: f.Bool


class AddCategory(NamedTuple):
    category_id: Short
    name: Short
    name_key: MaybeText
    description: MaybeText
    description_key: MaybeText
    icon: Annotated[tuple[int, ...] | None, f.optional(f.repeated(f.I32, 256))]


class RemoveCategory(NamedTuple):
    category_id: Short


GroupRequest = CreateGroup | SetGroup | LeaveGroup
ToServer = RequestSecret | UpdateState | GroupRequest
ToClient = Secret | State | States | RemoveState | AddGroup | RemoveGroup | JoinedGroup | AddCategory | RemoveCategory

RECORDS: dict[str, type[ToServer | ToClient]] = {
    "voicechat:request_secret": RequestSecret,
    "voicechat:update_state": UpdateState,
    "voicechat:create_group": CreateGroup,
    "voicechat:set_group": SetGroup,
    "voicechat:leave_group": LeaveGroup,
    "voicechat:secret": Secret,
    "voicechat:state": State,
    "voicechat:states": States,
    "voicechat:remove_state": RemoveState,
    "voicechat:add_group": AddGroup,
    "voicechat:remove_group": RemoveGroup,
    "voicechat:joined_group": JoinedGroup,
    "voicechat:add_category": AddCategory,
    "voicechat:remove_category": RemoveCategory,
}
_CHANNELS = {record: channel for channel, record in RECORDS.items()}


def read_message(channel: str, body: bytes) -> ToServer | ToClient:
    if channel not in RECORDS:
        raise BadPacket("unknown_channel")
    return f.read_record(RECORDS[channel], f.Reader(body))


def write_message(message: ToServer | ToClient) -> tuple[str, bytes]:
    """The channel and the body."""
    return _CHANNELS[type(message)], f.write_record(message)
