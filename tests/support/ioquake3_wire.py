"""The server's half of ioquake3's protocol, for tests that must run without the real one."""

import select
import socket
import struct
import threading
from types import SimpleNamespace

import numpy as np

from engine_voip.codec.opus import OpusEncoder
from engine_voip.compat.ioquake3 import Audio
from engine_voip.compat.ioquake3.bits import FLOAT, BitReader, BitWriter
from engine_voip.compat.ioquake3.messages import ClientOp, Command, OutgoingVoice, ServerOp, VoicePacket
from engine_voip.compat.ioquake3.snapshots import ENTITY_FIELDS, PLAYER_FIELDS
from engine_voip.net.info import CONNECTIONLESS
from tests.support.process import wait_until

OPUS_SERVER = "\\sv_serverid\\7\\sv_voipProtocol\\opus"
CHALLENGE = -123456789


def seat(name, team=0):
    return f"n\\{name}\\t\\{team}"


def packets(samples, sender, generation=1, flags=2, frame_ms=60):
    """Speech as the stock client sends it."""
    encoder, frames = OpusEncoder(frame_ms, 48000), frame_ms // 20
    pieces = np.pad(samples, (0, -len(samples) % encoder.frame_samples)).reshape(-1, encoder.frame_samples)
    return [VoicePacket(sender, generation, n * frames, frames, flags, encoder.encode(p)) for n, p in enumerate(pieces)]


class Message(BitWriter):
    """A server message, block by block."""

    def __init__(self, ack=0):
        super().__init__()
        self.write(ack, 32)

    def command(self, number, text):
        return self.byte(ServerOp.COMMAND).write(number, 32).string(text)

    def gamestate(self, seats, own=0, systeminfo=OPUS_SERVER, serverinfo="\\mapname\\dm1", command=0, baselines=None):
        self.byte(ServerOp.GAMESTATE).write(command, 32)
        for index, text in {0: serverinfo, 1: systeminfo, **{544 + n: text for n, text in seats.items()}}.items():
            self.byte(ServerOp.CONFIGSTRING).write(index, 16).string(text)
        for number, fields in (baselines or {}).items():
            self.byte(ServerOp.BASELINE)._entity(number, fields)
        return self.byte(ServerOp.END).write(own, 32).write(99, 32)

    def snapshot(self, time_ms, distance=0, flags=0, player=None, entities=None):
        """Fields go by the engine's names. An entity of None is removed."""
        self.byte(ServerOp.SNAPSHOT).write(time_ms, 32).byte(distance).byte(flags).byte(1).byte(0xFE)
        self._fields(PLAYER_FIELDS, player or {}, zero_flags=False).write(0, 1)
        for number, fields in (entities or {}).items():
            self._entity(number, fields)
        return self.write(1023, 10)

    def voice(self, *voices, op=ServerOp.OPUS):
        for voice in voices:
            self.byte(op).write(voice.sender, 16).byte(voice.generation).write(voice.sequence, 32).byte(voice.frames)
            self.write(len(voice.payload), 16).write(voice.flags, 2).data(voice.payload)
        return self

    def end(self):
        return self.byte(ServerOp.END).finish()

    def _entity(self, number, fields):
        self.write(number, 10).write(fields is None, 1)
        if fields is not None:
            self.write(1, 1)._fields(ENTITY_FIELDS, fields, zero_flags=True)

    def _fields(self, table, values, zero_flags):
        count = max((list(table).index(name) + 1 for name in values), default=0)
        self.byte(count)
        for name, width in list(table.items())[:count]:
            value = values.get(name)
            self.write(value is not None, 1)
            if value is not None and zero_flags:
                self.write(value != 0, 1)
            if value is None or (zero_flags and value == 0):
                continue
            if width != FLOAT:
                self.write(value, width)
            elif abs(value) < 4096 and value == int(value):
                self.write(0, 1).write(int(value) + 4096, 13)
            else:
                self.write(1, 1).data(struct.pack("<f", value))
        return self


def demo_bytes(messages):
    return b"".join(struct.pack("<ii", n, len(message)) + message for n, message in enumerate(messages)) + b"\xff" * 8


def snapshots(seconds, *speeches, first_ms=5000):
    """Twenty messages a second. Each speech is a start in seconds and packets, which arrive as they are spoken."""
    arrivals = [(round(start_s * 1000) + 20 * p.sequence, p) for start_s, spoken in speeches for p in spoken]
    return [
        Message().snapshot(first_ms + ms).voice(*(p for at, p in arrivals if ms - 50 < at <= ms)).end()
        for ms in range(0, round(seconds * 1000) + 1, 50)
    ]


def datagrams(sequence, message, challenge=CHALLENGE):
    checksum = (challenge ^ sequence * challenge) & 0xFFFFFFFF
    if len(message) < 1300:
        return [struct.pack("<II", sequence, checksum) + message]
    pieces = [(at, message[at : at + 1300]) for at in range(0, len(message) + 1, 1300)]
    return [struct.pack("<IIHH", sequence | 1 << 31, checksum, at, len(piece)) + piece for at, piece in pieces]


def read_client_message(message, key=lambda message_ack, command_ack: 0):
    reader = BitReader(message)
    read = SimpleNamespace(server_id=reader.signed(32), message_ack=reader.signed(32), command_ack=reader.signed(32))
    read.commands, read.voice, read.move, read.usercmds = [], None, None, []
    while (op := reader.byte()) != ClientOp.END:
        if op == ClientOp.COMMAND:
            read.commands.append(Command(reader.signed(32), reader.string()))
        elif op == ClientOp.OPUS:
            assert read.voice is None, "a message holds one packet of voice at most"
            header = reader.byte(), reader.signed(32), reader.byte(), reader.read(64), bool(reader.byte())
            read.voice = OutgoingVoice(*header, reader.data(reader.read(16)))
        else:
            read.move, read.usercmds = ClientOp(op), _usercmds(reader, key(read.message_ack, read.command_ack))
    return read


