"""Sealed datagrams: u32 connection id | u32 counter | AES-256-GCM ciphertext and tag.

The nonce is four zero bytes and then the header, which authenticates the header without any associated data.
"""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from engine_voip.base.errors import BadPacket

MAX_DATAGRAM = 1200
"""Fits any IPv6 path without being fragmented."""
ID_BYTES = 4
OVERHEAD = 24
MAX_PLAINTEXT = MAX_DATAGRAM - OVERHEAD
REPLAY_WINDOW = 256

_WINDOW_BITS = (1 << REPLAY_WINDOW) - 1


class Seal:
    """The keys and counters of one connection. `sequence` is the header of the datagram opened last."""

    __slots__ = ("_decrypt", "_encrypt", "_gaps", "_newest", "_sent", "sequence")

    def __init__(self, connection_id: bytes, send_key: bytes, receive_key: bytes) -> None:
        self._encrypt = AESGCM(send_key).encrypt
        self._decrypt = AESGCM(receive_key).decrypt
        # A counter that overflows runs into the id. The connection then times out, and no nonce is used twice.
        self._sent = self._newest = self.sequence = int.from_bytes(connection_id) << 32
        self._gaps = 0  # Bit n: datagram (newest - n) is still missing. On a clean link this stays 0, which is cheap.

    def close(self, plaintext: bytes) -> bytes:
        self._sent = header = self._sent + 1
        nonce, encrypt = header.to_bytes(12), self._encrypt  # Python 3.11 is slow to call an attribute in place.
        return nonce[4:] + encrypt(nonce, plaintext, None)

    def open(self, datagram: bytes) -> bytes:
        """The plaintext of a datagram that is genuine and new. Any other raises `BadPacket` and changes nothing."""
        header = datagram[:8]
        sequence = int.from_bytes(header)
        ahead = sequence - self._newest
        if ahead <= 0 and not self._gaps >> -ahead & 1:
            raise BadPacket("truncated" if len(datagram) < OVERHEAD else "replayed")
        try:
            plaintext = self._decrypt(b"\0\0\0\0" + header, datagram[8:], None)
        except InvalidTag:
            raise BadPacket("truncated" if len(datagram) < OVERHEAD else "forged") from None
        self.sequence = sequence
        if ahead <= 0:
            self._gaps ^= 1 << -ahead
            return plaintext
        self._newest = sequence
        if ahead > 1 or self._gaps:
            ahead = min(ahead, REPLAY_WINDOW)
            self._gaps = (self._gaps << ahead | (1 << ahead) - 2) & _WINDOW_BITS
        return plaintext
