"""The netchannel on the simulated clock and network."""

import random
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_voip import InputError
from engine_voip.net import (
    Address,
    Command,
    Connected,
    Disconnected,
    Identity,
    KnownServers,
    NetClient,
    NetServer,
    Payload,
    Reason,
    Refused,
    Rejected,
    doorway,
    expect_key,
    handshake,
)
from engine_voip.net.browser import info_request, read_info_response
from engine_voip.net.channel import MAX_PAYLOAD
from engine_voip.net.password import GUESS_BURST, GUESS_INTERVAL_S
from engine_voip.net.seal import MAX_DATAGRAM, REPLAY_WINDOW
from engine_voip.net.server import DATAGRAMS_PER_S
from engine_voip.testing.network import Clock, Network

SERVER, ELSEWHERE = Address("192.0.2.1", 1), Address("203.0.113.9", 9)
KEY = Identity()


class Net:
    def __init__(self, weather=None, **options):
        self.clock = Clock()
        self.network = Network(self.clock, **weather or {})
        self.server = NetServer(KEY, "game 1", **options)
        self.addresses = {}
        self.seen = defaultdict(list)
        self.wire = []

    def client(self, identity=None, game="game 1", trust=None, host="198.51.100.1", **options):
        client = NetClient(identity or Identity(), game, trust or expect_key(KEY.public_key), **options)
        self.addresses[client] = Address(host, 1000 + len(self.addresses))
        return client

    def join(self, *arguments, **options):
        client = self.client(*arguments, **options)
        while not self.seen[client]:
            self.run(0.01)
        return client

    def peer(self):
        (peer,) = self.server.peers.values()
        return peer

    def run(self, seconds):
        """Each end is asked for datagrams only when its `due` says so."""
        for _ in range(round(seconds / 0.01)):
            now = self.clock.advance(0.01)
            for client, address in self.addresses.items():
                for datagram, _ in self.network.receive(address):
                    client.receive(datagram, now)
                for datagram in client.outgoing(now) if now >= client.due else ():
                    self.send(datagram, address, SERVER)
                self.seen[client] += client.events()
            self.server.receive_batch(self.network.receive(SERVER), now)
            for datagram, address in self.server.outgoing(now) if now >= self.server.due else ():
                self.send(datagram, SERVER, address)
            self.seen[self.server] += self.server.events()

    def send(self, datagram, source, destination):
        assert len(datagram) <= MAX_DATAGRAM
        self.wire.append((datagram, destination))
        self.network.send(datagram, source, destination)

    def got(self, end, kind):
        return [event for event in self.seen[end] if isinstance(event, kind)]

    def data(self, end, kind=Payload):
        return [event.data for event in self.got(end, kind)]

    def fate(self, client):
        event = self.seen[client][-1]
        return event.reason if isinstance(event, Disconnected) else "in"

    def replies(self, datagram, source=ELSEWHERE):
        self.server.receive(datagram, source, self.clock())
        return [reply for reply, to in self.server.outgoing(self.clock()) if to == source]


def test_both_ends_learn_the_others_info_and_nothing_travels_in_the_clear():
    net, me = Net(password="sésame", info={"voip": True}), Identity()
    client = net.join(me, info={"name": "a\\voip\\0"}, password="se\u0301same")
    client.send(1, b"secret words")
    net.peer().send_reliable(b"secret orders")
    net.run(0.1)
    assert (net.peer().identity, net.peer().info) == (me.fingerprint, {"name": "a\\voip\\0"})
    assert client.server_info == {"voip": "1"}
    assert (net.data(net.server), net.data(client, Command)) == ([b"secret words"], [b"secret orders"])
    assert not any(word in datagram for datagram, _ in net.wire for word in (b"secret", b"same", me.public_key))


@pytest.mark.parametrize("seed", range(3))
def test_a_bad_link_keeps_commands_whole_and_payloads_single(seed):
    weather = {"loss": 0.2, "delay_ms": 30, "jitter_ms": 60, "duplication": 0.2, "seed": seed}
    net = Net(weather, latest_only={2})
    client = net.join()
    numbers = [number.to_bytes(2) for number in range(200)]
    for number in numbers:
        client.send(1, number)
        client.send(2, number * 700)
        client.send_reliable(number * 50)
        net.run(0.02)
    net.run(5)
    plain, latest = ([e.data[:2] for e in net.got(net.server, Payload) if e.kind == kind] for kind in (1, 2))
    assert net.data(net.server, Command) == [number * 50 for number in numbers]
    assert len(set(plain)) == len(plain) > 130 and plain != sorted(plain)
    assert latest == sorted(set(latest)) and len(latest) > 50
    assert 0.06 <= client.round_trip_s <= 0.25


