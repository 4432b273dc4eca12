import random

import numpy as np
import pytest

from engine_voip.audio.jitter import MAX_MARGIN_MS, DelayEstimator
from engine_voip.audio.playout import MAX_BACKLOG_MS, Playout
from engine_voip.codec.opus import OpusEncoder
from engine_voip.codec.packet import Codec, Packet
from engine_voip.testing.network import Conditions
from tests.support.call import Call, Listener, blocks, transmitter
from tests.support.signals import amplitude_at, roughness, tone
from tests.support.speech import clip, intelligibility, rms

PROFILES = pytest.mark.parametrize("profile", ["modern", "classic"])
SPEECH = clip("novel")
LONG = np.tile(SPEECH, 3)


def hold(call, samples):
    """Speak while the link delivers nothing, and return what it held back."""
    held = []
    for block in blocks(samples):
        held += call.sender.feed(block, call.clock())
        call.step()
    return held


@pytest.mark.parametrize(("profile", "packet_ms"), [("modern", 10), ("classic", 240)])
def test_a_clean_link_settles_at_one_packet_of_delay(profile, packet_ms):
    call = Call(transmitter(profile))
    for _ in range(4):
        call.say(SPEECH)
    playout = call.playout
    assert packet_ms <= call.listener.delays_ms[-50] <= packet_ms + 10
    assert (playout.concealed, playout.repaired, playout.loss, playout.dropped, playout.idle) == (0, 0, 0, {}, True)
    assert playout.jitter_ms < 1
    assert intelligibility(SPEECH, call.listener.heard[-len(SPEECH) - 48_000 :]) > 0.93


@PROFILES
def test_reordering_and_duplicates_are_put_right(profile):
    call = Call(transmitter(profile, frames_per_packet=1), jitter_ms=80, duplication=0.2)
    call.say(clip("cards"))
    concealed = call.playout.concealed
    assert intelligibility(SPEECH, call.say(SPEECH)[-len(SPEECH) - 48_000 :]) > 0.92
    assert call.playout.concealed - concealed <= 3
    assert call.playout.dropped["duplicate"] > 40
    assert 50 < call.playout.jitter_ms < 100


def test_a_lost_classic_packet_is_concealed_frame_by_frame_and_keeps_the_timing():
    call = Call(transmitter("classic"), lambda packet: [] if packet.sequence == 48 else [packet])
    call.say(SPEECH)
    assert call.playout.concealed == 12
    assert max(call.listener.delays_ms) == pytest.approx(call.listener.delays_ms[0], abs=1)


def test_repair_hides_heavy_loss_and_delays_only_who_suffers_it():
    call, alone, unrepaired = Call(loss=0.2), Call(), Call(transmitter(repair=False), loss=0.2)
    lucky = Listener(call.clock)
    call.listeners.append(lucky)
    for each in (call, alone, unrepaired):
        each.say(LONG)
    assert call.playout.loss == pytest.approx(0.2, abs=0.07)
    assert call.playout.repaired > 250 < unrepaired.playout.concealed
    assert call.playout.concealed < 25
    assert lucky.delays_ms[-50] == pytest.approx(alone.listener.delays_ms[-50], abs=1)
    assert 20 <= call.listener.delays_ms[-50] - lucky.delays_ms[-50] <= 40
    assert unrepaired.listener.delays_ms[-50] < lucky.delays_ms[-50] + 10


@pytest.mark.parametrize("packet_ms", [10, 20])
def test_error_correction_repairs_single_losses(packet_ms):
    call = Call(transmitter(packet_ms=packet_ms), lambda packet: [packet] * (packet.sequence % 60 != 30))
    call.sender.advise(0.02, False, call.clock())
    call.say(LONG)
    assert not any(packet.redundant for packet in call.sent[400:])
    assert call.playout.repaired > call.playout.concealed


def test_the_margin_has_a_limit():
    estimator = DelayEstimator()
    for number in range(1000):
        estimator.observe(number % 2 * (MAX_MARGIN_MS + 10), number * 10)
    assert estimator.margin_ms == MAX_MARGIN_MS


def test_a_growing_queue_is_reported_and_a_silent_speaker_is_not():
    call = Call()
    for step, piece in enumerate(np.split(SPEECH[:192_000], 20)):
        assert not call.playout.report(call.clock())[1] or step > 8
        call.listener.link.conditions = Conditions(delay_ms=10 * step)
        call.speak(piece)
    assert call.playout.report(call.clock())[1]
    call.wait(2)
    assert call.playout.report(call.clock()) == (0, False)


@PROFILES
@pytest.mark.parametrize("ending", ["lost", "discard"])
def test_a_spurt_that_is_cut_off_ends_without_a_click_or_a_count(profile, ending):
    call = Call(transmitter(profile))
    call.speak(tone(200, 0.99))
    call.step(call.sender.discard() if ending == "discard" else [])
    call.wait(1.2)
    assert (call.playout.idle, call.playout.concealed) == (True, 0)
    assert roughness(call.listener.heard[40_000:]) < 0.02
    assert not call.listener.heard[-30_000:].any()


