"""`SimpleVoiceChatRelay`: the server on a port and a thread of its own, for use inside a game's server."""

import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike

from engine_voip.base.errors import InputError, VoipError
from engine_voip.base.players import PlayerId
from engine_voip.base.storage import StrPath
from engine_voip.compat.simple_voice_chat.post import Message
from engine_voip.compat.simple_voice_chat.server import SimpleVoiceChatServer
from engine_voip.compat.simple_voice_chat.settings import SimpleVoiceChatSettings
from engine_voip.net.address import Address, parse_address
from engine_voip.net.udp import UdpSocket
from engine_voip.relay.config import read_config, write_default_config
from engine_voip.relay.loop import Loop
from engine_voip.relay.metrics import Reading
from engine_voip.relay.pacer import Pacer
from engine_voip.routing.members import Member
from engine_voip.routing.router import GameRule

log = logging.getLogger(__name__)

DEFAULT_CONFIG = Path("config/voicechat-server.json")
STATE_FIELDS = ("position", "room", "spectator", "alive", "silenced", "vanished")

_REPORT_INTERVAL_S = 1.0
_PACING_S = 0.06  # A busy relay then reads every 6 to 10 ms. Clients buffer 100 ms whatever we do.


class _Port:
    """The `Front` that puts the server on a socket, once a client has asked for one."""

    def __init__(self, settings: SimpleVoiceChatSettings, config: Path | None, rule: GameRule | None) -> None:
        self.server = SimpleVoiceChatServer(settings, self._open, rule)
        self.udp: UdpSocket | None = None
        self._pacer = Pacer()
        self.errors: list[str] = []
        self._config = config
        self._reported_at = -_REPORT_INTERVAL_S

    def turn(self) -> None:
        server, udp, now = self.server, self.udp, time.monotonic()
        outgoing = server.tick(now)
        if not udp:
            return
        datagrams = self._pacer.read(udp, now, _PACING_S)
        for datagram, address in datagrams:
            outgoing += server.receive(datagram, address, now)
        udp.send(outgoing)

    @property
    def sockets(self) -> Sequence[UdpSocket]:
        return (self.udp,) if self.udp and self._pacer.watching else ()

    def due(self) -> float:
        return self._pacer.turn_at if self._pacer.tick_s else self.server.due

    def _open(self) -> int | None:
        config, self._config, settings = self._config, None, self.server.settings
        try:
            if config:
                write_default_config(config, SimpleVoiceChatSettings)
        except VoipError as error:
            self._report(f"{error}; going on with the default settings")
        try:
            udp = UdpSocket(parse_address(settings.bind, settings.port))
        except VoipError as error:
            if time.monotonic() - self._reported_at >= _REPORT_INTERVAL_S:
                self._reported_at = time.monotonic()
                self._report(f"{error}. It is tried again when a client next asks")
            return None
        self.udp = udp
        log.info("listening on %s", udp.address)
        return udp.address.port

    def _report(self, error: str) -> None:
        log.error("%s", error)
        self.errors = [*self.errors[-9:], error]


class SimpleVoiceChatRelay:
    """Serves Simple Voice Chat 2.6 clients. Any thread may call it.

    `config` is read now, and written with the defaults when a client first asks; None uses no file. `settings` are its
    keys, and overrule it. `rule(speaker, listener, path)` can deny a pair, and runs on the relay's thread.
    """

    def __init__(
        self, config: StrPath | None = DEFAULT_CONFIG, *, rule: GameRule | None = None, **settings: Any
    ) -> None:
        path = None if config is None else Path(config).absolute()
        stored = read_config(path, SimpleVoiceChatSettings) if path else {}
        self.settings = SimpleVoiceChatSettings().replace(**stored | settings)
        self._port = _Port(self.settings, path, rule)
        self._server = self._port.server
        self._loop = Loop(self._port, "Simple Voice Chat relay")

    def add(self, player: str, name: str = "", **state: Any) -> None:
        """A player, with the mod or without, has joined the game. `player` is the UUID that clients see on them."""
        with self._loop.paused():
            self._server.add(player, time.monotonic(), name, **_check(state))

    def update(self, player: str, **state: Any) -> None:
        """Merge any of `STATE_FIELDS`. `room` is the dimension. A `position` (the feet; y is up) lasts 15 s."""
        with self._loop.paused():
            self._server.update(player, time.monotonic(), **_check(state))

    def move(self, players: Sequence[str], positions: ArrayLike) -> None:
        """The quick way to give many positions."""
        with self._loop.paused():
            self._server.router.move(players, positions, time.monotonic())

    def remove(self, player: str) -> None:
        """A player has logged out."""
        with self._loop.paused():
            self._server.remove(player)

    def message(self, player: str, channel: str, data: bytes) -> None:
        """Take a `voicechat:` message from a player. A malformed one is dropped and counted."""
        if not isinstance(channel, str) or not isinstance(data, bytes | bytearray | memoryview):
            raise InputError("a message has a channel, which is text, and data, which is bytes")
        with self._loop.paused():
            self._server.message(player, channel, bytes(data), time.monotonic())

    def messages(self) -> list[Message]:
        """What to send to players. Call it each tick: messages also come of UDP traffic and of timers."""
        with self._loop.paused():
            return self._server.messages(time.monotonic())

    def errors(self) -> list[str]:
        """What has gone wrong since the last call, such as a port that is taken. It is logged as well."""
        with self._loop.paused():
            errors, self._port.errors = self._port.errors, []
            return errors

    def explain(self, speaker: str, listener: str) -> str:
        """Why one player does or does not hear another, in words."""
        with self._loop.paused():
            router = self._server.router
            return router.explain(router.member(speaker), router.member(listener), time.monotonic())

    @property
    def members(self) -> Mapping[PlayerId, Member]:
        """The players as the game's rule sees them: live, and only for looking one up."""
        return self._server.router.members

    @property
    def address(self) -> Address | None:
        """Where voice is taken; None until a client has asked."""
        return self._port.udp.address if self._port.udp else None

    @property
    def healthy(self) -> bool:
        return self._loop.healthy

    def reading(self) -> Reading:
        """The figures behind the metrics."""
        with self._loop.paused():
            errors = +self._port.udp.errors if self._port.udp else {}
            return Reading(self._server.counters(), +self._server.dropped, send_errors=errors)

    def close(self) -> None:
        if self._loop.stop() and self._port.udp:
            self._port.udp.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _check(state: dict[str, Any]) -> dict[str, Any]:
    for name in state.keys() - STATE_FIELDS:
        raise InputError(f"a player has no field {name!r}: use {', '.join(STATE_FIELDS)}")
    if not isinstance(state.get("vanished", False), bool):
        raise InputError(f"vanished must be true or false, not {state['vanished']!r}")
    return state
