"""A client written from docs/protocol.md alone, which shares no code with ours."""

import hashlib

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from noise.connection import Keypair, NoiseConnection

from engine_voip.net import Address, Identity, NetServer

OPEN = b"\xff" * 4


def test_a_client_made_from_the_document_joins_and_talks():
    server, me, nonce = NetServer(Identity(), "game", password="pw"), Identity(), b"12345678"

    def ask(datagram):
        server.receive(datagram, Address("192.0.2.5", 5), 100.0)
        return [reply for reply, _ in server.outgoing(100.0)]

    (challenge,) = ask((OPEN + b"getchallenge " + nonce).ljust(128, b"\0"))
    rest = challenge.removeprefix(OPEN + b"challenge " + nonce)
    assert rest[16:] == b"netchannel/1 game"
    noise = NoiseConnection.from_name(b"Noise_XX_25519_AESGCM_SHA256")
    noise.set_as_initiator()
    noise.set_prologue(rest[16:])
    noise.set_keypair_from_private_bytes(Keypair.STATIC, me.private_key)
    noise.start_handshake()
    (welcome,) = ask(OPEN + b"connect " + nonce + rest[:16] + noise.write_message())
    connection = bytes(noise.read_message(welcome.removeprefix(OPEN + b"welcome " + nonce))[:4])
    (verdict,) = ask(
        OPEN + b"login " + connection + noise.write_message(msgspec.msgpack.encode(["\\a\\%5C", "pw", ""]))
    )
    up, down = AESGCM(noise.noise_protocol.cipher_state_encrypt.k), AESGCM(noise.noise_protocol.cipher_state_decrypt.k)

    def unseal(datagram):
        return down.decrypt(bytes(4) + datagram[:8], datagram[8:], None)

    def send(counter, plaintext):
        header = connection + counter.to_bytes(4)
        return ask(header + up.encrypt(bytes(4) + header, plaintext, None))

    assert (verdict[:8], unseal(verdict)) == (connection + b"\0\0\0\1", bytes([116]))
    (answer,) = send(1, b"\x85\0\2hi" + b"\xff\0\1?" + bytes([112]) + bytes(10) + b"\0\0\5" + b"\0\0\2go")
    assert unseal(answer) == bytes([112]) + b"\0\1" + bytes(8)
    connected, payload, command = server.events()
    assert (connected.peer.identity, connected.peer.info) == (
        hashlib.sha256(me.public_key).hexdigest()[:32],
        {"a": "\\"},
    )
    assert (payload.kind, payload.data, command.data) == (5, b"hi", b"go")

    for number in range(5):
        send(2 + number, bytes([113, 0, 0, number, 0, 2]) + b"first half")
    send(7, bytes([113, 0, 0, 9, 0, 33]) + b"of too many")
    send(8, b"\x85\0\x09short")
    assert server.dropped == {"incomplete_payload": 1, "bad_fragment": 1, "bad_block": 1}
