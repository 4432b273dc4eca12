"""The connectionless datagrams that open a connection, and the Noise XX handshake inside them.

client  getchallenge   nonce (8), padding
server  challenge      nonce (8), cookie (16), protocol     the cookie proves the client's address, without state
client  connect        nonce (8), cookie (16), Noise 1
server  welcome        nonce (8), Noise 2: connection id (4), the server's info string
client  login          connection id (4), Noise 3: `Credentials`     sent only once the server's key is trusted
server  a sealed datagram: a goodbye refuses, and anything else accepts
"""

from typing import Annotated

import msgspec
from cryptography.exceptions import InvalidTag
from noise.connection import Keypair, NoiseConnection
from noise.exceptions import NoiseValueError

from engine_voip.base.errors import BadPacket, InputError
from engine_voip.net.info import CONNECTIONLESS, MAX_INFO_BYTES
from engine_voip.net.keys import Identity
from engine_voip.net.seal import Seal

VERSION = 1
NONCE_BYTES = 8
COOKIE_BYTES = 16
MAX_GAME_BYTES = 48
GETCHALLENGE_BYTES = 128
"""The request is padded to this size, so that the reply is smaller."""
MAX_LOGIN_BYTES = 1100

GETINFO = CONNECTIONLESS + b"getinfo"
INFO_RESPONSE = CONNECTIONLESS + b"infoResponse\n"
GETCHALLENGE = CONNECTIONLESS + b"getchallenge "
CHALLENGE = CONNECTIONLESS + b"challenge "
CONNECT = CONNECTIONLESS + b"connect "
WELCOME = CONNECTIONLESS + b"welcome "
LOGIN = CONNECTIONLESS + b"login "


class Credentials(msgspec.Struct, array_like=True, frozen=True):
    info: Annotated[str, msgspec.Meta(max_length=MAX_INFO_BYTES)]
    password: str
    token: str


def protocol_name(game: str) -> bytes:
    """What both ends must agree on. It is also the handshake's prologue."""
    if len(game.encode()) > MAX_GAME_BYTES:
        raise InputError(f"a game's name and version have at most {MAX_GAME_BYTES} bytes together: {game!r}")
    return f"netchannel/{VERSION} {game}".encode()


class Handshake:
    """One run of Noise XX. The library's own transport fails after one lost datagram, so only its keys are taken."""

    def __init__(self, identity: Identity, protocol: bytes, *, initiator: bool) -> None:
        self._noise = noise = NoiseConnection.from_name(b"Noise_XX_25519_AESGCM_SHA256")
        if initiator:
            noise.set_as_initiator()
        else:
            noise.set_as_responder()
        noise.set_prologue(protocol)
        noise.set_keypair_from_private_bytes(Keypair.STATIC, identity.private_key)
        noise.start_handshake()
        self._state = noise.noise_protocol.handshake_state  # The library lets go of it at the end.

    @property
    def remote_key(self) -> bytes:
        return bytes(self._state.rs.public_bytes)

    def write(self, payload: bytes = b"") -> bytes:
        try:
            return bytes(self._noise.write_message(payload))
        except ValueError:  # The peer sent a key of low order.
            raise BadPacket("bad_handshake") from None

    def read(self, message: bytes) -> bytes:
        """The payload of the peer's next message. After a `BadPacket` the handshake cannot go on."""
        try:
            return bytes(self._noise.read_message(message))
        except (InvalidTag, ValueError, NoiseValueError):
            raise BadPacket("bad_handshake") from None

    def seal(self, connection_id: bytes) -> Seal:
        keys = self._noise.noise_protocol
        return Seal(connection_id, keys.cipher_state_encrypt.k, keys.cipher_state_decrypt.k)
