"""The keys of `voicechat-server.json`."""

from dataclasses import dataclass

from engine_voip.base.errors import InputError
from engine_voip.base.settings import Settings, setting
from engine_voip.net.address import parse_address
from engine_voip.routing.settings import MAX_RANGE_M, RoutingSettings

MAX_OPUS_BYTES = 1275


def _check_bind(text: str) -> None:
    if parse_address(text, default_port=0).port:
        raise InputError(f"{text!r} has a port, which belongs in the key 'port'")


def _check_voice_host(text: str) -> None:
    """The client quietly ignores a value that it cannot read, so refuse those here."""
    if text.isascii() and text.isdecimal():
        text = f"host:{text}"
    if text and not parse_address(text, default_port=1).port:
        raise InputError("the port must be from 1 to 65535")
    if text != text.strip() or "_" in text or (text.count(":") > 1 and not text.startswith("[")):
        raise InputError(f"clients cannot read {text!r}: use no space or underscore, and put IPv6 in brackets")


@dataclass(frozen=True)
class SimpleVoiceChatSettings(Settings):
    enabled: bool = setting(True, "Off opens no port and answers nobody.")
    port: int = setting(24454, "The UDP port; 0 for any free one.", within=(0, 65535))
    bind: str = setting("0.0.0.0", "The address to listen on; :: for IPv6 as well.", check=_check_bind)
    voice_host: str = setting(
        "",
        "Where clients send voice, if not to the game's address: a port, a host or host:port.",
        check=_check_voice_host,
    )
    distance: float = setting(48.0, "Blocks that speech carries.", within=(1, MAX_RANGE_M))
    whisper_distance: float = setting(24.0, "Blocks that a whisper carries, up to distance.", within=(1, MAX_RANGE_M))
    groups: bool = setting(True, "Players may make and join groups.")
    keep_alive_ms: int = setting(1000, "A client silent for ten of these is disconnected.", within=(10, 600_000))
    mtu: int = setting(1024, "The most bytes that a client's encoder gives for a frame.", within=(64, MAX_OPUS_BYTES))
    allow_pings: bool = setting(True, "Answer the unsealed ping that port checkers send.", saved=False)

    def routing(self) -> RoutingSettings:
        return RoutingSettings(distance=self.distance, whisper_distance=self.whisper_distance, max_voices=0)
