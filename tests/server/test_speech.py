"""Checks on voice packets, what each listener gets of one, and bundling."""

import random

import pytest

from engine_voip.base.targets import Range, Target
from engine_voip.codec.packet import Codec, Packet
from engine_voip.protocol import signals
from engine_voip.protocol.voice import write_aim, write_packet
from tests.support.wire import EVERYTHING, SPATIAL, Wire, frame

AIM = write_aim(SPATIAL, Range.NORMAL)


def room(players, **settings):
    wire = Wire(**settings)
    for player in players:
        wire.add(player, position=(0, 0))
    wire.pump()
    return wire


def record(*frames, codec=Codec.OPUS, generation=1, sequence=0, redundant=0):
    return AIM + write_packet(Packet(codec, generation, sequence, frames, redundant))


def numbers(delivery):
    """Which frames a listener got, and how many of them are marked as repeats."""
    found = [int.from_bytes(data[2:]) for data in delivery.packet.frames]
    assert found[0] == delivery.packet.sequence
    return found, delivery.packet.redundant


def complain(wire, listener, speaker, loss=20, congested=False):
    (handle,) = (handle for handle, who in wire[listener].session.roster.items() if who.player == speaker)
    wire.signal(listener, signals.Report, [(handle, loss, congested)])
    wire.deliver()


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "truncated"),
        (record(frame(0))[:-1], "truncated"),
        (record(frame(0)) + b"x", "trailing_bytes"),
        (record(*[frame(0)] * 13), "frame_count"),
        (record(frame(0), redundant=1), "frame_count"),
        (record(bytes(37), codec=Codec.SPEEX), "speex framing"),
        (record(b""), "empty frame"),
        (record(frame(0), b"\x40abc"), "mixed_frames"),
        (record(*[b"\x58abc"] * 9), "too_long"),
        (record(*[frame(0).ljust(255)] * 5), "oversized"),
        (record(*[frame(0).ljust(255)] * 4, frame(0).ljust(63)), "oversized"),
        (b"\xf0\x00" + record(frame(0))[2:], "bad_target"),
        (b"\xa0\x01\n" + record(frame(0))[2:], "bad_target"),
        (b"\x00\x01\xc1", "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_counted_and_reaches_nobody(data, reason):
    wire = room("ab")
    assert not wire.send("a", data)
    assert wire.server.dropped == {reason: 1}
    assert wire.hearers("a") == {"b"}


def test_the_largest_packet_fits_a_message_with_its_label():
    wire = room("ab")
    assert wire.send("a", record(*[frame(0).ljust(255)] * 4, frame(0).ljust(62)))
    assert len(wire["b"].messages[-1]) == 1100


def test_mangled_messages_never_raise_and_never_reach_a_far_player():
    wire, rng = room("ab"), random.Random(1)
    wire.join("far", position=(900, 0))
    session = wire["a"].session.id
    samples = [record(frame(0), frame(1), redundant=1), wire.record("a", Target.direct("far"))]
    samples += map(signals.write_signal, (signals.Report(session, [(1, 5, True)]), signals.Control(session, bytes(30))))
    for count in range(5000):
        data = bytearray(rng.choice(samples))
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        wire.server.receive("a", data)
        if count % 50 == 0:
            wire.wait(0.5, 0.5)
            wire.server.move(["a", "b", "far"], [(0, 0), (0, 0), (900, 0)])
    assert wire["b"].session.voice_bytes and not wire["far"].session.voice_bytes
    assert not wire["b"].session.dropped
    assert len(wire.server.dropped) > 8


def test_a_whisper_to_an_unknown_player_is_counted_and_the_others_get_it():
    wire = room("abc", allow=EVERYTHING)
    assert wire.hearers("a", Target.direct("b", "ghost")) == {"b"}
    assert not wire.hearers("a", Target.direct())
    assert wire.server.dropped == {"unknown_player": 1}


@pytest.mark.parametrize(
    ("settings", "frames", "reason", "allowed_per_s"),
    [
        ({"max_packets_per_s": 30}, [frame(0)], "packet_rate", 30),
        ({"max_bytes_per_s": 2000}, [frame(0).ljust(92)], "byte_rate", 20),
        ({}, [frame(0)] * 10, "speech_rate", 6.25),
    ],
)
def test_a_flood_is_cut_to_the_limit_and_costs_others_nothing(settings, frames, reason, allowed_per_s):
    wire = room(["flood", "calm", "ear"], **settings)
    flooded = calm = 0
    for tick in range(100):
        wire.wait(0.1)
        for _ in range(10):
            flooded += "ear" in wire.send("flood", record(*frames, sequence=tick * 10))
        calm += "ear" in wire.speak("calm")
    assert calm == 100
    assert flooded == pytest.approx(allowed_per_s * (10 + 3), rel=0.05)
    assert wire.server.dropped[reason]


def test_two_seconds_of_speech_held_up_by_a_stall_all_pass():
    wire = room("ab")
    assert all(wire.send("a", record(b"\x40\x00", sequence=number)) for number in range(200))


def test_a_newcomer_gets_no_repeat_of_what_was_said_before():
    wire = room(["a", "old", "new"])
    wire.speak("a")
    for listener in ("old", "new"):
        complain(wire, listener, "a")
    wire.server.update("new", position=(900, 0))
    wire.speak("a", redundant=1)
    wire.speak("a", redundant=2)
    wire.server.update("new", position=(0, 0))
    heard = [wire.speak("a", redundant=2) for _ in range(3)]
    assert [numbers(h["old"]) for h in heard] == [([1, 2, 3], 2), ([2, 3, 4], 2), ([3, 4, 5], 2)]
    assert [numbers(h["new"]) for h in heard] == [([3], 0), ([3, 4], 1), ([3, 4, 5], 2)]


def test_a_frame_whose_error_correction_holds_earlier_speech_is_withheld():
    wire = room(["a", "old", "new"])
    wire.speak("a")
    complain(wire, "new", "a")
    wire.server.update("new", room="elsewhere")
    wire.speak("a", fec=True)
    wire.server.update("new", room="")
    assert wire.hearers("a", fec=True) == {"old"}
    assert numbers(wire.speak("a", fec=True, redundant=2)["new"]) == ([3], 0)


def test_an_overtaken_packet_goes_only_to_those_who_could_hear_it_when_spoken():
    wire = room(["a", "old"])
    wire.speak("a")
    overtaken = wire.record("a")
    wire.join("new", position=(0, 0))
    assert wire.hearers("a") == {"old", "new"}
    assert set(wire.send("a", overtaken)) == {"old"}


def test_what_was_said_while_muted_is_not_repeated_afterwards():
    wire = room("ab")
    wire.speak("a")
    complain(wire, "b", "a")
    wire.server.mute("a", 0.01)
    assert not wire.speak("a")
    wire.clock.advance(0.02)
    assert numbers(wire.speak("a", redundant=2)["b"]) == ([2], 0)


def test_counters_wrap_and_a_packet_of_an_earlier_generation_is_late():
    wire = room("ab")
    for sequence in (65534, 65535, 65536, 65537):
        assert wire.send("a", record(frame(0), generation=255, sequence=sequence))
    assert wire.send("a", record(frame(0), generation=0))
    assert not wire.send("a", record(frame(0), generation=255, sequence=2))
    assert wire.server.dropped == {"late": 1}


def test_only_listeners_who_report_loss_pay_for_repeats():
    wire = room(["a", "clean", "lossy", "choked"])
    for _ in range(3):
        wire.speak("a")
    complain(wire, "lossy", "a")
    complain(wire, "choked", "a", 50, congested=True)
    heard = {listener: numbers(delivery) for listener, delivery in wire.speak("a", redundant=2).items()}
    assert heard == {"clean": ([3], 0), "lossy": ([1, 2, 3], 2), "choked": ([3], 0)}
    wire.wait(11, 0.5)
    assert numbers(wire.speak("a", redundant=2)["lossy"]) == ([4], 0)


def test_a_speaker_is_advised_of_the_worst_recent_listener():
    wire = room("abc")
    wire.join("far", position=(900, 0))
    wire.speak("a")
    complain(wire, "far", "a", 99)
    assert wire["a"].session.advice is None
    assert wire.server.dropped == {"stray_report": 1}
    advice = []
    for reports in (
        [("b", 5), ("c", 20)],
        [("b", 5)],
        [("b", 5)],
        [("b", 5)],
        [("c", 40, True)],
        [],
        [("c", 40, True)],
    ):
        wire["a"].session.advice = None
        for listener, *report in reports:
            complain(wire, listener, "a", *report)
        advice.append((given := wire["a"].session.advice) and (given.loss, given.congested))
        wire.wait(0.25, 0.25)
    assert advice == [(5, False), (20, False), (20, False), (5, False), (5, False), None, (40, True)]


def test_with_no_window_all_that_has_arrived_goes_at_once_in_few_messages():
    wire = room([*range(12), "ear"])
    wire["ear"].messages.clear()
    for player in range(12):
        wire.server.receive(player, record(frame(0).ljust(150)))
    wire.deliver()
    assert len(wire["ear"].heard) == 12
    assert len(wire["ear"].messages) == 2


def test_a_window_bundles_voices_and_holds_none_for_longer():
    wire, window_s = room([*range(5), "ear"]), 0.008
    sent, delays_s = {}, []
    wire["ear"].messages.clear()
    for tick in range(400):
        if tick % 4 == 0:
            speaker = tick // 4 % 5
            wire.server.receive(speaker, wire.record(speaker))
            sent[speaker, wire[speaker].sequence - 1] = wire.clock()
        if wire.clock() >= wire.server.due(window_s):
            wire.deliver(window_s)
        delays_s += [wire.clock() - sent[d.handle, d.packet.sequence] for d in wire["ear"].heard]
        wire["ear"].heard.clear()
        wire.clock.advance(0.001)
    assert len(delays_s) >= 97
    assert max(delays_s) <= window_s + 0.0011
    assert len(wire["ear"].messages) <= 50


def test_a_listener_with_one_voice_never_waits():
    wire = room("abc")
    wire.speak("b")
    wire.speak("b", last=True)
    for _ in range(3):
        wire["c"].heard.clear()
        wire.server.receive("a", wire.record("a"))
        wire.deliver(window_s=0.01)
        assert len(wire["c"].heard) == 1


def test_talking_is_reported_even_if_the_last_packet_is_lost():
    wire = room("ab")
    wire.server.events()
    wire.speak("a")
    assert wire.server.counters() == {
        "players": 2,
        "connected": 2,
        "talking": 1,
        "packets_received": 1,
        "packets_delivered": 1,
    }
    wire.wait(1)
    assert [(e.kind, e.player) for e in wire.server.events()] == [("started_talking", "a"), ("stopped_talking", "a")]
