import zipfile
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_voip.base.errors import BadPacket, InputError
from engine_voip.compat.ioquake3.bits import MAX_STRING, BitReader, BitWriter
from engine_voip.compat.ioquake3.huffman import compress
from engine_voip.compat.ioquake3.match import Match
from engine_voip.compat.ioquake3.messages import MAX_MESSAGE, Command, VoicePacket, read_server_message
from engine_voip.compat.ioquake3.netchan import Netchan
from engine_voip.compat.ioquake3.paks import GameFolder, fold, md4
from engine_voip.compat.ioquake3.snapshots import ENTITY_FIELDS, PLAYER_FIELDS, SnapshotHistory
from tests.support.ioquake3_wire import CHALLENGE, Message, datagrams, seat

VOICE = VoicePacket(5, 200, 70000, 3, 3, bytes(range(256)))


def blocks(message):
    return list(read_server_message(message.end()))[1:]


def standing(x, y, z):
    return {"eType": 1, "pos.trBase[0]": x, "pos.trBase[1]": y, "pos.trBase[2]": z}


def test_bits_as_the_engine_writes_them():
    assert BitWriter().write(1, 32).write(1023, 10).byte(8).finish().hex() == "5b9dac00"


@given(
    st.lists(
        st.integers(1, 32).flatmap(lambda w: st.tuples(st.integers(-(2 ** (w - 1)), 2 ** (w - 1) - 1), st.just(w)))
    )
)
def test_values_come_back(values):
    writer = BitWriter()
    for value, width in values:
        writer.write(value, width)
    reader = BitReader(writer.data(VOICE.payload).finish())
    assert [(reader.signed(width), width) for _, width in values] == values
    assert reader.data(256) == VOICE.payload


def test_the_code_that_stands_for_nothing_is_refused():
    for read in (BitReader.byte, lambda reader: reader.data(1)):
        with pytest.raises(BadPacket, match="huffman"):
            read(BitReader(b"\x00\x01\x00"))


def test_string_limit():
    assert len(BitReader(BitWriter().string("x" * MAX_STRING).finish()).string()) == MAX_STRING
    with pytest.raises(BadPacket, match="oversized"):
        BitReader(BitWriter().string("x" * (MAX_STRING + 1)).finish()).string()


@pytest.mark.parametrize(("text", "coded"), [(b"abba", "0004868c14"), (b'"\\name\\anna"', "000c4474b08b216cc794ff0c")])
def test_adaptive_code(text, coded):
    assert compress(text).hex() == coded


@pytest.mark.parametrize("value", [0, 1, 4.5])
def test_voice_is_found_behind_every_field(value):
    player, entity = (
        {n: int(value) if w else value for n, w in table.items()} for table in (PLAYER_FIELDS, ENTITY_FIELDS)
    )
    snapshot, voice = blocks(Message().snapshot(50, player=player, entities={3: entity, 9: None}).voice(VOICE))
    assert (len(snapshot.player), len(snapshot.entities[3]), snapshot.entities[9], voice) == (48, 51, None, VOICE)


def test_snapshots_build_on_their_base_and_on_baselines():
    (gamestate,) = blocks(Message().gamestate({}, baselines={2: standing(1, 2, 3)}))
    history = SnapshotHistory(gamestate.baselines)

    def rebuild(sequence, **delta):
        return history.rebuild(sequence, *blocks(Message().snapshot(0, **delta)))

    player = {"origin[0]": -4096, "origin[2]": 24.125, "viewangles[1]": 90}
    first = rebuild(10, player=player, entities={1: standing(-5, 5000, 7), 2: {}, 3: {"eType": 2}})
    assert (first.origin, first.yaw) == ((-4096, 0, 24.125), 90)
    assert [first.position_of(n) for n in (1, 2, 3, 4)] == [(-5, 5000, 7), (1, 2, 3), None, None]
    second = rebuild(12, distance=2, player={"origin[0]": 0}, entities={1: {"pos.trBase[1]": 0}, 2: None})
    assert (second.origin, second.position_of(1), second.position_of(2)) == ((0, 0, 24.125), (-5, 0, 7), None)
    assert first.position_of(1) == (-5, 5000, 7)
    assert rebuild(13, distance=2) is None
    assert rebuild(43, distance=1) is None  # Message 42 was lost, and message 10 is in its place.


