"""`VoiceServer`: what a game's server calls."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, Unpack, cast

from numpy.typing import ArrayLike

from engine_voip.base.errors import BadPacket, InputError, UnknownPlayerError
from engine_voip.base.players import (
    MAX_ID,
    Player,
    PlayerId,
    check_angle,
    check_name,
    check_player,
    check_position,
    find_player,
    fold,
    player_tag,
)
from engine_voip.base.storage import StrPath
from engine_voip.base.targets import GroupKind, Range, Target
from engine_voip.protocol import MAX_MESSAGE, check_message, control, signals
from engine_voip.protocol.voice import VOICE_BIT
from engine_voip.routing.groups import Group
from engine_voip.routing.members import GameState, Member
from engine_voip.routing.router import SPATIAL, GameRule, Router
from engine_voip.routing.zones import check_zone
from engine_voip.server.arguments import check_fields, read_target
from engine_voip.server.events import Happening, Journal, PlayerInfo, ServerEvent
from engine_voip.server.mutes import Mute, Mutes
from engine_voip.server.outbox import Outbox
from engine_voip.server.places import Places
from engine_voip.server.requests import Requests
from engine_voip.server.seat import Limits, Seat
from engine_voip.server.sessions import Sessions
from engine_voip.server.settings import ServerSettings
from engine_voip.server.speech import MAX_PLAYERS, Speech

CHORES_PER_CALL = 48
"""While `outgoing` is bundling, it looks after this many sessions at a time, so that news for all delays no voice."""

_MEMBER_FIELDS = ("player", "name", "connected", "silenced", "room", "position", "team", "alive", "spectator", "guest")


class VoiceServer:
    """Decides who hears whom, and forwards voice between the `Voice`s of a game's players.

    It opens no socket and starts no thread; use it from one thread. Hand `receive` each message from a player's
    `Voice`, and send on what `outgoing` returns, over any transport. Messages are not encrypted here.

    `state_dir` keeps admins' mutes. `rule(speaker, listener, path)` is the game's own rule, which runs last and can
    only deny. The other arguments are `ServerSettings`. A bad argument raises `InputError` and changes nothing.
    """

    def __init__(
        self,
        *,
        clock: Callable[[], float] = time.monotonic,
        state_dir: StrPath | None = None,
        rule: GameRule | None = None,
        **settings: Any,
    ) -> None:
        self._clock = clock
        self._settings = ServerSettings().replace(**settings)
        self._mutes = Mutes(None if state_dir is None else Path(state_dir), clock())
        self._router = Router(self._settings, rule)
        self._journal, self._outbox = Journal(), Outbox()
        self._sessions = Sessions(self._router, self._outbox, self._journal)
        self._speech = Speech(self._router, self._sessions, self._outbox, self._journal)
        self._requests = Requests(self._router, self._sessions, self._journal)
        self._places = Places(self._router, self._sessions, self._journal)
        self._seats: dict[PlayerId, Seat] = {}
        self._players: dict[PlayerId, Player] = {}
        self._numbers: set[int] = set()
        self._lowest_free = 0
        self._handles = (count & 0xFFFF for count in itertools.count())
        self._places.choose_source(self._settings.client_positions)

    # Messages

    def receive(self, player: PlayerId, data: bytes, now: float | None = None) -> None:
        """Take a message from a player's `Voice`. A bad one is dropped, and counted in `dropped`."""
        seat = self._seats.get(player) or self._seat(player)
        if now is None:
            now = self._clock()
        if type(data) is not bytes:
            data = check_message(data)
        try:
            if not 0 < len(data) <= MAX_MESSAGE:
                raise BadPacket("oversized" if data else "truncated")
            if data[0] & VOICE_BIT:
                if seat.member.silenced:
                    self._review_mute(seat, now)
                self._speech.receive(seat, data, now)
            else:
                self._on_signal(seat, data, now)
        except BadPacket as bad:
            self._journal.dropped[bad.reason] += 1

    def outgoing(self, window_s: float = 0.0, now: float | None = None) -> list[tuple[PlayerId, bytes]]:
        """The messages to send, each for a player's `Voice.receive`. Call it after `receive`, and on each tick.

        Given a window, a voice may be held that long to share a message with the listener's other voices. The caller
        must then call again at `due(window_s)`.
        """
        if now is None:
            now = self._clock()
        if now >= self._router.lapses_at:
            self._router.expire(now)
        if now >= self._sessions.due:
            for seat in itertools.islice(self._sessions.awake(now), CHORES_PER_CALL if window_s else None):
                self._look_after(seat, now)
        return self._outbox.take(now, window_s)

    def due(self, window_s: float = 0.0) -> float:
        """When `outgoing` next has work, on the server's clock. It may be in the past, or infinite."""
        return min(self._outbox.due(window_s), self._sessions.due, self._router.lapses_at)

    # Players

    def add(
        self,
        player: PlayerId,
        *,
        name: str = "",
        number: int | None = None,
        yaw: float | None = None,
        **state: Unpack[GameState],
    ) -> None:
        """Add a player by their lasting id. `number`, which people type, is the lowest free one unless given."""
        check_fields(state)
        if number is None:
            while self._lowest_free in self._numbers:
                self._lowest_free += 1
            number = self._lowest_free
        elif type(number) is not int or not 0 <= number < 1 << 31:
            raise InputError(f"a player's number is a whole number from 0, not {number!r}")
        elif number in self._numbers and player not in self._seats:
            raise InputError(f"another player has the number {number}")
        if len(self._seats) >= MAX_PLAYERS:
            raise InputError(f"a server has at most {MAX_PLAYERS} players")
        tag, now = player_tag(check_player(player)), self._clock()
        yaw = None if yaw is None else check_angle("yaw", yaw)
        member = self._router.add(player, now, name, tag, connected=False, **state)
        handle = next(itertools.filterfalse(self._sessions.by_handle.__contains__, self._handles))
        seat = Seat(player, number, member, handle, Limits(self._settings), given_room=state.get("room"), yaw=yaw)
        self._seats[player] = self._sessions.seats[member.slot] = self._sessions.by_handle[handle] = seat
        self._speech.by_tag[tag], self._speech.handles[member.slot] = player, handle
        self._players[player] = Player(player, name, number)
        self._numbers.add(number)
        if member.located and not self._places.fed:
            self._places.begin_feed([player])
        self._review_mute(seat, now)
        self._places.rehouse(seat)
        self._restate_channels(member.channels)
        self._sessions.mingle(seat)

    def remove(self, player: PlayerId) -> None:
        """Remove a player. Others' ignores and an admin's mute still hold if they come back."""
        seat = self._seat(player)
        self._speech.finish(seat)
        self._sessions.close(seat, "removed", self._clock())
        self._router.remove(player)
        del self._seats[player], self._players[player], self._speech.by_tag[player_tag(player)]
        del self._sessions.seats[seat.member.slot], self._sessions.by_handle[seat.handle]
        self._numbers.remove(seat.number)
        self._lowest_free = min(self._lowest_free, seat.number)
        self._sessions.part(seat)
        self._sessions.list_groups()
        self._restate_channels(seat.member.channels)
        seat.spurt, seat.reports = None, {}

    def update(
        self, player: PlayerId, *, name: str | None = None, yaw: float | None = None, **state: Unpack[GameState]
    ) -> None:
        """Merge what the game knows of a player. A position must be renewed within `position_timeout_s`.

        `yaw` is passed on to a `Voice` whose own game gives it none.
        """
        seat, now = self._seat(player), self._clock()
        member, position = seat.member, state.get("position")
        if yaw is not None:
            yaw = check_angle("yaw", yaw)
        if position is not None and len(state) == 1 and name is None:
            self._router.place(member, check_position(position), now)
        else:
            self._update_state(seat, member.name if name is None else check_name(name), state, now)
        if position is not None and not self._places.fed:
            self._places.begin_feed([player])
        if yaw is not None:
            seat.yaw = yaw
            self._sessions.face(seat, now)

    def move(self, players: Sequence[PlayerId], positions: ArrayLike) -> None:
        """Give many players' positions at once, as rows of two or three numbers. Much quicker than `update`."""
        self._router.move(players, positions, self._clock())
        if len(players) and not self._places.fed:
            self._places.begin_feed(players)

    @property
    def players(self) -> Mapping[PlayerId, Player]:
        return MappingProxyType(self._players)

    @property
    def members(self) -> Mapping[PlayerId, Member]:
        """The players as the game's rule sees them: live, and only for reading."""
        return MappingProxyType(self._router.members)

    def find(self, typed: str) -> PlayerId:
        """The player, present or muted, whose number, id or name someone typed."""
        check_name(typed, "number, id or name", MAX_ID)
        absent = {m.player: Player(m.player, m.name, -1) for m in self.mutes() if m.player not in self._players}
        try:
            return find_player(typed, self._players)
        except UnknownPlayerError:
            if any(fold(typed) == fold(player.name) for player in self._players.values()):
                raise
            return find_player(typed, absent)

    def describe(self, player: PlayerId) -> PlayerInfo:
        """Show all that the server knows of a player."""
        seat = self._seat(player)
        self._router.expire(self._clock())
        member, standing = seat.member, self._sessions.standing(seat)
        return PlayerInfo(
            number=seat.number,
            talking=seat.talking,
            yaw=seat.yaw,
            character=seat.character,
            group=standing.group,
            channels=standing.channels,
            allowed=tuple(sorted(standing.allowed)),
            **{name: getattr(member, name) for name in _MEMBER_FIELDS},
        )

    def explain(self, speaker: PlayerId, listener: PlayerId, target: str | Target = "", range: str = "") -> str:
        """Say in words why a listener does or does not hear a speaker.

        `target` (such as "team" or "radio ops") and `range` are the speaker's last, unless given.
        """
        seat, other, now = self._seat(speaker), self._seat(listener), self._clock()
        self._review_mute(seat, now)
        aimed, loudness = (seat.spurt.target, seat.spurt.loudness) if seat.spurt else (SPATIAL, Range.NORMAL)
        if target:
            aimed = target if isinstance(target, Target) else read_target(target, listener)
        if range and range not in tuple(Range):
            raise InputError(f"a range is one of {', '.join(Range)}, not {range!r}")
        return self._router.explain(seat.member, other.member, now, aimed, Range(range or loudness))

    # Admins' mutes

    def mute(self, player: PlayerId, seconds: float | None = None) -> None:
        """Mute a player for some seconds, or until unmuted. They still play and listen.

        The mute follows their id through a rejoin, and with a `state_dir` through a restart.
        """
        if seconds is not None and (type(seconds) is bool or not isinstance(seconds, int | float) or not seconds > 0):
            raise InputError(f"a mute lasts a number of seconds above 0, not {seconds!r}")
        if check_player(player) not in self._seats and self._mutes.until(player) <= self._clock():
            raise UnknownPlayerError(f"there is no player with the id {player!r}")
        self._set_mute(player, math.inf if seconds is None else min(seconds, 1e10))

    def unmute(self, player: PlayerId) -> None:
        """End a player's mute, whether or not they are here."""
        if self._mutes.until(check_player(player)) <= self._clock():
            self._seat(player)
        self._set_mute(player, -math.inf)

    def mutes(self) -> list[Mute]:
        """List the muted players: the voice blacklist."""
        return self._mutes.current(self._clock())

    # Rooms, zones and groups

    def set_room(self, room: str, flat: bool) -> None:
        """Make a room flat, so that everyone in it hears everyone else with no positions, or ordinary again."""
        if not isinstance(flat, bool):
            raise InputError(f"flat must be true or false, not {flat!r}")
        self._router.set_flat(room, flat)
        self._sessions.restate(self._sessions.seats[slot] for slot in self._router.in_room[room])

    def set_zone(
        self,
        name: str,
        corner: Iterable[float],
        opposite: Iterable[float],
        soundproof: bool = False,
        effect: str = "none",
        room: str = "",
    ) -> None:
        """Add or replace a box that is soundproof, or has an effect: cave, muffled or radio.

        Corners of two numbers make a box with no floor or ceiling.
        """
        self._router.set_zone(name, check_zone(room, corner, opposite, soundproof, effect))

    def remove_zone(self, name: str) -> None:
        """Remove a zone."""
        self._router.set_zone(name, None)

    def create_group(self, name: str, kind: str = "normal", password: str | None = None) -> None:
        """Make a normal, open or isolated group that stays when empty. Without a password any player can join it."""
        group = Group(check_name(name, "group name").strip(), cast(GroupKind, kind), password, lasting=True)
        if self._requests.find_group(name):
            raise InputError(f"there is already a group {name!r}")
        self._router.add_group(group)
        self._sessions.list_groups()

    def remove_group(self, name: str) -> None:
        """Remove a group, whoever made it."""
        group = self._group(name)
        for slot in list(self._router.in_group[group]):
            self._requests.put_in_group(self._sessions.seats[slot], None)
        self._router.remove_group(group)
        self._sessions.list_groups()

    def set_group(self, player: PlayerId, name: str | None = None) -> None:
        """Put a player in a group, with no password needed, or in none."""
        seat = self._seat(player)
        self._requests.put_in_group(seat, self._group(name) if name else None)
        seat.group_given = not seat.member.connected

    def groups(self) -> list[control.Group]:
        """List the groups."""
        return list(self._sessions.groups)

    # Settings, events and counters

    @property
    def settings(self) -> ServerSettings:
        return self._settings

    def configure(self, **settings: Any) -> None:
        """Change settings."""
        old, self._settings = self._settings, self._settings.replace(**settings)
        if old != self._settings:
            self._router.expire(self._clock())  # So that a longer time-out brings no stale position back.
            self._router.configure(self._settings)
            for seat in self._seats.values():
                seat.limits = Limits(self._settings)
            self._places.choose_source(self._settings.client_positions)

    @property
    def rule(self) -> GameRule | None:
        """The game's own rule. If it raises, that pair hears nothing, and the error is logged once."""
        return self._router.rule

    @rule.setter
    def rule(self, rule: GameRule | None) -> None:
        self._router.rule = rule

    def events(self) -> list[ServerEvent]:
        """What has happened since the last call."""
        events = list(self._journal.events)
        self._journal.events.clear()
        return events

    @property
    def dropped(self) -> Counter[str]:
        """Messages that were not acted on, by reason."""
        return self._journal.dropped

    def counters(self) -> dict[str, int]:
        """Count players, connected players and talkers now, and voice packets received and delivered so far."""
        seats = self._seats.values()
        return {
            "players": len(seats),
            "connected": sum(seat.member.connected for seat in seats),
            "talking": sum(seat.talking for seat in seats),
            "packets_received": self._journal.packets_received,
            "packets_delivered": self._journal.packets_delivered,
        }

    def _seat(self, player: PlayerId) -> Seat:
        return self._sessions.seats[self._router.member(player).slot]

    def _group(self, name: str) -> Group:
        group = self._requests.find_group(check_name(name, "group name"))
        if not group:
            raise InputError(f"there is no group {name!r}")
        return group

    def _update_state(self, seat: Seat, name: str, state: GameState, now: float) -> None:
        check_fields(state)
        member = seat.member
        channels, company = member.channels, (member.name, member.room, member.guest)
        changed = self._router.update(seat.player, now, **state)
        seat.given_room = state.get("room", seat.given_room)
        if changed:
            self._places.rehouse(seat)
            self._sessions.restate([seat])
            self._restate_channels(channels ^ member.channels)
        if name != member.name:
            member.name = name
            self._players[seat.player] = Player(seat.player, name, seat.number)
            self._sessions.rename(seat)
        if company != (member.name, member.room, member.guest):
            self._sessions.mingle(seat)

    def _restate_channels(self, channels: Iterable[str]) -> None:
        """The game has given these out or taken them back, which decides whether others may tune in."""
        self._sessions.restate(self._sessions.seats[slot] for c in channels for slot in self._router.tuned_to[c])

    def _look_after(self, seat: Seat, now: float) -> None:
        if seat.session and (seat.session.overrun or now >= seat.session.heard_at + signals.TIMEOUT_S):
            self._sessions.close(seat, "timeout", now)
        if seat.member.silenced:
            self._review_mute(seat, now)
        self._requests.serve(seat, now)
        self._speech.review(seat, now)
        self._sessions.flush(seat, now)

    def _on_signal(self, seat: Seat, data: bytes, now: float) -> None:
        seat.limits.check_signal(now, len(data))
        signal, end = signals.read_signal(signals.FROM_CLIENT, data)
        if end != len(data):
            raise BadPacket("trailing_bytes")
        session = seat.session
        if isinstance(signal, signals.Hello):
            self._sessions.greet(seat, signal, now)
            if seat.session is not session:  # The new client counts generations afresh.
                self._speech.finish(seat)
                seat.spurt = None
            return
        if not session or signal.session != session.id:
            self._sessions.signal(seat, signals.Reset(signal.session))
            raise BadPacket("old_session")
        session.heard_at = now
        if isinstance(signal, signals.Position):
            self._places.report(seat, session, signal, now)
        elif isinstance(signal, signals.Ping):
            self._sessions.signal(seat, signals.Pong(session.id))
        elif isinstance(signal, signals.Report):
            self._speech.report(seat, signal, now)
        else:
            self._requests.receive(seat, session, signal.segment, now)

    def _set_mute(self, player: PlayerId, seconds: float) -> None:
        seat, now = self._seats.get(player), self._clock()
        self._mutes.set(player, seat.member.name if seat else "", now + seconds)
        if seat:
            self._review_mute(seat, now)
        self._mutes.save(now)  # Last, so that a full disk does not keep a mute from working.

    def _review_mute(self, seat: Seat, now: float) -> None:
        until = self._mutes.until(seat.player)
        if seat.member.silenced != (until > now):
            self._router.update(seat.player, now, silenced=until > now)
            self._sessions.restate([seat])
            self._journal.note(Happening.MUTED if until > now else Happening.UNMUTED, seat.player)
        if until > now:
            self._sessions.wake(seat, until)
