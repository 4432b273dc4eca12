"""Bots. Each has a `Voice` of its own, so it is encoded, routed and heard exactly as a person is."""

import math
import random
from collections.abc import Callable, Iterable

import numpy as np

from demo_game.geometry import bearing, turn
from demo_game.maps import Team
from demo_game.messages import Caption
from demo_game.server import cast
from demo_game.server.match import Fighter, Match
from engine_voip import Audio, PlayerId, StoppedTalking, Target, Voice, VoiceServer

MAX_BOTS = 16
MAX_REPEAT_S = 10.0
"""The parrot starts to repeat once it has heard this much."""
CLOSE_M = 6.0
"""A bot faces someone this close, and talks to them sooner."""

_CLOSE_REST_S = 5.0
_SHARED_AIR_M = 36.0
_PACE = 0.25
_TURN_DEGREES_S = 300.0
_GRUDGE_S = 3.5
_SHOT_EVERY_S = 1.2
_AIM_ERROR_DEGREES = 7.0
_AUDIO_RATE = 48000


class Bot:
    def __init__(self, role: cast.Role, fighter: Fighter, now: float, clock: Callable[[], float]) -> None:
        self.role = role
        self.fighter = fighter
        # Only the parrot needs to hear, and decoding is most of a listener's cost.
        self.voice = Voice(
            in_process=True, clock=clock, capture=False, mute_all=not role.parrot, decoded_audio=role.parrot
        )
        self.heard: set[PlayerId] = set()
        """Whom the parrot has repeated."""
        self.quiet_since = now - role.rest_s
        self._target: str | Target = "spatial"
        self._lines_said = 0
        self._waypoint = 0
        self._listening_to: PlayerId | None = None
        self._recording = bytearray()
        if role.on_air:
            self.voice.tune(cast.RADIO_CHANNEL)

    @property
    def busy(self) -> bool:
        return self.voice.status.saying or self.voice.status.sending or self._listening_to is not None

    def act(self, match: Match, company: Fighter | None, seconds: float, now: float) -> None:
        """Shoot back, face `company`, or walk on."""
        me = self.fighter
        if me.alive and me.attacker and me.attacker.alive and now < me.hit_at + _GRUDGE_S:
            aim = bearing(me.position, me.attacker.position) + random.uniform(-1, 1) * _AIM_ERROR_DEGREES
            if self._face(aim, seconds) and now >= me.fired_at + _SHOT_EVERY_S:
                match.fire(me, now)
        elif company and not self.role.restless:
            self._face(bearing(me.position, company.position), seconds)
        else:
            goal = self.role.route[self._waypoint]
            heading = bearing(me.position, goal)
            self._face(heading, seconds)
            east, north = (_PACE * part(math.radians(heading)) for part in (math.cos, math.sin))
            me.position = match.map.walk(me.position, east, north, seconds, solid=False)
            if math.dist(me.position, goal) < 0.3:
                self._waypoint = (self._waypoint + 1) % len(self.role.route)

    def cue(self) -> None:
        """Make it this bot's turn to speak."""
        self.quiet_since = -math.inf

    def say_next_line(self) -> Caption:
        line = self.role.lines[self._lines_said % len(self.role.lines)]
        self._lines_said += 1
        self._aim(line.target)
        self.voice.say(line.path)
        return Caption(self.fighter.number, line.words)

    def update_voice(self, now: float) -> bool:
        """Do this frame's voice work. Returns whether the parrot has begun to repeat someone."""
        self.voice.update(target=self._target)
        finished = False
        for event in self.voice.events():
            if isinstance(event, Audio) and not self._repeating and self._listening_to in (None, event.player):
                self._listening_to = event.player
                self._recording += event.samples
                finished |= len(self._recording) >= MAX_REPEAT_S * _AUDIO_RATE * np.dtype(np.float32).itemsize
            elif isinstance(event, StoppedTalking):
                finished |= event.player == self._listening_to
        if self.busy:
            self.quiet_since = now
        if finished and self._listening_to is not None:
            self._repeat(self._listening_to)
        return finished

    @property
    def _repeating(self) -> bool:
        return isinstance(self._target, Target) and self.voice.status.saying

    def _repeat(self, speaker: PlayerId) -> None:
        # Only to the speaker: what came by whisper, team or radio must not be passed on to bystanders.
        self.voice.stop_saying()
        self._aim(Target.direct(speaker))
        self.voice.say(np.frombuffer(bytes(self._recording), np.float32), _AUDIO_RATE)
        self.heard.add(speaker)
        self._listening_to = None
        self._recording.clear()

    def _aim(self, target: str | Target) -> None:
        self._target = target
        self.voice.update(target=target)

    def _face(self, yaw: float, seconds: float) -> bool:
        """Turn towards `yaw`. Returns whether it is reached."""
        wanted, most = turn(self.fighter.yaw, yaw), _TURN_DEGREES_S * seconds
        self.fighter.yaw = (self.fighter.yaw + max(-most, min(most, wanted))) % 360
        return abs(wanted) <= most


