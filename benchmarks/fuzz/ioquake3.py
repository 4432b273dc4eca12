"""What an ioquake3 server can send."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cache
from itertools import count

from benchmarks.fuzz import Target, conversation, parts, real_speech
from engine_voip.base.errors import BadPacket
from engine_voip.compat.ioquake3.connection import Connection
from engine_voip.compat.ioquake3.handshake import Handshake, Identity
from engine_voip.compat.ioquake3.info import describe
from engine_voip.compat.ioquake3.match import Match
from engine_voip.compat.ioquake3.messages import Command, ServerOp, VoicePacket
from engine_voip.compat.ioquake3.netchan import Netchan
from engine_voip.compat.ioquake3.refusals import JoinError
from engine_voip.net.info import CONNECTIONLESS
from engine_voip.testing.network import Clock
from tests.support.ioquake3_wire import CHALLENGE, OPUS_SERVER, Message, datagrams, packets, seat

PACKAGE = "engine_voip.compat.ioquake3"
_ME = Identity("me")


@cache
def speech() -> list[VoicePacket]:
    return packets(real_speech(1920), sender=3, frame_ms=20)


def gamestate() -> bytes:
    return Message().gamestate({0: seat("me", 3), 3: seat("^1bob")}, baselines={3: {"eType": 1}}).end()


def messages() -> Iterator[bytes]:
    yield Message().snapshot(50, player={"origin[0]": 1.5}).end()
    yield Message().snapshot(100, distance=1, entities={3: {"pos.trBase[0]": 7.0}, 4: None}).end()
    yield Message().command(1, f'cs 547 "{seat("cy", 1)}"').end()
    yield Message().voice(speech()[0]).end()
    yield Message().voice(speech()[1]._replace(payload=b"old"), op=ServerOp.SPEEX).end()


class Datagrams(Target):
    title = "datagrams and fragments"
    inputs = 1_000_000
    traced = (f"{PACKAGE}.netchan",)

    def seeds(self) -> Iterator[bytes]:
        return (conversation(*datagrams(1, bytes(size), challenge=0)) for size in (20, 1310))

    def feed(self, data: bytes) -> None:
        netchan = Netchan(challenge=0, qport=1)  # Whose checksum is always 0.
        for datagram in parts(data):
            with suppress(BadPacket):
                netchan.unpack(datagram)


class Texts(Target):
    title = "handshake replies, server commands and info strings"
    inputs = 1_000_000
    traced = tuple(f"{PACKAGE}.{name}" for name in ("handshake", "refusals", "match", "info"))

    def seeds(self) -> Iterator[bytes]:
        yield conversation(b"\0challengeResponse 5 7 71", b"connectResponse 5")
        yield conversation(b"\0print\nGame mismatch", b"infoResponse\n\\challenge\\7\\gamename\\x", b"print\nfull\n")
        yield conversation(b'\1bcs0 544 "n\\^1a"', b'bcs1 544 "nn"', b'bcs2 544 "\\t\\3"', b'cs 544 ""')
        yield f'\1cs 1 "{OPUS_SERVER}"'.encode()
        yield conversation(b"\2\\hostname\\^2a\\voip\\opus\\pure\\1", b'\\sv_maxclients\\8\n-1 20 "ann"\n')

    def feed(self, data: bytes) -> None:
        kind, texts = data[:1], parts(data[1:200])
        if kind == b"\0":
            handshake = Handshake(_ME, nonce=7)
            with suppress(BadPacket, JoinError):
                for text in texts:
                    handshake.receive(CONNECTIONLESS + text)
        elif kind == b"\1":
            match = Match()
            for number, text in enumerate(texts, 1):
                match.obey(Command(number, text.decode("latin-1")))
            assert isinstance(match.server_id, int) and match.map.isprintable()
        else:
            describe(texts[0].decode("latin-1"), texts[-1].decode("latin-1"))


class Messages(Target):
    title = "Huffman-coded messages, into a connection that is in a game"
    inputs = 1_000_000
    traced = tuple(f"{PACKAGE}.{name}" for name in ("messages", "snapshots", "connection"))

    def __init__(self, cleanup: ExitStack) -> None:
        self.clock, self._gamestate = Clock(), gamestate()
        self._connect()

    def seeds(self) -> Iterator[bytes]:
        yield from (self._gamestate, *messages(), Message().command(2, 'disconnect "why"').end())

    def feed(self, data: bytes) -> None:
        self._send(data[:200])
        self.connection.outgoing(self.clock.advance(0.002))
        if self.connection.failure:
            self._connect()

    def _connect(self) -> None:
        self.connection, self._sequence = Connection(_ME, Match(), self.clock()), count(1)
        self.connection._netchan = Netchan(CHALLENGE, _ME.qport)
        self._send(self._gamestate)

    def _send(self, message: bytes) -> None:
        for datagram in datagrams(next(self._sequence), message):
            self.connection.receive(datagram, self.clock())
