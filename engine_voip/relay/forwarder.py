"""The relay's hot path: socket, open, route, seal, socket."""

import time
from collections.abc import Sequence

from engine_voip.net.udp import BATCH, UdpSocket
from engine_voip.protocol.ticket import VOICE
from engine_voip.relay.pacer import Pacer
from engine_voip.relay.server import RelayServer

MAX_READS = 8
"""Batches read in one turn, so that a flood cannot keep the relay from sending."""

_VOICE_BYTE = bytes([VOICE])


class Forwarder:
    """The `Front` that puts a `RelayServer` on a socket."""

    def __init__(self, server: RelayServer, udp: UdpSocket) -> None:
        self.sockets: Sequence[UdpSocket] = (udp,)
        self._server, self._udp, self._pacer = server, udp, Pacer()

    def turn(self) -> None:
        server, net, pacer, now = self._server, self._server.net, self._pacer, time.monotonic()
        player_of, count = server.player_of, 0
        for _ in range(MAX_READS):
            datagrams = self._udp.receive()
            count += len(datagrams)
            for peer, message in net.receive_batch(datagrams, now, VOICE):
                if peer in player_of:
                    server.receive(player_of[peer], message, now)
            if len(datagrams) < BATCH:
                break
        if now >= net.due or now >= server.tidy_at:
            self._udp.send(server.attend(now))
        pacer.note(now, count, server.window_s)
        if messages := server.outgoing(pacer.hold_s(server.window_s), now):
            peer_of = server.peer_of.get
            self._udp.send(
                [
                    (to.seal(_VOICE_BYTE + message), to.address)
                    for player, message in messages
                    if (to := peer_of(player))
                ]
            )
        # A socket's buffer may hold only a few batches, so under a flood it is watched all the time.
        self.sockets = () if pacer.tick_s and count < 2 * BATCH else (self._udp,)

    def due(self) -> float:
        server = self._server
        if self._pacer.tick_s:
            return self._pacer.turn_at
        return min(server.due(server.window_s), server.net.due, server.tidy_at)
