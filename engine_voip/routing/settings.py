"""The settings that decide who hears whom."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from engine_voip.base.errors import InputError
from engine_voip.base.players import check_name
from engine_voip.base.settings import Settings, setting
from engine_voip.base.targets import Range, TargetKind

MAKE_GROUPS = "groups"
PERMISSIONS = (*map(str, TargetKind), MAKE_GROUPS)
MAX_RANGE_M = 60_000


def check_permissions(names: object) -> frozenset[str]:
    """Return the permissions in a list of names, or in text such as "radio, direct"."""
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    if not isinstance(names, Iterable):
        raise InputError(f"permissions are a list of names, not {names!r}")
    chosen = frozenset(str(name).lower() for name in names)
    for name in chosen.difference(PERMISSIONS):
        raise InputError(f"there is no permission {name!r}: use {', '.join(PERMISSIONS)}")
    return chosen


@dataclass(frozen=True)
class RoutingSettings(Settings):
    """Every change applies to the next packet."""

    enabled: bool = setting(True, "Carry voice. Off silences everyone.", cvar="sv_voip")
    distance: float = setting(
        25.0, "Metres that normal speech carries; 0 for no limit.", within=(0, MAX_RANGE_M), cvar="sv_voipDistance"
    )
    whisper_distance: float = setting(
        10.0,
        "Metres that a whisper carries, never more than normal speech; 0 for as far as that.",
        within=(0, MAX_RANGE_M),
        cvar="sv_voipWhisperDistance",
    )
    shout_distance: float = setting(
        50.0,
        "Metres that a shout carries, never less than normal speech; 0 for no limit.",
        within=(0, MAX_RANGE_M),
        cvar="sv_voipShoutDistance",
    )
    allow: str = setting(
        "spatial team",
        f"What every player may use, out of: {', '.join(PERMISSIONS)}.",
        cvar="sv_voipAllow",
        check=check_permissions,
    )
    lobby: str = setting(
        "",
        "A flat room for guests, and for players who report no position of their own; empty for none.",
        cvar="sv_voipLobby",
        check=check_name,
    )
    radio_bystanders: bool = setting(
        False, "Players in earshot overhear someone who speaks on the radio.", cvar="sv_voipRadioBystanders"
    )
    hear_the_dead: bool = setting(
        False, "The living hear players whom the game has marked as not alive.", cvar="sv_voipHearDead"
    )
    max_voices: int = setting(
        16, "Voices that one listener gets at once; 0 for no limit.", within=(0, 64), cvar="sv_voipMaxVoices"
    )
    position_timeout_s: float = setting(
        15.0,
        "A position that is not renewed for this long is unknown; 0 keeps it for ever.",
        within=(0, 86_400),
        cvar="sv_voipPositionTimeout",
    )

    @cached_property
    def allowed(self) -> frozenset[str]:
        return check_permissions(self.allow)

    @cached_property
    def ranges_m(self) -> dict[Range, float]:
        """How far each way of speaking really carries. Infinite for no limit."""
        whisper, normal, shout = (
            metres or float("inf") for metres in (self.whisper_distance, self.distance, self.shout_distance)
        )
        return {Range.WHISPER: min(whisper, normal), Range.NORMAL: normal, Range.SHOUT: max(shout, normal)}
