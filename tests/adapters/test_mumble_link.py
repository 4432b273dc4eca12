import struct
import sys

import pytest

from engine_voip.adapters.mumble_link import REOPEN_S, Frame, Layout, LinkError, LinkReader, LinkWriter, View
from tests.support.mumble_link import private_block, remove_block

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no names to remove or misspell")
FRAME = Frame(
    2,
    7,
    View((1, 2, 3), (4, 5, 6), (7, 8, 9)),
    View((10, 11, 12), (13, 14, 15), (16, 17, 18)),
    "gäme",
    "ann",
    b"map",
    "d",
)


@pytest.fixture
def name():
    with private_block() as name:
        yield name


@pytest.mark.parametrize(
    ("wide", "size", "camera", "identity", "context", "description"),
    [(4, 10580, 1068, 1104, 2128, 2388), (2, 5460, 556, 592, 1104, 1364)],
)
def test_fields_lie_where_mumble_declares_them(wide, size, camera, identity, context, description):
    block = Layout(wide).pack(FRAME)
    encoding = f"utf-{8 * wide}-le"
    assert len(block) == size
    assert struct.unpack_from("=II9f", block) == (2, 7, *range(1, 10))
    assert block[44:].startswith("gäme\0".encode(encoding))
    assert struct.unpack_from("=9f", block, camera) == tuple(range(10, 19))
    assert block[identity:].startswith("ann\0".encode(encoding))
    assert struct.unpack_from("=I4s", block, context) == (3, b"map\0")
    assert block[description:].startswith("d\0".encode(encoding))
    assert Layout(wide).unpack(block) == FRAME


def test_version_1_has_no_camera_identity_or_context():
    frame = Layout(4).unpack(Layout(4).pack(FRAME._replace(version=1)))
    assert (frame.camera, frame.identity, frame.context) == (FRAME.avatar, "", b"")


@pytest.mark.parametrize(("wide", "kept"), [(4, 255), (2, 127)])
def test_long_text_is_cut_between_characters(wide, kept):
    frame = Layout(wide).unpack(Layout(wide).pack(FRAME._replace(name="🎤" * 300, context=b"x" * 300)))
    assert (frame.name, frame.context) == ("🎤" * kept, b"x" * 255)


def test_invalid_text_is_empty_and_leftovers_after_the_end_are_not_read():
    block = bytearray(Layout(4).pack(FRAME))
    block[44 + 40 : 44 + 44] = block[1104:1108] = block[2128:2132] = b"\xff" * 4
    frame = Layout(4).unpack(bytes(block))
    assert (frame.name, frame.identity, frame.context) == ("gäme", "", b"map")


def test_a_pose_arrives_in_links_axes_and_closing_unlinks(name):
    reader, writer = LinkReader(0, name), LinkWriter("game", name=name)
    assert reader.read(0) == Frame()
    writer.write((1, 2, 3), 90, 0, context="here")
    first = reader.read(0)
    assert (first.version, first.name, first.context, first.avatar.position) == (2, "game", b"here", (1, 3, 2))
    assert first.camera.front == pytest.approx((0, 0, 1), abs=1e-6)
    writer.write((1, 2, 3), 90, 0)
    assert reader.read(0).tick != first.tick
    writer.close()
    assert reader.read(0).version == 0
    reader.close()


@posix_only
def test_the_writer_finds_a_reader_that_starts_late_or_starts_again(name):
    writer = LinkWriter("game", name=name)
    writer.write((9, 0, 0), 0, 0)
    for step in (1, 2):
        reader = LinkReader(0, name)
        writer.write((step, 0, 0), 0, step * REOPEN_S)
        assert reader.read(0).avatar.position == (step, 0, 0)
        reader.close()
        remove_block(name)
    writer.close()


@posix_only
def test_a_block_that_cannot_be_opened_names_the_cause():
    with pytest.raises(LinkError, match="cannot open Mumble Link's memory /xxx"):
        LinkReader(0, "/" + "x" * 5000)
