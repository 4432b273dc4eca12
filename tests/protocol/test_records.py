import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_voip.base.errors import BadPacket
from engine_voip.base.players import player_tag
from engine_voip.base.targets import Effect, Path, Range, Target, TargetKind
from engine_voip.codec.packet import MAX_FRAMES, Codec, Packet
from engine_voip.protocol import MAX_MESSAGE, signals, voice


@st.composite
def packets(draw):
    frames = draw(st.lists(st.binary(max_size=255), min_size=1, max_size=MAX_FRAMES))
    numbers = draw(st.integers(0, 255)), draw(st.integers(0, 65535))
    redundant = draw(st.integers(0, len(frames) - 1))
    return Packet(draw(st.sampled_from(Codec)), *numbers, tuple(frames), redundant, draw(st.booleans()))


def test_the_byte_order_is_the_documented_one():
    packet = Packet(Codec.OPUS, 7, 0x0102, (b"\xaa", b"\xbb\xcc"), redundant=1, last=True)
    message = voice.write_aim(Target.radio("Ops"), Range.SHOUT) + voice.write_packet(packet)
    assert message.hex() == "a803" + b"ops".hex() + "07" + "0102" + "6021" + "0102" + "aabbcc"


@given(packets())
def test_a_packet_comes_back_whole_and_no_part_of_it_passes(packet):
    data = voice.write_packet(packet)
    assert voice.read_packet(b"x" + data + b"y", 1) == (packet, 1 + len(data))
    for cut in {0, 3, 5, len(data) - 1}:
        with pytest.raises(BadPacket, match="truncated"):
            voice.read_packet(data[:cut], 0)


def test_a_thirteenth_frame_is_refused():
    with pytest.raises(BadPacket, match="frame_count"):
        voice.read_packet(voice.write_packet(Packet(Codec.SPEEX, 0, 0, (b"x",) * 13)), 0)


def test_a_direct_target_names_players_by_id():
    aim, _ = voice.read_aim(voice.write_aim(Target.direct(7, "7"), Range.NORMAL))
    assert aim.kind is TargetKind.DIRECT
    assert aim.tags == {player_tag(7), player_tag("7")}
    assert len(aim.tags) == 2


def test_a_label_gives_a_coarse_offset_only_when_placed():
    offsets = np.array([[3.0, -4.0, 1.0], [3.0, -4.0, 1.0], [9000.0, -4500.0, 0.0]])
    labels = voice.write_labels(513, [0, 1, 0], [1, 0, 0], np.array([True, False, True]), offsets, [25, 25, 0])
    body = voice.write_packet(Packet(Codec.OPUS, 0, 0, (b"x",)))
    near, flat, far = (voice.read_delivery(label + body, 0)[0] for label in labels)
    assert (near.handle, near.placement.path, near.placement.effect) == (513, Path.SPATIAL, Effect.CAVE)
    assert near.placement.offset == pytest.approx((3, -4, 1), abs=0.1)
    assert flat.placement.offset is None
    assert labels[1][3:] == bytes(5)
    assert far.placement.offset == pytest.approx((1, -0.5, 0), abs=0.01)


def test_the_largest_segment_fits_a_message():
    assert len(signals.write_signal(signals.Control(2**32 - 1, bytes(signals.MAX_SEGMENT)))) <= MAX_MESSAGE
