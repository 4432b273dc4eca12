"""What a `Voice` tells the game: its state now, and events."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from engine_voip.base.players import PlayerId, Vector
from engine_voip.base.targets import Path


class Connection(StrEnum):
    OFF = "off"
    """Voice is switched off or closed."""
    CONNECTING = "connecting"
    CONNECTED = "connected"
    RECONNECTING = "reconnecting"
    FAILED = "failed"
    """Refused for good. `Status.reason` says why."""


class Speaker(NamedTuple):
    """Someone who is being heard now."""

    player: PlayerId
    name: str
    level: float
    """Loudness from 0 to 1, for a meter or a mouth."""
    path: Path
    offset: Vector | None
    """Roughly where they are from the listener, in world axes; None unless heard by proximity."""
    delay_ms: float
    jitter_ms: float
    loss: float
    """The share of recent packets that never came, from 0 to 1."""
    repaired: int
    """Frames rebuilt from repair data, since this player was first heard."""
    concealed: int
    """Frames that had to be made up."""


class Status(NamedTuple):
    connection: Connection = Connection.CONNECTING
    reason: str = ""
    """Why the connection is as it is, in words; empty when all is well."""
    sending: bool = False
    """True whenever sound is leaving this machine."""
    saying: bool = False
    """True until the clip given to `Voice.say` has been sent."""
    level: float = 0.0
    """The microphone's loudness from 0 to 1."""
    microphone: str = ""
    """The open input device or file; empty if there is none."""
    output: str = ""
    duck: float = 1.0
    """The gain to give sound that the game plays by other means."""
    voice_bytes_sent: int = 0
    voice_bytes_received: int = 0
    underruns: int = 0
    dropped: Mapping[str, int] = {}
    """Bad packets, by reason."""


@dataclass(frozen=True)
class ConnectionChanged:
    connection: Connection
    reason: str = ""
    code: str = ""
    """For programs: no_reply, wrong_password, expired_ticket, wrong_version, banned, full, key_changed and so on."""


@dataclass(frozen=True)
class StartedTalking:
    player: PlayerId


@dataclass(frozen=True)
class StoppedTalking:
    player: PlayerId


@dataclass(frozen=True)
class DeviceChanged:
    """A microphone or the speakers opened, went missing or came back."""

    kind: str
    """Either "input" or "output"."""
    name: str
    """Empty if there is none now; `message` then says what to do."""
    message: str


@dataclass(frozen=True)
class Notice:
    """Something to show the player, such as a refused request or the reason for a silence."""

    code: str
    message: str


MISSING_LIBRARY = "missing_library"
"""The code of the one `Notice` about each native library that cannot be loaded."""


@dataclass(frozen=True)
class Audio:
    """A speaker's decoded sound before volume and placement: mono 32-bit floats at 48 kHz."""

    player: PlayerId
    samples: bytes


Event = ConnectionChanged | StartedTalking | StoppedTalking | DeviceChanged | Notice | Audio
