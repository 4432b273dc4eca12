"""The player's own position: telling it to a server that has no feed, and noticing when the server has none."""

import math

from engine_voip.base.players import player_tag
from engine_voip.client.commands import Frame
from engine_voip.client.session import Session
from engine_voip.client.state import Notice
from engine_voip.protocol.signals import Position

STALE_S = 15.0
"""After this long without an update, the game's last position is no longer passed on."""

_MOVING_INTERVAL_S = 0.06
_STILL_INTERVAL_S = 1.0
_REPEATS = 3  # A last step that was lost would otherwise wait for the slow interval.
_UNLOCATED_GRACE_S = 2.0
_UNLOCATED = Notice("no_position", "The server does not know where you are, so there is no proximity voice.")


class Whereabouts:
    def __init__(self) -> None:
        self._sequence = 0
        self._sent: tuple[object, ...] = ()
        self._sent_at = -math.inf
        self._repeats = 0
        self._warn_at: float | None = None

    def run(self, session: Session, frame: Frame, now: float) -> None:
        standing = session.standing
        if session.id is None or standing.player is None:
            self._warn_at = None
            return
        if standing.located or standing.flat:
            self._warn_at = None
        elif self._warn_at is None:
            self._warn_at = now + _UNLOCATED_GRACE_S
        elif now >= self._warn_at:
            self._warn_at = math.inf
            session.events.append(_UNLOCATED)
        if not standing.wants_position or now - self._sent_at < _MOVING_INTERVAL_S:
            return
        position = frame.position if now - frame.at < STALE_S else None
        place = (session.id, position, frame.room, frame.character, frame.range)
        if place != self._sent:
            self._sent, self._repeats = place, _REPEATS
        if self._repeats or now - self._sent_at >= _STILL_INTERVAL_S:
            self._repeats = max(self._repeats - 1, 0)
            self._sequence += 1
            self._sent_at = now
            session.signal(
                Position(
                    session.id,
                    self._sequence,
                    player_tag(standing.player),
                    frame.character,
                    position,
                    frame.yaw or 0.0,
                    frame.room,
                    frame.range,
                    frame.talking,
                )
            )
