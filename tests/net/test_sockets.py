"""Real sockets, on loopback."""

import socket
import sys

import pytest

from engine_voip.net import (
    Address,
    Browser,
    Identity,
    ListenError,
    NetClient,
    NetServer,
    Payload,
    UdpClient,
    UdpServer,
    UdpSocket,
    expect_key,
)
from tests.support.process import wait_until

both_paths = pytest.mark.parametrize("batched", [True, False])


def collect(udp, count):
    got = []
    wait_until(lambda: got.extend(udp.receive()) or len(got) >= count, step=0.001)
    return got


@both_paths
@pytest.mark.parametrize(
    ("listen", "to"), [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("::", "::1"), ("::", "127.0.0.1")]
)
def test_more_than_a_batch_goes_there_and_back(batched, listen, to):
    with UdpSocket(Address(listen, 0), batched=batched) as server, UdpSocket(Address(to, 0), batched=batched) as client:
        target = Address(to, server.address.port)
        bodies = [bytes([n]) * (n * 7 % 1201) for n in range(70)]
        client.send([(body, target) for body in bodies])
        arrived = collect(server, 70)
        assert [(body, source[:2]) for body, source in arrived] == [(body, client.address[:2]) for body in bodies]
        server.send(arrived)
        assert collect(client, 70) == [(body, target) for body in bodies]


@both_paths
def test_a_send_that_fails_costs_the_others_nothing(batched):
    with UdpSocket(Address("127.0.0.1", 0), batched=batched) as udp:
        udp.send([(b"a", udp.address), (b"b", Address("127.0.0.1", 0)), (b"c", Address("::1", 9)), (b"d", udp.address)])
        assert [body for body, _ in collect(udp, 2)] == [b"a", b"d"]
        assert udp.errors.total() == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's path learns the local address")
@pytest.mark.parametrize("listen", ["0.0.0.0", "::"])
def test_a_reply_leaves_from_the_address_that_was_asked(listen):
    with UdpSocket(Address(listen, 0)) as server, socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(30)
        for host in ("127.0.0.2", "127.0.0.3"):
            client.sendto(b"?", (host, server.address.port))
            server.send(collect(server, 1))
            assert client.recvfrom(9) == (b"?", (host, server.address.port))


def test_a_port_in_use_is_a_clear_error():
    with UdpSocket(Address("127.0.0.1", 0)) as first, pytest.raises(ListenError, match=r"port \d+ is already in use"):
        UdpSocket(first.address)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_client_finds_a_server_joins_it_and_is_told_of_its_end(host):
    key, browser = Identity(), Browser()
    server = UdpServer(NetServer(key, "game", info={"voip": 1}), Address(host, 0))
    client = UdpClient(NetClient(Identity(), "game", expect_key(key.public_key), join_timeout_s=60), server.address)
    browser.ask(server.address)

    def exchange():
        for event in server.poll(0.001):
            event.peer.send(4, b"x" * 5000)
        server.flush()
        events = client.poll(0.001)
        client.flush()
        return [event.data for event in events if isinstance(event, Payload)]

    assert wait_until(exchange, step=0) == [b"x" * 5000]
    assert wait_until(browser.poll)[0][:2] == (server.address, {"voip": "1"})
    server.close()
    wait_until(lambda: any(getattr(event, "reason", "") == "shutdown" for event in client.poll(0.01)))
    client.close()
    browser.close()
