"""The game: it makes each change twice, to the relay and to the plain facts."""

import gc
import math
import random
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.soak.carriers import Loopback, Simulated
from benchmarks.soak.client import Client, Speech
from benchmarks.soak.judge import FRAME_S, Judge
from engine_voip.base.players import PlayerId, player_tag
from engine_voip.base.targets import Range, Target, TargetKind
from engine_voip.client.state import Connection
from engine_voip.protocol import control
from engine_voip.protocol.voice import VOICE_BIT
from engine_voip.relay.server import RelayServer
from engine_voip.testing.network import Clock, Link
from tests.support.hearing import Facts, Person
from tests.support.wire import EVERYTHING

ROOMS = ("town", "town", "town", "mine", "mine", "fort")
TEAMS = ("red", "blue", "green", "gold", "black", "white")
CHANNELS = tuple(f"channel {number}" for number in range(8))
GROUPS = {"party": "normal", "band": "normal", "choir": "open", "cell": "isolated"}
BOOTHS = {"vault": ("town", (0, 0, -5), (30, 30, 5))}
TARGET_WEIGHTS = {"spatial": 80, "team": 8, "radio": 6, "direct": 5, "all": 0.7, "global": 0.3}
AREA_M2 = 120
"""For each player, over all rooms."""
STALL_S = 1.0
"""A real step that takes this much too long is an outage for everyone."""
EIGHTHS = 8

_GAME_STATE = ("room", "team", "alive", "spectator", "position")


class Plan(NamedTuple):
    players: int
    seconds: float
    frames_per_packet: int
    """A step lasts as long as a packet."""
    talkers: int
    event_interval_s: float
    """The mean time between two events of each kind."""
    restarts: int
    seed: int = 0

    @property
    def step_s(self) -> float:
        return self.frames_per_packet * FRAME_S


