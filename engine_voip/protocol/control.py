"""Messages of a session's reliable stream, as MessagePack arrays: `signals.encode` and `signals.decode` carry them.

The client's first is `Begin`. Until it arrives the server neither takes voice from the client nor sends it any, so an
ignore or a private group holds from the first packet after a reconnection. The server answers with `Roster` and
`Status`, and sends them again whenever they change. Nothing here lets a server change a client's settings.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import msgspec

from engine_voip.base.players import PlayerId
from engine_voip.base.targets import MAX_CHANNELS, GroupKind
from engine_voip.protocol.signals import U16, Message

MAX_IGNORED = 2000


class Group(NamedTuple):
    name: str
    kind: GroupKind
    locked: bool


@dataclass(frozen=True)
class Standing:
    """What the server says of this player."""

    player: PlayerId | None = None
    """The player's own id, once connected."""
    enabled: bool = False
    """Whether the server has voice switched on."""
    silenced: bool = False
    """Muted by an admin."""
    located: bool = False
    """Whether the server has a fresh position. Without one there is no proximity voice."""
    wants_position: bool = False
    """Whether the server takes positions from clients, having no feed."""
    room: str = ""
    flat: bool = False
    """Whether everyone in `room` hears each other, as in a lobby."""
    allowed: frozenset[str] = frozenset()
    """The targets that this player may use, and "groups" if they may make groups."""
    ranges: Mapping[str, float] = field(default_factory=dict)
    """Metres for whisper, normal and shout; 0 is unlimited."""
    channels: tuple[str, ...] = ()
    group: str = ""
    groups: tuple[Group, ...] = ()


class Wishes(Message, frozen=True, tag=0):
    """All that a listener has chosen. Each replaces the last. `ignored` holds `player_tag`s."""

    ignored: Annotated[frozenset[bytes], msgspec.Meta(max_length=MAX_IGNORED)] = frozenset()
    channels: Annotated[frozenset[str], msgspec.Meta(max_length=MAX_CHANNELS)] = frozenset()
    deaf: bool = False
    muted: bool = False


class EnterGroup(Message, frozen=True, tag=1):
    """Join the group of this name or, given a `kind`, make it."""

    name: str
    password: str | None = None
    kind: GroupKind | None = None


class LeaveGroup(Message, frozen=True, tag=2):
    pass


class Begin(Message, frozen=True, tag=3):
    """`group` is where the client was when it lost its last session: join it, or make it again if it is gone."""

    wishes: Wishes
    group: EnterGroup | None = None


class End(Message, frozen=True, tag=4):
    """The client has switched voice off or is closing."""


class Introduction(NamedTuple):
    """`handle` stands for the player in labels and reports. It is not given to another for a long time."""

    handle: U16
    player: PlayerId
    name: str
    number: int


class Roster(Message, frozen=True, tag=0):
    """Changes to the players whom this client knows, `left` first. A speaker's is sent by their first packet."""

    joined: tuple[Introduction, ...] = ()
    left: tuple[U16, ...] = ()


class Status(Message, frozen=True, tag=1):
    standing: Standing


class Refusal(Message, frozen=True, tag=2):
    """A request or a target was refused. `message` is for the player."""

    code: str
    message: str


ClientControl = Wishes | EnterGroup | LeaveGroup | Begin | End
ServerControl = Roster | Status | Refusal

FROM_CLIENT: msgspec.msgpack.Decoder[ClientControl] = msgspec.msgpack.Decoder(ClientControl)
FROM_SERVER: msgspec.msgpack.Decoder[ServerControl] = msgspec.msgpack.Decoder(ServerControl)
