"""The real `engine-voip relay` process on its default settings, with real handshakes and sessions for its clients."""

import contextlib
import copy
import itertools
import json
import tempfile
import time

from benchmarks.load import MOVE_INTERVAL_S, Driver, frame_id, open_socket, waiting
from engine_voip.base.players import player_tag
from engine_voip.base.targets import Range, Target
from engine_voip.client.session import Session
from engine_voip.codec.packet import Codec, Packet
from engine_voip.net.client import NetClient
from engine_voip.net.events import Payload
from engine_voip.net.keys import Identity
from engine_voip.net.seal import OVERHEAD
from engine_voip.protocol import signals
from engine_voip.protocol.ticket import GAME, VOICE, Ticket
from engine_voip.protocol.voice import LABEL_BYTES, VOICE_BIT, write_aim, write_packet
from tests.support.process import Program, free_port, wait_until

AIM = write_aim(Target(), Range.NORMAL)
PASSWORD = "benchmark"


class Client:
    """A player's connection and session, with no audio."""

    def __init__(self, port, token=""):
        self.socket, self.session = open_socket(port), Session()
        self.link = NetClient(
            Identity(), GAME, lambda key: None, password="" if token else PASSWORD, token=token, join_timeout_s=60
        )
        self.reports = 0

    def receive(self, datagram, now):
        self.link.receive(datagram, now)
        for event in self.link.events():
            if isinstance(event, Payload) and event.kind == VOICE:
                self.session.receive(event.data, now)

    def flush(self, now):
        for message in self.session.outgoing(now) if self.link.connected else ():
            self.link.send(VOICE, message)
            for datagram in self.link.outgoing(now):
                self.socket.send(datagram)
        if now >= self.link.due:
            for datagram in self.link.outgoing(now):
                self.socket.send(datagram)

    def exchange(self, now):
        for datagram in waiting(self.socket):
            self.receive(datagram, now)
        self.flush(now)

    def seal(self, message):
        return self.link._seal.close(bytes([VOICE]) + message)

    def report(self, position, room):
        if self.session.connected:
            self.reports += 1
            if self.reports == 1:
                self._tag = player_tag(self.session.standing.player)
            fields = self.session.id, self.reports, self._tag, "", (*position, 0.0), 0.0, room, Range.NORMAL, False
            self.socket.send(self.seal(signals.write_signal(signals.Position(*fields))))


