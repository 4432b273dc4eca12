"""A headless Simple Voice Chat client (compatibility version 20), to test a game server that hosts the relay."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any
from uuid import UUID

import numpy as np
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from engine_voip.audio import RATE, Block
from engine_voip.audio.files import to_mono_48k
from engine_voip.base.errors import BadPacket, VoipError
from engine_voip.codec.opus import OpusDecoder, OpusEncoder
from engine_voip.compat.simple_voice_chat import messages as m
from engine_voip.compat.simple_voice_chat import packets as p
from engine_voip.net.address import Address
from engine_voip.net.udp import UdpSocket

FRAME_MS = 20
_FRAME = RATE * FRAME_MS // 1000
_RETRY_S = 0.2


class SimpleVoiceChatClient:
    """`to_server(channel, data)` stands for the game's connection; give `message` what comes back. Call `poll` often.

    Voice goes over real UDP to `host`, at the port that the secret names.
    """

    def __init__(self, to_server: Callable[[str, bytes], object], host: str = "127.0.0.1") -> None:
        self.connected = False
        self.secret: m.Secret | None = None
        self.states: dict[UUID, m.State] = {}
        self.groups: dict[UUID, m.AddGroup] = {}
        self.group: UUID | None = None
        self.messages: list[m.ToServer | m.ToClient] = []
        self.sounds: defaultdict[UUID, list[p.Sound]] = defaultdict(list)
        """Each voice packet received, by its sender."""
        self.dropped: Counter[str] = Counter()
        self.sequence = 0
        self._to_server = to_server
        self._host = host
        self._socket: UdpSocket | None = None
        self._step: p.Packet | None = None
        self._retry_at = -math.inf
        self._speech: list[bytes] = []
        self._whispering = False
        self._speak_at = 0.0

    @property
    def speaking(self) -> bool:
        return bool(self._speech)

    def connect(self) -> None:
        self.request(m.RequestSecret(m.VERSION))

    def request(self, message: m.ToServer) -> None:
        self._to_server(*m.write_message(message))

    def message(self, channel: str, data: bytes) -> None:
        message = m.read_message(channel, data)
        self.messages.append(message)
        match message:
            case m.Secret():
                self.close()
                self.secret, self.sequence = message, 0
                self._socket = UdpSocket.towards(Address(self._host, message.port))
                self._step, self._retry_at = p.Authenticate(message.player, message.secret), -math.inf
            case m.States():
                self.states = {state.player: state for state in message.states}
            case m.State():
                self.states[message.player] = message
            case m.RemoveState():
                self.states.pop(message.player, None)
            case m.AddGroup():
                self.groups[message.group] = message
            case m.RemoveGroup():
                self.groups.pop(message.group, None)
            case m.JoinedGroup():
                self.group = message.group

    def say(self, samples: Any, rate: int = RATE, *, whispering: bool = False) -> None:
        """Have `poll` send this sound in real time, and then the end marker."""
        sound, encoder = to_mono_48k(samples, rate), OpusEncoder(frame_ms=FRAME_MS)
        frames = np.pad(sound, (0, -len(sound) % _FRAME)).reshape(-1, _FRAME)
        self._speech = [*map(encoder.encode, frames), b""]
        self._whispering, self._speak_at = whispering, time.monotonic()

    def heard(self, sender: UUID) -> Block:
        """All that `sender` has said, decoded in order of arrival: mono at 48 kHz."""
        decoder = OpusDecoder()
        frames = [decoder.decode(sound.opus).copy() for sound in self.sounds[sender] if sound.opus]
        return np.concatenate([np.zeros(0, np.float32), *frames])

    def seal(self, packet: p.Packet) -> bytes:
        """The datagram that would carry `packet`."""
        if not self.secret:
            raise VoipError("the server has sent no secret yet")
        receiver = AESGCM(self.secret.secret), Address(self._host, self.secret.port)
        return p.seal(packet, [receiver], self.secret.player.bytes)[0][0]

    def send(self, packet: p.Packet | bytes) -> None:
        """Send a packet, or a datagram as it is."""
        datagram = packet if isinstance(packet, bytes) else self.seal(packet)
        if self._socket and self.secret:
            self._socket.send([(datagram, Address(self._host, self.secret.port))])

    def poll(self) -> list[p.Packet]:
        """Go on with the handshake and with speech, answer keep-alives, and return the packets that have come."""
        packets = []
        while self._socket and self.secret and (datagrams := self._socket.receive()):
            for datagram, _ in datagrams:
                try:
                    packets.append(p.open_box(AESGCM(self.secret.secret), p.unframe(datagram, to_server=False)[1]))
                except BadPacket as bad:
                    self.dropped[bad.reason] += 1
        for packet in packets:
            self._take(packet)
        now = time.monotonic()
        if self._step is not None and now >= self._retry_at:
            self._retry_at = now + _RETRY_S
            self.send(self._step)
        self._speak_at = max(self._speak_at, now - _RETRY_S)  # After a stall, stay within the relay's burst.
        while self.connected and self._speech and now >= self._speak_at:
            opus = self._speech.pop(0)
            self.send(p.Mic(opus, self.sequence, self._whispering and bool(opus)))
            self.sequence += 1
            self._speak_at += FRAME_MS / 1000
        return packets

    def close(self) -> None:
        self.connected, self._step = False, None
        if self._socket:
            self._socket.close()
            self._socket = None

    def _take(self, packet: p.Packet) -> None:
        if isinstance(packet, p.Sound):
            self.sounds[packet.sender].append(packet)
        elif isinstance(packet, p.KeepAlive | p.Ping):
            self.send(packet)
        elif isinstance(packet, p.AuthenticateAck) and isinstance(self._step, p.Authenticate):
            self._step, self._retry_at = p.ConnectionCheck(), -math.inf
        elif isinstance(packet, p.ConnectionCheckAck) and not self.connected:
            self.connected, self._step = True, None
            self.request(m.UpdateState(disabled=False))