@PROFILES
def test_a_listener_can_come_and_go_in_mid_spurt(profile):
    call, near = Call(transmitter(profile)), False
    call.tamper = lambda packet: [packet] * near
    for near in (False, True, False, True):  # noqa: B007
        call.speak(tone(200, 0.72))
    assert amplitude_at(call.listener.heard[-9600:], 200) > 0.1
    assert (call.playout.loss, call.playout.concealed) == (0, 0)


def test_unmarked_opus_packets_of_changing_length_play_in_full():
    call, at = Call(), 0
    encoders = {length_ms: OpusEncoder(length_ms) for length_ms in (20, 40, 60)}
    for sequence, length_ms in enumerate([60] * 20 + [20, 40, 60, 60, 20]):
        call.wait(length_ms / 1000 - 0.01)
        frame = encoders[length_ms].encode(SPEECH[at : (at := at + length_ms * 48)])
        call.step([Packet(Codec.OPUS, 7, sequence, (frame,))])
    call.wait(1)
    playout = call.playout
    assert (playout.concealed, playout.dropped, playout.idle, playout.generation) == (0, {}, True, 7)
    assert playout.jitter_ms < 1
    assert intelligibility(SPEECH[:57_600], call.listener.heard) > 0.95


@PROFILES
def test_counters_wrap(profile):
    def near_the_wrap(packet):
        return [packet._replace(sequence=(packet.sequence - 30) & 0xFFFF, generation=(packet.generation - 1) & 0xFF)]

    plain, wrapping = Call(transmitter(profile), jitter_ms=30), Call(transmitter(profile), near_the_wrap, jitter_ms=30)
    for call in (plain, wrapping):
        call.speak(SPEECH[:96_000])
        call.step(call.sender.finish())
        call.say(SPEECH[:96_000])
    assert np.array_equal(plain.listener.heard, wrapping.listener.heard)
    assert rms(plain.listener.heard) > 0.02


def test_spurts_of_both_codecs_play_in_turn_under_their_own_generation():
    call, played = Call(transmitter("classic")), {0: [], 1: []}
    call.speak(tone(300, 0.2))
    call.step(call.sender.configure(profile="modern", packet_ms=10, frames_per_packet=12, repair=True))
    for block in blocks(tone(700, 0.8)):
        call.step(call.sender.feed(block, call.clock()))
        played[call.playout.generation].append(call.listener.blocks[-1])
    first, second = map(np.concatenate, played.values())
    assert amplitude_at(first, 300) > 0.1 > 0.005 > amplitude_at(first, 700)
    assert amplitude_at(second, 700) > 0.05 > 0.005 > amplitude_at(second, 300)


def test_stragglers_are_not_played_and_a_restarted_sender_is():
    call = Call()
    call.speak(SPEECH[:48_000])
    call.step(call.sender.finish())
    call.wait(0.2)
    call.step(call.sent[-5:-3])
    assert (call.playout.idle, call.playout.dropped) == (True, {"late": 2})
    call.wait(1)
    call.sender = transmitter()
    call.speak(tone(200, 0.3))
    assert amplitude_at(call.listener.heard[-4800:], 200) > 0.1


def test_speech_that_resumes_after_a_last_mark_is_heard():
    call = Call(tamper=lambda packet: [packet._replace(last=packet.sequence == 30)])
    call.speak(tone(200, 0.6))
    assert amplitude_at(call.listener.heard[-4800:], 200) > 0.1


def test_on_a_link_that_stalls_an_overdue_packet_is_met_by_slowing_down():
    call = Call()
    for _ in range(6):
        call.speak(tone(150, 1))
        before_ms = call.playout.delay_ms
        held = hold(call, tone(150, 0.04))
        slowed_ms = call.playout.delay_ms - before_ms
        held += hold(call, tone(150, 0.16))
        for packet in held:
            call.listener.link.send(packet)
    assert slowed_ms >= 5


def test_a_short_stall_loses_nothing_and_catching_up_keeps_the_pitch():
    call = Call()
    voice = tone(150, 6)
    call.speak(voice[:48_000])
    call.step(hold(call, voice[48_000 : 48_000 + (MAX_BACKLOG_MS - 100) * 48]))
    call.speak(voice[48_000 + (MAX_BACKLOG_MS - 100) * 48 :])
    catching_up = call.listener.heard[80_000:128_000]
    assert max(call.listener.delays_ms) > 350 > 110 > call.listener.delays_ms[-1]
    assert not call.playout.dropped
    assert amplitude_at(catching_up, 150) > 0.17
    assert roughness(catching_up) < 0.01


