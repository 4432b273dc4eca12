import math
import os
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_voip import InputError, Player, StorageError, UnknownPlayerError, VoiceSettings
from engine_voip.base.players import MAX_ID, MAX_NAME, check_name, check_player, check_position, find_player
from engine_voip.base.rate import TokenBucket
from engine_voip.base.serial import unwrap
from engine_voip.base.storage import MAX_FILE_BYTES, load_json, read_text, write_atomic


@given(st.integers(0, 10**9), st.integers(-32767, 32767))
def test_a_wrapped_counter_is_widened(newest, step):
    assert unwrap((newest + step) & 0xFFFF, newest) == newest + step


def test_a_bucket_allows_its_burst_and_then_its_rate():
    bucket = TokenBucket(rate=10, burst=3)
    assert [bucket.take(100) for _ in range(4)] == [True, True, True, False]
    assert sum(bucket.take(100 + i / 1000) for i in range(1051)) == 10


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"volum": 1}, "did you mean 'volume'"),
        ({"volume": math.nan}, "from 0 to 4"),
        ({"volume": "1"}, "must be a number"),
        ({"muted": 1}, "true or false"),
        ({"frames_per_packet": 13}, "from 1 to 12"),
        ({"frames_per_packet": 2.5}, "a whole number"),
        ({"profile": "hifi"}, "modern, classic"),
        ({"target": "team all"}, "is no target"),
        ({"target": "radio"}, "needs a name"),
    ],
)
def test_a_bad_setting_names_its_cause(change, words):
    with pytest.raises(InputError, match=words):
        VoiceSettings().replace(**change)


def test_a_whole_number_may_have_a_point():
    assert repr(VoiceSettings(frames_per_packet=4.0).frames_per_packet) == "4"


@pytest.mark.parametrize("bad", [(1,), (1, 2, 3, 4), "12", None, (math.nan, 0), (math.inf, 0, 0), (2e9, 0), ("a", 1)])
def test_a_bad_position_raises(bad):
    with pytest.raises(InputError, match="position"):
        check_position(bad)


def test_names_and_ids_have_limits():
    assert check_name("é" * MAX_NAME)
    assert check_player("x" * MAX_ID)
    for name in ("x" * (MAX_NAME + 1), "a\nb", "\x1b[2J", "a\u202eb", "\ud800", 5):
        with pytest.raises(InputError):
            check_name(name)
    for player in ("", "x" * (MAX_ID + 1), True, 1.0, 2**64, None):
        with pytest.raises(InputError):
            check_player(player)


def test_a_typed_player_must_be_unambiguous():
    players = {p.player: p for p in (Player("a", "Ann", 1), Player("b", "ann", 2), Player("c", "1", 3))}
    assert find_player("1", players) == "a"
    with pytest.raises(UnknownPlayerError, match=r"use a number \(1, 2\)"):
        find_player("ANN", players)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "new" / "key"
    write_atomic(path, b"old")
    assert os.name == "nt" or stat.S_IMODE(path.stat().st_mode) == 0o600

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StorageError, match="No space left"):
        write_atomic(path, b"new")
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_stored_text_as_people_save_it(tmp_path):
    path = tmp_path / "é.json"
    path.write_bytes(b'\xef\xbb\xbf{\r\n"a": 1}\r\n')
    assert load_json(path, dict[str, int]) == {"a": 1}
    path.write_bytes("{}".encode("utf-16"))
    with pytest.raises(StorageError, match="save it as UTF-8"):
        read_text(path)
    path.write_bytes(b" " * (MAX_FILE_BYTES + 1))
    with pytest.raises(StorageError, match="larger than"):
        read_text(path)
