import os
import socket
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_voip.adapters import mumble_link
from engine_voip.adapters.mumble_link import LAYOUT, Frame, LinkWriter, View
from engine_voip.base.errors import InputError
from engine_voip.companion.pose import PRESETS, STOPPED_AFTER_S, TALK_LEASE_S, Axes, Pose, label
from engine_voip.companion.position_file import MAX_FILE_BYTES, PATIENCE_S, FileSource, parse_position
from engine_voip.companion.sources import MAX_DATAGRAM_BYTES, DatagramSource, LinkSource
from tests.support.mumble_link import private_block
from tests.support.process import wait_until

METRES, UNREAL, UNITY, LINK = (Axes.parse(*PRESETS[name]) for name in ("metres", "unreal", "unity", "link"))


@pytest.mark.parametrize(
    "text",
    [
        "1 -2.5 3 90 Red Keep",
        "1,-2.5,3,90,Red Keep\r\n",
        "\n 1, -2.5, 3, 90, Red Keep \n\n",
        '1;-2.5;3;90;"Red Keep"',
        "1\t-25e-1\t+3\t450\tRed Keep",
        "X=1.000 Y=-2.500 Z=3.000 Yaw=90 Room=Red Keep",
        "(z = 3, x = 1, y = -2.5, room = Red Keep, yaw = 90)",
        "x=1\ny=-2.5\nz=3\nyaw=90\nroom=Red Keep\n",
        "X=1 Y=-2.5 Z=3 P=10 Y=90 R=0 ROOM=Red Keep",
    ],
)
def test_every_spelling_gives_the_same_pose(text):
    assert parse_position(text, METRES) == Pose((1, -2.5, 3), 90, "Red Keep")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("1 2", "X, Y and Z"),
        ("1,5 2,5 3,5", "decimal commas"),
        ("1;2;3,5", "decimal commas"),
        ("1 2 3 90,5", "decimal commas"),
        ("X=1,5 Y=2 Z=3", "X must be a number"),
        ("1 2 3 cave", "YAW must be a number"),
        ("1 2 nan", "finite"),
        ("1 2 3 inf", "finite"),
        ("1 2 3\n4 5 6", "2 lines"),
        ("x=1 y=2 z=3 x=4", "twice"),
        ("x=1 y=2 z=3 rom=cave", "rom"),
    ],
)
def test_what_cannot_be_read_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_position(text, METRES)


@given(st.text('0123456789.,;-e =xyzXYZ"()\n\0'))
def test_no_text_raises_anything_else(text):
    try:
        pose = parse_position(text, METRES)
    except InputError:
        return
    assert len(pose.position) == 3


def test_presets_keep_right_on_the_right():
    # Unreal's +Y and Unity's +X are to the right of forward, and a yaw of 90 faces that way.
    assert parse_position("X=100 Y=200 Z=300 Yaw=90", UNREAL) == Pose((1, -2, 3), 270)
    assert parse_position("2 3 1 90", UNITY) == Pose((1, -2, 3), 270)
    assert Axes.parse("-x y z").yaw(30) == 150


def test_long_rooms_stay_apart():
    assert label("a" * 64) == "a" * 64
    assert len({label("a" * 64 + end) for end in "bc"}) == 2
    assert len(label("a" * 65)) <= 64


@pytest.fixture
def file(tmp_path):
    return tmp_path / "pos.txt"


@pytest.mark.parametrize(
    ("old", "new"),
    [("1 2 3 0 hall\n", "10 20 30 90 cave\n"), ("1 2 3\n", "10 20 300\n"), ("x=1\ny=2\nz=3\nroom=a\n",) * 2],
)
def test_a_half_written_file_never_moves_the_player(file, old, new):
    file.write_text(old)
    source = FileSource(file, METRES)
    source.read(0)
    now = 0
    for length in range(len(new) + 1):
        now += 10
        file.write_text(old)
        source.read(now)
        file.write_text(new[:length])
        whole = parse_position(new if length == len(new) else old, METRES)
        assert [source.read(now + wait) for wait in (0.1, 0.2, 1)] == [(whole, "")] * 3


def test_a_mod_that_writes_each_frame_with_no_line_break_is_followed(file):
    source = FileSource(file, METRES)
    for frame in range(10):
        file.write_text(f"X={frame} Y=0 Z=250")
        reading = source.read(frame * 0.04)
    assert reading.pose.position == (9, 0, 250)
    file.write_text("X=10 Y=0 Z=2")
    assert source.read(0.4).pose.position == (9, 0, 250)


