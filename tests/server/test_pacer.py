"""The relay's tick, against a real `VoiceServer` on the simulated clock."""

import random

import pytest

from engine_voip.relay.pacer import Pacer
from engine_voip.relay.settings import RelaySettings
from tests.support.wire import Wire

WINDOW_S = RelaySettings().bundle_ms / 1000


@pytest.mark.parametrize(("per_s", "ticks"), [(300, False), (1500, True), (9000, True)])
def test_only_a_busy_relay_ticks_and_it_stops_when_things_go_quiet(per_s, ticks):
    pacer = Pacer()
    for count in range(per_s):
        pacer.note(count / per_s, 1, WINDOW_S)
    assert bool(pacer.tick_s) == ticks
    pacer.note(1.5, 0, WINDOW_S)
    assert (pacer.tick_s, pacer.hold_s(WINDOW_S)) == (0, WINDOW_S)


def test_no_window_means_no_tick():
    pacer = Pacer()
    pacer.note(0.0, 10_000, 0.0)
    assert (pacer.tick_s, pacer.hold_s(0.0)) == (0, 0)


@pytest.mark.parametrize("rooms", [6, 15])
def test_time_in_the_socket_counts_towards_the_window(rooms):
    wire, pacer, rng = Wire(), Pacer(), random.Random(rooms)
    players = range(4 * rooms)
    for player in players:
        wire.add(player, room=str(player % rooms), position=(0, 0))
    wire.wait(0.5)
    start = wire.clock()
    phases = [start + rng.uniform(0, 0.02) for _ in players]
    socket = sorted(((phases[p] + n * 0.02, p) for p in players for n in range(40)), reverse=True)
    delays_s = []
    while socket:
        late_s = rng.uniform(0, 0.0002)
        wire.clock.now = now = pacer.turn_at + late_s if pacer.tick_s else min(socket[-1][0], wire.clock() + 0.0002)
        count = 0
        while socket and socket[-1][0] <= now:
            _, player = socket.pop()
            wire.server.receive(player, wire.record(player))
            count += 1
        pacer.note(now, count, WINDOW_S)
        wire.deliver(pacer.hold_s(WINDOW_S))
        for client in wire.clients.values():
            delays_s += [now - phases[d.handle] - d.packet.sequence * 0.02 for d in client.heard if now > start + 0.3]
            client.heard.clear()
    assert pacer.tick_s
    assert 0.9 * WINDOW_S < max(delays_s) <= WINDOW_S + 0.0002