def test_kinds_share_a_datagram_and_payloads_of_every_size_pass():
    net = Net()
    client = net.join()
    net.run(0.1)
    net.peer().send(0, b"snapshot")
    net.peer().send(77, b"voice")
    ((datagram, _),) = net.server.outgoing(net.clock())
    client.receive(datagram, net.clock())
    assert [(event.kind, event.data) for event in client.events()] == [(0, b"snapshot"), (77, b"voice")]
    payloads = [random.Random(size).randbytes(size) for size in (0, 586, 586, 587, 1175, 0, 1176, MAX_PAYLOAD)]
    for payload in payloads:
        client.send(3, payload)
    net.run(0.1)
    assert net.data(net.server) == payloads
    for kind, size in ((3, MAX_PAYLOAD + 1), (112, 1)):
        with pytest.raises(InputError):
            client.send(kind, bytes(size))


def test_each_refusal_has_its_own_name():
    def admit(login):
        if login.token == "outlaw":
            raise Refused(Reason.BANNED, "go away\x1b[2J")

    net = Net(password="pw", max_peers=1, admit=admit)
    assert net.fate(net.join(password="guess")) == Reason.WRONG_PASSWORD
    assert net.fate(net.join(game="game 2")) == Reason.WRONG_VERSION
    banned = net.join(password="pw", token="outlaw")
    assert net.seen[banned] == [Disconnected(banned, Reason.BANNED, "go away[2J")]
    assert net.fate(net.join(password="pw")) == "in"
    assert net.fate(net.join(password="pw")) == Reason.FULL
    assert [event.reason for event in net.got(net.server, Rejected)] == ["wrong_password", "banned", "full"]
    net.network.change(loss=1)
    start = net.clock()
    assert net.fate(net.join()) == Reason.NO_REPLY
    assert net.clock() - start == pytest.approx(8, abs=0.1)


def test_guessing_is_slowed_for_the_guessers_site_only():
    net = Net(password="pw")
    fates = [net.fate(net.join(password="no", host=f"2001:db8::{n + 1}")) for n in range(GUESS_BURST + 1)]
    assert fates == [Reason.WRONG_PASSWORD] * GUESS_BURST + [Reason.TOO_MANY_ATTEMPTS]
    assert net.fate(net.join(password="pw", host="2001:db8::99")) == Reason.TOO_MANY_ATTEMPTS
    assert net.fate(net.join(password="pw")) == "in"
    net.run(GUESS_INTERVAL_S)
    assert [net.fate(net.join(password="pw", host="2001:db8::99")) for _ in range(3)] == ["in"] * 3


def test_a_changed_key_stops_the_join_before_the_password(tmp_path):
    known = KnownServers(tmp_path)
    known.trust("[::1]:1")(Identity().public_key)
    net = Net(password="pw")
    client = net.join(trust=known.trust("[::1]:1"), password="pw")
    (pin,) = tmp_path.iterdir()
    assert net.fate(client) == Reason.KEY_CHANGED and f"delete {pin}" in net.seen[client][0].message
    assert not any(datagram.startswith(handshake.LOGIN) for datagram, _ in net.wire)
    assert known.forget("[::1]:1")
    assert [net.fate(net.join(trust=known.trust("[::1]:1"), password="pw")) for _ in range(2)] == ["in", "in"]
    pin.write_text("{")
    assert net.fate(net.join(trust=known.trust("[::1]:1"), password="pw")) == Reason.REFUSED


def test_a_second_connection_of_one_identity_replaces_the_first_even_when_full():
    net, me = Net(max_peers=1), Identity()
    first, second = net.join(me), net.join(me)
    net.run(0.1)
    assert (net.fate(first), net.fate(second)) == (Reason.REPLACED, "in")
    assert [type(event) for event in net.seen[net.server]] == [Connected, Disconnected, Connected]


def test_idle_connections_last_and_dead_ones_end_on_both_sides():
    net = Net()
    client = net.join()
    net.run(60)
    net.network.change(loss=1)
    net.run(13)
    assert client.connected and net.server.peers
    net.run(2.1)
    assert net.fate(client) == net.fate(net.server) == Reason.TIMED_OUT


def test_leaving_kicking_and_falling_behind_are_told_to_the_other_side():
    net = Net()
    net.join().disconnect("bye")
    net.run(0.1)
    assert (net.fate(net.server), net.seen[net.server][-1].message) == (Reason.LEFT, "bye")
    kicked = net.join()
    net.peer().disconnect()
    slow = net.join()
    peer = net.peer()
    for _ in range(11):
        peer.send_reliable(bytes(100_000))
    net.run(0.1)
    assert (net.fate(kicked), net.fate(slow)) == (Reason.KICKED, Reason.TOO_SLOW)


@pytest.mark.parametrize("talking", [False, True])
@pytest.mark.parametrize("phase_s", [0.1, 0.7, 1.15])
def test_traffic_resumes_within_two_seconds_of_an_address_change(talking, phase_s):
    net = Net({"delay_ms": 60})
    client = net.join()
    net.run(phase_s)
    net.addresses[client] = ELSEWHERE
    for _ in range(90):
        net.peer().send(1, b"down" * 10)
        if talking:
            client.send(1, b"up" * 20)
        net.run(0.02)
    assert net.peer().address == ELSEWHERE and net.data(client)
    assert bool(net.data(net.server)) == talking


