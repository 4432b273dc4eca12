"""One connection to a server, and what it has told us."""

from collections.abc import Callable, Mapping

from demo_game import messages
from demo_game.client.world import World
from demo_game.maps import MAPS
from demo_game.messages import GAME, GAME_BLOCK, VOICE_BLOCK, Entry, clean_name, encode
from engine_voip import Voice, net


class Link:
    def __init__(
        self,
        address: net.Address,
        identity: net.Identity,
        trust: Callable[[bytes], None],
        info: Mapping[str, str],
        password: str,
    ) -> None:
        self.address = address
        self.udp = net.UdpClient(net.NetClient(identity, GAME, trust, info=info, password=password), address)
        self.world = World()
        self.joined_at: float | None = None
        self.ended: str | None = None
        """Why the join failed or the connection ended."""
        self.has_voice = False
        """Whether the server has announced voice. Until it does, it is sent none."""
        self.captions: dict[str, str] = {}
        self.prints: list[str] = []
        self.shots: list[messages.Shot] = []
        self._info = info

    def request(self, message: messages.ToServer) -> None:
        """Send a reliable command, now or as soon as the server has let us in."""
        self.udp.net.send_reliable(encode(message))

    def send_moves(self, moves: messages.Moves) -> None:
        self.udp.net.send(GAME_BLOCK, encode(moves))

    def announce(self, info: Mapping[str, str]) -> None:
        if info != self._info:
            self._info = info
            self.request(messages.UserInfo(net.format_info(info)))

    def pump(self, voice: Voice, now: float) -> None:
        """Move bytes between the socket and `voice`, both ways, and take in the game's messages."""
        for event in self.udp.poll():
            match event:
                case net.Payload(_, kind, data) if kind == VOICE_BLOCK:
                    voice.receive(data)
                case net.Payload(_, _, data) | net.Command(_, data):
                    self._read(data, now)
                case net.Connected():
                    self.joined_at = now
                    self.has_voice = self.udp.net.server_info.get("voip") == "1"
                    voice.reset()
                case net.Disconnected(_, _, message):
                    self.ended = message
        for data in voice.outgoing():
            if self.has_voice:
                self.udp.net.send(VOICE_BLOCK, data)
        self.udp.flush()

    def _read(self, data: bytes, now: float) -> None:
        world = self.world
        match message := messages.decode(messages.TO_CLIENT, data):
            case messages.Snapshot():
                world.receive(message, now)
                self.shots += message.shots
            case messages.Roster() if message.map in MAPS:
                world.map, world.number = MAPS[message.map], message.you
                world.entries = {
                    e.number: Entry(e.player, e.number, clean_name(e.name), e.team, e.score, e.bot)
                    for e in message.entries
                }
                self.has_voice |= message.voip
            case messages.Print(text):
                self.prints.append(text)
            case messages.Caption(number, text):
                if entry := world.entries.get(number):
                    self.captions[entry.player] = "".join(filter(str.isprintable, text))
            case _:
                self.udp.net.dropped["bad_game_message"] += 1
