"""What the companion remembers, in `companion.json`. `Voice` keeps sound settings, volumes and ignores beside it."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from engine_voip.base.errors import InputError, StorageError
from engine_voip.base.players import check_name
from engine_voip.base.settings import Settings, setting
from engine_voip.base.storage import load_json, save_json
from engine_voip.base.targets import check_channel
from engine_voip.companion.hotkeys import Action, check_key
from engine_voip.companion.pose import PRESETS, Axes
from engine_voip.protocol.ticket import parse_addresses

FILE_NAME = "companion.json"
_OF_ONE_SOURCE = ("preset", "scale", "axes", "max_age_s")


@dataclass(frozen=True)
class CompanionSettings(Settings):
    server: str = setting("", "the relay's HOST:PORT, or a ticket")
    password: str = setting("", "the relay's password")
    name: str = setting("", "what others see you as", check=check_name)

    source: str = setting("link", "where your position comes from", choices=("link", "file", "udp", "relay"))
    position_file: str = setting("", "read X Y Z [YAW [ROOM]] from this file")
    position_port: int = setting(27971, "take JSON positions on this UDP port of 127.0.0.1", within=(1, 65535))
    link_name: str = setting("", "the name of the Link block, for a game that does not use Mumble's")
    preset: str = setting("", "the game's units and axes", choices=("", *PRESETS))
    scale: float = setting(0.0, "metres in one of the game's units; 0 for the preset's", within=(0, 1e6))
    axes: str = setting(
        "", "the game's axes for forward, left and up, such as x,-y,z", check=lambda text: text and Axes.parse(text)
    )
    max_age_s: float = setting(
        0.0, "seconds after which a position is lost; 0 is never for a file, and otherwise 5", within=(0, 86_400)
    )

    # Not letters: a global hotkey also fires while the player types a message in another window.
    talk_key: str = setting("f6", "hold to talk", check=check_key)
    radio_key: str = setting("f7", "hold to talk on the radio", check=check_key)
    range_key: str = setting("f8", "press for whisper, normal or shout", check=check_key)
    mute_key: str = setting("f9", "press to mute or unmute", check=check_key)
    radio: str = setting("", "the channel of the radio key", check=lambda text: text and check_channel(text))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.source == "file" and not self.position_file:
            raise InputError("the source 'file' needs a position_file")
        keys = [key for key in self.keys.values() if key]
        if len(set(keys)) < len(keys):
            raise InputError(f"each hotkey needs a key of its own, and they are {', '.join(keys)}")

    @property
    def keys(self) -> dict[Action, str]:
        return {action: getattr(self, f"{action}_key").lower() for action in Action}

    def overruled(self, **given: Any) -> "CompanionSettings":
        """With a command line's values. One relay's password never goes to another, nor one source's units."""
        outdated: tuple[str, ...] = ()
        if not _same_relay(given.get("server", self.server), self.server):
            outdated += ("password",)
        if given.get("source", self.source) != self.source:
            outdated += _OF_ONE_SOURCE
        if given.get("preset", self.preset) != self.preset:
            outdated += ("scale", "axes")
        return self.replace(**{name: self.declared()[name].default for name in outdated} | given)


def _same_relay(one: str, other: str) -> bool:
    try:
        return parse_addresses(one) == parse_addresses(other)
    except InputError:  # A ticket, or no relay yet.
        return one == other


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1] = 1
    settings: dict[str, Any] = {}


def load_settings(folder: Path) -> CompanionSettings:
    """Raises `StorageError` if the file is there but cannot be used."""
    path = folder / FILE_NAME
    try:
        return CompanionSettings().replace(**(load_json(path, _Stored) or _Stored()).settings)
    except InputError as error:
        raise StorageError(f"{path} cannot be used: {error}. Correct it or move it away") from error


def save_settings(folder: Path, settings: CompanionSettings) -> None:
    """Raises `StorageError` rather than replace a file that cannot be read."""
    stored = load_settings(folder)
    if "/" in settings.server:  # A ticket is soon spent.
        settings = settings.replace(server=stored.server, password=stored.password)
    if settings != stored:
        save_json(folder / FILE_NAME, _Stored(settings=dataclasses.asdict(settings)))
