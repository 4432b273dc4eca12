import ctypes
import random
import subprocess
import sys

import numpy as np
import pytest

from engine_voip.base.errors import BadPacket, InputError, MissingLibraryError
from engine_voip.codec.framing import MAX_OPUS_BYTES, MAX_OPUS_FRAME_BYTES, carries_previous, frame_ms
from engine_voip.codec.native import find_library, load_codec
from engine_voip.codec.opus import OpusDecoder, OpusEncoder
from engine_voip.codec.packet import Codec
from engine_voip.codec.speex import SpeexDecoder, SpeexEncoder
from tests.support.speech import clip, intelligibility, rms

CODECS = {"speex": (SpeexEncoder, SpeexDecoder), "opus": (OpusEncoder, OpusDecoder)}


def encode(encoder, name="cards"):
    samples, size = clip(name, encoder.rate), encoder.frame_samples
    return [encoder.encode(samples[start : start + size]) for start in range(0, len(samples) - size, size)]


@pytest.mark.parametrize("name", CODECS)
def test_speech_survives_and_one_buffer_serves_every_frame(name):
    encoder, decoder = (make() for make in CODECS[name])
    frames = encode(encoder)
    heard = np.concatenate([decoder.decode(frame).copy() for frame in frames])
    assert intelligibility(clip("cards", encoder.rate), heard, encoder.rate) > 0.93
    assert rms(heard) == pytest.approx(rms(clip("cards", encoder.rate)), rel=0.2)
    assert np.shares_memory(decoder.decode(frames[0]), decoder.conceal(20))


@pytest.mark.parametrize("name", CODECS)
def test_reset_leaves_no_trace(name):
    encoder, decoder = (make() for make in CODECS[name])
    frames = encode(encoder)
    heard = [decoder.decode(frame).tobytes() for frame in frames[:50]]
    encoder.reset()
    decoder.reset()
    assert encode(encoder) == frames
    assert [decoder.decode(frame).tobytes() for frame in frames[:50]] == heard


@pytest.mark.parametrize(("quality", "size"), list(enumerate((6, 10, 15, 20, 20, 28, 28, 38, 38, 46, 62))))
def test_speex_frames_of_every_quality_are_recognised(quality, size):
    frame = SpeexEncoder(quality).encode(clip("cards", 8000)[4000:4160])
    assert (len(frame), frame_ms(Codec.SPEEX, frame)) == (size, 20)
    for wrong in (frame[:-1], frame + b"\0", bytes([frame[0] | 0x80]) + frame[1:], b""):
        with pytest.raises(BadPacket):
            frame_ms(Codec.SPEEX, wrong)


@pytest.mark.parametrize("length_ms", [10, 20, 40, 60])
def test_opus_frames_of_every_length_are_recognised(length_ms):
    frames = encode(OpusEncoder(length_ms))
    assert {frame_ms(Codec.OPUS, frame) for frame in frames} == {length_ms}
    assert len(OpusDecoder().decode(frames[9])) == length_ms * 48


def test_opus_refuses_other_lengths():
    with pytest.raises(InputError, match="not 30"):
        OpusEncoder(30)


def test_opus_framing_agrees_with_libopus():
    lbrr = {"opus_packet_has_lbrr": (ctypes.c_int, (ctypes.c_char_p, ctypes.c_int))}
    library, decoder, draw, accepted = load_codec("libopus", lbrr), OpusDecoder(), random.Random(1), 0
    for _ in range(4000):
        second = draw.choice((draw.randrange(256), draw.randrange(4) << 6 | draw.randrange(5)))
        packet = bytes([draw.randrange(256), second, draw.choice((0, 2, 9, 252, 255))]) + draw.randbytes(300)
        packet = packet[: draw.choice((1, 2, 3, draw.randrange(1, 304)))]
        try:
            samples = len(decoder.decode(packet))
        except BadPacket:
            samples = None
        if samples is None or samples % 480:
            with pytest.raises(BadPacket):
                frame_ms(Codec.OPUS, packet)
            continue
        accepted += 1
        assert frame_ms(Codec.OPUS, packet) * 48 == samples
        if carries_previous(Codec.OPUS, packet) or (packet[0] & 3 == 0 and len(packet) > 1):
            assert carries_previous(Codec.OPUS, packet) == library.opus_packet_has_lbrr(packet, len(packet))
    assert accepted > 1000


def test_opus_size_limits():
    assert frame_ms(Codec.OPUS, b"\x78" + bytes(MAX_OPUS_FRAME_BYTES)) == 20
    for packet in (b"\x78" + bytes(MAX_OPUS_FRAME_BYTES + 1), b"\x7b\x04" + bytes(MAX_OPUS_BYTES)):
        with pytest.raises(BadPacket, match="oversized"):
            frame_ms(Codec.OPUS, packet)


def test_bad_frames_write_nothing_to_the_terminal(capfd):
    draw, refused = random.Random(2), 0
    for decoder in (SpeexDecoder(), OpusDecoder()):
        for _ in range(3000):
            try:
                assert np.isfinite(decoder.decode(draw.randbytes(draw.choice((0, 1, 6, 20, 38, 62, 3000))))).all()
            except BadPacket:
                refused += 1
    assert 0 < refused < 6000
    assert capfd.readouterr() == ("", "")


def test_libraries_come_from_the_wheel_and_a_missing_one_says_what_to_do():
    assert find_library("av", "libspeex[-.]*").parent.name in ("av.libs", ".dylibs")
    with pytest.raises(MissingLibraryError, match=r"libabsent.*Reinstall"):
        load_codec("libabsent", {})
    with pytest.raises(MissingLibraryError, match=r"cannot load.*Reinstall"):
        load_codec("libopus", {"opus_absent": (None, ())})


def test_framing_loads_no_native_code():
    code = "import sys, engine_voip.codec.framing; print({'engine_voip.codec.native', 'av'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
