"""The player's side of the game, with or without a window: joining, input, and what `Voice` is told each frame."""

import pathlib
from collections.abc import Callable
from functools import cached_property

from cvars import Console, ConsoleError, Cvar, Flag
from demo_game import messages
from demo_game.client.effects import Effects
from demo_game.client.link import Link
from demo_game.client.mumble import MumbleFeed
from demo_game.client.servers import ServerList
from demo_game.client.world import World
from demo_game.maps import Team
from demo_game.messages import DEFAULT_PORT, check_name
from engine_voip import Connection, DeviceChanged, Notice, Path, PlayerId, Voice, net
from engine_voip.adapters.console import Controls

VOICE_WAIT_S = 10.0
"""How long "connected" waits for voice, so that a script's next `voip` command finds the other players."""
_MUFFLE_EVERY_S = 0.05
_COORDINATE = Cvar("a coordinate", 0.0, low=-1000, high=1000)
_YAW = Cvar("the yaw", 0.0, low=-3600, high=3600)
_MOVES = {"forward": "north", "back": "south", "moveleft": "west", "moveright": "east"}


class Session:
    def __init__(self, console: Console, controls: Controls) -> None:
        self.link: Link | None = None
        self.problem = ""
        """Why there is no connection."""
        self.ready = False
        """Whether the player is in the game, and voice has had its chance to start."""
        self.yaw = 0.0
        self.ear_yaw: float | None = None
        """The way the ears face, if not the way the player does."""
        self.crosshair: str | None = None
        self.attacker: str | None = None
        self.effects = Effects()
        self.servers = ServerList(console)
        self._console = console
        self._controls = controls
        self._mumble = MumbleFeed(console)
        self._identity: net.Identity | None = None
        self._no_world = World()
        self._muffle: dict[PlayerId, float] = {}
        self._muffled_at = 0.0
        self._was_talking = False
        self._moves = [console.action(name, f"Walk {way}.") for name, way in _MOVES.items()]
        self._attack = console.action("attack", "Shoot.")
        console.cvar("name", "Player", "Your name.", Flag.ARCHIVE | Flag.USERINFO, check=check_name)
        console.cvar("password", "", "The server's password.", Flag.TEMPORARY)
        console.command("connect", self._connect, "Join HOST[:PORT].")
        console.command("disconnect", self.leave, "Leave the server.")
        console.command("acceptkey", self._accept_key, "Trust whichever key HOST[:PORT] shows next.")
        console.command("setviewpos", self._set_view, "Go to X Y, in metres, and face YAW. Needs sv_cheats.")
        console.command("viewpos", self._show_view, "Show where you are.")
        console.command("netstat", self._show_link, "Show the round trip, and datagrams that were dropped.")
        console.command("team", self._choose_team, "Join red, blue or spectator.", complete=lambda: map(str, Team))

    @cached_property
    def voice(self) -> Voice:
        """Made on first use, after the command line has run, so that it opens no device that was switched off."""
        voice = Voice(state_dir=self._home / "voice", **self._controls.voice_settings())
        self._controls.voice = voice
        return voice

    @property
    def world(self) -> World:
        return self.link.world if self.link else self._no_world

    @property
    def target(self) -> str:
        """Whom the player would speak to now."""
        return (self._controls.target or self.voice.settings.target).lower()

    @property
    def path(self) -> Path:
        """How that would reach them."""
        return next((path for path in Path if self.target.startswith(path)), Path.DIRECT)

    @property
    def confidant(self) -> str | None:
        """The player whom a crosshair or attacker target means now."""
        return {"crosshair": self.crosshair, "attacker": self.attacker}.get(self.target)

    @property
    def range(self) -> str:
        return self._controls.range or self.voice.settings.range

    def join(self, address: net.Address, trust: Callable[[bytes], None], password: str) -> None:
        console = self._console
        if self._identity is None:
            self._identity = net.Identity.claim(self._home / "identity.json")
            if self._identity.temporary:
                console.print("another demo on this computer is using your identity, so this one has a temporary one")
        link = Link(address, self._identity, trust, console.info(Flag.USERINFO), password)
        self.leave()
        self.link, self.problem = link, ""
        console.print(f"joining {address}")

    def leave(self) -> None:
        if self.link:
            self.link.udp.close()
            self.link, self.ready = None, False
            if self._controls.voice:  # Leaving must not start one.
                self.voice.reset()

    def request(self, message: messages.ToServer) -> None:
        self._joined.request(message)

    def pump(self, now: float) -> None:
        """Call whenever the socket or `voice` is readable, so that speech never waits for a frame."""
        link = self.link
        if link is None:
            self.voice.outgoing()
            return
        link.pump(self.voice, now)
        while link.prints:
            self._console.print(link.prints.pop(0))
        if link.ended is not None:
            self.problem = f"{'cannot join' if link.joined_at is None else 'lost'} {link.address}: {link.ended}"
            self._console.print(self.problem)
            self.leave()

    def frame(self, seconds: float, now: float) -> None:
        link, world = self.link, self.world
        if link:
            north, south, west, east = (float(action.held) for action in self._moves)
            link.announce(self._console.info(Flag.USERINFO))
            link.send_moves(world.move(seconds, east - west, north - south, self.yaw, self._attack.held))
            world.advance(now)
            self.effects.frame(world, link.shots, self.voice, now)
            link.shots = []
            self._greet(link, now)
        self.servers.poll()
        ear_yaw = self.yaw if self.ear_yaw is None else self.ear_yaw
        self._update_voice(ear_yaw, now)
        self._mumble.frame(world.me, ear_yaw, link.udp.net.server_key.hex() if link else "", now)

    def close(self) -> None:
        self.leave()
        self._mumble.close()
        self.servers.close()
        if self._controls.voice:
            self.voice.close()
        if self._identity:
            self._identity.release()

    def _update_voice(self, ear_yaw: float, now: float) -> None:
        world, controls, voice = self.world, self._controls, self.voice
        # `Voice` keeps a private word with whom it began. Holding these still makes the HUD name that same player.
        if not (voice.status.sending or self._was_talking):
            self.crosshair, self.attacker = world.in_crosshair(), world.attacker
        self._was_talking = controls.talking
        if (me := world.me) and now >= self._muffled_at + _MUFFLE_EVERY_S:
            self._muffled_at = now
            muffles = ((player, world.map.muffle(me.position, f.position)) for player, f in world.figures.items())
            self._muffle = {player: muffle for player, muffle in muffles if muffle}
        voice.update(
            controls.talking,
            yaw=ear_yaw,
            target=controls.target,
            range=controls.range,
            crosshair=self.crosshair,
            attacker=self.attacker,
            muffle=self._muffle,
        )
        for event in voice.events():
            # Scripts wait for the word "connected", which a complaint about it would hold too soon.
            premature = isinstance(event, Notice) and event.code == "not_connected" and not self.ready
            if isinstance(event, Notice | DeviceChanged) and event.message and not premature:
                self._console.print(event.message)
                if isinstance(event, DeviceChanged) and (event.kind, event.name) == ("input", ""):
                    self._console.print("no microphone: listening only")

    def _greet(self, link: Link, now: float) -> None:
        if self.ready or link.joined_at is None or link.world.me is None:
            return
        starting = self.voice.settings.enabled and self.voice.status.connection is not Connection.CONNECTED
        if not (link.has_voice and starting and now < link.joined_at + VOICE_WAIT_S):
            self.ready = True
            self._console.print(
                f"connected to {link.address}" + ("" if link.has_voice else ", which has no voice chat")
            )

    @property
    def _joined(self) -> Link:
        if self.link is None:
            raise ConsoleError("you are not in a game: use connect or map first")
        return self.link

    @property
    def _home(self) -> pathlib.Path:
        return pathlib.Path(self._console["fs_homepath"])

    @property
    def _known_servers(self) -> net.KnownServers:
        return net.KnownServers(self._home / "servers")

    def _connect(self, address: str) -> None:
        server = net.parse_address(address, DEFAULT_PORT)
        trust = self._known_servers.trust(str(server), remedy=f"type `acceptkey {server}`")
        self.join(server, trust, self._console["password"])

    def _accept_key(self, address: str) -> None:
        server = net.parse_address(address, DEFAULT_PORT)
        known = self._known_servers.forget(str(server))
        self._console.print(f"the next key of {server} will be accepted" if known else f"no key of {server} is known")

    def _set_view(self, x: str, y: str, yaw: str = "") -> None:
        position, facing = (_COORDINATE.parse(x), _COORDINATE.parse(y)), _YAW.parse(yaw) if yaw else self.yaw
        self.request(messages.Teleport(position))
        self.yaw = facing

    def _show_view(self) -> None:
        me = self.world.me
        if me is None:
            raise ConsoleError("you are not in a game")
        self._console.print(f"at {me.position[0]:.1f} {me.position[1]:.1f}, yaw {me.yaw:.0f}")

    def _show_link(self) -> None:
        client = self._joined.udp.net
        dropped = ", ".join(f"{reason} {count}" for reason, count in sorted(client.dropped.items()))
        self._console.print(f"round trip {(client.round_trip_s or 0) * 1000:.0f} ms, dropped: {dropped or 'nothing'}")

    def _choose_team(self, team: str) -> None:
        if team.lower() not in list(Team):
            raise ConsoleError(f"there is no team {team!r}: use {', '.join(Team)}")
        self.request(messages.ChooseTeam(Team(team.lower())))
