"""A relay's own settings. It takes every `ServerSettings` too."""

from dataclasses import dataclass

from engine_voip.base.settings import Settings, setting
from engine_voip.net.address import parse_address
from engine_voip.protocol.ticket import DEFAULT_PORT, parse_addresses
from engine_voip.relay.metrics import check_metrics_address
from engine_voip.server.settings import ServerSettings

MAX_TICKET_S = 24 * 3600


@dataclass(frozen=True)
class RelaySettings(Settings):
    """With `ServerSettings`, the keyword arguments of `Relay` and `Relay.configure`."""

    public_address: str = setting(
        "",
        "HOST or HOST:PORT by which players reach the relay, for tickets; up to four, with commas between. Set it "
        "behind NAT. Empty means the addresses that the relay listens on.",
        check=lambda text: text and parse_addresses(text),
    )
    max_players: int = setting(4000, "Clients connected at once.", within=(1, 10_000))
    ticket_s: float = setting(120.0, "How long a ticket from this relay can be used.", within=(1, MAX_TICKET_S))
    bundle_ms: float = setting(
        10.5,
        "The longest that a voice waits to share a datagram with the listener's other voices. 0 costs more CPU.",
        within=(0, 60),
    )


@dataclass(frozen=True)
class StartSettings(Settings):
    """What `engine-voip relay` reads only when it starts."""

    listen: str = setting(
        f"0.0.0.0:{DEFAULT_PORT}",
        "The UDP address. [::]:PORT takes both IPv6 and IPv4. Needs a restart.",
        check=lambda text: parse_address(text, DEFAULT_PORT),
    )
    metrics: str = setting(
        "auto",
        "The TCP address for /metrics and /health: HOST:PORT, off, or auto for the relay's port number on 127.0.0.1. "
        "Needs a restart.",
        check=check_metrics_address,
    )
    batched: bool = setting(True, "Use Linux's batched system calls. Needs a restart.")


@dataclass(frozen=True)
class RelayConfig(ServerSettings, RelaySettings, StartSettings):
    """The keys of relay.toml."""

    client_positions: bool = setting(
        True,
        "Believe the positions and rooms that clients report, until the game gives a position. Clients can lie. "
        "With --bridge the default is false.",
    )
