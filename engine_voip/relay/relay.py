"""`Relay`: a voice server with its own port and thread, for use inside a game's server."""

import atexit
import functools
import ipaddress
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import ifaddr

from engine_voip.base.errors import InputError, StorageError
from engine_voip.base.players import Player, PlayerId
from engine_voip.base.storage import StrPath
from engine_voip.net.address import Address
from engine_voip.net.keys import try_lock
from engine_voip.net.udp import UdpSocket
from engine_voip.protocol.ticket import DEFAULT_PORT, MAX_ADDRESSES
from engine_voip.relay.forwarder import Forwarder
from engine_voip.relay.loop import Loop
from engine_voip.relay.metrics import Reading
from engine_voip.relay.server import RelayServer
from engine_voip.routing.members import Member
from engine_voip.routing.router import GameRule
from engine_voip.server.settings import ServerSettings

P = ParamSpec("P")
R = TypeVar("R")


def _locked(method: Callable[Concatenate[RelayServer, P], R]) -> "Callable[Concatenate[Relay, P], R]":
    @functools.wraps(method)
    def call(relay: "Relay", /, *arguments: P.args, **keywords: P.kwargs) -> R:
        with relay.paused() as server:
            return method(server, *arguments, **keywords)

    return call


class Relay:
    """Carries voice for clients that join with `Voice.connect`. Any thread may call it.

    Clients join with a `ticket`, or with `password` if there is one. `state_dir` keeps the key, bans, mutes and
    resumption tokens; without it, clients must join a new `Relay` afresh. `ticket_secret` lets other
    programs mint tickets. `rule` runs on the relay's thread. The other arguments are `RelaySettings` and
    `ServerSettings`. Port 0 picks a free port: see `address`.
    """

    def __init__(
        self,
        port: int = DEFAULT_PORT,
        *,
        host: str = "0.0.0.0",
        password: str | None = None,
        ticket_secret: str | None = None,
        state_dir: StrPath | None = None,
        rule: GameRule | None = None,
        batched: bool = True,
        **settings: Any,
    ) -> None:
        if type(port) is not int or not 0 <= port <= 0xFFFF:
            raise InputError(f"a port is a number from 0 to 65535, not {port!r}")
        with ExitStack() as stack:
            self._udp = stack.enter_context(UdpSocket(Address(host, port), batched=batched))
            if state_dir is not None:
                lock = try_lock(Path(state_dir) / "relay.lock")
                if lock is None:
                    raise StorageError(f"another relay is using {state_dir}: give each its own state folder")
                stack.callback(lock.release)
            self.address = self._udp.address
            self._server = RelayServer(
                _own_addresses(self.address),
                password=password or "",
                ticket_secret=ticket_secret,
                state_dir=state_dir,
                rule=rule,
                **settings,
            )
            self.key = self._server.key.public_key.hex()
            """The public key, as a ticket holds it, and as the `aud` of its JWT."""
            self._loop = Loop(Forwarder(self._server, self._udp), "relay")
            atexit.register(self.close)
            stack.callback(atexit.unregister, self.close)
            self._held = stack.pop_all()

    ticket = _locked(RelayServer.ticket)
    link_code = _locked(RelayServer.link_code)
    add = _locked(RelayServer.add)  # type: ignore[arg-type]
    update = _locked(RelayServer.update)
    move = _locked(RelayServer.move)
    remove = _locked(RelayServer.remove)
    events = _locked(RelayServer.events)

    find = _locked(RelayServer.find)
    describe = _locked(RelayServer.describe)
    explain = _locked(RelayServer.explain)
    clients = _locked(RelayServer.clients)
    counters = _locked(RelayServer.counters)
    configure = _locked(RelayServer.configure)  # type: ignore[arg-type]

    mute = _locked(RelayServer.mute)
    unmute = _locked(RelayServer.unmute)
    mutes = _locked(RelayServer.mutes)
    kick = _locked(RelayServer.kick)
    ban = _locked(RelayServer.ban)
    ban_identity = _locked(RelayServer.ban_identity)
    ban_address = _locked(RelayServer.ban_address)
    unban = _locked(RelayServer.unban)
    bans = _locked(RelayServer.bans)
    set_password = _locked(RelayServer.set_password)

    set_room = _locked(RelayServer.set_room)
    set_zone = _locked(RelayServer.set_zone)
    remove_zone = _locked(RelayServer.remove_zone)
    create_group = _locked(RelayServer.create_group)
    remove_group = _locked(RelayServer.remove_group)
    set_group = _locked(RelayServer.set_group)
    groups = _locked(RelayServer.groups)

    @contextmanager
    def paused(self) -> Iterator[RelayServer]:
        """The server itself, for changes that must take effect together. No voice moves meanwhile, so be brief."""
        with self._loop.paused():
            yield self._server

    @property
    def players(self) -> Mapping[PlayerId, Player]:
        with self.paused() as server:
            return dict(server.players)

    @property
    def members(self) -> Mapping[PlayerId, Member]:
        """The players as the game's rule sees them: live, and only for looking one up."""
        return self._server.members

    @property
    def settings(self) -> ServerSettings:
        return self._server.settings

    @property
    def healthy(self) -> bool:
        """Whether the relay's thread is running and not stuck."""
        return self._loop.healthy

    def reading(self) -> Reading:
        """The figures behind the metrics: counters, and drops, refusals and failed sends by reason."""
        with self.paused() as server:
            return Reading(server.counters(), server.dropped + server.net.dropped, +server.refused, +self._udp.errors)

    def close(self) -> None:
        """Tell the clients, finish writing the state, and free the port."""
        if self._loop.stop():
            with self._held:
                self._udp.send(self._server.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _own_addresses(listen: Address) -> list[Address]:
    """Where clients can reach a socket, as far as this computer knows: public addresses first, loopback last."""
    if not ipaddress.ip_address(listen.host).is_unspecified:
        return [listen]
    texts = (ip.ip if isinstance(ip.ip, str) else ip.ip[0] for card in ifaddr.get_adapters() for ip in card.ips)
    hosts = [ip for ip in map(ipaddress.ip_address, texts) if not ip.is_loopback and not ip.is_link_local]
    usable = sorted((ip for ip in hosts if ip.version == 4 or listen.host == "::"), key=lambda ip: not ip.is_global)
    return [Address(str(ip), listen.port) for ip in usable[:MAX_ADDRESSES]] or [Address("127.0.0.1", listen.port)]
