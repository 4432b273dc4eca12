"""The main loop, and which of server, client and window are in it."""

import select
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from cvars import Console, ConsoleError, Flag
from demo_game.client.session import Session
from demo_game.log import Log
from demo_game.maps import MAPS
from demo_game.server.host import Host
from engine_voip import net
from engine_voip.adapters.console import register

_DEFAULTS = Path(__file__).parent / "data" / "default.cfg"
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Game:
    """Registers every cvar and command. A dedicated server has no `session`."""

    def __init__(self, console: Console, log: Log, *, dedicated: bool) -> None:
        self.console = console
        self.log = log
        self.running = True
        self.each_frame: list[Callable[[float], object]] = []
        """Input, drawing and scripts. Each is called with the time, before the frame is played."""
        self.session: Session | None = None
        self.controls = register(console, client=not dedicated)
        self.host = Host(console, self.controls)
        self._fps = console.cvar("com_maxfps", 60, "Frames a second.", Flag.ARCHIVE, low=20, high=250)
        console.command("map", self.start_map, "Host a game on that map.", complete=lambda: MAPS)
        console.command("quit", self.quit, "Leave the game.")
        console.execute('sv_voipAllow "spatial team radio direct all global groups"', save=False)
        if not dedicated:
            self.session = Session(console, self.controls)
            # A hosting player's bots follow suit, so that one key shows how both profiles sound.
            console.find("cl_voipProfile").on_change(lambda profile: console.set("bot_profile", profile))
            console.execute(_DEFAULTS.read_text(encoding="utf-8"), save=False)

    def start_map(self, name: str) -> None:
        try:
            server = self.host.start(name)
        except ConsoleError as error:
            if self.session:
                self.session.problem = str(error)
            raise
        host, port, _ = server.udp.address
        address = net.Address(_LOOPBACK_FOR.get(host, host), port)
        if self.session and not (self.session.link and self.session.link.address == address):
            self.session.join(address, net.expect_key(server.key.public_key), self.console["sv_password"])

    def quit(self) -> None:
        self.running = False

    def run(self) -> None:
        """Play frames until `quit`. Between them, sleep on the sockets, so that voice is passed on as it comes."""
        frame_at = previous = time.monotonic()
        while self.running:
            now = time.monotonic()
            if now >= frame_at:
                self._frame(now - previous, now)
                previous, frame_at = now, max(frame_at + 1 / self._fps.value, now)
            if self.session:
                self.session.pump(time.monotonic())
            if self.host.server:
                self.host.server.pump(time.monotonic())
            wait_s = max(0.0, frame_at - time.monotonic())
            if sources := list(self._sources()):
                select.select(sources, [], [], wait_s)
            else:
                time.sleep(wait_s)

    def close(self) -> None:
        if self.session:
            self.session.close()
        self.host.stop()

    def _frame(self, seconds: float, now: float) -> None:
        self.console.tick()
        for step in self.each_frame:
            step(now)
        if self.host.server:
            self.host.server.frame(now)
        if self.session:
            self.session.frame(seconds, now)

    def _sources(self) -> Iterator[int]:
        if self.host.server:
            yield self.host.server.udp.fileno()
        if self.session and self.session.link:
            yield self.session.link.udp.fileno()
            yield self.session.voice.fileno()
