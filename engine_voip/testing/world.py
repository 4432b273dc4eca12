"""A real server and real clients on a simulated clock and network, for a game's own tests."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from engine_voip.audio import BLOCK_S, RATE, Block
from engine_voip.base.errors import InputError, UnknownPlayerError, VoipError
from engine_voip.base.players import PlayerId
from engine_voip.base.targets import Path, Target
from engine_voip.client.engine import HEAD_START_S
from engine_voip.client.state import Connection, Event
from engine_voip.client.voice import Voice
from engine_voip.server.voice_server import VoiceServer
from engine_voip.testing.network import Clock, Conditions, Link

_PATIENCE_S = 30.0
_THROUGH_LOSS_S = 3.0
"""On a lossy network, a message or a phrase gets this long to arrive, so that loss does not pass for a rule."""
_PHRASE = (0.3 * np.sin(2 * np.pi * 220 * np.arange(RATE // 10) / RATE)).astype(np.float32)


class HeadlessPlayer:
    """A `Voice` with no devices. `controls` are the arguments of its `update`; `up` and `down` are its links."""

    def __init__(self, player: PlayerId, up: Link[bytes], down: Link[bytes], record: bool, **options: Any) -> None:
        self.player = player
        self.up, self.down = up, down
        self.controls: dict[str, Any] = {}
        self.events: list[Event] = []
        self.heard: defaultdict[PlayerId, set[Path]] = defaultdict(set)
        """Everyone heard so far, and by which paths."""
        self._blocks: list[Block] = []
        self.voice = Voice(in_process=True, output=self._blocks.append if record else None, **options)

    @property
    def recording(self) -> Block:
        """All that the speakers have played, in stereo at 48 kHz, if the player joined with `record=True`."""
        return np.concatenate([np.zeros((0, 2), np.float32), *self._blocks])

    def step(self) -> None:
        for message in self.down.receive():
            self.voice.receive(message)
        self.voice.update(**self.controls)
        for message in self.voice.outgoing():
            self.up.send(message)
        self.events += self.voice.events()
        for speaker in self.voice.speakers:
            self.heard[speaker.player].add(speaker.path)


class World:
    """`options` are those of `VoiceServer`. `network` holds the `Conditions` of every link, such as `{"loss": 0.2}`.

    Positions never go stale here unless `position_timeout_s` is given, since a test sets them once.
    """

    def __init__(self, *, network: dict[str, float] | None = None, seed: int = 0, **options: Any) -> None:
        self.clock = Clock()
        self.players: dict[PlayerId, HeadlessPlayer] = {}
        options.setdefault("position_timeout_s", 0)
        self.server = VoiceServer(clock=self.clock, **options)
        self._network = network or {}
        self._seed = seed
        known = [field.name for field in fields(Conditions)]
        for name in self._network.keys() - known:
            raise InputError(f"a network has no {name!r}: use {', '.join(known)}")

    def join(
        self, player: PlayerId, *, record: bool = False, settings: dict[str, Any] | None = None, **state: Any
    ) -> HeadlessPlayer:
        """Add a player. `state` is that of `VoiceServer.add`, and `settings` are those of `Voice`."""
        up, down = (Link[bytes](self.clock, seed=f"{self._seed} {player} {way}", **self._network) for way in "ud")
        joined = HeadlessPlayer(player, up, down, record, clock=self.clock, **settings or {})
        self.server.add(player, **{"name": str(player), **state})
        self.players[player] = joined
        return joined

    def leave(self, player: PlayerId) -> None:
        self.server.remove(player)
        self.players.pop(player).voice.close()

    def run(self, seconds: float) -> None:
        for _ in range(round(seconds / BLOCK_S)):
            self.clock.advance(BLOCK_S)
            for player in self.players.values():
                player.step()
                for message in player.up.receive():
                    self.server.receive(player.player, message)
            for listener, message in self.server.outgoing():
                self.players[listener].down.send(message)

    def run_until(self, condition: Callable[[], object], timeout_s: float = _PATIENCE_S) -> None:
        deadline = self.clock() + timeout_s
        while not condition():
            if self.clock() > deadline:
                raise VoipError(f"the condition did not come true in {timeout_s:g} simulated seconds")
            self.run(BLOCK_S)

    def settle(self) -> None:
        """Run until everyone is connected, nobody is heard, and recent choices have reached the server."""
        self._settle(lambda speaker: True)

    def who_hears(
        self, speaker: PlayerId, target: str | Target | None = None, range: str | None = None
    ) -> set[PlayerId]:
        """Have `speaker` say something, and return the players whose speakers played it. Others may go on talking."""
        if speaker not in self.players:
            raise UnknownPlayerError(f"no player with the id {speaker!r} has joined")
        talker = self.players[speaker]
        self._settle(lambda heard: heard == speaker)
        for player in self.players.values():
            player.heard.pop(speaker, None)
        if talker.voice.status.connection is Connection.OFF:
            return set()
        controls = talker.controls
        talker.controls = controls | {
            "target": target or controls.get("target"),
            "range": range or controls.get("range"),
        }
        try:
            talker.voice.say(np.resize(_PHRASE, max(len(_PHRASE), round(self._loss_s() * RATE))))
            self.run_until(lambda: not talker.voice.status.saying)
            self.run(self._crossing_s() + 0.1)
        finally:
            talker.voice.stop_saying()
            talker.controls = controls
        return {player.player for player in self.players.values() if speaker in player.heard}

    def _settle(self, must_be_silent: Callable[[PlayerId], bool]) -> None:
        def settled(voice: Voice) -> bool:
            connected = voice.status.connection in (Connection.CONNECTED, Connection.OFF)
            return connected and not any(must_be_silent(speaker.player) for speaker in voice.speakers)

        def all_settled() -> bool:
            return all(settled(player.voice) for player in self.players.values())

        self.run(BLOCK_S)  # A status is as old as the last update.
        self.run_until(all_settled)
        self.run(HEAD_START_S + self._crossing_s() + self._loss_s())
        self.run_until(all_settled)

    def _conditions(self) -> list[Conditions]:
        return [link.conditions for player in self.players.values() for link in (player.up, player.down)]

    def _crossing_s(self) -> float:
        """Time enough for a message to go from one player to another."""
        return 3 * BLOCK_S + 2 * max((link.delay_ms + link.jitter_ms for link in self._conditions()), default=0) / 1000

    def _loss_s(self) -> float:
        return _THROUGH_LOSS_S if any(link.loss for link in self._conditions()) else 0.0
