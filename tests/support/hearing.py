"""Who hears whom, stated plainly for one pair at a time. It shares no logic with the router that it judges."""

import math
from dataclasses import dataclass, field


@dataclass
class Person:
    player: object
    position: tuple | None = None
    placed_at: float = 0.0
    room: str = ""
    team: object = None
    alive: bool = True
    spectator: bool = False
    guest: bool = False
    channels: tuple = ()
    allow: tuple = ()
    deny: tuple = ()
    connected: bool = True
    silenced: bool = False
    muted: bool = False
    deaf: bool = False
    ignored: tuple = ()
    tuned: tuple = ()
    group: str | None = None


@dataclass
class Facts:
    """A world. `groups` maps names to kinds, and `booths` maps names to the (room, low, high) of soundproof zones."""

    people: dict = field(default_factory=dict)
    flat_rooms: set = field(default_factory=set)
    groups: dict = field(default_factory=dict)
    booths: dict = field(default_factory=dict)
    enabled: bool = True
    distance: float = 25
    whisper_distance: float = 10
    shout_distance: float = 50
    allow: str = "spatial team"
    lobby: str = ""
    radio_bystanders: bool = False
    hear_the_dead: bool = False
    position_timeout_s: float = 15
    rule: object = None

    def hearers(self, speaker, target, loudness, now):
        """The (path, is placed in 3D) of each player who gets a packet, with no cap on voices."""
        ways = {p: self.way(self.people[speaker], other, target, loudness, now) for p, other in self.people.items()}
        return {player: way for player, way in ways.items() if way}

    def way(self, speaker, listener, target, loudness, now):
        kind = target.kind
        if speaker is listener or not self.enabled or not self.may(speaker, kind):
            return None
        if not speaker.connected or speaker.silenced or speaker.muted:
            return None
        if not listener.connected or listener.deaf or speaker.player in listener.ignored:
            return None
        if (speaker.guest or listener.guest) and not (self.in_lobby(speaker) and self.in_lobby(listener)):
            return None
        isolated = "isolated" in (self.groups.get(speaker.group), self.groups.get(listener.group))
        if isolated and speaker.group != listener.group and kind != "global":
            return None
        if not speaker.alive and listener.alive and not self.hear_the_dead:
            return None

        same_room = self.room(speaker) == self.room(listener)
        near = self.near(speaker, listener, loudness, now)
        placed = near and not self.flat(speaker)
        way = None
        if kind == "spatial":
            if speaker.group is not None and speaker.group == listener.group:
                way = "group", False
            elif near:
                way = "spatial", placed
        elif kind == "radio" and self.on(speaker, target.channel):
            if self.on(listener, target.channel):
                way = "radio", placed
            elif near and self.radio_bystanders:
                way = "spatial", placed
        elif kind == "team" and same_room and speaker.team is not None and speaker.team == listener.team:
            way = "team", False
        elif (
            (kind == "direct" and listener.player in target.players)
            or (kind == "all" and same_room)
            or kind == "global"
        ):
            way = str(kind), False
        return way if way and (self.rule is None or self.rule(speaker, listener, way[0])) else None

    def near(self, speaker, listener, loudness, now):
        if self.room(speaker) != self.room(listener) or (speaker.spectator and not listener.spectator):
            return False
        if self.groups.get(speaker.group) in ("normal", "isolated") and speaker.group != listener.group:
            return False
        if self.flat(speaker):
            return True
        if not self.located(speaker, now) or not self.located(listener, now):
            return False
        if self.booths_around(speaker) != self.booths_around(listener):
            return False
        return math.dist(speaker.position, listener.position) <= self.range_m(loudness)

    def range_m(self, loudness):
        normal = self.distance or math.inf
        if loudness == "whisper":
            return min(normal, self.whisper_distance or math.inf)
        return max(normal, self.shout_distance or math.inf) if loudness == "shout" else normal

    def may(self, person, permission):
        return (permission in self.allow.split() or permission in person.allow) and permission not in person.deny

    def on(self, person, channel):
        if any(channel in other.channels for other in self.people.values()):
            return channel in person.channels
        return channel in person.tuned and self.may(person, "radio")

    def room(self, person):
        return self.lobby if person.guest else person.room

    def in_lobby(self, person):
        return self.lobby != "" and self.room(person) == self.lobby

    def flat(self, person):
        return self.room(person) in self.flat_rooms or self.in_lobby(person)

    def located(self, person, now):
        return person.position is not None and now < person.placed_at + (self.position_timeout_s or math.inf)

    def booths_around(self, person):
        return {
            name
            for name, (room, low, high) in self.booths.items()
            if room == self.room(person)
            and all(a <= x <= b for a, x, b in zip(low, person.position, high, strict=True))
        }
