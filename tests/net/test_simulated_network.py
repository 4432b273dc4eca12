import itertools

import pytest

from engine_voip.base.errors import InputError
from engine_voip.testing.network import Clock, Link, Network


def carry(count=20_000, **conditions):
    clock = Clock()
    link = Link(clock, **conditions)
    for number in range(count):
        link.send(number)
        clock.advance(0.02)
    clock.advance(10)
    return link.receive()


@pytest.mark.parametrize(("burst", "mean_run"), [(1, 1.25), (4, 4)])
def test_loss_and_bursts_are_as_asked(burst, mean_run):
    arrived = carry(loss=0.2, burst=burst)
    runs = [b - a - 1 for a, b in itertools.pairwise(arrived) if b > a + 1]
    assert len(arrived) == pytest.approx(16_000, rel=0.03)
    assert sum(runs) / len(runs) == pytest.approx(mean_run, rel=0.1)


def test_duplication_reordering_and_seeds():
    assert len(carry(duplication=0.1)) == pytest.approx(22_000, rel=0.02)
    shuffled = carry(500, reordering=0.1)
    assert shuffled != sorted(shuffled) == list(range(500))
    assert carry(500, jitter_ms=90) == carry(500, jitter_ms=90) != carry(500, jitter_ms=90, seed=1)


def test_a_datagram_reaches_its_address_after_the_delay_unless_the_network_is_down():
    clock = Clock()
    network = Network(clock, delay_ms=30)
    network.send(b"hi", "a", "b")
    clock.advance(0.029)
    assert network.receive("b") == []
    clock.advance(0.002)
    assert (network.receive("a"), network.receive("b")) == ([], [(b"hi", "a")])
    network.change(loss=1)
    network.send(b"hi", "a", "b")
    assert (network.receive("b"), network.link_to("b").lost) == ([], 1)


def test_percentages_are_refused():
    with pytest.raises(InputError, match="loss is a share"):
        Link(Clock(), loss=20)