class Match:
    def __init__(self, plan: Plan, carrier: type[Simulated | Loopback], folder: Path, **settings: Any) -> None:
        """`settings` go to the relay and not to the judge, so any that changes a rule makes the match fail."""
        self.plan = plan
        self.facts = Facts(groups=GROUPS, booths=BOOTHS, allow=EVERYTHING)
        self.judge = Judge(self.facts)
        self.counts = self.judge.counts
        self.heap_blocks: list[int] = []
        """Python's live allocations after each eighth of the match."""
        self._carrier = carrier(folder, **{"allow": EVERYTHING, **settings})
        self._random = random.Random(plan.seed)
        self._side_m = math.sqrt(AREA_M2 * plan.players)
        self._clients: dict[PlayerId, Client] = {}
        self._talkers: list[Client] = []
        self._new_ids, self._last_left = count(), None
        self._storm_clock = Clock(self._carrier.clock())
        self._down_until: float | None = None
        self._feed_at = 0.0
        self._events: dict[str, Callable[[RelayServer, Client, float], None]] = {
            "leaves and joins": self._replace,
            "changes of team, room or life": self._change_state,
            "changes of ignores, channels or group": self._change_wish,
            "spells of loss and reordering": self._start_storm,
            "address changes": self._change_address,
        }

    @property
    def event_names(self) -> list[str]:
        return list(self._events)

    def run(self, progress: Callable[[float], object] = lambda seconds: None) -> None:
        plan, clock = self.plan, self._carrier.clock
        try:
            with self._carrier.start() as server:
                self._brief(server)
                for _ in range(plan.players):
                    self._join(server, clock())
            began = now = clock()
            # A restart would hide a leak, so they all fall in the first and last eighth.
            shares = ((number + 0.5) / plan.restarts / 4 for number in range(plan.restarts))
            restarts = [began + plan.seconds * (share if share <= 1 / 8 else share + 3 / 4) for share in shares]
            for eighth in range(1, EIGHTHS + 1):
                while now < began + plan.seconds * eighth / EIGHTHS:
                    if restarts and now >= restarts[0] and self._down_until is None:
                        del restarts[0]
                        self._stop_relay(now)
                    self._step(now)
                    before, now = now, clock()
                    if now - before > plan.step_s + STALL_S:
                        self.counts["stalls"] += 1
                        self._disturb_all(now)
                    self.judge.review(now)
                    progress(now - before)
                gc.collect()
                self.heap_blocks.append(sys.getallocatedblocks())
        finally:
            self._carrier.close()

    def _step(self, now: float) -> None:
        self._storm_clock.now = now
        if self._down_until is None:
            with self._carrier.paused() as server:
                self._play(server, now)
        elif now >= self._down_until:
            self._down_until = None
            with self._carrier.start() as server:
                self._brief(server)
        self._talkers = [client for client in self._talkers if client.speech and client.player in self._clients]
        if len(self._talkers) < self.plan.talkers:
            self._start_talking(self._anyone(), now)
        for client in self._clients.values():
            if client.inbox or now >= client.wake_at:
                client.step(now, self.plan.frames_per_packet)
        self._carrier.wait(self.plan.step_s)

    def _play(self, server: RelayServer, now: float) -> None:
        for name, event in self._events.items():
            if self._random.random() < self.plan.step_s / self.plan.event_interval_s:
                self.counts[name] += 1
                # Changes in the middle of speech are the hard ones, so talkers get more than their share.
                talker = self._talkers and self._random.random() < 0.3 and self._random.choice(self._talkers)
                event(server, talker if talker and talker.player in self._clients else self._anyone(), now)
        if now >= self._feed_at:
            self._feed_at = now + 1
            self._walk(server, now)
            self._renew_failed_joins(server, now)
            server.events()

    def _anyone(self) -> Client:
        return self._random.choice(list(self._clients.values()))

    def _some(self, items: Any, most: int) -> tuple[Any, ...]:
        return tuple(self._random.sample(list(items), self._random.randint(0, min(most, len(items)))))

    # The relay

    def _brief(self, server: RelayServer) -> None:
        """Tell a new relay the state of the game, and let the judge see each packet at the moment when it is routed."""
        for name, kind in GROUPS.items():
            server.create_group(name, kind)
        for name, (room, low, high) in BOOTHS.items():
            server.set_zone(name, low, high, soundproof=True, room=room)
        for player, person in self.facts.people.items():
            server.update(player, name=str(player), **{name: getattr(person, name) for name in _GAME_STATE})
            person.placed_at = self._carrier.clock()
        receive = server.receive

        def watch(player: PlayerId, data: bytes, now: float) -> None:
            if data[0] & VOICE_BIT:
                self.judge.reaches_relay(data, now)
            receive(player, data, now)

        server.receive = watch

    def _stop_relay(self, now: float) -> None:
        self.counts["restarts"] += 1
        self._carrier.stop(goodbye=self.counts["restarts"] % 2 == 0)
        self._down_until = now + self._random.uniform(0, min(20, self.plan.seconds / 50))
        self._disturb_all(self._down_until)

    def _disturb_all(self, until: float) -> None:
        for player, client in self._clients.items():
            self.judge.disturb(player, until)
            client.wake_at = -math.inf

    # What the game does

    def _state(self) -> dict[str, Any]:
        draw = self._random
        return {
            "room": draw.choice(ROOMS),
            "team": draw.choice(TEAMS),
            "alive": draw.random() < 0.9,
            "spectator": draw.random() < 0.05,
            "position": (draw.uniform(0, self._side_m), draw.uniform(0, self._side_m), 0.0),
        }

    def _join(self, server: RelayServer, now: float) -> None:
        returns = self._last_left is not None and self._random.random() < 0.5
        player, self._last_left = self._last_left if returns else f"player {next(self._new_ids)}", None
        state = self._state()
        server.update(player, name=str(player), **state)
        self.facts.people[player] = Person(player, placed_at=now, **state)
        self.judge.disturb(player, now)
        self._clients[player] = Client(player, server.ticket(player), self._carrier, self.judge)

    def _replace(self, server: RelayServer, client: Client, now: float) -> None:
        self._join(server, now)
        client.leave(now, goodbye=self._random.random() < 0.5)
        server.remove(client.player)
        self.judge.forget(client.player)
        del self._clients[client.player]
        self._last_left = client.player

    def _renew_failed_joins(self, server: RelayServer, now: float) -> None:
        """A first join that meets an outage fails for good, and the game then gives a new ticket. No other may fail."""
        for player, client in self._clients.items():
            if not client.joiner.joins and client.joiner.state.connection is Connection.FAILED:
                client.join(server.ticket(player))
                self.judge.disturb(player, now)
            elif not client.session.connected and now >= self.judge.calm_at[player]:
                self.judge.fail("missing", f"{player!r} is not connected: {client.joiner.state}")

    def _walk(self, server: RelayServer, now: float) -> None:
        people, draw, side_m = self.facts.people, self._random.random, self._side_m
        for person in people.values():
            x, y, z = person.position
            person.position, person.placed_at = ((x + 8 * draw() - 4) % side_m, (y + 8 * draw() - 4) % side_m, z), now
        server.move(list(people), [person.position for person in people.values()])

    def _change_state(self, server: RelayServer, client: Client, now: float) -> None:
        state = dict(self._random.sample(list(self._state().items()), 2))
        server.update(client.player, **state)
        vars(self.facts.people[client.player]).update(state)

    # What players and their networks do

    def _start_talking(self, client: Client, now: float) -> None:
        if client.speech:
            return
        draw, person = self._random, self.facts.people[client.player]
        (kind,) = draw.choices(list(TARGET_WEIGHTS), list(TARGET_WEIGHTS.values()))
        target = Target(TargetKind(kind))
        if kind == "radio":
            target = Target.radio(draw.choice(person.tuned or CHANNELS))
        elif kind == "direct":
            target = Target.direct(*self._some(self._clients, 4))
        loudness = draw.choice((Range.NORMAL, Range.NORMAL, Range.WHISPER, Range.SHOUT))
        client.speech = Speech(target, loudness, now + draw.uniform(0.3, 6), repeats=draw.random() < 0.5)
        client.wake_at = now
        self._talkers.append(client)

    def _change_wish(self, server: RelayServer, client: Client, now: float) -> None:
        draw, person = self._random, self.facts.people[client.player]
        if client.player in self.judge.former:
            return
        if draw.random() < 0.3:
            group = draw.choice((*GROUPS, *[None] * 8))
            client.session.request(control.EnterGroup(group) if group else control.LeaveGroup())
            wish: dict[str, Any] = {"group": group}
        else:
            ignored, tuned = self._some(self._clients, self.plan.players // 5), self._some(CHANNELS, 2)
            flags = {"deaf": draw.random() < 0.05, "muted": draw.random() < 0.05}
            client.session.wish(control.Wishes(frozenset(map(player_tag, ignored)), frozenset(tuned), **flags))
            wish = {"ignored": frozenset(ignored), "tuned": tuned, **flags}
        self.judge.former[client.player] = {name: getattr(person, name) for name in wish}
        vars(person).update(wish)
        self._disturb(client, now)

    def _start_storm(self, server: RelayServer, client: Client, now: float) -> None:
        draw = self._random
        weather = {"loss": draw.choice((0.05, 0.2, 0.5, 1)), "burst": 2, "duplication": 0.05, "jitter_ms": 100}
        up, down = (
            Link[bytes](self._storm_clock, seed=draw.getrandbits(32), reordering=0.2, reorder_ms=500, **weather)
            for _ in range(2)
        )
        client.storm, client.storm_ends_at = (up, down), now + draw.uniform(1, 30)
        self._disturb(client, client.storm_ends_at)

    def _change_address(self, server: RelayServer, client: Client, now: float) -> None:
        client.change_address()
        self._disturb(client, now)

    def _disturb(self, client: Client, until: float) -> None:
        self.judge.disturb(client.player, until)
        client.wake_at = -math.inf
