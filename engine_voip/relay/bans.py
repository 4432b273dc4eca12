"""Who may not join. Each change is on disk before it is confirmed."""

import ipaddress
from pathlib import Path
from typing import Literal

import msgspec

from engine_voip.base.errors import InputError, StorageError
from engine_voip.base.players import PlayerId
from engine_voip.base.storage import load_json, save_json
from engine_voip.net.address import Address

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Ban(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Bars whoever has this player id, or this identity, or an address in this network."""

    player: PlayerId | None = None
    name: str = ""
    identity: str = ""
    address: str = ""
    reason: str = ""


class _File(msgspec.Struct):
    format: Literal[1]
    bans: list[Ban]


def read_network(text: object) -> Network:
    """An address or a CIDR range. A lone IPv6 address stands for its /64, which its user holds whole."""
    try:
        if isinstance(text, str):
            return ipaddress.ip_network(text if "/" in text else Address(text, 0).site, strict=False)
    except ValueError:
        pass
    raise InputError(f"{text!r} is not an IP address, or a range such as 203.0.113.0/24")


class Bans:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        stored = load_json(path, _File) if path else None
        try:
            self._bans = {ban: ban.address and read_network(ban.address) for ban in (stored.bans if stored else ())}
        except InputError as error:
            raise StorageError(f"{path} cannot be read: {error}") from None

    def all(self) -> list[Ban]:
        return list(self._bans)

    def find(self, player: PlayerId | None, identity: str, address: Address) -> Ban | None:
        host = ipaddress.ip_address(address.host)
        for ban, network in self._bans.items():
            by_address = not isinstance(network, str) and host in network
            if by_address or ban.identity == identity or (player is not None and ban.player == player):
                return ban
        return None

    def add(self, ban: Ban) -> None:
        """Call `save` once it is enforced, so that a full disk does not keep a ban from working."""
        self._bans[ban] = ban.address and read_network(ban.address)

    def lift(self, who: PlayerId) -> list[Ban]:
        """Remove the bans of a player id, identity or address, or else the one player's with that name."""
        text = str(who)
        try:
            address = str(read_network(text))
        except InputError:
            address = None
        found = [b for b in self._bans if text and (text in (str(b.player), b.identity) or b.address == address)]
        if not found:
            found = [ban for ban in self._bans if text and ban.name.casefold() == text.casefold()]
            if len({ban.player for ban in found}) > 1:
                raise InputError(f"several banned players are called {text!r}: use an id from the list of bans")
        if not found:
            raise InputError(f"no ban has the id, name, identity or address {text!r}")
        for ban in found:
            del self._bans[ban]
        self.save()
        return found

    def save(self) -> None:
        if self._path:
            save_json(self._path, _File(1, self.all()))
