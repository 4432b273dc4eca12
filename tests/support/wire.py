"""A `VoiceServer` with real client sessions but no audio, for tests that judge it by the bytes that it delivers."""

from engine_voip.base.players import player_tag
from engine_voip.base.targets import Range, Target
from engine_voip.client.session import Session
from engine_voip.codec.packet import Codec, Packet
from engine_voip.protocol import MAX_MESSAGE, control, signals
from engine_voip.protocol.voice import write_aim, write_packet
from engine_voip.server.voice_server import VoiceServer
from engine_voip.testing.network import Clock

SPATIAL = Target()
EVERYTHING = "spatial team radio direct all global groups"


def frame(number, fec=False):
    """A well-formed 20 ms Opus frame that holds `number`, with or without the bit that announces error correction."""
    return bytes([0x48, 0x40 if fec else 0]) + number.to_bytes(4)


class Client:
    def __init__(self, player):
        self.player = player
        self.session = Session()
        self.heard = []
        self.messages = []
        self.generation = self.sequence = self.reports = 0
        self.aim = None

    def notices(self):
        notices, self.session.events = self.session.events, []
        return [notice.code for notice in notices]


class Wire:
    def __init__(self, **settings):
        self.clock = Clock()
        self.server = VoiceServer(clock=self.clock, **settings)
        self.clients = {}

    def __getitem__(self, player):
        return self.clients[player]

    def add(self, player, **state):
        """Add a player, whose client connects at the next `pump`."""
        self.server.add(player, **{"name": str(player), **state})
        self.clients[player] = Client(player)

    def join(self, player, **state):
        self.add(player, **state)
        self.pump()

    def remove(self, player):
        self.server.remove(player)
        del self.clients[player]

    def deliver(self, window_s=0.0):
        messages = self.server.outgoing(window_s)
        for player, message in messages:
            assert 0 < len(message) <= MAX_MESSAGE
            if client := self.clients.get(player):
                client.messages.append(message)
                client.heard += client.session.receive(message, self.clock())
        return len(messages)

    def pump(self):
        """Exchange messages until both sides have no more."""
        moved = True
        while moved:
            moved = self.deliver()
            for player, client in self.clients.items():
                for message in client.session.outgoing(self.clock()):
                    self.server.receive(player, message)
                    moved = True

    def wait(self, seconds, step_s=0.1):
        for _ in range(round(seconds / step_s)):
            self.clock.advance(step_s)
            self.pump()

    def wish(self, player, ignored=(), channels=(), **flags):
        self[player].session.wish(control.Wishes(frozenset(map(player_tag, ignored)), frozenset(channels), **flags))
        self.pump()

    def enter(self, player, name, password=None, kind=None):
        self[player].session.request(control.EnterGroup(name, password, kind))
        self.pump()

    def signal(self, player, kind, *fields):
        self.server.receive(player, signals.write_signal(kind(self[player].session.id, *fields)))

    def report_position(self, player, position, room="", *, sequence=None, tag=None, yaw=0.0):
        client = self[player]
        client.reports += 1
        sequence = client.reports if sequence is None else sequence
        fields = sequence, tag or player_tag(player), "", position, yaw, room, Range.NORMAL, False
        self.signal(player, signals.Position, *fields)

    def record(self, player, target=SPATIAL, loudness=Range.NORMAL, *, redundant=0, fec=False, last=False):
        """The player's next packet: one new frame, after `redundant` earlier ones."""
        client = self[player]
        if client.aim != (target, loudness):
            client.aim, client.generation, client.sequence = (target, loudness), client.generation + 1, 0
        first = client.sequence - redundant
        frames = tuple(frame(number, fec) for number in range(first, client.sequence + 1))
        packet = Packet(Codec.OPUS, client.generation, first, frames, redundant, last)
        client.sequence += 1
        if last:
            client.aim = None
        return write_aim(target, loudness) + write_packet(packet)

    def send(self, player, record):
        """Send a voice record, and return what each listener got of it, by their id."""
        for client in self.clients.values():
            client.heard.clear()
        self.server.receive(player, record)
        self.deliver()
        heard = {}
        for listener, client in self.clients.items():
            if client.heard:
                (heard[listener],) = client.heard
                assert client.session.roster[heard[listener].handle].player == player
        return heard

    def speak(self, player, *aim, **how):
        return self.send(player, self.record(player, *aim, **how))

    def hearers(self, player, *aim, **how):
        return set(self.speak(player, *aim, **how))