def _usercmds(reader, key):
    usercmds, last = [], [0] * 9
    for _ in range(reader.byte()):
        last = [last[0] + reader.byte() if reader.flag() else reader.signed(32), *last[1:]]
        if reader.flag():
            for index, width in enumerate((16, 16, 16, 8, 8, 8, 16, 8), 1):
                if reader.flag():
                    value = (reader.read(width) ^ key ^ last[0]) & ((1 << width) - 1)
                    last[index] = value - 256 if 4 <= index <= 6 and value > 127 else value
        usercmds.append(last)
    return usercmds


class PretendServer:
    """Serves one client, number 0, with no I/O. It keeps what the client says, and sends what the test gives it."""

    def __init__(self, seats=None, **gamestate):
        self.seats = {0: seat("me", 3)} | (seats or {})
        self.gamestate = gamestate
        self.server_id = 7
        self.game = "Quake3Arena"
        self.protocol = " 71"
        self.refusal = ""
        self.legacy = False
        self.view = {}
        """Keywords of each snapshot."""
        self.commands, self.voice, self.messages, self.requests = [], [], [], []
        self.connects = 0
        self._connected = False
        self._time_ms = 0

    def command(self, text):
        self._told.append(text)

    def set_seat(self, number, text):
        self.seats[number] = text
        self.command(f'cs {544 + number} "{text}"\n')

    def relay(self, *voices):
        self._relayed += voices

    def load_map(self, name):
        self.server_id += 1
        systeminfo = OPUS_SERVER.replace("7", str(self.server_id))
        self.gamestate = {"serverinfo": f"\\mapname\\{name}", "systeminfo": systeminfo}
        self.active, self._time_ms = False, 0

    def receive(self, datagram):
        """Returns the replies."""
        if datagram.startswith(CONNECTIONLESS):
            self.requests.append(datagram[4:])
            return [CONNECTIONLESS + self._answer(datagram[4:].decode("latin-1")).encode("latin-1")]
        if not self._connected:
            return []
        message = read_client_message(datagram[10:])
        self.messages.append(message)
        self._acknowledged = message.command_ack
        if message.server_id != self.server_id:
            if message.message_ack < self._gamestate_sequence:
                return []
            self._gamestate_sequence = self._sequence + 1
            return self._send(Message(self._ran).gamestate(self.seats, command=len(self._told), **self.gamestate))
        for number, text in message.commands:
            assert number <= self._ran + 1, "a gap in the commands gets a client dropped"
            if number > self._ran:
                self._ran = number
                self.commands.append(text)
        self.voice += [message.voice] if message.voice else []
        self.active |= message.move is not None
        return []

    def tick(self):
        """The next snapshot."""
        if not self._connected:
            return []
        self._time_ms += 50
        message = Message(self._ran)
        for number, text in list(enumerate(self._told, 1))[self._acknowledged :]:
            message.command(number, text)
        message.snapshot(self._time_ms, flags=0 if self.active else 2, **self.view)
        while self._relayed:
            message.voice(self._relayed.pop(0))
        return self._send(message)

    def _send(self, message):
        self._sequence += 1
        if self.legacy:
            return [struct.pack("<I", self._sequence) + message.end()]
        return datagrams(self._sequence, message.end())

    def _answer(self, request):
        verb, token, *game = request.split(" ")
        if verb == "getinfo":
            return f"infoResponse\n\\challenge\\{token}\\gamename\\{self.game}\\voip\\opus\\hostname\\^1Pre\x1btend"
        if verb == "getstatus":
            names = [text.split("\\")[1] for text in self.seats.values()]
            return f"statusResponse\n\\challenge\\{token}\\sv_maxclients\\8\n" + "".join(
                f'-1 20 "{n}"\n' for n in names
            )
        if verb == "getchallenge":
            if game[0].strip('"') != self.game:
                return f"print\nGame mismatch: This is a {self.game} server\n"
            return f"challengeResponse {CHALLENGE} {token}{self.protocol}"
        if self.refusal:
            return f"print\n{self.refusal}\n"
        self._sequence = self._gamestate_sequence = self._ran = self._acknowledged = 0
        self._told, self._relayed = [], []
        self._connected, self.active = True, False
        self.connects += 1
        return f"connectResponse {CHALLENGE}"


class PretendUdpServer(PretendServer):
    """The same on a loopback port, from a thread of its own."""

    def __enter__(self):
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._socket.getsockname()[1]}"
        self._running = True
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()
        return self

    def _serve(self):
        client = None
        while self._running:
            if select.select([self._socket], [], [], 0.005)[0]:
                try:
                    datagram, client = self._socket.recvfrom(2048)
                except ConnectionResetError:
                    continue
                replies = self.receive(datagram)
            else:
                replies = self.tick()
            for reply in replies:
                self._socket.sendto(reply, client)

    def __exit__(self, *_):
        self._running = False
        self._thread.join()
        self._socket.close()


def poll_until(condition, *clients):
    """Run `clients` until `condition` is true of the list of the first one's events. Returns that list."""
    events = []

    def step():
        first, *_ = [client.poll(0.005) for client in clients]
        events.extend(first)
        return condition(events)

    wait_until(step, lambda: f"a condition, after {[e for e in events if not isinstance(e, Audio)]}", step=0)
    return events


def of_kind(kind, events):
    return [event for event in events if isinstance(event, kind)]
