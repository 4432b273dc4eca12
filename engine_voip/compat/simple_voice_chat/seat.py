"""What the relay keeps for each player."""

import math
import secrets
from array import array
from collections import deque
from dataclasses import dataclass, field
from uuid import UUID

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from engine_voip.base.errors import BadPacket
from engine_voip.base.rate import TokenBucket
from engine_voip.compat.simple_voice_chat import messages
from engine_voip.net.address import Address
from engine_voip.routing.members import Member

VOICE_RATE, VOICE_BURST = 75, 30
CONTROL_RATE, CONTROL_BURST = 200, 200
CHANGE_RATE, CHANGE_BURST = 2, 10
MAX_WAITING = 512
CONTROL_NONCES = 64
VOICE_MEMORY = 16_384
"""Voice packets whose copies are recognised: over five minutes of speech."""


class Line:
    """One secret's life. The first address that proves to know it keeps it."""

    def __init__(self) -> None:
        self.secret = secrets.token_bytes(16)
        self.cipher = AESGCM(self.secret)
        self.address: Address | None = None
        self.heard_at = math.inf
        self._control_nonces: deque[bytes] = deque(maxlen=CONTROL_NONCES)
        self._voice_nonces: array[int] | None = None

    def check_control(self, nonce: bytes) -> None:
        if nonce in self._control_nonces:
            raise BadPacket("replay")
        self._control_nonces.append(nonce)

    def check_voice(self, sequence: int, nonce: bytes) -> None:
        """A client starts again from 0 when it changes its microphone, so a copy must repeat the nonce as well."""
        if self._voice_nonces is None:
            self._voice_nonces = array("I", bytes(4 * VOICE_MEMORY))
        # Two marks for each number: its latest packet, and the one from before a restart or a lap of the table.
        marks, mark, at = self._voice_nonces, hash(nonce) % 0xFFFFFFFF + 1, 2 * sequence % VOICE_MEMORY
        if mark in (marks[at], marks[at + 1]):
            raise BadPacket("replay")
        marks[at], marks[at + 1] = mark, marks[at]


@dataclass(eq=False)
class Seat:
    id: UUID
    member: Member
    vanished: bool = False
    line: Line | None = None
    voice_rate: TokenBucket = field(default_factory=lambda: TokenBucket(VOICE_RATE, VOICE_BURST))
    control_rate: TokenBucket = field(default_factory=lambda: TokenBucket(CONTROL_RATE, CONTROL_BURST))
    change_rate: TokenBucket = field(default_factory=lambda: TokenBucket(CHANGE_RATE, CHANGE_BURST))

    # A client never repeats a request, so those past its rate wait here.
    compatible: bool = False
    wants_secret: bool = False
    next_secret_at: float = -math.inf
    wants_disabled: bool | None = None
    group_requests: deque[messages.GroupRequest] = field(default_factory=lambda: deque(maxlen=MAX_WAITING))

    def state(self) -> messages.State:
        member = self.member
        return messages.State(
            member.deaf, not member.connected, self.id, member.name, member.group.id if member.group else None
        )
