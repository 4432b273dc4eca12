"""The path of a voice packet: check it, route it, and give each listener only the frames that are theirs."""

import weakref
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from engine_voip.base.errors import BadPacket
from engine_voip.base.players import PlayerId
from engine_voip.base.serial import unwrap
from engine_voip.base.targets import Target
from engine_voip.codec.framing import carries_previous, frame_ms
from engine_voip.codec.packet import Packet
from engine_voip.protocol import MAX_MESSAGE, signals
from engine_voip.protocol.voice import LABEL_BYTES, read_aim, read_packet, write_labels, write_packet
from engine_voip.routing.reach import Reach, Route
from engine_voip.routing.router import HOLD_S, Router
from engine_voip.server.events import Happening, Journal
from engine_voip.server.outbox import Outbox
from engine_voip.server.seat import Seat, Spurt
from engine_voip.server.sessions import Sessions

Objects = NDArray[np.object_]

MAX_PLAYERS = 20_000
MAX_PACKET_MS = 480
LATE_GENERATIONS = 16
"""A packet from one of this many generations before the speaker's present one has been overtaken."""
LATE_S = 5.0
REPAIR_S = 10.0
"""A listener gets repeated frames for this long after they last reported loss."""
REPORT_LIFE_S = 0.6

_MAX_PACKET_BYTES = MAX_MESSAGE - LABEL_BYTES


