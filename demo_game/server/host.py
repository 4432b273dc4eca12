"""The server's cvars and commands, and starting and stopping it."""

from pathlib import Path

from cvars import Console, ConsoleError, Flag
from demo_game.maps import MAPS
from demo_game.messages import DEFAULT_PORT, check_name
from demo_game.server.bots import MAX_BOTS
from demo_game.server.cast import CAST
from demo_game.server.game_server import GameServer
from engine_voip import net
from engine_voip.adapters.console import Controls

MAX_CLIENTS = 128


class Host:
    def __init__(self, console: Console, controls: Controls) -> None:
        self.server: GameServer | None = None
        self._console = console
        self._controls = controls
        cvar = console.cvar
        # Never saved, so that a plain `demo-game` is always private.
        cvar("net_ip", "127.0.0.1", "Where to listen. 0.0.0.0 or :: lets other machines in.", Flag.TEMPORARY)
        cvar("net_port", DEFAULT_PORT, "The UDP port; 0 picks a free one.", Flag.TEMPORARY, low=0, high=0xFFFF)
        cvar("sv_hostname", "Demo arena", "The name in server browsers.", Flag.ARCHIVE, check=check_name)
        cvar("sv_password", "", "What players must give as `password`.")
        cvar("sv_maxclients", 64, "People who may be on the server at once.", Flag.ARCHIVE, low=1, high=MAX_CLIENTS)
        cvar("sv_cheats", False, "Allow setviewpos.", Flag.TEMPORARY)
        cvar("bot_count", len(CAST), "Bots on the server.", low=0, high=MAX_BOTS)
        cvar("bot_profile", "classic", "The bots' voice profile.", Flag.TEMPORARY, choices=("classic", "modern"))
        console.command("status", self._status, "List the server's players, and what it has dropped.")
        console.command("kick", self._kick, "Remove a player, by number or name.")
        console.command("killserver", self.stop, "Stop the server.")

    def start(self, map_name: str) -> GameServer:
        """Start a server, or change the running one's map."""
        console = self._console
        level = MAPS.get(map_name.lower())
        if level is None:
            raise ConsoleError(f"there is no map {map_name!r}: use {' or '.join(MAPS)}")
        if self.server:
            self.server.change_map(level)
            return self.server
        listen = net.parse_address(console["net_ip"], console["net_port"])
        try:
            self.server = GameServer(console, self._controls, Path(console["fs_homepath"]), level, listen)
        except net.ListenError as error:
            raise ConsoleError(f"{error}. Set net_ip and net_port to choose where the server runs") from error
        self._controls.server = self.server.voice
        console.print(f"listening on {self.server.udp.address}, map {level.name}, key {self.server.key.fingerprint}")
        return self.server

    def stop(self) -> None:
        if self.server:
            self.server.close()
            self.server = self._controls.server = None

    @property
    def running(self) -> GameServer:
        if self.server is None:
            raise ConsoleError("no server is running here: start one with `map arena`")
        return self.server

    def _status(self) -> None:
        server, show = self.running, self._console.print
        show(f"map {server.match.map.name} on {server.udp.address}")
        for fighter in sorted(server.match.fighters.values(), key=lambda fighter: fighter.number):
            peer = server.udp.net.peers.get(fighter.player)
            link = f"voip {peer.data.voip:d}, {peer.data.voice_bytes} voice bytes sent" if peer else "bot"
            x, y = fighter.position
            show(f"{fighter.number:3} {fighter.name:16} {fighter.team:9} at {x:.1f} {y:.1f}, {link}")
        show(f"dropped: {', '.join(f'{why} {count}' for why, count in sorted(server.dropped.items())) or 'nothing'}")

    def _kick(self, player: str) -> None:
        server = self.running
        peer = server.udp.net.peers.get(str(server.voice.find(player)))
        if peer is None:
            raise ConsoleError(f"{player} is not a person on this server; bot_count removes bots")
        peer.disconnect()
