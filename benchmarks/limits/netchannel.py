"""The netchannel, with no socket but the server browser's."""

import os
from contextlib import closing

from benchmarks.limits.trial import sustains, trial, unless_counted
from engine_voip import net
from engine_voip.net import browser, channel, doorway, handshake, info, password, reliable, seal, server
from engine_voip.net.udp import UdpSocket
from engine_voip.testing import Clock
from tests.support.process import wait_until

_KEY = net.Identity()
_HOME = net.Address("198.51.100.1", 1)


def _client(game="game", **options):
    return net.NetClient(net.Identity(), game, net.expect_key(_KEY.public_key), **options)


def _site(number):
    return net.Address(f"10.0.{number >> 8}.{number & 255}", 1)


class _Pair:
    def __init__(self):
        self.clock, self.server, self.client = Clock(), net.NetServer(_KEY, "game"), _client()
        while not self.client.connected:
            self.clock.advance(0.01)
            self.exchange()

    def exchange(self):
        """Pass datagrams both ways, and return what the server's game gets."""
        for datagram in self.client.outgoing(self.clock()):
            self.server.receive(datagram, _HOME, self.clock())
        for datagram, _ in self.server.outgoing(self.clock()):
            self.client.receive(datagram, self.clock())
        return [event.data for event in self.server.events() if isinstance(event, net.Payload | net.Command)]


def _knock(door, address, now):
    """Take a handshake as far as its place in the queue."""
    nonce = os.urandom(handshake.NONCE_BYTES)
    door.receive((handshake.GETCHALLENGE + nonce).ljust(handshake.GETCHALLENGE_BYTES, b"\0"), address, now)
    proof = door.replies.pop()[0][len(handshake.CHALLENGE) :][: handshake.NONCE_BYTES + handshake.COOKIE_BYTES]
    door.receive(handshake.CONNECT + proof + _KEY.public_key, address, now)


def _crowd(addresses):
    door = doorway.Doorway(_KEY, "game", (), {})
    for address in addresses:
        _knock(door, address, 1.0)
    return door


trial(info, "MAX_INFO_BYTES", 50, lambda n: net.format_info({"k": "x" * (n - 3)}))
trial(handshake, "MAX_GAME_BYTES", 8, lambda n: _client("x" * n))
trial(handshake, "MAX_LOGIN_BYTES", 300, lambda n: _client(token="x" * (n - 6)))  # MessagePack adds the rest.
trial(doorway, "MAX_WAITING", 100, lambda n: _crowd(map(_site, range(n))))
trial(doorway, "MAX_WAITING_PER_SITE", 10, lambda n: _crowd([_HOME] * n))


@trial(doorway, "HANDSHAKES_PER_S", 10, step=10)
def _handshakes(per_s):
    """Whether a crowd of that size is through in a second."""
    door = _crowd([_HOME] * per_s)
    for ms in range(1000):
        door.work(1 + ms / 1000)
    return len(door.replies) == per_s


@trial(seal, "MAX_DATAGRAM", 150)
def _datagram(size):
    listener = net.NetServer(_KEY, "game")
    listener.receive(handshake.GETCHALLENGE.ljust(size, b"\0"), _HOME, 1.0)
    return bool(listener.outgoing(1.0))


@trial(seal, "REPLAY_WINDOW", 3)
def _reversed(count):
    sender, receiver = (seal.Seal(bytes(4), bytes(32), bytes(32)) for _ in range(2))
    return all(map(receiver.open, reversed([sender.close(b"x") for _ in range(count)])))


@trial(channel, "MAX_PAYLOAD", 1000)
def _payload(size):
    pair, data = _Pair(), os.urandom(size)
    pair.client.send(0, data)
    return pair.exchange() == [data]


@trial(channel, "_MAX_PARTIAL", 1)
def _interleaved(count):
    """Each payload's first half arrives before any second half."""
    pair = _Pair()
    for _ in range(count):
        pair.client.send(0, bytes(2048))
    datagrams = pair.client.outgoing(pair.clock())
    for datagram in datagrams[::2] + datagrams[1::2]:
        pair.server.receive(datagram, _HOME, pair.clock())
    return len(pair.exchange()) == count


@trial(reliable, "MAX_RELIABLE_BYTES", 1000)
def _command(size):
    pair, data = _Pair(), os.urandom(size)
    pair.client.send_reliable(data)
    return [command for _ in range(50) for command in pair.exchange()] == [data]


@trial(reliable, "MAX_BACKLOG_BYTES", 10 << 10, step=1 << 10)
def _backlog(size):
    stream = reliable.ReliableStream()
    for _ in range(size >> 10):
        stream.send(bytes(1021))  # A kilobyte with its length.


@trial(server, "DATAGRAMS_PER_S", 100)
def _datagrams(per_s):
    pair = _Pair()
    send = unless_counted(pair.server.dropped, "datagram_rate", lambda: (pair.client.send(0, b""), pair.exchange()))
    return sustains(per_s, pair.clock, send)


def _is_held_up(guesses, address):
    try:
        guesses.check(address, 1.0)
    except net.Refused:
        return True
    return False


@trial(password, "GUESS_BURST", 1)
def _guesses(count):
    guesses = password.GuessLimit()
    for _ in range(count - 1):
        guesses.count_wrong(_HOME, 1.0)
    return not _is_held_up(guesses, _HOME)


@trial(password, "MAX_GUESSING_SITES", 10)
def _guessers(count):
    """Whether the first is still remembered."""
    guesses = password.GuessLimit()
    for address in [_HOME] * password.GUESS_BURST + list(map(_site, range(count - 1))):
        guesses.count_wrong(address, 1.0)
    return _is_held_up(guesses, _HOME)


@trial(browser, "MAX_UNANSWERED", 10)
def _questions(count):
    """Whether the answer to the first still counts. Another, to the last, shows when it would have come."""
    answering = net.NetServer(_KEY, "game")
    with (
        closing(net.Browser()) as asker,
        UdpSocket(net.Address("127.0.0.1", 0)) as first,
        UdpSocket(net.Address("127.0.0.1", 0)) as silent,
        UdpSocket(net.Address("127.0.0.1", 0)) as last,
    ):
        for udp in (first, *[silent] * (count - 2), last):
            asker.ask(udp.address)
        for udp in (first, last):
            answering.receive_batch(wait_until(udp.receive), 1.0)
            udp.send(answering.outgoing(1.0))
        answered = set()
        wait_until(lambda: answered.update(answer.address for answer in asker.poll()) or last.address in answered)
        return first.address in answered
