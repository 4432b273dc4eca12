"""Who may not join. Each change is on disk before it is confirmed."""

import ipaddress
import re
from pathlib import Path
from typing import Literal

import msgspec

from engine_voip.base.errors import InputError, StorageError
from engine_voip.base.players import PlayerId, fold
from engine_voip.base.storage import load_json, save_change
from engine_voip.net.address import Address, parse_address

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
    """An address or a CIDR range. A port is ignored, and a lone IPv6 address stands for its user's whole /64."""
    try:
        if isinstance(text, str):
            return ipaddress.ip_network(text if "/" in text else _site(text), strict=False)
    except ValueError:
        pass
    raise InputError(f"{text!r} is not an IP address, or a range such as 203.0.113.0/24")


def _site(text: str) -> str:
    host = ipaddress.ip_address(parse_address(text, 0).host)
    return Address(str(getattr(host, "ipv4_mapped", None) or host), 0).site


def read_identity(text: object) -> str:
    if not isinstance(text, str) or not re.fullmatch("[0-9a-fA-F]{32}", text.strip()):
        raise InputError(f"an identity is 32 hexadecimal digits, not {text!r}")
    return text.strip().lower()


class Bans:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        stored = load_json(path, _File) if path else None
        self._bans: dict[Ban, Network | str] = {}
        self.unsaved = False
        try:
            for ban in stored.bans if stored else ():
                self.add(_tidy(ban))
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
        of_players = [ban for ban in self._bans if ban.player is not None]
        found = (
            [ban for ban in self._bans if who == ban.player or text.lower() == ban.identity or address == ban.address]
            or [ban for ban in of_players if str(ban.player) == text]
            or [ban for ban in of_players if fold(ban.name) == fold(text)]
        )
        if len({ban.player for ban in found if fold(ban.name) == fold(text)}) > 1:
            raise InputError(f"several banned players are called {text!r}: use an id from the list of bans")
        if not found:
            raise InputError(f"no ban has the id, name, identity or address {text!r}")
        for ban in found:
            del self._bans[ban]
        self.save()
        return found

    def save(self) -> None:
        if self._path:
            self.unsaved = True
            save_change(self._path, _File(1, self.all()))
            self.unsaved = False


def _tidy(ban: Ban) -> Ban:
    """A ban that someone typed into the file, as a command would have stored it."""
    if ban.player is None and not ban.identity and not ban.address:
        raise InputError(f"the ban of {ban.name!r} needs a player, an identity or an address: a name bars nobody")
    identity, address = ban.identity and read_identity(ban.identity), ban.address and read_network(ban.address.strip())
    return msgspec.structs.replace(ban, identity=identity, address=str(address))
