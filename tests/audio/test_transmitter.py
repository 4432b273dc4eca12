import numpy as np
import pytest

from engine_voip.base.errors import InputError
from engine_voip.codec.framing import carries_previous
from engine_voip.codec.packet import Codec, Packet
from tests.support.call import Call, blocks, transmitter
from tests.support.signals import amplitude_at, roughness, tone
from tests.support.speech import clip

PROFILES = pytest.mark.parametrize("profile", ["modern", "classic"])


def feed(sender, samples, now=0.0):
    return [packet for block in blocks(samples) for packet in sender.feed(block, now)]


def advised(loss, congested=False, **settings):
    sender = transmitter(**settings)
    sender.advise(loss, congested, 0.0)
    return feed(sender, clip("cards"))


def payload(packets):
    return sum(len(frame) for packet in packets for frame in packet.frames)


def test_classic_packets_hold_twelve_frames_and_two_kilobytes_a_second():
    sender = transmitter("classic")
    *full, last = feed(sender, clip("novel")[:240_000]) + sender.finish()
    assert [(p.sequence, len(p.frames), p.last) for p in full] == [(12 * n, 12, False) for n in range(20)]
    assert (last.sequence, last.last) == (240, True)
    assert payload(full) / 4.8 == pytest.approx(1900)


def test_classic_keeps_the_top_of_the_telephone_band():
    def heard_at(hz):
        chord = tone(500, 1.0) / 2 + tone(hz, 1.0) / 2
        return amplitude_at(Call(transmitter("classic")).say(chord)[24_000:43_200], hz)

    assert heard_at(3400) > 0.7 * heard_at(2500)


@PROFILES
@pytest.mark.parametrize("length", [1, 2, 23, 24, 25])
def test_the_last_block_is_heard_whole(profile, length):
    samples = np.pad(tone(1000, 0.01), ((length - 1) * 480, 0))
    call = Call(transmitter(profile))
    heard = call.say(samples)
    assert [packet.last for packet in call.sent] == [False] * (len(call.sent) - 1) + [True]
    assert max(amplitude_at(heard[at : at + 480], 1000) for at in range(0, len(heard) - 480, 120)) > 0.1


@pytest.mark.parametrize("packet_ms", [10, 20])
def test_a_spurt_that_starts_and_ends_in_mid_sound_does_not_click(packet_ms):
    crest_to_crest = tone(200)[60:24_060]
    assert roughness(Call(transmitter(packet_ms=packet_ms)).say(crest_to_crest)) < 0.03


@pytest.mark.parametrize("settings", [{}, {"packet_ms": 20}, {"profile": "classic", "frames_per_packet": 2}])
@pytest.mark.parametrize("ending", ["finish", "discard"])
def test_a_spurt_holds_nothing_of_the_one_before(settings, ending):
    used, fresh = transmitter(**settings), transmitter(**settings)
    used.advise(0.2, False, 0.0)
    fresh.advise(0.2, False, 0.0)
    feed(used, clip("novel")[24_000:48_480])
    getattr(used, ending)()
    expected = [packet._replace(generation=1) for packet in feed(fresh, clip("cards")[:48_000])]
    assert feed(used, clip("cards")[:48_000]) == expected
    assert expected[-1].redundant


def test_discard_sends_no_sound_and_speaks_up_only_if_something_was_sent():
    sender = transmitter("classic")
    assert sender.finish() == sender.discard() == []
    assert feed(sender, tone(seconds=0.1)) == sender.discard() == []
    feed(sender, tone(seconds=0.3))
    assert sender.discard() == [Packet(Codec.SPEEX, 1, 12, (), last=True)]


def test_only_a_change_of_format_ends_the_spurt():
    sender = transmitter()
    feed(sender, tone(seconds=0.1))
    assert sender.configure(profile="modern", packet_ms=10, frames_per_packet=3, repair=False) == []
    with pytest.raises(InputError):
        sender.configure(profile="classic", packet_ms=10, frames_per_packet=13, repair=True)
    assert sender.configure(profile="classic", packet_ms=10, frames_per_packet=3, repair=True)[-1].last
    assert feed(sender, tone(seconds=0.1))[0][:3] == (Codec.SPEEX, 1, 0)


@pytest.mark.parametrize("packet_ms", [10, 20])
def test_repair_follows_the_reports_within_its_budget(packet_ms):
    def has_correction(packets):
        return any(carries_previous(packet.codec, packet.frames[-1]) for packet in packets)

    clean, light, heavy, worst = (advised(loss, packet_ms=packet_ms) for loss in (0, 0.02, 0.1, 0.3))
    congested = advised(0.3, congested=True, packet_ms=packet_ms)
    assert [packets[-1].redundant for packets in (clean, light, heavy, congested)] == [0, 0, 2, 0]
    assert [has_correction(packets) for packets in (clean, light, congested)] == [False, True, True]
    assert payload(congested) < payload(clean) < payload(heavy)
    assert max(payload(heavy), payload(worst)) <= 2.5 * payload(clean)
    assert advised(0.3, packet_ms=packet_ms, repair=False) == clean


def test_advice_outlasts_a_pause_but_lapses():
    sender = transmitter()
    sender.advise(0.1, False, 0.0)
    packets = feed(sender, clip("novel"), now=10.0)
    assert (packets[100].redundant, packets[-1].redundant) == (2, 0)
    sender.advise(0.1, False, 10.0)
    assert not feed(sender, tone(seconds=0.1), now=60.0)[-1].redundant


@pytest.mark.parametrize("packet_ms", [10, 20])
def test_the_hardest_sound_fits_a_message(packet_ms):
    sender = transmitter(packet_ms=packet_ms)
    sender.advise(0.3, False, 0.0)
    bursts = np.random.default_rng(1).uniform(-1, 1, 96_000) * (np.arange(96_000) % 9000 < 3000)
    assert max(payload([packet]) for packet in feed(sender, bursts.astype(np.float32))) <= 1100 - 290
