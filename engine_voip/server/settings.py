"""A server's settings."""

from dataclasses import dataclass

from engine_voip.base.settings import setting
from engine_voip.routing.settings import RoutingSettings


@dataclass(frozen=True)
class ServerSettings(RoutingSettings):
    """The keyword arguments of `VoiceServer` and `VoiceServer.configure`. Every change applies to the next packet."""

    client_positions: bool = setting(
        False,
        "Believe the positions and rooms that clients report, until the game gives a position. Clients can lie.",
        cvar="sv_voipClientPositions",
    )
    max_packets_per_s: int = setting(
        150, "Voice packets a second from one player.", within=(10, 10_000), cvar="sv_voipMaxPackets"
    )
    max_bytes_per_s: int = setting(
        32_000,
        "Bytes of voice a second from one player, and as many of all else.",
        within=(2_000, 10_000_000),
        cvar="sv_voipMaxBytes",
    )
    max_requests_per_s: int = setting(
        20,
        "Changes of ignores, channels or group a second from one player. More wait their turn.",
        within=(5, 1_000),
        cvar="sv_voipMaxRequests",
    )