class Relay(Driver):
    """Each group is a room, heard by proximity, in 3D. Positions come over the bridge if `fed`, else from clients."""

    def __init__(self, scene, fed=True):
        super().__init__(scene)
        self._fed = fed
        self._header_bytes = LABEL_BYTES + len(write_packet(Packet(Codec.OPUS, 0, 0, (b"",))))
        self._record_bytes = self._header_bytes + scene.frame_bytes
        self._generation = self._turn = 0
        self._turn_at = self._move_at = 0.0

    def __enter__(self):
        with contextlib.ExitStack() as self._stack:
            folder, self._port = self._stack.enter_context(tempfile.TemporaryDirectory()), free_port()
            options = "--listen", f"127.0.0.1:{self._port}", "--state-dir", folder, "--password", PASSWORD
            self._relay = Program.module("engine_voip", "relay", *options, *["--bridge"] * self._fed)
            self._stack.enter_context(self._relay).expect("listening")
            self.pid = self._relay.process.pid
            self.clients = self.newcomers(range(self.scene.players))
            self.sockets = [client.socket for client in self.clients]
            self._connect()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def newcomers(self, players):
        """Clients for these players, ready to start joining."""
        tokens = [""] * len(players)
        if self._fed:
            for player in players:
                self._relay.send(json.dumps({"op": "ticket", "player": str(player), "name": f"player{player}"}))
            tokens = [Ticket.parse(self._relay.expect('"ticket":"(.*?)"')[1]).jwt for _ in players]
        clients = [Client(self._port, token) for token in tokens]
        for client in clients:
            self._stack.enter_context(client.socket)
        return clients

    def gatecrasher(self):
        """Add a player to the first group. Returns a function that sends a frame of theirs, which is not counted."""
        player, numbers = self.scene.players, itertools.count()
        (client,) = self.newcomers([player])
        self.clients.append(client)
        self._relay.send(json.dumps({"op": "update", "players": [{"player": str(player), "room": "0"}]}))
        self._relay.send(json.dumps({"op": "update", "players": [{"player": str(player), "position": [1, 1, 0]}]}))
        frames = (b"\x48".ljust(self.scene.frame_bytes, b"\0"),)
        return lambda: client.socket.send(client.seal(AIM + write_packet(Packet(Codec.OPUS, 1, next(numbers), frames))))

    def _connect(self):
        def all_in():
            # A few hundred at a time, as the relay lets only so many from one address wait.
            joining = 0
            for client in self.clients:
                joining += not client.link.connected
                if joining < 500:
                    client.exchange(time.time())
            return all(client.session.connected for client in self.clients)

        wait_until(all_in, "the relay's clients to connect", timeout=60, step=0.002)

    def prepare(self, frames):
        self._connect()
        if not self._fed:  # Players are in the world before anyone speaks.
            for player, position in enumerate(self.scene.positions(time.time()).tolist()):
                self.clients[player].report(position, str(self.scene.group(player)))
        settled_at = time.time() + 0.6  # Long enough for the rosters, and for a lapsed session to be noticed.
        wait_until(lambda: self._connect() or time.time() > settled_at)
        self._generation += 1
        self._records = [
            [AIM + write_packet(Packet(Codec.OPUS, self._generation, n, (frame,))) for n, frame in enumerate(own)]
            for own in frames
        ]
        # Voice is opened after the run, with a copy of each client's keys, to leave this process time to send.
        self._openers = [copy.copy(client.link._seal) for client in self.clients]
        self._turn_at = self._move_at = time.time()
        if self._fed:
            rooms = [{"player": str(p), "room": str(self.scene.group(p))} for p in range(self.scene.players)]
            self._relay.send(json.dumps({"op": "update", "players": rooms}))

    def speak(self, talker, number):
        return self.clients[talker].seal(self._records[talker][number])

    def chores(self, now):
        scene = self.scene
        if now >= self._move_at:
            self._move_at = now + (MOVE_INTERVAL_S if scene.in_range else 1.0)
            self._positions = scene.positions(now).round(2).tolist()
            if self._fed:
                rows = ",".join(
                    f'{{"player":"{p}","position":[{x},{y},0]}}' for p, (x, y) in enumerate(self._positions)
                )
                self._relay.send(f'{{"op":"update","players":[{rows}]}}')
        if now >= self._turn_at:
            self._turn_at += MOVE_INTERVAL_S / scene.players
            self._turn = player = (self._turn + 1) % scene.players
            if not self._fed:
                self.clients[player].report(self._positions[player], str(scene.group(player)))
            self.clients[player].flush(now)

    def heard(self, listener, datagrams):
        for datagram in datagrams:
            if (len(datagram) - OVERHEAD - 1) % self._record_bytes:  # It holds more than voice.
                client, now = self.clients[listener], time.time()
                client.receive(datagram, now)
                client.flush(now)

    def decrypt(self, listener, datagrams):
        ids, places = [], []
        for place, datagram in enumerate(datagrams):
            plaintext = self._openers[listener].open(datagram)
            at = 1 if plaintext[0] == VOICE else len(plaintext)
            while at < len(plaintext):
                if plaintext[at] & VOICE_BIT:
                    ids.append(frame_id(plaintext, at + self._header_bytes))
                    places.append(place)
                    at += self._record_bytes
                else:
                    at = signals.read_signal(signals.FROM_SERVER, plaintext, at)[1]
        return ids, places
