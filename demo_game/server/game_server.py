"""A running server: the match, the netchannel and the `VoiceServer`, wired together."""

import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from cvars import Console
from demo_game import messages
from demo_game.maps import Map, Team
from demo_game.messages import GAME, GAME_BLOCK, VOICE_BLOCK, Entry, clean_name, encode
from demo_game.server.bots import Troupe
from demo_game.server.match import Fighter, Match
from engine_voip import VoiceServer, net
from engine_voip.adapters.console import Controls

SNAPSHOT_S = 0.05
_MAX_FRAME_S = 0.1


@dataclass
class Client:
    """What the server keeps for each connection."""

    fighter: Fighter
    voip: bool
    voice_bytes: int = 0
    """Sent to this client, voice's own control messages included."""


class GameServer:
    def __init__(self, console: Console, controls: Controls, home: Path, level: Map, listen: net.Address) -> None:
        self.key = net.Identity.load(home / "server-key.json")
        self.match = Match(level)
        self.voice = VoiceServer(state_dir=home / "server", **controls.server_settings())
        self.udp = net.UdpServer(net.NetServer(self.key, GAME), listen)
        self.troupe = Troupe(self.match, self.voice, time.monotonic)
        self._console = console
        self._dropped: Counter[str] = Counter()
        self._zones: list[str] = []
        self._roster: tuple[str, bool, list[Entry]] | None = None
        self._started_at = self._frame_at = self._snapshot_at = time.monotonic()
        self.change_map(level)
        self.frame(self._started_at)

    @property
    def dropped(self) -> Counter[str]:
        return self.udp.net.dropped + self.voice.dropped + self._dropped

    def change_map(self, level: Map) -> None:
        self.match.change_map(level)
        while self._zones:
            self.voice.remove_zone(self._zones.pop())
        if level.cave:
            self.voice.set_zone("cave", level.cave[:2], level.cave[2:], effect="cave")
            self._zones.append("cave")
        if level.studio:
            self.voice.set_zone("studio", level.studio[:2], level.studio[2:], soundproof=True)
            self._zones.append("studio")

    def pump(self, now: float) -> None:
        """Handle what has arrived, and pass voice on at once: it never waits for a frame or a snapshot."""
        for event in self.udp.poll():
            match event:
                case net.Payload(peer, kind, data) if kind == VOICE_BLOCK:
                    self.voice.receive(peer.identity, data)
                case net.Payload(peer, _, data) | net.Command(peer, data):
                    self._obey(peer, data, now)
                case net.Connected(peer):
                    self._welcome(peer)
                case net.Disconnected(peer, _, message):
                    self.voice.remove(peer.identity)
                    self.match.leave(peer.identity)
                    self._announce(f"{peer.data.fighter.name} is gone: {message[:80]}")
                case net.Rejected(address, _, message):
                    self._console.print(f"refused {address}: {message}")
        for player, data in self.voice.outgoing():
            if bot := self.troupe.bots.get(player):
                bot.voice.receive(data)
            elif (listener := self.udp.net.peers.get(str(player))) and listener.data.voip:
                listener.data.voice_bytes += len(data)
                listener.send(VOICE_BLOCK, data)
        self.udp.flush()

    def frame(self, now: float) -> None:
        console = self._console
        seconds, self._frame_at = min(now - self._frame_at, _MAX_FRAME_S), now
        self.udp.net.password, self.udp.net.max_peers = console["sv_password"], console["sv_maxclients"]
        self.troupe.resize(console["bot_count"])
        self.match.tick(now)
        people = [peer.data.fighter for peer in self._peers]
        for caption in self.troupe.frame(people, console["bot_profile"], seconds, now):
            self._send_roster()  # A newcomer must know the speaker first.
            self._broadcast(caption)
        self._describe_to_voice(*self.match.fighters.values())
        if now >= self._snapshot_at:
            self._snapshot_at = max(self._snapshot_at + SNAPSHOT_S, now)
            self._send_roster()
            self._send_snapshots(now)

    def close(self) -> None:
        self.troupe.resize(0)
        self.udp.close()

    @property
    def _peers(self) -> list[net.Peer]:
        return list(self.udp.net.peers.values())

    def _describe_to_voice(self, *fighters: Fighter) -> None:
        """All that the `VoiceServer` needs in order to decide who hears whom."""
        for fighter in fighters:
            self.voice.update(
                fighter.player,
                name=fighter.name,
                position=fighter.position,
                team=str(fighter.team),
                alive=fighter.alive,
                spectator=fighter.team is Team.SPECTATOR,
            )

    def _welcome(self, peer: net.Peer) -> None:
        fighter = self.match.join(peer.identity, clean_name(peer.info.get("name", "")))
        peer.data = Client(fighter, peer.info.get("voip") == "1")
        self.voice.add(fighter.player, name=fighter.name, number=fighter.number)
        self._describe_to_voice(fighter)
        self._roster = None
        self._announce(f"{fighter.name} joined the {fighter.team} team")

    def _obey(self, peer: net.Peer, data: bytes, now: float) -> None:
        client: Client = peer.data
        fighter = client.fighter
        match messages.decode(messages.TO_SERVER, data):
            case messages.Moves(moves):
                shots = len(self.match.shots)
                for move in moves:
                    self.match.apply(fighter, move, now)
                if len(self.match.shots) > shots:  # Someone may be out, and their next word must not reach the living.
                    self._describe_to_voice(*self.match.fighters.values())
            case messages.Teleport(position):
                self._teleport(peer, position)
            case messages.ChooseTeam(team):
                self.match.change_team(fighter, team)
            case messages.UserInfo(text):
                info = net.parse_info(text)
                fighter.name, client.voip = clean_name(info.get("name", "")), info.get("voip") == "1"
            case None:
                self._dropped["bad_game_message"] += 1
        self._describe_to_voice(fighter)

    def _teleport(self, peer: net.Peer, position: tuple[float, float]) -> None:
        bounds = self.match.map.bounds
        if not self._console["sv_cheats"]:
            answer = "setviewpos needs sv_cheats 1 on the server"
        elif not bounds.holds(position):
            answer = (
                f"setviewpos: {position[0]:g} {position[1]:g} is off the map, where x is from {bounds.west:g} to"
                f" {bounds.east:g} and y from {bounds.south:g} to {bounds.north:g}"
            )
        else:
            peer.data.fighter.position = position
            answer = f"moved to {round(position[0], 1):g} {round(position[1], 1):g}"
        peer.send_reliable(encode(messages.Print(answer)))

    def _announce(self, text: str) -> None:
        if self._console["dedicated"]:  # A hosting player is told like any other.
            self._console.print(text)
        self._broadcast(messages.Print(text))

    def _broadcast(self, message: messages.ToClient) -> None:
        data = encode(message)
        for peer in self._peers:
            peer.send_reliable(data)

    def _send_roster(self) -> None:
        level, voip = self.match.map.name, self.voice.settings.enabled
        entries = [fighter.entry() for fighter in self.match.fighters.values()]
        self.udp.net.info = {
            "hostname": self._console["sv_hostname"],
            "mapname": level,
            "clients": len(self.udp.net.peers),
            "sv_maxclients": self._console["sv_maxclients"],
            "needpass": bool(self._console["sv_password"]),
            "voip": voip,
        }
        if (level, voip, entries) != self._roster:
            self._roster = level, voip, entries
            for peer in self._peers:
                peer.send_reliable(encode(messages.Roster(level, voip, peer.data.fighter.number, entries)))

    def _send_snapshots(self, now: float) -> None:
        time_ms = round((now - self._started_at) * 1000)
        bodies = [fighter.body() for fighter in self.match.fighters.values()]
        shots, self.match.shots = self.match.shots, []
        for peer in self._peers:
            fighter = peer.data.fighter
            attacker = fighter.attacker.number if fighter.attacker else None
            peer.send(GAME_BLOCK, encode(messages.Snapshot(time_ms, fighter.last_move, attacker, bodies, shots)))
