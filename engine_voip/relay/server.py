"""A `VoiceServer` whose players arrive over the netchannel. It opens no socket and starts no loop."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from numpy.typing import ArrayLike

from engine_voip.base.errors import BadPacket, InputError, StorageError, UnknownPlayerError
from engine_voip.base.players import MAX_ID, PlayerId, check_name, check_player, fold
from engine_voip.base.rate import TokenBucket
from engine_voip.base.storage import StrPath
from engine_voip.net import events as net
from engine_voip.net.address import Address, Datagram
from engine_voip.net.doorway import Login
from engine_voip.net.events import Reason, Refused
from engine_voip.net.password import check_password
from engine_voip.net.server import NetServer, Peer
from engine_voip.protocol import VERSION, signals, ticket
from engine_voip.protocol.ticket import GAME, VOICE, Ticket, parse_addresses
from engine_voip.relay import keys
from engine_voip.relay.admission import Admission, Entry, explained
from engine_voip.relay.bans import Ban, read_identity, read_network
from engine_voip.relay.grants import Grant
from engine_voip.relay.settings import RelayConfig, RelaySettings
from engine_voip.relay.tickets import Tickets
from engine_voip.routing.members import GameState
from engine_voip.routing.router import GameRule
from engine_voip.server.speech import MAX_PLAYERS
from engine_voip.server.voice_server import VoiceServer

MAX_REASON = 200
LOGGED_REFUSALS_PER_S = 5

_REPLACED = Reason.REPLACED, "this player has connected from elsewhere"
_SAVE_INTERVAL_S = 0.5
_FORGET_INTERVAL_S = 60.0

log = logging.getLogger(__name__)


class Client(NamedTuple):
    """A connection. It is `bound` if a ticket or a link code says which player it is."""

    player: PlayerId
    name: str
    number: int
    identity: str
    address: str
    bound: bool


class RelayServer(VoiceServer):
    """Give datagrams to `net`, send what `attend` returns, and send `outgoing` messages to `peer_of` their player.

    The game's players stay until it removes them. Anyone else is a player only while connected.
    """

    def __init__(
        self,
        addresses: Sequence[Address],
        *,
        password: str = "",
        ticket_secret: str | None = None,
        state_dir: StrPath | None = None,
        rule: GameRule | None = None,
        clock: Callable[[], float] = time.monotonic,
        wall_clock: Callable[[], float] = time.time,
        **settings: Any,
    ) -> None:
        self.options, routing = _split(RelaySettings(), settings)
        super().__init__(clock=clock, state_dir=state_dir, rule=rule, **routing)
        folder = None if state_dir is None else Path(state_dir)
        self.key = keys.relay_key(folder, pinned=bool(password))
        tickets = Tickets(keys.ticket_secret(folder) if ticket_secret is None else ticket_secret, self.key.public_key)
        self.admission = Admission(tickets, password, folder, wall_clock)
        info = {"voip": 1, "game": GAME, "version": VERSION, "key": self.key.fingerprint}
        self.net = NetServer(self.key, GAME, info=info, max_peers=None, admit=self._admit)
        self.peer_of: dict[PlayerId, Peer] = {}
        self.player_of: dict[Peer, PlayerId] = {}
        self.refused: Counter[str] = Counter()
        self.window_s = self.options.bundle_ms / 1000
        self.tidy_at = self._forget_at = 0.0
        self._addresses = tuple(addresses)
        self._of_game: set[PlayerId] = set()
        self._under_feed = not self.settings.client_positions
        self._refusal_logs = TokenBucket(LOGGED_REFUSALS_PER_S, 10 * LOGGED_REFUSALS_PER_S)

    # The game's players

    def add(self, player: PlayerId, **fields: Any) -> None:
        """Add a player of the game, or update one who is here. It takes the fields of `VoiceServer.add`."""
        if check_player(player) in self.players:
            fields.pop("number", None)
            super().update(player, **fields)
        else:
            super().add(player, **{"number": self._own_number(player), **fields})
        if player not in self._of_game:
            self._of_game.add(player)
            self._review(player)
        self._follow_feed()

    def update(
        self, player: PlayerId, *, name: str | None = None, yaw: float | None = None, **state: Unpack[GameState]
    ) -> None:
        """Merge what the game knows of a player, adding them if they are new."""
        self.add(player, **({} if name is None else {"name": name}), yaw=yaw, **state)

    def move(self, players: Sequence[PlayerId], positions: ArrayLike) -> None:
        """Give many players' positions at once, adding those who are new."""
        if not self._of_game.issuperset(players):
            for player in players:
                if player not in self._of_game:
                    self.add(player)
        super().move(players, positions)
        self._follow_feed()

    def remove(self, player: PlayerId) -> None:
        """Remove a player who has left the game. Their connection ends, and their tickets and tokens are void."""
        self._expel(check_player(player), Reason.LEFT, "you have left the game")
        self._of_game.discard(player)
        if player in self.players:
            super().remove(player)

    def ticket(self, player: PlayerId, name: str | None = None) -> str:
        """Make a short-lived ticket with which one client becomes this player, who is added if new."""
        self.update(player, name=name)
        admission, name = self.admission, self.players[player].name
        jwt = admission.tickets.mint(player, name, admission.wall_clock(), self.options.ticket_s)
        return str(Ticket(self.public_addresses, self.key.public_key, jwt))

    def link_code(self, player: PlayerId, name: str | None = None) -> str:
        """Make a short one-time code with which a client that joined by password becomes this player."""
        self.update(player, name=name)
        return self.admission.link_code(player, self._clock())

    @property
    def public_addresses(self) -> tuple[Address, ...]:
        public = self.options.public_address
        return parse_addresses(public, self._addresses[0].port) if public else self._addresses

    # Admins

    def find(self, typed: str) -> PlayerId:
        """The player whose number, id or name someone typed. They may be muted and absent, or have just left."""
        name = fold(check_name(typed, "number, id or name", MAX_ID))
        present = self.players.values()
        fitting = {one.player: one.name for one in present if typed in (str(one.number), str(one.player))}
        if not fitting and all(fold(one.name) != name for one in present):
            recent = self.admission.grants.recent().items()
            fitting = {who: was for who, (was, _) in recent if typed == str(who) or fold(was) == name}
        if len(fitting) > 1:
            choices = ", ".join(f"{player!r} ({called})" for player, called in fitting.items())
            raise UnknownPlayerError(
                f"{typed!r} fits several players: {choices}. Use a name or an id that only one has"
            )
        return next(iter(fitting)) if fitting else super().find(typed)

    def clients(self) -> list[Client]:
        """List the connected clients."""
        return [
            Client(*self.players[player], peer.identity, str(peer.address), peer.data.bound)
            for player, peer in self.peer_of.items()
        ]

    def kick(self, player: PlayerId, reason: str = "") -> None:
        """Disconnect a player. They need a new ticket, or the password, to come back."""
        if check_player(player) not in self.players:
            raise UnknownPlayerError(f"there is no player with the id {player!r}")
        self._expel(player, Reason.KICKED, explained("kicked from the relay", _check_reason(reason)))
        self.admission.grants.save(wait=True)

    def ban(self, player: PlayerId, reason: str = "") -> None:
        """Ban a player's id, and the identity that is that player or was within the last hour."""
        name, identity = self.admission.grants.recent().get(check_player(player), ("", ""))
        name = self.players[player].name if player in self.players else name
        self._enforce(Ban(player, name, identity, "", _check_reason(reason)))

    def ban_identity(self, identity: str, reason: str = "") -> None:
        """Ban an identity, whether or not it is here."""
        self._enforce(Ban(identity=read_identity(identity), reason=_check_reason(reason)))

    def ban_address(self, address: str, reason: str = "") -> None:
        """Ban an IP address, or a range such as 203.0.113.0/24."""
        self._enforce(Ban(address=str(read_network(address)), reason=_check_reason(reason)))

    def unban(self, who: Any) -> list[Ban]:
        """Lift the bans of a player's id or name, an identity or an address."""
        return self.admission.bans.lift(check_player(who))

    def bans(self) -> list[Ban]:
        """List the bans."""
        return self.admission.bans.all()

    def set_password(self, password: str | None) -> None:
        """Change the password, or with None take only tickets. Those who are connected stay."""
        self.admission.password = check_password(password or "")
        self.admission.grants.follow_password(self.admission.password)
        self.admission.grants.save(wait=True)

    def configure(self, **settings: Any) -> None:
        """Change settings."""
        options, routing = _split(self.options, settings)
        super().configure(**routing)
        self.options, self.window_s = options, options.bundle_ms / 1000
        self._follow_feed()

    def counters(self) -> dict[str, int]:
        """Count clients, players and talkers now, and voice packets received and delivered so far."""
        return {"clients": len(self.peer_of), **super().counters()}

    # Connections

    def attend(self, now: float) -> list[Datagram]:
        """Handle joins, leaves and timers. Call it at `net.due` and at `tidy_at`."""
        for event in self.net.events():
            match event:
                case net.Payload(peer, kind, message) if kind == VOICE and peer in self.player_of:
                    self.receive(self.player_of[peer], message, now)
                case net.Payload():
                    self.net.dropped["stray_payload"] += 1
                case net.Command(peer, data) if peer.connected:
                    self._link(peer, data, now)
                case net.Connected(peer) if peer.connected:
                    self._attach(peer, peer.data, linked=False)
                case net.Disconnected(peer, reason, message):
                    self._detach(peer, reason, message)
                case net.Rejected(address, reason, message):
                    self.refused[reason] += 1
                    if self._refusal_logs.take(now):
                        log.warning("refused %s (%s): %r", address, reason, message)
        if now >= self.tidy_at:
            self.tidy_at = now + _SAVE_INTERVAL_S
            self.admission.grants.save()
            if now >= self._forget_at:
                self._forget_at = now + _FORGET_INTERVAL_S
                self.admission.grants.forget_old(self.admission.wall_clock())
                self._save_again(now)
        return self.net.outgoing(now)

    def close(self) -> list[Datagram]:
        """Finish writing the state, and return the goodbyes. Clients will keep trying to rejoin."""
        self.net.close("the relay has stopped")
        self._save_again(self._clock())
        self.admission.grants.close()
        return self.net.outgoing(self._clock())

    def _save_again(self, now: float) -> None:
        """Store the bans and mutes that a full disk refused."""
        try:
            if self.admission.bans.unsaved:
                self.admission.bans.save()
            if self._mutes.unsaved:
                self._mutes.save(now)
        except StorageError as error:
            log.error("%s", error)

    def _admit(self, login: Login) -> Entry:
        def has_room(player: PlayerId) -> bool:
            peers = self.net.peers
            return len(peers) < self.options.max_players or login.identity in peers or player in self.peer_of

        return self.admission.admit(login, self._clock(), has_room)

    def _attach(self, peer: Peer, entry: Entry, *, linked: bool) -> None:
        grant, grants = entry.grant, self.admission.grants
        player, peer.data = grant.player, grant
        if grant.revoked:  # By a login that came in the same batch.
            peer.disconnect(*grant.revoked)
            return
        if grant.bound:
            grants.revoke(player, *_REPLACED, but=grant)
        if earlier := self.peer_of.get(player):
            self._drop(earlier, *_REPLACED)
        if player not in self.players:
            try:
                super().add(player, name=grant.name, number=self._own_number(player))
            except InputError as error:
                peer.disconnect(Reason.FULL, str(error))
                return
        grant.name = self.players[player].name or grant.name
        super().update(player, name=grant.name)
        self.peer_of[player], self.player_of[peer] = peer, player
        self._review(player)
        peer.send_reliable(signals.encode(ticket.Granted(grants.issue(peer.identity, grant, entry.token), linked)))
        how = "link code" if linked else "resumption" if entry.token else "ticket" if grant.bound else "password"
        log.info("%r (%r) joined from %s by %s, identity %s", grant.name, player, peer.address, how, peer.identity)

    def _release(self, peer: Peer, reason: Reason) -> None:
        player = self.player_of.pop(peer)
        del self.peer_of[player]
        self._sessions.close(self._seat(player), reason.value, self._clock())
        if player not in self._of_game:
            super().remove(player)
        elif not peer.data.bound:
            super().update(player, guest=False)

    def _detach(self, peer: Peer, reason: Reason, message: str) -> None:
        if peer in self.player_of:
            self._release(peer, reason)
            self.admission.grants.lose(
                peer.identity, peer.data, self.admission.wall_clock(), left=reason is Reason.LEFT
            )
            log.info("%r (%r) is gone (%s): %r", peer.data.name, peer.data.player, reason, message)

    def _drop(self, peer: Peer, reason: Reason, message: str) -> None:
        peer.disconnect(reason, message)
        self._detach(peer, reason, message)

    def _expel(self, player: PlayerId, reason: Reason, message: str) -> None:
        self.admission.revoke(player, reason, message)
        if peer := self.peer_of.get(player):
            self._drop(peer, reason, message)

    def _enforce(self, ban: Ban) -> None:
        bans, message = self.admission.bans, explained("banned from this relay", ban.reason)
        bans.add(ban)
        banned = {p for p, peer in self.peer_of.items() if bans.find(p, peer.identity, peer.address)}
        for player in banned if ban.player is None else banned | {ban.player}:
            self._expel(player, Reason.BANNED, message)
        self.admission.grants.save(wait=True)
        bans.save()

    def _link(self, peer: Peer, data: bytes, now: float) -> None:
        try:
            player = self.admission.redeem(
                signals.decode(ticket.FROM_CLIENT, data).code, peer.identity, peer.address, now
            )
        except BadPacket as bad:
            self.net.dropped[bad.reason] += 1
        except Refused as refusal:
            self.refused["link_code"] += 1
            peer.send_reliable(signals.encode(ticket.LinkRefused(refusal.message)))
        else:
            self._release(peer, Reason.REPLACED)
            self._attach(peer, Entry(Grant(player, "", bound=True)), linked=True)

    def _own_number(self, player: PlayerId) -> int | None:
        """An id that looks like a number becomes the number too, so that typing it cannot mean someone else."""
        text = str(player)
        usable = text.isdecimal() and int(text) <= MAX_PLAYERS and int(text) not in self._numbers
        return int(text) if usable else None

    def _follow_feed(self) -> None:
        if self._under_feed == self._sessions.wants_positions:
            self._under_feed = not self._under_feed
            for player in self.peer_of:
                self._review(player)

    def _review(self, player: PlayerId) -> None:
        """Where the game says who is where, a password makes only a guest, and a token waits for the game's word."""
        peer = self.peer_of.get(player)
        if peer and peer.data.bound:
            self._router.update(player, self._clock(), awaited=self._under_feed and player not in self._of_game)
        elif peer:
            super().update(player, guest=self._under_feed)


def _split(options: RelaySettings, settings: dict[str, Any]) -> tuple[RelaySettings, dict[str, Any]]:
    """The relay's own settings with the changes made, and the changes that are `VoiceServer`'s."""
    RelayConfig().replace(**settings)  # For its "did you mean", which knows the names of both.
    own = {name: value for name, value in settings.items() if name in options.declared()}
    return options.replace(**own), {name: value for name, value in settings.items() if name not in own}


def _check_reason(reason: object) -> str:
    return check_name(reason, "reason", MAX_REASON)