class Speech:
    def __init__(self, router: Router, sessions: Sessions, outbox: Outbox, journal: Journal) -> None:
        self._router, self._sessions, self._outbox, self._journal = router, sessions, outbox, journal
        self.by_tag: dict[bytes, PlayerId] = {}
        self.handles = np.zeros(MAX_PLAYERS, np.uint16)
        """By the router's slot."""
        self._resolved: weakref.WeakKeyDictionary[Reach, tuple[Objects, Objects]] = weakref.WeakKeyDictionary()

    def receive(self, seat: Seat, data: bytes, now: float) -> None:
        """Take one voice record, or raise `BadPacket`."""
        if not seat.member.connected:
            raise BadPacket("not_connected")
        spurt = seat.spurt
        same_aim = spurt is not None and data.startswith(spurt.aim)
        start = len(spurt.aim) if spurt and same_aim else read_aim(data)[1]
        packet, end = read_packet(data, start)
        if end != len(data):
            raise BadPacket("trailing_bytes")
        if end - start > _MAX_PACKET_BYTES:
            raise BadPacket("oversized")
        codec, generation, sequence, frames, redundant, last = packet
        count = len(frames)
        each_ms = frame_ms(codec, frames[0]) if count == 1 else _frame_ms_of(packet)
        seat.limits.check_voice(now, end, each_ms * (count - redundant))

        if spurt is None or not same_aim or generation != spurt.generation:
            spurt = self._begin(seat, data[:start], packet, now)
        if sequence != spurt.next_sequence:
            sequence = unwrap(sequence, spurt.next_sequence)
        spurt.heard_at = now
        self._journal.packets_received += 1
        route = self._router.route(seat.member, spurt.target, spurt.loudness, now)
        if route is not spurt.route:
            self._plan(seat, spurt, route, max(sequence + redundant, spurt.next_sequence), now)
        fresh = sequence + count > spurt.next_sequence
        if fresh:
            spurt.next_sequence = sequence + count

        if route.refusal:
            target = spurt.target
            words = route.refusal.words.format(speaker=seat.member, kind=target.kind, channel=repr(target.channel))
            self._sessions.refuse(seat, route.refusal.code, f"Nobody hears you: {words}.", now)
            self._journal.dropped[route.refusal.code] += 1
        elif redundant or (
            sequence <= spurt.latest_since and not _fits_newcomers(packet, spurt.latest_since - sequence)
        ):
            self._tailor(seat, spurt, packet._replace(sequence=sequence), now)
        else:
            self._outbox.spread(spurt.listeners, spurt.labels, data[start:], now)
            self._journal.packets_delivered += len(spurt.listeners)
        if last or (spurt.ended and not fresh):
            spurt.ended = True
            self.finish(seat)
        elif spurt.running == bool(route.refusal):
            self._set_running(seat, spurt, not spurt.running)
            self._sessions.wake(seat, now + HOLD_S)

    def finish(self, seat: Seat) -> None:
        """The speaker has stopped. Their spurt is kept, since its packets may have been overtaken."""
        self._router.stop(seat.member)
        if seat.spurt and seat.spurt.running:
            self._set_running(seat, seat.spurt, False)

    def review(self, seat: Seat, now: float) -> None:
        """Finish a spurt whose last packet never came."""
        if seat.spurt and seat.spurt.running:
            if now >= seat.spurt.heard_at + HOLD_S:
                self.finish(seat)
            else:
                self._sessions.wake(seat, seat.spurt.heard_at + HOLD_S)

    def report(self, listener: Seat, report: signals.Report, now: float) -> None:
        """Pass a listener's report on to the speakers whom it is about, as advice that names nobody."""
        for handle, loss, congested in report.voices:
            speaker = self._sessions.by_handle.get(handle)
            if not speaker or not speaker.spurt or listener not in speaker.spurt.since:
                self._journal.dropped["stray_report"] += 1
                continue
            listener.congested = congested
            if loss:
                listener.lossy_until = now + REPAIR_S
            speaker.reports[listener] = now, loss, congested
            # A little under the interval, so that jitter does not skip every other report of a lone listener.
            if now >= speaker.advised_at + 0.8 * signals.REPORT_INTERVAL_S:
                self._advise(speaker, now)

    def _advise(self, speaker: Seat, now: float) -> None:
        speaker.reports = {who: report for who, report in speaker.reports.items() if now < report[0] + REPORT_LIFE_S}
        # One congested listener must not switch repair off for the others, so they are spared it in `_tailor` instead.
        _, loss, congested = max(speaker.reports.values(), key=lambda report: (report[1] and not report[2], report[1]))
        speaker.advised_at, speaker.backing_off = now, congested
        self._sessions.signal(speaker, signals.Advice(loss, congested))

    def _begin(self, seat: Seat, aim_bytes: bytes, packet: Packet, now: float) -> Spurt:
        old = seat.spurt
        if old and 0 < (old.generation - packet.generation) % 256 <= LATE_GENERATIONS and now < old.heard_at + LATE_S:
            raise BadPacket("late")
        aim, _ = read_aim(aim_bytes)
        players = frozenset(self.by_tag[tag] for tag in aim.tags if tag in self.by_tag)
        if len(players) < len(aim.tags):
            self._journal.dropped["unknown_player"] += 1
        if old and old.running:
            self._set_running(seat, old, False)
        target = Target(aim.kind, aim.channel, players)
        seat.spurt = Spurt(packet.generation, aim_bytes, target, aim.range, now, packet.sequence + packet.redundant)
        return seat.spurt

    def _set_running(self, seat: Seat, spurt: Spurt, running: bool) -> None:
        spurt.running = running
        for listener in spurt.since:
            listener.voices += 1 if running else -1
        if running:
            self._journal.note(Happening.STARTED_TALKING, seat.player, spurt.target.kind)
            for listener in spurt.since:
                self._sessions.face(listener, spurt.heard_at)
        else:
            spurt.drop_route()  # Or each silent player would hold on to a whole batch of routes.
            self._journal.note(Happening.STOPPED_TALKING, seat.player)

    def _plan(self, seat: Seat, spurt: Spurt, route: Route, first_new: int, now: float) -> None:
        seats, labels = self._resolve(route.reach)
        listeners, since = seats[route.rows].tolist(), spurt.since
        spurt.route, spurt.labels = route, labels[route.rows].tolist()
        if listeners and listeners == spurt.listeners:
            return
        spurt.listeners = listeners
        for listener in since.keys() ^ listeners:
            if listener in since:
                del since[listener]
                listener.voices -= spurt.running
            else:
                since[listener] = spurt.latest_since = first_new
                listener.voices += spurt.running
                self._sessions.face(listener, now)
                self._sessions.introduce(listener, seat)
                if listener.session and seat in listener.session.joined:
                    self._sessions.flush(listener, now, urgent=True)

    def _resolve(self, reach: Reach) -> tuple[Objects, Objects]:
        """The seat and the label for each row, made for all the voices that share `reach` at once."""
        resolved = self._resolved.get(reach)
        if resolved is None:
            handles = self.handles[reach.speakers]
            labels = write_labels(handles, reach.paths, reach.effects, reach.placed, reach.offsets, reach.ranges_m)
            seats = map(self._sessions.seats.__getitem__, reach.listeners.tolist())
            resolved = self._resolved[reach] = np.fromiter(seats, object), np.fromiter(labels, object)
        return resolved

    def _tailor(self, speaker: Seat, spurt: Spurt, packet: Packet, now: float) -> None:
        """Deliver a packet of which some listeners may not have, or do not need, the first frames."""
        wants: defaultdict[tuple[int, bool], dict[Seat, bytes]] = defaultdict(dict)
        for listener, label in zip(spurt.listeners, spurt.labels, strict=True):
            repair = now < listener.lossy_until and listener.congested <= speaker.backing_off
            wants[max(spurt.since[listener] - packet.sequence, -1), repair][listener] = label
        for (first, repair), labels in wants.items():
            if part := _cut(packet, first, repair):
                self._outbox.spread(list(labels), list(labels.values()), write_packet(part), now)
                self._journal.packets_delivered += len(labels)


def _frame_ms_of(packet: Packet) -> int:
    """The length of each frame, or 0 if there is none. Raises `BadPacket` unless they are well formed and alike."""
    each_ms, *others = {frame_ms(packet.codec, frame) for frame in packet.frames} or {0}
    if others:
        raise BadPacket("mixed_frames")
    if each_ms * len(packet.frames) > MAX_PACKET_MS:
        raise BadPacket("too_long")
    return each_ms


def _fits_newcomers(packet: Packet, first: int) -> bool:
    return first == 0 and _cut(packet, first, repair=True) is packet


def _cut(packet: Packet, first: int, repair: bool) -> Packet | None:
    """What is left of `packet` for a listener whose first frame has the index `first`, which may lie outside it."""
    frames = packet.frames
    if first >= len(frames):
        return None
    if first >= 0 and carries_previous(packet.codec, frames[first]):
        first += 1  # Its error correction is a copy of the frame before, which was not for this listener.
    skip = max(first, 0 if repair else packet.redundant)
    if not skip:
        return packet
    if skip == len(frames) and not packet.last:
        return None
    redundant = max(0, packet.redundant - skip)
    return packet._replace(sequence=packet.sequence + skip, frames=frames[skip:], redundant=redundant)
