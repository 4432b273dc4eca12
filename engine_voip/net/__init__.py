"""A sealed, Quake-style netchannel for games: unreliable payloads and reliable commands over one UDP connection.

`NetServer` and `NetClient` do no I/O; `UdpServer` and `UdpClient` put them on sockets. docs/protocol.md has the wire
format. Names are loaded on first use, so that a program which needs only `reliable` loads no cryptography.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engine_voip.net.address import Address, parse_address, resolve
    from engine_voip.net.browser import Browser, ServerInfo
    from engine_voip.net.client import ClientEvent, NetClient, Stage
    from engine_voip.net.doorway import Login
    from engine_voip.net.events import Command, Connected, Disconnected, Payload, Reason, Refused, Rejected
    from engine_voip.net.info import format_info, parse_info
    from engine_voip.net.keys import Identity, KnownServers, expect_key
    from engine_voip.net.reliable import BacklogFull
    from engine_voip.net.server import NetServer, Peer, ServerEvent
    from engine_voip.net.shells import UdpClient, UdpServer
    from engine_voip.net.udp import ListenError, UdpSocket

__all__ = [
    "Address",
    "BacklogFull",
    "Browser",
    "ClientEvent",
    "Command",
    "Connected",
    "Disconnected",
    "Identity",
    "KnownServers",
    "ListenError",
    "Login",
    "NetClient",
    "NetServer",
    "Payload",
    "Peer",
    "Reason",
    "Refused",
    "Rejected",
    "ServerEvent",
    "ServerInfo",
    "Stage",
    "UdpClient",
    "UdpServer",
    "UdpSocket",
    "expect_key",
    "format_info",
    "parse_address",
    "parse_info",
    "resolve",
]

_MODULES = ("address", "info", "events", "reliable", "udp", "keys", "doorway", "server", "client", "shells", "browser")


def __getattr__(name: str) -> object:
    if name in __all__:
        for module_name in _MODULES:
            module = importlib.import_module(f"{__name__}.{module_name}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
