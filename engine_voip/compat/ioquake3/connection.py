"""One visit to a server, from the challenge to the farewell. It takes datagrams and the time, and does no I/O."""

import math
import secrets
from collections import Counter, deque
from collections.abc import Set

from engine_voip.base.errors import BadPacket, InputError
from engine_voip.compat.ioquake3 import refusals
from engine_voip.compat.ioquake3.handshake import Handshake, Identity, check_text
from engine_voip.compat.ioquake3.match import SPECTATOR, Match, number_in
from engine_voip.compat.ioquake3.messages import (
    Acknowledgement,
    Command,
    Gamestate,
    Move,
    OutgoingVoice,
    VoicePacket,
    read_server_message,
    write_client_message,
)
from engine_voip.compat.ioquake3.netchan import BAD_CHECKSUM, Netchan
from engine_voip.compat.ioquake3.paks import GameFolder
from engine_voip.compat.ioquake3.refusals import JoinError
from engine_voip.compat.ioquake3.snapshots import Snapshot, SnapshotDelta, SnapshotHistory
from engine_voip.net.info import CONNECTIONLESS

TIMEOUT_S = 12.0
SEND_PERIOD_S = 0.05
MAX_WAITING_COMMANDS = 64
MAX_COMMAND = 255

_COMMAND_WINDOW = 16  # The server drops a client that runs 64 ahead of it.
_FLOOD_S = 1.2  # It throws away a game command that comes within a second of any other command.
_TEAM_PERIOD_S = 5.5  # The game allows a change of team every five seconds.
_LEGACY_PROOF = 5  # Datagrams in a row that fail the checksum, before any has passed.
_FAREWELLS = 3


