import dataclasses
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_voip import InputError, Relay
from engine_voip.relay.bridge import MAX_LINE_BYTES
from engine_voip.relay.config import read_config, write_default_config
from engine_voip.relay.keys import read_secret
from engine_voip.relay.operations import OPERATIONS, make_bridge
from engine_voip.relay.service import Launch, Service
from engine_voip.relay.settings import RelayConfig


@pytest.fixture(scope="module")
def relay():
    with Relay(0, host="127.0.0.1") as relay:
        yield relay


@pytest.fixture(scope="module")
def ask(relay):
    bridge = make_bridge(relay)
    return lambda line=None, **fields: bridge.answer(line or json.dumps(fields).encode(), 17)


def test_the_bridge_merges_updates_and_answers_questions(ask):
    assert ask(op="join", player="ann", name="Ann") is None
    ask(
        op="update",
        players=[{"player": "ann", "position": [9, 9, 9], "team": "red"}, {"player": "ann", "position": [1, 2]}],
    )
    assert ask(op="update", player="ann", yaw=90, id=5) == {"op": "update", "id": 5}
    described = ask(op="describe", player="ann")
    assert [described[key] for key in ("name", "team", "position", "yaw")] == ["Ann", "red", (1, 2, 0), 90]
    assert ask(op="ticket", player="ann")["ticket"].startswith("voip://127.0.0.1:")
    assert re.fullmatch(r"\w{4}-\w{4}", ask(op="link_code", player="ann")["code"])
    ask(op="leave", player="ann")
    assert ask(op="describe", player="ann")["op"] == "error"


def test_one_bad_row_does_not_hold_up_the_others(ask, relay):
    answer = ask(op="update", players=[{"player": 1, "position": ["x", 0, 0]}, {"player": 2, "position": [3, 4, 5]}, 7])
    assert answer["line"] == 17 and "1: a position" in answer["reason"] and "not 7" in answer["reason"]
    assert relay.describe(2).position == (3, 4, 5)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{", "JSON"),
        (b"[1]", "object"),
        (b'{"op": "\xff"}', "JSON"),
        (b'{"op": "fly"}', "op must be one of"),
        (b'{"op": "join"}', "player"),
        (b'{"op": "join", "player": 1.5}', "player id"),
        (b'{"op": "join", "player": 1, "nmae": "x"}', "nmae"),
        (b'{"op": "update", "players": 3}', "list"),
        pytest.param(b'{"op":' + b"[" * 100_000, "JSON", id="deep"),
        pytest.param(b"x" * (MAX_LINE_BYTES + 1), "8 MB", id="long"),
    ],
)
def test_a_bad_line_gets_its_cause(ask, line, cause):
    assert cause in ask(line)["reason"]


VALUES = st.recursive(
    st.sampled_from([None, True, 1, -1, 1.5, 10**30, "", "a", "\0"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["player", "position"]), inner),
    max_leaves=4,
)
NAMES = ["player", "name", "position", "reason", "who", "address", "identity", "room", "self", "players", "number"]


@pytest.mark.parametrize("op", ["join", "leave", "update", "ticket", "kick", "ban", "ban_address", "unban"])
@given(first=VALUES, fields=st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=1))
def test_no_value_causes_an_internal_error(ask, op, first, fields):
    key = {"ban_address": "address", "unban": "who", "update": "players"}.get(op, "player")
    assert "internal" not in (ask(op=op, **{key: first, **fields}) or {}).get("reason", "")


def test_the_manual_lists_every_operation(request):
    manual = (request.config.rootpath / "docs" / "relay.md").read_text(encoding="utf-8")
    assert [name for name in OPERATIONS if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("name", ["relay.toml", "relay.json"])
def test_the_written_config_holds_the_defaults(tmp_path, name):
    path = tmp_path / name
    write_default_config(path, RelayConfig)
    path.write_text(re.sub(r"^# (\w+ = )", r"\1", path.read_text(), flags=re.MULTILINE))
    assert read_config(path, RelayConfig) == dataclasses.asdict(RelayConfig())


def test_files_as_windows_saves_them(tmp_path):
    path = tmp_path / "relay.toml"
    path.write_bytes(b"\xef\xbb\xbf\r\nDistance = 30\r\nMAX-PLAYERS=9 # few\r\n")
    assert read_config(path, RelayConfig) == {"distance": 30.0, "max_players": 9}
    path.write_bytes("\ufeffsésame ouvre\r\n\r\n".encode())
    assert read_secret(path) == "sésame ouvre"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("distanse = 3", "did you mean 'distance'"),
        ("distance = -3", "distance must be from"),
        ("\nlobby = hall\n", "line 2.*lobby = hall"),
        ('listen = "a:b"', "listen: the port"),
        ("distance = 3\nDISTANCE = 4", "twice"),
        ("format = 2", "format must be 1"),
    ],
)
def test_a_bad_config_names_file_key_and_cause_and_is_kept(tmp_path, text, cause):
    path = tmp_path / "relay.toml"
    path.write_text(text)
    write_default_config(path, RelayConfig)
    with pytest.raises(InputError, match=rf"relay\.toml.*{cause}"):
        read_config(path, RelayConfig)
    assert path.read_text() == text


def test_a_password_put_in_the_config_is_not_shown_in_the_error(tmp_path):
    (tmp_path / "relay.toml").write_text("Password = hunter2")
    with pytest.raises(InputError, match=r"line 1.*Password") as error:
        read_config(tmp_path / "relay.toml", RelayConfig)
    assert "hunter2" not in str(error.value)


def test_errors_name_the_operation_and_the_field_that_were_sent(ask):
    assert ask(op="join")["reason"].startswith("join: ")
    assert "'tick' cannot stand beside players" in ask(op="update", players=[], tick=3)["reason"]


def test_what_admins_paste_and_what_the_log_keeps_of_it(tmp_path, caplog):
    caplog.set_level("INFO")
    service = Service(Launch(tmp_path, tmp_path / "relay.toml", "pw", None, None, False, {"listen": "127.0.0.1:0"}))
    with service.relay:
        for words in (["ban", "203.0.113.7:50123"], ["create_group", "password=sesame", "den"]):
            service.run(words)
        assert service.run(["bans"]) == [{"address": "203.0.113.7/32"}]
    assert "create_group" in caplog.text and "sesame" not in caplog.text


@pytest.mark.parametrize("key", ["listen", "public_address"])
def test_a_port_alone_is_not_taken_for_a_host(key):
    with pytest.raises(InputError, match="HOST:27970"):
        RelayConfig().replace(**{key: "27970"})