class Troupe:
    """All the bots of one server. They take turns to speak, so that each can be understood."""

    def __init__(self, match: Match, server: VoiceServer, clock: Callable[[], float]) -> None:
        self.bots: dict[PlayerId, Bot] = {}
        self._match = match
        self._server = server
        self._clock = clock
        server.create_group(cast.GROUP, "open")

    def resize(self, count: int) -> None:
        while len(self.bots) > count:
            _, bot = self.bots.popitem()
            bot.voice.close()
            self._server.remove(bot.fighter.player)
            self._match.leave(bot.fighter.player)
        while len(self.bots) < count:
            role = cast.role(len(self.bots))
            fighter = self._match.join(f"bot-{role.name.lower()}", role.name, role.team, role.route[0])
            self._server.add(fighter.player, name=role.name, number=fighter.number)
            bot = self.bots[fighter.player] = Bot(role, fighter, self._clock(), self._clock)
            if role.on_air:
                bot.voice.join_group(cast.GROUP)
            for other in self.bots.values():
                if other.role.parrot and other is not bot:
                    other.voice.ignore(fighter.player)

    def frame(self, people: list[Fighter], profile: str, seconds: float, now: float) -> list[Caption]:
        """Move and speak. Returns the captions of what they begin to say."""
        captions = []
        for bot in sorted(self.bots.values(), key=lambda bot: bot.quiet_since):
            company = _closest(bot.fighter, people)
            bot.act(self._match, company, seconds, now)
            if bot.voice.settings.profile != profile:
                bot.voice.configure(profile=profile)
            if people and self._wants_to_speak(bot, company is not None, now):
                captions.append(bot.say_next_line())
            if bot.update_voice(now):
                captions.append(Caption(bot.fighter.number, "(repeats you)"))
            for message in bot.voice.outgoing():
                self._server.receive(bot.fighter.player, message)
        return captions

    def _wants_to_speak(self, bot: Bot, has_company: bool, now: float) -> bool:
        rest_s = min(_CLOSE_REST_S, bot.role.rest_s) if has_company else bot.role.rest_s
        if bot.role.parrot and bot.heard:  # Whoever has tried it needs no more invitations.
            rest_s = bot.role.rest_s
        if bot.busy or now < bot.quiet_since + rest_s or not bot.voice.standing.located:
            return False
        return has_company or not any(
            now < other.quiet_since + 1 and _share_air(bot, other) for other in self.bots.values() if other is not bot
        )


def _closest(bot: Fighter, people: Iterable[Fighter]) -> Fighter | None:
    close = [person for person in people if math.dist(person.position, bot.position) <= CLOSE_M]
    return min(close, key=lambda person: math.dist(person.position, bot.position), default=None)


def _share_air(first: Bot, second: Bot) -> bool:
    """Whether someone who walks about is likely to hear both."""
    if any(role is cast.RECLUSE or role.team is Team.SPECTATOR for role in (first.role, second.role)):
        return False
    return math.dist(first.fighter.position, second.fighter.position) < _SHARED_AIR_M