class Connection:
    """Once `failure` is set the visit is over: send the `farewell`, and make a new `Connection` to try again."""

    def __init__(
        self, identity: Identity, match: Match, now: float, game: GameFolder | None = None, timeout_s: float = TIMEOUT_S
    ) -> None:
        self.failure: JoinError | None = None
        self.active = False
        """Whether we are in the game, where voice is sent to us."""
        self.gamestates = 0
        self.snapshot: Snapshot | None = None
        self.dropped: Counter[str] = Counter()
        self.ignored: Set[int] = frozenset()
        """The client numbers that the server should withhold from us. Set this and `mute_all` at any time."""
        self.mute_all = False

        self._identity, self._match, self._game, self._timeout_s = identity, match, game, timeout_s
        self._handshake = Handshake(identity, secrets.randbits(31))
        self._netchan: Netchan | None = None
        self._history = SnapshotHistory({})
        self._heard_at = self._send_at = self._change_team_at = self._command_at = now
        self._clock_offset_s: float | None = None
        self._can_delta = False
        self._active_snapshots = 0
        self._unacknowledged: deque[Command] = deque()
        self._commands_sent = 0
        self._game_commands: deque[str] = deque()
        self._voice: list[OutgoingVoice] = []
        self._told_ignored: set[int] = set()
        self._told_mute_all = False
        match.command_number = 0

    @property
    def settled(self) -> bool:
        """Whether the server has acknowledged every command, ignore and mute."""
        told = (self._told_ignored, self._told_mute_all) == (self.ignored, self.mute_all)
        return told and not self._unacknowledged and not self._game_commands

    def command(self, text: str) -> None:
        """Queue a command for the game, such as `say hello` or `follow 2`."""
        check_text(text, "command", MAX_COMMAND, forbidden="")
        if len(self._game_commands) >= MAX_WAITING_COMMANDS:
            raise InputError(f"{MAX_WAITING_COMMANDS} commands are waiting, and a server takes only one a second")
        self._game_commands.append(text)

    def speak(self, voice: OutgoingVoice) -> None:
        if self.active and (voice.recipients or voice.spatial):
            self._voice.append(voice)

    def receive(self, datagram: bytes, now: float) -> list[VoicePacket]:
        """Take a datagram from the server, and return the voice in it."""
        if self.failure:
            return []
        try:
            if datagram.startswith(CONNECTIONLESS):
                self._shake_hands(datagram, now)
            elif not self._netchan:
                raise BadPacket("not connected")
            elif (message := self._netchan.unpack(datagram)) is not None:
                self._heard_at = now
                return self._read(self._netchan.received, message, now)
        except BadPacket as bad:
            self.dropped[bad.reason] += 1
            if self._netchan and not self._netchan.received and self.dropped[BAD_CHECKSUM] >= _LEGACY_PROOF:
                self.failure = JoinError(refusals.LEGACY)
        except JoinError as error:
            self.failure, self.active = error, False
        return []

    def outgoing(self, now: float) -> list[bytes]:
        """The datagrams that are due. Call it at least every `SEND_PERIOD_S`."""
        if not self.failure and now - self._heard_at > self._timeout_s:
            self.failure, self.active = self._handshake.objection or refusals.silence(self._timeout_s), False
        if self.failure:
            return []
        if not self._netchan:
            return self._handshake.outgoing(now)
        if now < self._send_at and not self._voice:
            return []
        self._send_at = now + SEND_PERIOD_S
        self._queue_commands(now)
        voices, self._voice = self._voice, []
        server_time_ms = 0 if self._clock_offset_s is None else round((now + self._clock_offset_s) * 1000)
        move = Move(server_time_ms, self._can_delta) if self.gamestates else None
        datagrams = [datagram for voice in voices[:-1] for datagram in self._pack(self._netchan, voice, None)]
        return datagrams + self._pack(self._netchan, voices[-1] if voices else None, move)

    def farewell(self) -> list[bytes]:
        """Datagrams that free our slot at once. Nothing will answer them, so they say it several times."""
        if not self._netchan:
            return []
        self._send_command("disconnect")
        return [datagram for _ in range(_FAREWELLS) for datagram in self._pack(self._netchan, None, None)]

    def _pack(self, netchan: Netchan, voice: OutgoingVoice | None, move: Move | None) -> list[bytes]:
        # A wrong server id is how a client asks for the gamestate.
        server_id = self._match.server_id if self.gamestates else 0
        acknowledged = netchan.received, self._match.command_number
        return netchan.pack(write_client_message(server_id, *acknowledged, self._unacknowledged, voice, move))

    def _shake_hands(self, datagram: bytes, now: float) -> None:
        if self._netchan:
            raise BadPacket("connectionless in a game")
        if (challenge := self._handshake.receive(datagram)) is not None:
            self._netchan = Netchan(challenge, self._identity.qport)
            self._heard_at = now

    def _read(self, sequence: int, message: bytes, now: float) -> list[VoicePacket]:
        self._can_delta = False
        heard = []
        for block in list(read_server_message(message)):  # All of it first: half a message must change nothing.
            if isinstance(block, VoicePacket):
                heard.append(block)
            elif isinstance(block, Acknowledgement):
                while self._unacknowledged and self._unacknowledged[0].number <= block.number:
                    self._unacknowledged.popleft()
                    self._command_at = now
            elif isinstance(block, SnapshotDelta):
                self._see(sequence, block, now)
            elif isinstance(block, Gamestate):
                self._start_map(block)
            elif isinstance(block, Command) and self._match.obey(block):
                verb, _, reason = block.text.partition(" ")
                if verb == "disconnect":
                    raise refusals.dismissal(reason.strip('"'), self._missing_paks())
        return heard

    def _see(self, sequence: int, delta: SnapshotDelta, now: float) -> None:
        # A server that turns down our proof of purity first sends one snapshot as if it had let us in.
        self._active_snapshots = self._active_snapshots + 1 if delta.active and self.gamestates else 0
        self.active = self._active_snapshots > 1
        if self._active_snapshots:
            self._clock_offset_s = delta.server_time_ms / 1000 - now
            snapshot = self._history.rebuild(sequence, delta)
            self._can_delta = snapshot is not None
            self.snapshot = snapshot or self.snapshot

    def _start_map(self, gamestate: Gamestate) -> None:
        match = self._match
        match.start(gamestate)
        self.gamestates += 1
        self._active_snapshots = 0
        self._history = SnapshotHistory(gamestate.baselines)
        self.active, self.snapshot, self._clock_offset_s, self._send_at = False, None, None, 0.0
        if not match.has_opus:
            raise JoinError(refusals.SPEEX if match.has_speex else refusals.VOICELESS)
        if number_in(match.systeminfo.get("sv_pure", "")):
            if not self._game:
                raise JoinError(refusals.PURE)
            proof = self._game.proof(self._server_paks(), match.server_id, gamestate.checksum_feed)
            if not proof:
                raise refusals.impure(self._missing_paks())
            if len(self._unacknowledged) >= MAX_WAITING_COMMANDS:
                raise JoinError("the server does not acknowledge our commands", passing=True)
            self._send_command(proof)

    def _server_paks(self) -> dict[int, str]:
        """Names by checksum, highest priority first."""
        checksums, names = (self._match.systeminfo.get(key, "").split() for key in ("sv_paks", "sv_paknames"))
        names += checksums[len(names) :]
        return {number_in(checksum) or 0: name for checksum, name in zip(checksums, names, strict=False)}

    def _missing_paks(self) -> list[str]:
        return [name for checksum, name in self._server_paks().items() if self._game and checksum not in self._game]

    def _send_command(self, text: str) -> None:
        self._commands_sent += 1
        self._unacknowledged.append(Command(self._commands_sent, text))

    def _queue_commands(self, now: float) -> None:
        if not self.gamestates:
            return
        if self.mute_all != self._told_mute_all and len(self._unacknowledged) < _COMMAND_WINDOW:
            self._told_mute_all = self.mute_all
            self._send_command("voip muteall" if self.mute_all else "voip unmuteall")
        for number in sorted(self._told_ignored ^ set(self.ignored)):
            if len(self._unacknowledged) < _COMMAND_WINDOW:
                self._told_ignored ^= {number}
                self._send_command(f"voip {'ignore' if number in self.ignored else 'unignore'} {number}")
        if not self.active or self._unacknowledged or now < self._command_at + _FLOOD_S:
            return
        if now >= self._change_team_at and (team := self._team_to_ask_for()):
            # A tournament keeps calling spectators up to play. One who wants to play asks once, and waits.
            self._change_team_at = now + _TEAM_PERIOD_S if self._identity.spectate else math.inf
            self._send_command(f"team {team}")
        elif self._game_commands:
            self._send_command(self._game_commands.popleft())

    def _team_to_ask_for(self) -> str | None:
        """Some games pass over the wish in our userinfo, and team games start everyone as a spectator."""
        seat = self._match.seats.get(self._match.own_number)
        if not seat or not seat.team or (seat.team == SPECTATOR) == self._identity.spectate:
            return None
        return SPECTATOR if self._identity.spectate else "free"  # In a team game, "free" lets the game choose.
