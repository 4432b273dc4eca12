"""The relay's hot path: socket, open, route, seal, socket."""

import time
from collections.abc import Sequence

from engine_voip.net.udp import UdpSocket
from engine_voip.protocol.ticket import VOICE
from engine_voip.relay.pacer import Pacer
from engine_voip.relay.server import RelayServer

_VOICE_BYTE = bytes([VOICE])


class Forwarder:
    """The `Front` that puts a `RelayServer` on a socket."""

    def __init__(self, server: RelayServer, udp: UdpSocket) -> None:
        self.sockets: Sequence[UdpSocket] = (udp,)
        self._server, self._udp, self._pacer = server, udp, Pacer()

    def turn(self) -> None:
        server, net, pacer, now = self._server, self._server.net, self._pacer, time.monotonic()
        player_of = server.player_of
        for peer, message in net.receive_batch(pacer.read(self._udp, now, server.window_s), now, VOICE):
            if peer in player_of:
                server.receive(player_of[peer], message, now)
        if now >= net.due or now >= server.tidy_at:
            self._udp.send(server.attend(now))
        if messages := server.outgoing(pacer.hold_s(server.window_s), now):
            peer_of = server.peer_of.get
            self._udp.send(
                [
                    (to.keys.close(_VOICE_BYTE + message), to.address)
                    for player, message in messages
                    if (to := peer_of(player))
                ]
            )
        self.sockets = (self._udp,) if pacer.watching else ()

    def due(self) -> float:
        server = self._server
        if self._pacer.tick_s:
            return self._pacer.turn_at
        return min(server.due(server.window_s), server.net.due, server.tidy_at)