@pytest.mark.parametrize("old", ["X=0 Y=0 Z=250\n", "X=0 Y=0 Z=250 TALK=1"])
def test_a_moving_player_is_followed_after_the_line_loses_its_break_or_a_field(file, old):
    file.write_text(old)
    source = FileSource(file, METRES)
    assert [source.read(now) for now in (-0.2, -0.1)][-1].pose
    for frame in range(60):
        file.write_text(f"X={frame} Y=0 Z=250")
        reading = source.read(frame * 0.04)
        assert frame < 2 or not reading.pose.talking
    assert reading.pose.position == (59, 0, 250)


def test_a_line_that_is_written_slowly_is_waited_for(file):
    file.write_text("1 2 3\n")
    source = FileSource(file, METRES)
    source.read(0)
    for second, text in enumerate(("4 5 6", "4 5 60", "4 5 600", "4 5 6000"), 1):
        file.write_text(text)
        assert source.read(second).pose == source.read(second + 0.5).pose == Pose((1, 2, 3))


def test_a_bad_file_keeps_the_position_and_a_missing_one_loses_it(file):
    file.write_bytes(b"\xef\xbb\xbf1 2 3\r\n")
    source = FileSource(file, METRES)
    assert source.read(0) == source.read(1e6) == (Pose((1, 2, 3)), "")
    file.write_text("4 5 6".ljust(MAX_FILE_BYTES + 1))
    pose, problem = source.read(1e6 + PATIENCE_S)
    assert pose == Pose((1, 2, 3))
    assert "larger than" in problem
    file.unlink()
    assert source.read(1e6 + PATIENCE_S + 0.1).pose
    assert source.read(2e6) == (None, f"there is no file {file}")


def test_a_crashed_game_lets_go_of_the_talk_flag_and_then_ages_out(file):
    file.write_text("x=1 y=2 z=3 talk=1 range=Shout player=7 character=Conan\n")
    source = FileSource(file, METRES, max_age_s=500)
    assert parse_position(file.read_text(), METRES) == Pose((1, 2, 3), None, "", "7/Conan", "shout", True)
    os.utime(file, (time.time() - TALK_LEASE_S - 1,) * 2)
    assert source.read(0).pose.talking is False
    os.utime(file, (time.time() - 501,) * 2)
    assert source.read(1) == (None, f"{file} has not been written for 500 s")


def test_link_follows_a_live_game_only():
    with private_block() as block, closing(LinkSource(LINK, 0, block=block)) as source:
        game = LinkWriter("game", name=block)
        assert source.read(0).pose is None
        game.write((1, 2, 3), 90, 0, context="map one", identity="ann")
        assert source.read(0).pose == Pose((1, 2, 3), pytest.approx(90), "map one", "ann")
        with closing(LinkSource(LINK, 0, block=block)) as later:
            assert later.read(0.1).pose is None
        assert source.read(STOPPED_AFTER_S).pose
        assert "stopped" in source.read(STOPPED_AFTER_S + 0.1).problem
        game.close()


@pytest.mark.parametrize(
    ("version", "position", "pose", "cause"),
    [
        (1, (1, 3, 2), Pose((1, 2, 3), 0), ""),
        (2, (0, 0, 0), None, "no position"),
        (2, (float("nan"), 0, 0), None, "not finite"),
        (3, (1, 1, 1), None, "version 3"),
    ],
)
def test_link_versions_and_unknown_positions(version, position, pose, cause):
    with private_block() as block, closing(LinkSource(LINK, 0, block=block)) as source:
        with mumble_link._map(block, create=False) as memory:
            memory[:] = LAYOUT.pack(Frame(version, 1, View(position, (1, 0, 0)), context=b"ignored"))
        reading = source.read(0)
    assert reading.pose == pose
    assert cause in reading.problem


@pytest.mark.parametrize(
    "bad", [b"{", b"\xff", b'{"x":1}', b'{"x":9,"y":9,"z":9}'.ljust(MAX_DATAGRAM_BYTES + 1)], ids=len
)
def test_datagrams(bad):
    with closing(DatagramSource(0, UNREAL)) as source, socket.socket(type=socket.SOCK_DGRAM) as game:
        game.sendto(b'{"x":100,"y":100,"z":0,"room":5,"talk":true}', ("127.0.0.1", source.port))
        game.sendto(bad, ("127.0.0.1", source.port))
        assert "cannot read" in wait_until(lambda: source.read(0).problem)
        assert source.read(0).pose == Pose((1, -1, 0), room="5", talking=True)
        assert not source.read(TALK_LEASE_S + 0.1).pose.talking
        assert source.read(STOPPED_AFTER_S + 0.1).pose is None
        with pytest.raises(InputError, match=f"port {source.port}"):
            DatagramSource(source.port, METRES)