@PROFILES
@pytest.mark.parametrize("stall_s", [0.9, 5])
@pytest.mark.parametrize("per_step", [1000, 20])
def test_after_a_long_stall_stale_speech_is_dropped(profile, stall_s, per_step):
    call = Call(transmitter(profile))
    call.speak(SPEECH[:96_000])
    usual_ms = call.playout.delay_ms
    queue = hold(call, SPEECH[: round(stall_s * 48_000)])
    for block in blocks(SPEECH[:48_000]):
        queue += call.sender.feed(block, call.clock())
        call.step(queue[:per_step])
        del queue[:per_step]
    assert call.playout.dropped["stale"]
    assert call.playout.delay_ms < usual_ms + 20


def test_speech_that_nobody_pulled_is_bounded_and_not_played_later():
    playout, sender = Playout(), transmitter()
    for number, block in enumerate(blocks(SPEECH)):
        playout.push(*sender.feed(block, 0), number / 100)
    assert playout.dropped["stale"] >= len(blocks(SPEECH)) - MAX_BACKLOG_MS / 10 - 5
    assert playout.pull(60.0) is None
    assert (playout.idle, playout.dropped["stale"]) == (True, len(blocks(SPEECH)))


def test_a_pause_at_the_sender_is_not_taken_for_lasting_jitter():
    call = Call()
    call.speak(SPEECH)
    call.wait(0.2)
    call.speak(np.tile(SPEECH, 2))
    assert call.playout.concealed <= 20
    assert call.playout.delay_ms < 25


@pytest.mark.parametrize("ppm", [3000, -3000])
@pytest.mark.parametrize("pulls_at_once", [1, 3])
def test_clock_drift_is_absorbed(ppm, pulls_at_once):
    sender, playout, number = transmitter(), Playout(), 0
    frames = [sender.feed(block, 0)[0].frames for block in blocks(SPEECH)]
    period_s = 0.01 * (1 - ppm / 1e6)
    for tick in range(0, 6000, pulls_at_once):
        while number * period_s <= tick / 100:
            playout.push(Packet(Codec.OPUS, 0, number, frames[number % len(frames)]), number * period_s)
            number += 1
        for _ in range(pulls_at_once):
            playout.pull(tick / 100)
    assert 0 <= number * 10 - playout.position_ms < 40
    assert playout.concealed <= 3
    assert not playout.dropped


@pytest.mark.parametrize(("profile", "bad"), [("modern", b"\x78" + bytes(2000)), ("classic", b"\x7f" * 38)], ids=len)
def test_a_bad_frame_is_concealed_and_counted_in_silence(profile, bad, capfd):
    def spoil(packet):
        return [packet._replace(frames=(bad, *packet.frames[1:])) if packet.sequence == 48 else packet]

    call = Call(transmitter(profile), spoil)
    assert intelligibility(SPEECH, call.say(SPEECH)) > 0.92
    assert (call.playout.concealed, call.playout.dropped.total()) == (1, 1)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("codec", Codec)
def test_noise_that_passes_for_a_frame_is_no_louder_than_full_scale(codec):
    # Such frames can decode a million times too loud, which would defeat the volume and ring on in a cave.
    draw, playout, loudest = random.Random(1), Playout(), 0.0
    for sequence in range(800):
        frame = (b"\x28" if codec == Codec.SPEEX else b"\xf8") + draw.randbytes(37)
        if sequence % 10:
            playout.push(Packet(codec, 0, sequence, (frame,)), sequence / 50)
        for at in (sequence / 50, sequence / 50 + 0.01):
            if (block := playout.pull(at)) is not None:
                loudest = max(loudest, rms(block))
    assert 0.1 < loudest < 1.5


@pytest.mark.parametrize("seed", range(12))
def test_no_stream_of_packets_raises_or_leaves_it_stuck(seed):
    draw, playout, now, sequence, generation = random.Random(seed), Playout(), 0.0, 0, 0
    codec = Codec.OPUS
    for _ in range(1500):
        if draw.random() < 0.03:
            codec, generation = draw.choice(list(Codec)), (generation + draw.choice((-1, 0, 1, 99))) & 0xFF
        heads = [b"\x28"] if codec == Codec.SPEEX else [b"\x00", b"\x08", b"\x18", b"\x19", b"\x70", b"\xf8", b"\x80"]
        head = draw.choice(heads)
        frames = tuple(head + draw.randbytes(draw.choice((37, 37, 38))) for _ in range(draw.choice((0, 1, 1, 2, 12))))
        sequence = (sequence + draw.choice((1, 1, 1, 2, -1, -3, 12, draw.randrange(65536) * (seed % 2)))) & 0xFFFF
        playout.push(
            Packet(codec, generation, sequence, frames, draw.randint(0, len(frames)), draw.random() < 0.02), now
        )
        for _ in range(draw.choice((0, 1, 1, 4))):
            block = playout.pull(now := now + 0.01)
            assert block is None or (block.shape, block.dtype, np.isfinite(block).all()) == ((480,), np.float32, True)
    for _ in range(500):
        playout.pull(now := now + 0.01)
    assert playout.idle
