import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine_voip.base.errors import BadPacket
from engine_voip.net.reliable import MAX_BACKLOG_BYTES, MAX_RELIABLE_BYTES, MIN_LIMIT, BacklogFull, ReliableStream
from engine_voip.testing.network import Clock, Link


def converse(messages, *, limit=lambda: 1100, step_s=0.01, **conditions):
    """Send `messages` both ways until both ends are idle, and return what each end got."""
    clock = Clock()
    ends = ReliableStream(), ReliableStream()
    links = Link(clock, seed=1, **conditions), Link(clock, seed=2, **conditions)
    got = [], []
    waiting = list(reversed(messages))
    while waiting or any(end.due < math.inf for end in ends):
        if waiting and all(end.due == math.inf for end in ends):
            for _ in range(min(len(waiting), 200)):
                message = waiting.pop()
                for end in ends:
                    end.send(message)
        now = clock.advance(step_s)
        for side, end in enumerate(ends):
            for segment in links[1 - side].receive():
                got[side].extend(end.receive(segment, now))
            while segment := end.outgoing(now, room := limit()):
                assert len(segment) <= room
                links[side].send(segment)
    return got


def test_messages_arrive_once_and_in_order_on_a_terrible_link():
    draw = random.Random(5)
    messages = [draw.randbytes(draw.choice([0, 1, 30, 255, 256, 5000])) for _ in range(300)]
    weather = {"loss": 0.3, "burst": 3, "delay_ms": 40, "jitter_ms": 80, "duplication": 0.2, "reordering": 0.1}
    got = converse(messages, limit=lambda: draw.choice([0, 10, 14, 60, MIN_LIMIT, 1100]), **weather)
    assert got == (messages, messages)


def test_piece_numbers_wrap():
    messages = [number.to_bytes(2) * 200 for number in range(170)]
    assert converse(messages, limit=lambda: 14) == (messages, messages)  # One byte a piece: 68,510 pieces.


def test_the_longest_message_passes_and_a_longer_one_is_refused():
    longest = bytes(MAX_RELIABLE_BYTES)
    assert converse([longest])[0] == [longest]
    with pytest.raises(BacklogFull, match="at most"):
        ReliableStream().send(longest + b"!")


def test_a_peer_that_takes_nothing_fills_the_backlog():
    stream = ReliableStream()
    for _ in range(MAX_BACKLOG_BYTES // 1024):
        stream.send(bytes(1021))
    with pytest.raises(BacklogFull, match="wait"):
        stream.send(b"!")


@pytest.mark.parametrize(
    ("segment", "reason"),
    [
        (bytes(9), "reliable_truncated"),
        (bytes(10) + b"\0\0\5abc", "reliable_truncated"),
        (b"\0\1" + bytes(8), "reliable_ack_of_unsent"),
        (bytes(10) + b"\0\x40\1a", "reliable_beyond_window"),
        (bytes(10) + b"\0\0\3\xff\xff\xff", "reliable_too_long"),
    ],
)
def test_bad_segments_are_named(segment, reason):
    with pytest.raises(BadPacket, match=reason):
        ReliableStream().receive(segment, 0.0)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.binary(max_size=30).map(lambda tail: bytes(10) + tail) | st.binary(max_size=30), max_size=8))
def test_whatever_arrives_the_answer_is_well_formed(segments):
    stream = ReliableStream()
    for segment in segments:
        try:
            stream.receive(segment, 0.0)
        except BadPacket as error:
            assert error.reason.startswith("reliable_")
        assert len(stream.outgoing(0.0, 1100)) in (0, 10)
