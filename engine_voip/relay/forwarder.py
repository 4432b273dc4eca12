"""The relay's hot path: socket, open, route, seal, socket."""

import time

from engine_voip.net.udp import UdpSocket
from engine_voip.protocol.ticket import VOICE
from engine_voip.relay.server import RelayServer

_VOICE_BYTE = bytes([VOICE])


class Forwarder:
    """The `Front` that puts a `RelayServer` on a socket."""

    def __init__(self, server: RelayServer, udp: UdpSocket) -> None:
        self.sockets = (udp,)
        self._server, self._udp = server, udp

    def turn(self) -> None:
        server, net, now = self._server, self._server.net, time.monotonic()
        player_of = server.player_of
        for peer, message in net.receive_batch(self._udp.receive(), now, VOICE):
            if peer in player_of:
                server.receive(player_of[peer], message, now)
        if now >= net.due or now >= server.tidy_at:
            self._udp.send(server.attend(now))
        if messages := server.outgoing(server.window_s):
            peer_of = server.peer_of.get
            self._udp.send(
                [
                    (to.seal(_VOICE_BYTE + message), to.address)
                    for player, message in messages
                    if (to := peer_of(player))
                ]
            )

    def due(self) -> float:
        server = self._server
        return min(server.due(server.window_s), server.net.due, server.tidy_at)
