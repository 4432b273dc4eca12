"""Simple Voice Chat: datagrams, what is sealed inside them, and the messages that come through the game."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from uuid import UUID

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from benchmarks.fuzz import Target, conversation, parts
from engine_voip.base.errors import BadPacket
from engine_voip.compat.simple_voice_chat import fields
from engine_voip.compat.simple_voice_chat import messages as m
from engine_voip.compat.simple_voice_chat import packets as p
from engine_voip.compat.simple_voice_chat.server import SimpleVoiceChatServer
from engine_voip.compat.simple_voice_chat.settings import SimpleVoiceChatSettings
from engine_voip.net.address import Address
from engine_voip.testing.network import Clock

_PACKAGE = "engine_voip.compat.simple_voice_chat"
_ANN, _BOB = UUID(int=1), UUID(int=2)
_HOME = Address("127.0.0.1", 1)
_CHANNELS = list(m.RECORDS)
_PACKETS = (
    p.Mic(b"opus", 7, True),
    p.Mic(b"", 8, False),
    p.PlayerSound(_ANN, _ANN, b"opus", 1, 48.0, p.Flags(True, "music")),
    p.GroupSound(_ANN, _ANN, b"opus", 1, p.Flags()),
    p.LocationSound(_ANN, _ANN, 1.0, 2.0, 3.0, b"opus", 1, 48.0, p.Flags()),
    p.Authenticate(_ANN, bytes(16)),
    p.Ping(_ANN, 5),
    p.KeepAlive(),
    p.ConnectionCheck(),
)
_MESSAGES = (
    m.RequestSecret(m.VERSION),
    m.UpdateState(True),
    m.CreateGroup("party", "word", 2),
    m.SetGroup(_BOB, "word"),
    m.LeaveGroup(),
    m.States((m.State(False, False, _ANN, "Ann", _BOB),)),
    m.Secret(bytes(16), 1, _ANN, 0, 1024, 48.0, 1000, True, "host", True),
    m.AddCategory("music", "Music", None, "text", None, None),
)


class Datagrams(Target):
    title = "datagrams from a stranger"
    inputs = 1_000_000
    traced = tuple(f"{_PACKAGE}.{name}" for name in ("fields", "packets", "messages", "server", "roster"))
    lifetime = 5000

    def __init__(self, cleanup: ExitStack) -> None:
        self.clock, self._nonces = Clock(), count()
        self.server = SimpleVoiceChatServer(SimpleVoiceChatSettings(), lambda: 1)
        self._ciphers: dict[UUID, AESGCM] = {}
        for player in (_ANN, _BOB):
            self.server.add(str(player), self.clock(), "name", position=(0, 64, 0))
            self.server.message(str(player), *m.write_message(m.RequestSecret(m.VERSION)), self.clock())
        for _, channel, data in self.server.messages(self.clock.advance(1)):
            if isinstance(secret := m.read_message(channel, data), m.Secret):
                self._ciphers[secret.player] = AESGCM(secret.secret)
                for packet in (p.Authenticate(secret.player, secret.secret), p.ConnectionCheck()):
                    self.server.receive(self.seal(p.write_packet(packet), secret.player), _HOME, self.clock())
        assert self.server.counters()["connected"] == 2

    def seal(self, plain: bytes, player: UUID = _ANN) -> bytes:
        nonce = next(self._nonces).to_bytes(p.NONCE_BYTES)
        return p.MARKER + player.bytes + fields.BYTES.write(nonce + self._ciphers[player].encrypt(nonce, plain, None))

    def seeds(self) -> Iterator[bytes]:
        yield from (self.seal(p.write_packet(packet)) for packet in _PACKETS)
        yield p.MARKER + p.PING_ID + fields.BYTES.write(bytes(p.PING_BYTES))

    def feed(self, data: bytes) -> None:
        self.server.receive(data, _HOME, self.clock.advance(0.02))


class Sealed(Datagrams):
    title = "packets behind the seal"
    inputs = 1_000_000
    lifetime = 700  # Positions last for 15 s.

    def seeds(self) -> Iterator[bytes]:
        return map(p.write_packet, _PACKETS)

    def feed(self, data: bytes) -> None:
        self.server.receive(self.seal(data), _HOME, self.clock.advance(0.02))


class Messages(Datagrams):
    title = "messages through the game's connection"
    inputs = 1_000_000

    def seeds(self) -> Iterator[bytes]:
        written = [bytes([_CHANNELS.index(channel)]) + body for channel, body in map(m.write_message, _MESSAGES)]
        return iter([*written, conversation(*written[1:5])])

    def feed(self, data: bytes) -> None:
        now = self.clock.advance(0.5)
        for message in filter(None, parts(data)):
            player = _BOB if message[0] & 0x80 else _ANN
            self.server.message(str(player), _CHANNELS[(message[0] & 0x7F) % len(_CHANNELS)], message[1:], now)
        self.server.tick(now)
        for _, channel, body in self.server.messages(now):
            try:
                m.read_message(channel, body)
            except BadPacket as bad:
                raise AssertionError(f"a client could not read our {channel}") from bad
