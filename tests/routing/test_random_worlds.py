"""Random worlds that keep changing, judged by the bytes that reach each client."""

import math
import random
from collections import Counter

import pytest

from engine_voip.base.targets import Range, Target, TargetKind
from tests.support.hearing import Facts, Person
from tests.support.wire import EVERYTHING, Wire

ROOMS = ("", "", "", "mine", "hall")
CHANNELS = ("ops", "air", "trade")
GROUPS = {"n1": "normal", "n2": "normal", "o": "open", "i1": "isolated", "i2": "isolated"}
SETTINGS = {
    "enabled": (True,) * 9 + (False,),
    "distance": (25, 25, 7.5, 60, 0),
    "whisper_distance": (10, 3, 0),
    "shout_distance": (50, 900, 0),
    "allow": (EVERYTHING,) * 4 + ("spatial team",),
    "lobby": ("", "hall"),
    "radio_bystanders": (True, False),
    "hear_the_dead": (True, False),
    "position_timeout_s": (15, 4.05, 0),
}


class Play:
    """Makes each change twice: to the server, and to the plain facts."""

    def __init__(self, seed, size):
        self.random = random.Random(seed)
        self.wire = Wire(max_voices=0, allow=EVERYTHING, max_requests_per_s=1000)
        self.server = self.wire.server
        self.facts = Facts(groups=GROUPS, allow=EVERYTHING)
        self.ids = [*range(size // 2 + 2), *map(str, range(size // 2 + 2))]
        self.origin = self.random.choice((0, 0, -5000, 3e8))
        self.aims = {}
        for name, kind in GROUPS.items():
            self.server.create_group(name, kind)
        for player in self.ids[:size]:
            self.join(player)

    def some(self, items, chance):
        return tuple(item for item in items if self.random.random() < chance)

    def point(self):
        # Whole metres, so that many pairs are exactly at the limit or on a cell's edge.
        return (
            self.origin + self.random.randint(-35, 35),
            self.random.randint(-20, 20),
            self.random.choice((0, 0, 0, 15)),
        )

    def state(self, chance):
        r = self.random
        everything = {
            "position": self.point() if r.random() < 0.95 else None,
            "room": r.choice(ROOMS),
            "team": r.choice((None, 0, "0", "red")),
            "alive": r.random() < 0.85,
            "spectator": r.random() < 0.1,
            "guest": r.random() < 0.05,
            "channels": self.some(CHANNELS[:2], 0.15),
            "allow": self.some(EVERYTHING.split(), 0.2),
            "deny": self.some(EVERYTHING.split(), 0.04),
        }
        return dict(self.some(everything.items(), chance))

    def note(self, player, **state):
        vars(self.facts.people[player]).update(state, **{"placed_at": self.wire.clock()} if "position" in state else {})

    def join(self, player):
        state = self.state(1)
        self.wire.join(player, **state)
        silenced = player in [mute.player for mute in self.server.mutes()]
        self.facts.people[player] = Person(player, silenced=silenced)
        self.note(player, **state)

    def change(self):
        r, facts, server = self.random, self.facts, self.server
        player = r.choice(list(facts.people))
        match r.randrange(14):
            case 0 | 1 | 2:
                state = self.state(0.3)
                server.update(player, **state)
                self.note(player, **state)
            case 3:
                self.note(player, position=self.point())
                server.update(player, position=facts.people[player].position)
            case 4:
                movers = self.some(facts.people, r.random())
                for mover in movers:
                    self.note(mover, position=self.point())
                server.move(movers, [facts.people[mover].position for mover in movers])
            case 5:
                ignored, tuned = self.some(self.ids, 0.1), self.some(CHANNELS, 0.6)
                flags = {"deaf": r.random() < 0.1, "muted": r.random() < 0.1}
                self.wire.wish(player, ignored, tuned, **flags)
                self.note(player, ignored=ignored, tuned=tuned, **flags)
            case 6:
                self.note(player, group=r.choice((None, None, *GROUPS)))
                server.set_group(player, facts.people[player].group)
            case 7:
                self.note(player, silenced=r.random() < 0.2)
                (server.mute if facts.people[player].silenced else server.unmute)(player)
            case 8:
                for person in facts.people.values():  # A longer time-out brings no stale position back.
                    person.position = person.position if facts.located(person, self.wire.clock()) else None
                name = r.choice(list(SETTINGS))
                setattr(facts, name, r.choice(SETTINGS[name]))
                server.configure(**{name: getattr(facts, name)})
            case 9:
                room, flat = r.choice(ROOMS), r.random() < 0.2
                (facts.flat_rooms.add if flat else facts.flat_rooms.discard)(room)
                server.set_room(room, flat)
            case 10:
                name, room, corners = r.choice("abc"), r.choice(ROOMS), (self.point(), self.point())
                facts.booths[name] = room, tuple(map(min, *corners)), tuple(map(max, *corners))
                server.set_zone(name, *corners, soundproof=True, room=room)
            case 11:
                self.wire.remove(player)
                del facts.people[player]
                self.join(r.choice([other for other in self.ids if other not in facts.people]))
            case 12:
                self.wire.clock.advance(r.choice((0.1, 0.3, 2)))
                self.wire.pump()
            case 13:
                picky = lambda speaker, listener, path: speaker.team != listener.team or path == "team"  # noqa: E731
                facts.rule = server.rule = r.choice((None, None, picky))

    def aim(self, speaker):
        """Mostly what it was, so that changes fall in mid-sentence."""
        r = self.random
        if speaker not in self.aims or r.random() < 0.15:
            present = list(self.facts.people)
            targets = (Target.radio(r.choice(CHANNELS)), Target.direct(*r.sample(present, 4)), Target(), Target())
            plain = (Target(TargetKind(kind)) for kind in ("team", "all", "global"))
            self.aims[speaker] = r.choice((*targets, *targets, *plain)), r.choice(list(Range))
        return self.aims[speaker]


@pytest.mark.parametrize(("seed", "size", "talkers"), [*((s, 14, 5) for s in range(10)), (10, 70, 40), (11, 150, 60)])
def test_deliveries_and_explanations_match_the_plain_rules(seed, size, talkers):
    play = Play(seed, size)
    facts, seen = play.facts, Counter()
    for _ in range(500):
        play.change()
        for speaker in play.random.choices(list(facts.people)[:talkers], k=play.random.choice((1, 1, 4))):
            target, loudness = play.aim(speaker)
            if target.kind == "direct":  # A whisper's names are looked up when it starts.
                play.wire[speaker].aim = None
            expected = facts.hearers(speaker, target, loudness, play.wire.clock())
            heard = {who: d.placement for who, d in play.wire.speak(speaker, target, loudness).items()}
            assert {who: (p.path, p.offset is not None) for who, p in heard.items()} == expected
            seen.update(expected.values())

            range_m = facts.range_m(loudness)
            for who, placement in heard.items():
                if placement.offset is not None and range_m < math.inf:
                    found = map(sum, zip(facts.people[who].position, placement.offset, strict=True))
                    assert math.dist(found, facts.people[speaker].position) <= range_m / 127
                    assert placement.range_m == range_m

            listener = play.random.choice(list(facts.people))
            said = play.server.explain(speaker, listener)
            verdict = f"hears {speaker} ({expected[listener][0]})" if listener in expected else "does not hear"
            assert said.startswith(f"{listener} {verdict}")
    assert len(seen) >= 5, "the world was too quiet to prove much"
