"""The real `engine-voip svc` process on its default settings, with a real handshake for each client."""

import base64
import contextlib
import json
import tempfile
import time
import uuid
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from benchmarks.load import Driver, frame_id, open_socket, wait_until_idle, waiting
from engine_voip.compat.simple_voice_chat import messages as m
from engine_voip.compat.simple_voice_chat import packets as p
from tests.support.process import Program, free_port, wait_until

GAME_TICK_S = 0.05
KEEP_ALIVE_S = 1.0


class SimpleVoiceChat(Driver):
    """Each group is a dimension. Walking players' positions come 20 times a second, as Minecraft's do."""

    def __enter__(self):
        self._ids = [uuid.UUID(int=player + 1) for player in range(self.scene.players)]
        self._sequence = self._turn = 0
        with contextlib.ExitStack() as stack:
            config, port = Path(stack.enter_context(tempfile.TemporaryDirectory()), "voice.json"), free_port()
            config.write_text(json.dumps({"bind": "127.0.0.1", "port": port}))
            self._relay = stack.enter_context(Program.module("engine_voip", "svc", "--config", config))
            self.pid = self._relay.process.pid
            self.sockets = [stack.enter_context(open_socket(port)) for _ in self._ids]
            for player, who in enumerate(self._ids):
                self._tell("join", player=str(who), name=f"player{player}", room=str(self.scene.group(player)))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _tell(self, op, **fields):
        self._relay.send(json.dumps({"op": op, **fields}))

    def _seal(self, player, packet):
        return p.seal(packet, [(self._ciphers[player], None)], self._ids[player].bytes)[0][0]

    def _open(self, player, datagram):
        return p.open_box(self._ciphers[player], p.unframe(datagram, to_server=False)[1])

    def _connect(self):
        """Before each round, since the clients may have timed out during the peer's."""
        channel, request = m.write_message(m.RequestSecret(m.VERSION))
        for who in self._ids:
            self._tell("message", player=str(who), channel=channel, data=base64.b64encode(request).decode())
        self._tell("counters")
        self._relay.expect('"op":"counters"')
        self._wait_for_quiet()
        lines = (json.loads(line) for line in self._relay.lines if '"voicechat:secret"' in line)
        secrets = {line["player"]: base64.b64decode(line["data"])[:16] for line in lines}
        self._ciphers = [AESGCM(secrets[str(who)]) for who in self._ids]
        for player, (who, sock) in enumerate(zip(self._ids, self.sockets, strict=True)):
            list(waiting(sock))
            for step in (p.Authenticate(who, secrets[str(who)]), p.ConnectionCheck()):
                sock.send(self._seal(player, step))
                wait_until(lambda sock=sock: list(waiting(sock)), step=0.0002)
        self._wait_for_quiet()

    def _wait_for_quiet(self):
        """Every change of state goes to every player, 24 messages a tick."""
        seen = None
        while seen != (seen := len(self._relay.lines)):
            time.sleep(0.25)
        wait_until_idle(self.pid)

    def prepare(self, frames):
        self._connect()
        self._datagrams = [
            [self._seal(talker, p.Mic(frame, self._sequence + number, False)) for number, frame in enumerate(own)]
            for talker, own in enumerate(frames)
        ]
        self._sequence += len(frames[0])
        self._turn_at = self._move_at = time.time()

    def speak(self, talker, number):
        return self._datagrams[talker][number]

    def chores(self, now):
        if now >= self._move_at:
            self._move_at = now + (GAME_TICK_S if self.scene.in_range else 1.0)
            places = zip(self._ids, self.scene.positions(now).round(2).tolist(), strict=True)
            self._tell("update", players=[{"player": str(who), "position": [x, 64, z]} for who, (x, z) in places])
        if now >= self._turn_at:
            self._turn_at += KEEP_ALIVE_S / len(self._ids)
            self._turn = (self._turn + 1) % len(self._ids)
            self.sockets[self._turn].send(self._seal(self._turn, p.KeepAlive()))

    def decrypt(self, listener, datagrams):
        packets = [self._open(listener, datagram) for datagram in datagrams]
        places = [place for place, packet in enumerate(packets) if isinstance(packet, p.PlayerSound)]
        return [frame_id(packets[place].opus, 0) for place in places], places