def test_a_copy_from_elsewhere_moves_nothing_even_if_it_comes_first():
    net = Net()
    client = net.join()
    net.run(0.1)
    for size in (0, 7, 8, 100):
        client.send(1, bytes(size))
        (datagram,) = client.outgoing(net.clock())
        replies = net.replies(datagram)
        assert sum(map(len, replies)) <= len(datagram)
        assert not any(net.replies(copy) for copy in (datagram, *replies))
    assert net.peer().address == net.addresses[client]
    assert net.server.dropped["replayed"] >= 4


def test_the_replay_window_takes_late_datagrams_once_and_forgeries_never():
    net = Net()
    client = net.join()
    net.run(0.1)
    datagrams = []
    for number in range(REPLAY_WINDOW + 1):
        client.send(1, number.to_bytes(2))
        datagrams += client.outgoing(net.clock())
    last = datagrams[-1]
    forged = [last[:at] + bytes([last[at] ^ 4]) + last[at + 1 :] for at in (4, 9, len(last) - 1)]
    arrivals = [*forged, last[:20], *reversed(datagrams), *datagrams]
    payloads = net.server.receive_batch([(d, net.addresses[client]) for d in arrivals], net.clock(), kind=1)
    assert [int.from_bytes(data) for _, data in payloads] == list(range(REPLAY_WINDOW, 0, -1))
    assert net.server.dropped == {"forged": 3, "truncated": 1, "replayed": REPLAY_WINDOW + 2}


def test_an_unproven_address_gets_no_state_and_no_more_than_it_sent():
    net = Net(info={"voip": 1, "hostname": "x" * 400})
    net.join()
    requests = [datagram for datagram, to in net.wire if to == SERVER] + [info_request("abc")]
    net = Net(info=net.server.info)
    for request in requests:
        for size in range(len(request) + 1):
            assert sum(map(len, net.replies(request[:size]))) <= size
    assert net.server.due == float("inf") and not net.server.peers
    assert read_info_response(*net.replies(info_request("abc"))) == {"challenge": "abc", **net.server.info}
    assert read_info_response(*net.replies(handshake.GETINFO + b" " * 20)) == {"voip": "1"}


def test_a_challenge_serves_only_its_address_and_only_for_a_while():
    net = Net()
    client = net.join()
    connect = next(datagram for datagram, _ in net.wire if datagram.startswith(handshake.CONNECT))
    assert net.replies(connect) == []
    net.run(31)
    assert net.replies(connect, net.addresses[client]) == []
    assert net.server.dropped["bad_cookie"] == 2


def test_a_crowd_joins_at_a_steady_pace_and_another_site_does_not_wait_for_it(monkeypatch):
    monkeypatch.setattr(doorway, "MAX_WAITING_PER_SITE", 60)
    net = Net(max_peers=None)
    crowd = [net.client() for _ in range(80)]
    net.run(0.03)
    assert net.fate(net.join(host="203.0.113.7")) == "in"
    assert len(net.server.peers) < 25 and net.server.dropped["too_many_joining"] == 20
    net.run(0.6)
    assert all(client.connected for client in crowd)


def test_a_flooding_peer_is_limited():
    net = Net()
    client = net.join()
    net.run(1)
    for _ in range(2 * DATAGRAMS_PER_S + 100):
        client.send(1, b"")
        net.server.receive(*client.outgoing(net.clock()), net.addresses[client], net.clock())
    assert (len(net.server.events()), net.server.dropped["datagram_rate"]) == (2 * DATAGRAMS_PER_S, 100)


def test_damaged_handshakes_never_raise_and_the_join_still_succeeds():
    net, draw = Net(max_peers=None), random.Random(1)
    carry = net.send

    def damage(datagram, *route):
        if draw.random() < 0.25 and not datagram.startswith(handshake.CHALLENGE):
            at = draw.randrange(len(datagram))
            datagram = datagram[:at] + draw.choice([b"", bytes(len(datagram) - at)])
        carry(datagram, *route)

    net.send = damage
    clients = [net.client(join_timeout_s=60) for _ in range(25)]
    for _ in range(60):
        net.run(0 if all(client.connected for client in clients) else 1)
    assert all(client.connected for client in clients) and net.server.dropped["bad_handshake"]


BLOCKS = st.builds(
    bytes.__add__, st.sampled_from([b"", b"p", b"q", b"r", b"s", b"\xf1\0", b"\x81"]), st.binary(max_size=24)
)


@given(st.lists(BLOCKS, max_size=6))
def test_whatever_the_server_seals_the_client_stays_usable(plaintexts):
    net = Net()
    client = net.join()
    for plaintext in plaintexts:
        client.receive(net.peer().seal(plaintext), net.clock())
    net.peer().send(5, b"still here")
    net.run(0.03)
    assert net.data(client)[-1:] == [b"still here"] or not client.connected
