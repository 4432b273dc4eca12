"""The whole client behind `Voice`: commands in, reports out. It runs in the audio process, or in the caller's."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from engine_voip.audio import BLOCK, Block
from engine_voip.base.errors import InputError, MissingLibraryError
from engine_voip.base.players import Player, player_tag
from engine_voip.client import commands as c
from engine_voip.client import meter
from engine_voip.client.hardware import Hardware
from engine_voip.client.hearing import Hearing
from engine_voip.client.membership import Home
from engine_voip.client.session import Session
from engine_voip.client.settings import VoiceSettings
from engine_voip.client.state import MISSING_LIBRARY, Connection, ConnectionChanged, Notice, Status
from engine_voip.client.talker import Talker
from engine_voip.client.whereabouts import Whereabouts
from engine_voip.codec.opus import OpusDecoder
from engine_voip.codec.speex import SpeexDecoder
from engine_voip.protocol import control, signals

if TYPE_CHECKING:
    from engine_voip.client.relay_link import Join, RelayLink

SNAPSHOT_INTERVAL_S = 1 / 30
HEAD_START_S = 0.2
"""A change of group waits this long behind the last speech, which it might otherwise overtake and redirect."""

_REST_AFTER_S = 5.0
_SILENCE = np.zeros((BLOCK, 2), np.float32)
_SILENCE.flags.writeable = False


class Engine:
    """`devices` allows sound devices, which call back from their own thread. `output` gets each block of the mix."""

    def __init__(
        self, clock: Callable[[], float], *, devices: bool, output: Callable[[Block], object] | None = None
    ) -> None:
        self._clock = clock
        self._output = output
        self._lock = threading.Lock()
        self._choices = c.Choices(VoiceSettings(use_devices=False))  # Nothing opens before the real ones arrive.
        self._frame = c.Frame()
        self._session = Session()
        self._talker = Talker()
        self._hearing = Hearing(self._choices)
        self._whereabouts = Whereabouts()
        self._hardware = Hardware(self._render, clock(), devices)
        self._link: RelayLink | None = None
        self._mixer_tried = False
        self._outgoing: list[bytes] = []
        self._reports: list[c.Report] = []
        self._voice_bytes_sent = 0
        self._last_say = 0
        self._report_at = self._snapshot_at = 0.0
        self._busy_at = clock()
        # What `Voice` was last told.
        self._state = self._session.state
        self._standing = self._session.standing
        self._home = self._session.membership.home
        self._roster: Mapping[int, Player] = self._session.roster
        self._snapshot = c.Snapshot(Status(), (), 0)
        self._join: Join | None = None
        self._missing: set[Notice] = set()
        self._has_codecs = self._load_codecs()

    @property
    def link(self) -> "RelayLink | None":
        return self._link

    @property
    def talking(self) -> bool:
        """Whether the microphone's next block is awaited."""
        return self._talker.sending or self._talker.saying or self._talker.key_held(self._clock())

    @property
    def hearing(self) -> int:
        """How many voices are being heard."""
        return self._hearing.active

    @property
    def resting(self) -> bool:
        """Whether real speakers have had nothing to play, and the microphone nothing to send, for a while."""
        return self._hardware.audible and self._clock() - self._busy_at > _REST_AFTER_S

    def step(self, commands: Iterable[c.Command]) -> list[c.Report]:
        now = self._clock()
        microphone = self._hardware.microphone
        captured = self._hardware.read(now)
        with self._lock:
            self._talker.capture(captured, now)
            for command in commands:
                self._apply(command, now)
            self._talker.run(now)
            self._converse(now)
            mixer = self._hearing.mixer
            if self.talking or self.hearing or self._choices.settings.voice_activation or (mixer and mixer.busy):
                self._busy_at = now
        # Opening a device takes a while, and the speakers must not wait for it.
        self._hardware.keep(self._choices.settings, now)
        self._hardware.play(now, self.resting)
        with self._lock:
            if microphone and microphone != self._hardware.microphone:
                self._talker.close_microphone(now)
            return self._collect(now)

    def close(self) -> list[c.Report]:
        self._hardware.close()
        with self._lock:
            goodbye = self._session.end()
            if self._hearing.mixer:
                self._hearing.mixer.close()
        if self._link:
            self._link.send(goodbye, self._clock())
            self._link.close(self._clock())
        return [] if self._link else [c.Outgoing(self._clock(), goodbye)]

    def _apply(self, command: c.Command, now: float) -> None:
        mixer = self._hearing.mixer
        match command:
            case bytes():
                self._receive(command, now)
            case c.Frame():
                self._frame = command
                self._hearing.muffle = command.muffle
                self._talker.follow(command)
            case c.Choices():
                self._choose(command, now)
            case c.Say() if command.number > self._last_say:  # A stop overtakes the long clips before it.
                self._last_say = command.number
                self._talker.say(command, now)
            case c.Play() if mixer:
                mixer.play(*command)
            case c.RawSamples() if mixer:
                try:
                    mixer.S_RawSamples(0, None, command.rate, 4, command.samples.shape[1], command.samples)
                except InputError as error:
                    self._reports.append(Notice("stream_full", str(error)))
            case control.EnterGroup() | control.LeaveGroup():
                self._session.request(
                    command, (now if self._talker.sending else self._talker.stopped_at) + HEAD_START_S
                )
                self._follow_session(now)
            case Home():
                self._session.membership.home = command
            case c.Restart() if self._choices.settings.enabled:
                self._session.restart()
                self._follow_session(now)
            case c.Connect():
                from engine_voip.client.relay_link import RelayLink

                if self._link:
                    self._link.close(now)
                self._link, self._join = RelayLink(command.join, now), command.join
            case c.LinkCode() if self._link:
                self._link.link(command.code)

    def _load_codecs(self) -> bool:
        """Both are needed, since any speaker may use either."""
        try:
            OpusDecoder()
            SpeexDecoder()
        except MissingLibraryError as error:
            self._reports.append(Notice(MISSING_LIBRARY, f"Voice chat is off: {error}"))
            return False
        return True

    def _choose(self, choices: c.Choices, now: float) -> None:
        if not self._has_codecs:
            choices = replace(choices, settings=choices.settings.replace(enabled=False))
        before, self._choices = self._choices.settings, choices
        settings = choices.settings
        self._talker.configure(settings, now)
        self._hearing.choose(choices)
        self._keep_mixer()
        ignored = frozenset(map(player_tag, choices.ignored))
        deaf, muted = settings.deafened or settings.mute_all, settings.deafened or settings.muted
        self._session.wish(control.Wishes(ignored, choices.channels, deaf, muted))
        if before.enabled and not settings.enabled:
            self._talker.messages.clear()
            self._outgoing += self._session.end()
        elif settings.enabled and not before.enabled:
            self._session.restart()
        self._follow_session(now)

    def _receive(self, message: bytes, now: float) -> None:
        deliveries = self._session.receive(message, now)
        self._follow_session(now)
        for delivery in deliveries:
            self._hearing.receive(delivery, now)

    def _follow_session(self, now: float) -> None:
        session = self._session
        if session.roster is not self._roster:
            self._roster = session.roster
            self._hearing.meet(session.roster, now)
            self._reports.append(c.Players({who.player: who for who in session.roster.values()}))
        if session.standing is not self._standing:
            self._standing = session.standing
            self._talker.stand(session.standing, now)
            self._reports.append(session.standing)
        membership = session.membership
        self._talker.hold(membership.changing, now)
        if membership.granted is not None:
            self._talker.arrive(membership.granted, now)
            membership.granted = None
        if membership.home is not self._home:
            self._home = membership.home
            self._reports.append(membership.home)
        if session.advice:
            self._talker.transmitter.advise(session.advice.loss / 100, session.advice.congested, now)
            session.advice = None

    def _converse(self, now: float) -> None:
        session, link = self._session, self._link
        if link:
            joins = link.joins
            messages = link.receive(now)
            if link.joins != joins:
                self._apply(c.Restart(), now)
            for message in messages:
                self._receive(message, now)
        if now >= self._report_at:
            self._report_at = now + signals.REPORT_INTERVAL_S
            if session.id is not None and (reports := self._hearing.reports(now)):
                session.signal(signals.Report(session.id, reports[: signals.MAX_REPORTS]))
        self._whereabouts.run(session, self._frame, now)
        # Control goes first: an unmute or a new channel is then in force for the voice behind it.
        outgoing = self._outgoing + session.outgoing(now) + self._talker.messages
        self._voice_bytes_sent += sum(map(len, self._talker.messages))
        self._outgoing, self._talker.messages = [], []
        self._follow_session(now)
        if link:
            link.send(outgoing, now)
        elif outgoing:
            self._reports.append(c.Outgoing(now, outgoing))

    def _keep_mixer(self) -> None:
        if not self._mixer_tried and (self._output or self._hardware.wants_output(self._choices.settings)):
            from engine_voip.audio.mixer import Mixer  # Bots on a server have no speakers, and never load OpenAL.

            self._mixer_tried = True
            try:
                self._hearing.mixer = Mixer()
            except MissingLibraryError as error:
                self._reports.append(Notice(MISSING_LIBRARY, str(error)))
        if mixer := self._hearing.mixer:
            settings = self._choices.settings
            mixer.configure(
                headphones=settings.headphones,
                volume=settings.volume,
                game_volume=settings.game_volume,
                duck_gain=settings.duck_gain,
                levelling=settings.levelling,
            )
            mixer.set_curve(self._choices.curve)

    def _capture_duck(self, now: float) -> float:
        settings = self._choices.settings
        pushed = self._talker.sending and self._talker.key_held(now) and not settings.voice_activation
        return settings.gain_during_capture if pushed else 1.0

    def _render(self) -> Block:
        with self._lock:
            now = self._clock()
            self._hearing.pull(now)
            block: Block = _SILENCE
            if mixer := self._hearing.mixer:
                yaw = self._session.yaw if self._frame.yaw is None else self._frame.yaw
                mixer.face(yaw or 0.0, self._frame.pitch)
                mixer.capture_duck = self._capture_duck(now)
                block = mixer.render()
            # Sound that reaches no room has no echo, and the canceller would only damage speech that overlaps it.
            self._talker.played(block if self._hardware.audible else _SILENCE)
        if self._output:
            self._output(block)
        return block

    def _collect(self, now: float) -> list[c.Report]:
        reports, self._reports = self._reports, []
        state = self._connection()
        if state != self._state:
            self._state = state
            reports.append(state)
        for events in (self._session.events, self._talker.notices, self._hearing.events, self._hardware.events):
            reports += events
            events.clear()
        reports = [report for report in reports if not self._is_repeat(report)]
        if link := self._link:
            reports += link.take_events()
            if link.join is not self._join:
                self._join = link.join
                reports.append(c.Connect(link.join))
        news = any(not isinstance(report, c.Outgoing) for report in reports)
        if news or now >= self._snapshot_at or self._talker.sending != self._snapshot.status.sending:
            self._snapshot_at = now + SNAPSHOT_INTERVAL_S
            snapshot = self._take_snapshot(now)
            if snapshot != self._snapshot:
                self._snapshot = snapshot
                reports.append(snapshot)
        return reports

    def _is_repeat(self, report: c.Report) -> bool:
        """The mixer and both devices need the same library, and each finds it missing."""
        if not (isinstance(report, Notice) and report.code == MISSING_LIBRARY):
            return False
        told = report in self._missing
        self._missing.add(report)
        return told

    def _connection(self) -> ConnectionChanged:
        state = self._session.state
        if self._link and self._link.state.connection is not Connection.CONNECTED and self._choices.settings.enabled:
            return self._link.state
        return state

    def _take_snapshot(self, now: float) -> c.Snapshot:
        speakers, talker, hardware = self._hearing.speakers(), self._talker, self._hardware
        dropped = self._hearing.dropped + self._session.dropped
        status = Status(
            connection=self._state.connection,
            reason=self._state.reason,
            sending=talker.sending,
            saying=talker.saying,
            level=meter.level(talker.last_block),
            microphone=hardware.microphone,
            output=hardware.output,
            duck=self._capture_duck(now) * (self._choices.settings.duck_gain if speakers else 1.0),
            voice_bytes_sent=self._voice_bytes_sent,
            voice_bytes_received=self._session.voice_bytes,
            underruns=hardware.underruns,
            dropped=dict(dropped + self._link.dropped if self._link else dropped),
        )
        return c.Snapshot(status, speakers, self._last_say)
