"""The byte vectors and routing scenes that the original's own classes produced."""

import json
import os
import uuid

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from hypothesis import given
from hypothesis import strategies as st

from engine_voip.base.errors import BadPacket
from engine_voip.compat.simple_voice_chat import messages as m
from engine_voip.compat.simple_voice_chat import packets as p
from engine_voip.net.address import Address
from tests.support.system import need_shared

NOWHERE = Address("127.0.0.1", 9)


@pytest.fixture(scope="module")
def vectors():
    return json.loads(need_shared("protocols/simple-voice-chat/vectors.json").read_text())


def plain(value):
    """A decoded value in the form that the vectors give it."""
    if hasattr(value, "_asdict"):
        fields = {name: plain(field) for name, field in value._asdict().items()}
        flags = fields.pop("flags", {})
        if not isinstance(value, p.PlayerSound):
            flags.pop("whispering", None)
        return fields | flags
    if isinstance(value, tuple):
        return list(map(plain, value))
    return value.hex() if isinstance(value, bytes) else str(value) if isinstance(value, uuid.UUID) else value


@pytest.mark.system
def test_every_message_byte_for_byte(vectors):
    assert len(vectors["messages"]) == 29
    for vector in vectors["messages"]:
        body = bytes.fromhex(vector["hex"])
        message = m.read_message(vector["channel"], body)
        assert plain(message) == vector["fields"], vector["name"]
        assert m.write_message(message) == (vector["channel"], body), vector["name"]


@pytest.mark.system
def test_every_datagram_byte_for_byte(vectors, monkeypatch):
    assert len(vectors["udp"]) == 21
    for vector in vectors["udp"]:
        cipher, datagram = AESGCM(bytes.fromhex(vector["key"])), bytes.fromhex(vector["datagram"])
        sender, box = p.unframe(datagram, to_server=vector["direction"] == "to_server")
        packet = p.open_box(cipher, box)
        assert plain(packet) == vector["fields"], vector["name"]
        assert p.write_packet(packet).hex() == vector["plaintext"]
        with monkeypatch.context() as patch:
            patch.setattr(os, "urandom", lambda _, nonce=vector["nonce"]: bytes.fromhex(nonce))
            assert p.seal(packet, [(cipher, NOWHERE)], sender) == [(datagram, NOWHERE)]


@pytest.mark.system
def test_odd_datagrams_get_the_originals_verdict(vectors):
    for vector in vectors["odd_datagrams"]:
        try:
            sender, box = p.unframe(bytes.fromhex(vector["datagram"]), to_server=True)
            packet = p.open_box(AESGCM(bytes.fromhex(vector["key"])), box)
            read_as = p.write_packet(packet).hex() if sender == uuid.UUID(vector["player"]).bytes else None
        except BadPacket:
            read_as = None
        assert read_as == vector.get("read_as"), vector["name"]


@given(st.binary(max_size=1275), st.integers(-(2**63), 2**63 - 1), st.booleans())
def test_a_sealed_packet_opens_to_itself(opus, sequence, whispering):
    cipher, mic = AESGCM(bytes(16)), p.Mic(opus, sequence, whispering)
    (one, _), (two, _) = p.seal(mic, [(cipher, NOWHERE)] * 2, bytes(16))
    assert one != two
    assert p.open_box(cipher, p.unframe(one, to_server=True)[1]) == mic


def test_text_is_counted_in_utf_16_units():
    fits, too_long = (m.write_message(m.RemoveCategory("😀" * count)) for count in (8, 9))
    assert m.read_message(*fits).category_id == "😀" * 8
    with pytest.raises(BadPacket, match="bad_text"):
        m.read_message(*too_long)


def test_a_secret_is_not_shown_with_its_record():
    assert "secret=" not in repr(p.Authenticate(uuid.uuid4(), b"s" * 16))
