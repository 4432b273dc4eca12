"""The game's side of the engine: commands waiting to go, the state last reported, and recovery from a crash."""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from engine_voip.base.errors import VoipError
from engine_voip.base.players import Player, PlayerId
from engine_voip.client import commands as c
from engine_voip.client.membership import Home, Request
from engine_voip.client.process import AudioProcess, InProcess
from engine_voip.client.state import Connection, ConnectionChanged, Event, Notice, Speaker, Status, StoppedTalking
from engine_voip.protocol.control import Standing

MAX_EVENTS = 8192
"""A game that never asks for events keeps only the newest."""
MAX_OUTGOING_AGE_S = 0.5
"""Speech that waited longer than this for a stalled game is not sent."""

_RESTART_WAITS_S = (0.0, 0.5, 1.0, 2.0, 5.0, 30.0)
_HEALTHY_S = 60.0
_MOST_PATIENCE = 16
_CRASHED = ConnectionChanged(
    Connection.RECONNECTING, "the audio process stopped, and is being started again", "crashed"
)


class Mirror:
    def __init__(
        self,
        engine: AudioProcess | InProcess,
        choices: c.Choices,
        clock: Callable[[], float],
        events: deque[Event],
    ) -> None:
        self.engine = engine
        self.choices = choices
        self.status = Status()
        self.standing = Standing()
        self.speakers: tuple[Speaker, ...] = ()
        self.players: Mapping[PlayerId, Player] = {}
        self.connect: c.Connect | None = None
        self.says = 0
        self.closed = False
        self._home = Home()
        self._request: Request | None = None
        self._clock = clock
        self._events = events
        self._commands: list[c.Command] = [choices]
        self._outgoing: deque[c.Outgoing] = deque(maxlen=MAX_EVENTS)
        self._crashes = 0
        self._started_at = clock()
        self._restart_at: float | None = None

    def queue(self, command: c.Command) -> None:
        if not self.closed:
            self._commands.append(command)

    def send(self, command: c.Command) -> None:
        self.queue(command)
        self._flush()

    def choose(self, choices: c.Choices) -> None:
        self.choices = choices
        self.send(choices)

    def change_group(self, request: Request) -> None:
        self._request = request
        self.send(request)

    def exchange(self, *, work: bool) -> None:
        """Pass on what is queued, and take in what was reported."""
        if self.closed:
            return
        self._flush()
        self._absorb(self.engine.receive(work=work))
        if not self.engine.alive:
            self._recover()

    def take_outgoing(self) -> list[bytes]:
        oldest = self._clock() - MAX_OUTGOING_AGE_S
        messages = [message for at, batch in self._outgoing if at >= oldest for message in batch]
        self._outgoing.clear()
        return messages

    def forget_outgoing(self) -> None:
        self.exchange(work=False)
        self._outgoing.clear()

    def close(self) -> None:
        if not self.closed:
            self._flush()
            self.closed = True
            self._absorb(self.engine.close())
            self._go_quiet(ConnectionChanged(Connection.OFF))

    def _flush(self) -> None:
        commands, self._commands = self._commands, []
        if not self.closed:
            self.engine.send(commands)

    def _absorb(self, reports: list[c.Report]) -> None:
        for report in reports:
            match report:
                case c.Outgoing():
                    self._outgoing.append(report)
                case c.Snapshot(status):
                    self.speakers = report.speakers
                    # Until the engine has seen the newest clip, what `say` set stands.
                    self.status = status if report.last_say == self.says else status._replace(saying=self.status.saying)
                case c.Players():
                    self.players = report.players
                case Standing():
                    self.standing = report
                case Home():
                    self._home = report
                    if report.answered == self._request:
                        self._request = None
                case c.Connect():
                    self.connect = report
                case _:
                    self._events.append(report)

    def _go_quiet(self, state: ConnectionChanged) -> None:
        self._events.extend(StoppedTalking(speaker.player) for speaker in self.speakers)
        self._events.append(state)
        self.status, self.standing = Status(state.connection, state.reason), Standing()
        self.speakers, self.players = (), {}

    def _recover(self) -> None:
        now = self._clock()
        if self._restart_at is None:
            if now - self._started_at > _HEALTHY_S:
                self._crashes = 0
            self._restart_at = now + _RESTART_WAITS_S[min(self._crashes, len(_RESTART_WAITS_S) - 1)]
            self._crashes += 1
            self._go_quiet(_CRASHED)
        if now < self._restart_at:
            return
        self._restart_at, self._started_at, self.says = None, now, 0
        with suppress(VoipError):  # The next exchange counts it as one more crash.
            # What looked like a hang may have been a slow device or a long file, so each try gets more time.
            dead, self.engine = self.engine, AudioProcess(patience=min(2**self._crashes, _MOST_PATIENCE))
            dead.close()
            self._continue_recording()
            self._commands = [command for command in (self.choices, self._home, self._request, self.connect) if command]
            self._flush()

    def _continue_recording(self) -> None:
        """Opening the same file again would erase what it holds."""
        if name := self.choices.settings.output_file:
            path = Path(name)
            while path.exists():
                path = path.with_stem(f"{path.stem}+")
            self.choices = replace(self.choices, settings=self.choices.settings.replace(output_file=path))
            self._events.append(Notice("recording_moved", f"The recording goes on in {path}."))