def test_a_message_cut_anywhere_is_refused():
    whole = Message().command(1, "hi").snapshot(1, entities={1: standing(1, 2.5, 3)}).voice(VOICE).end()
    for length in range(len(whole) - 1):
        with pytest.raises(BadPacket):
            list(read_server_message(whole[:length]))


@given(st.data())
def test_damage_raises_only_bad_packet(data):
    message = Message().gamestate({1: seat("a")}, baselines={1: standing(1, 2, 3)})
    damaged = bytearray(
        message.snapshot(1, entities={1: standing(1, 2.5, 3)}).voice(VOICE._replace(payload=b"x")).end()
    )
    for at in data.draw(st.lists(st.integers(0, 8 * len(damaged) - 1), min_size=1, max_size=3)):
        damaged[at // 8] ^= 1 << at % 8
    with suppress(BadPacket):
        assert list(read_server_message(bytes(damaged)))


@pytest.mark.parametrize("sender", [-1, 64])
def test_a_sender_must_be_a_client(sender):
    with pytest.raises(BadPacket, match="sender"):
        blocks(Message().voice(VOICE._replace(sender=sender)))


@pytest.mark.parametrize("size", [1, 1299, 1300, 2600, MAX_MESSAGE])
def test_fragments(size):
    message, netchan = (bytes(range(256)) * 64)[:size], Netchan(CHALLENGE, 0xBEEF)
    pieces = datagrams(1, message)
    assert [netchan.unpack(piece) for piece in pieces] == [None] * (len(pieces) - 1) + [message]
    assert netchan.pack(message) == [piece[:4] + b"\xef\xbe" + piece[4:] for piece in pieces]


@pytest.mark.parametrize(
    ("arriving", "reason"),
    [
        ([b"abc"], "short datagram"),
        (datagrams(2, b"x", challenge=5), "checksum"),
        (datagrams(3, b"x") + datagrams(2, b"x"), "late message"),
        (datagrams(3, b"x") * 2, "late message"),
        (datagrams(3, bytes(3000))[::2], "fragment out of place"),
        (datagrams(3, bytes(MAX_MESSAGE + 1)), "oversized message"),
    ],
)
def test_bad_datagrams_do_not_stop_the_next(arriving, reason):
    netchan = Netchan(CHALLENGE, 1)
    with pytest.raises(BadPacket, match=reason):
        list(map(netchan.unpack, arriving))
    assert [netchan.unpack(piece) for piece in datagrams(4, bytes(1400))] == [None, bytes(1400)]


def test_long_configstrings_come_in_pieces_and_repeats_are_ignored():
    match = Match()
    for number, text in enumerate(['bcs0 1 "\\sv_ser"', 'bcs1 1 "verid\\1"', 'bcs2 1 "23"\n', 'cp "'], 1):
        assert match.obey(Command(number, text))
        assert not match.obey(Command(number, text))
        assert match.server_id == (123 if number >= 3 else 0)


@pytest.mark.parametrize(
    ("text", "digest"),
    [
        (b"", "31d6cfe0d16ae931b73c59d7e0c089c0"),
        (b"abc", "a448017aaf21d8525fc10ae87aa6729d"),
        (b"1234567890" * 8, "e33b4ddc9c38f2199c3e7b164fcc0536"),
    ],
)
def test_md4_against_rfc_1320(text, digest):
    assert md4(text).hex() == digest


def test_the_proof_uses_the_servers_first_pak_with_each_program(tmp_path):
    def pak(name, files):
        (tmp_path / "base").mkdir(exist_ok=True)
        with zipfile.ZipFile(tmp_path / "base" / name, "w") as archive:
            for entry, data in files.items():
                archive.writestr(entry, data)
        return b"".join(zlib.crc32(data).to_bytes(4, "little") for data in files.values() if data)

    with pytest.raises(InputError, match=r"no \.pk3"):
        GameFolder(tmp_path)
    old = pak("pak0.pk3", {"vm/cgame.qvm": b"1", "empty": b"", "vm/ui.qvm": b"2"})
    patch = pak("PAK1.PK3", {"VM/cgame.qvm": b"3"})
    (tmp_path / "broken.pk3").write_bytes(b"no zip")
    game, feed = GameFolder(tmp_path), b"\xfe\xff\xff\xff"
    assert game.proof([5, fold(patch), fold(old)], 9, -2) == f"cp 9 {fold(feed + patch)} {fold(feed + old)} @ -2"
    assert game.proof([fold(patch)], 9, -2) is None
