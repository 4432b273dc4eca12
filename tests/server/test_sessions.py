"""Sessions, rosters, requests, mutes and positions from clients."""

import json
import math
import time

import pytest

from engine_voip.base.errors import InputError, StorageError
from engine_voip.base.players import player_tag
from engine_voip.base.targets import GroupKind, Target, TargetKind
from engine_voip.protocol import VERSION, control, signals
from engine_voip.server import sessions
from engine_voip.server.events import MAX_EVENTS
from engine_voip.server.operations import OPERATIONS
from engine_voip.server.speech import MAX_PLAYERS
from tests.support.wire import EVERYTHING, Wire

HERE = {"position": (0, 0)}


def pair(**settings):
    wire = Wire(**settings)
    wire.join("a", **HERE)
    wire.join("b", **HERE)
    return wire


def roster(wire, player):
    return sorted(wire[player].session.roster.values(), key=lambda who: who.number)


def test_a_player_without_voice_is_sent_nothing_and_is_not_heard():
    wire = pair()
    wire.add("plain", **HERE)
    wire.server.receive("a", wire.record("a"))
    assert "plain" not in dict(wire.server.outgoing())
    assert not wire.speak("plain")
    assert wire.server.dropped == {"not_connected": 1}


def test_another_version_is_told_ours_and_gets_no_session():
    wire = Wire()
    wire.server.add("a")
    wire.server.receive("a", signals.write_signal(signals.Hello(VERSION + 1, 7)))
    assert wire.server.outgoing() == [("a", signals.write_signal(signals.Welcome(VERSION, 7, 0)))]
    assert wire.server.due() == math.inf


def test_a_silent_client_times_out_and_returns_with_its_ignores():
    wire = pair()
    wire.join("c", **HERE)
    wire.wish("b", ignored=["a"])
    wire.server.events()
    away = wire.clients.pop("b")
    wire.wait(5.5, 0.5)
    assert [(e.kind, e.player, e.detail) for e in wire.server.events()] == [("disconnected", "b", "timeout")]
    wire.clients["b"] = away
    wire.wait(1)
    assert (wire.hearers("a"), wire.hearers("c")) == ({"c"}, {"a", "b"})


def test_a_client_that_switches_voice_off_is_dropped_at_once():
    wire = pair()
    for message in wire["b"].session.end():
        wire.server.receive("b", message)
    wire.server.receive("a", wire.record("a"))
    assert "b" not in dict(wire.server.outgoing())


def test_an_ignore_follows_the_player_and_not_their_number():
    wire = pair()
    wire.wish("b", ignored=["a"])
    wire.remove("a")
    wire.join("heir", name="a", **HERE)
    wire.join("a", name="disguised", **HERE)
    assert wire.server.players["heir"].number == 0
    assert (wire.hearers("heir"), wire.hearers("a")) == ({"a", "b"}, {"heir"})


def test_a_small_server_tells_everyone_of_joins_leaves_and_new_names():
    wire = pair()
    wire.join("c", number=7, room="elsewhere")
    wire.remove("b")
    wire.server.update("c", name="Cy")
    wire.wait(0.2)
    assert roster(wire, "a") == roster(wire, "c") == [("a", "a", 0), ("c", "Cy", 7)]


def test_a_large_server_introduces_speakers_when_heard_and_keeps_rosters_bounded():
    wire, size = Wire(), sessions.MAX_KNOWN + 50
    for player in range(size):
        wire.add(player, position=(100 * player, 0))
    wire.pump()
    assert {len(roster(wire, player)) for player in range(size)} == {1}
    wire.server.update(1, position=(0, 0))
    for speaker in (*range(2, size), 2):
        wire.server.update(speaker, position=(0, 0))
        assert wire.hearers(1) >= {0}  # `hearers` checks that each listener can name the speaker.
        assert wire.hearers(speaker, last=True) == {0, 1}
        wire.server.update(speaker, position=(100 * speaker, 0))
        wire.clock.advance(0.02)
        wire.pump()
    assert len(roster(wire, 0)) == sessions.MAX_KNOWN
    assert 0 in [who.player for who in roster(wire, 0)]


def test_groups_are_made_only_where_allowed_and_keep_their_password():
    wire = pair()
    wire.server.update("b", position=(900, 0))
    wire.enter("a", "Crew", "secret", GroupKind.NORMAL)
    assert wire["a"].notices() == ["forbidden"]
    wire.server.update("a", allow=["groups"])
    wire.enter("a", "x" * 25, None, GroupKind.NORMAL)
    wire.enter("a", "Crew", "secret", GroupKind.NORMAL)
    assert wire["a"].notices() == ["bad_group"]
    assert wire["b"].session.standing.groups == (("Crew", "normal", True),)
    for request in (("crew", "Secret"), ("crew", None), ("other", None), ("CREW", "secret", GroupKind.OPEN)):
        wire.enter("b", *request)
    assert wire["b"].notices() == ["wrong_password", "wrong_password", "no_such_group", "group_exists"]
    assert not wire.hearers("a")
    wire.enter("b", "crew", "secret")
    assert wire.speak("a")["b"].placement.path == "group"
    wire["b"].session.request(control.LeaveGroup())
    wire.remove("a")
    wire.pump()
    assert wire["b"].session.standing.groups == ()


def test_after_a_restart_a_private_group_holds_from_the_first_packet():
    wire = pair(allow=EVERYTHING)
    wire.join("outsider", **HERE)
    wire.enter("a", "crew", "secret", GroupKind.ISOLATED)
    wire.enter("b", "crew", "secret")
    restarted = Wire(allow=EVERYTHING)
    for player in wire.clients:
        restarted.server.add(player, **HERE)
    restarted.clients = wire.clients
    restarted.wait(2)
    assert restarted.hearers("a") == {"b"}
    assert restarted.server.groups() == [("crew", "isolated", True)]


def test_a_group_that_the_game_has_just_given_overrules_the_one_a_client_returns_with():
    wire = pair(allow=EVERYTHING)
    wire.enter("a", "red", None, GroupKind.OPEN)
    wire.server.remove("a")
    wire.server.add("a")
    wire.server.create_group(" blue ")
    wire.server.set_group("a", "Blue")
    wire.wait(2)
    assert wire["a"].session.standing.group == "blue"


def test_requests_past_the_limit_wait_and_none_is_lost():
    wire = pair()
    for number in range(100):
        wire["b"].session.wish(control.Wishes(frozenset([player_tag(number)])))
    wire.wish("b", ignored=["a"])
    assert wire.hearers("a") == {"b"}
    wire.wait(5)
    assert not wire.hearers("a")


def test_guessing_a_groups_password_is_slow():
    wire = pair()
    wire.server.create_group("crew", password="secret")
    for guess in range(100):
        wire["b"].session.request(control.EnterGroup("crew", str(guess)))
    wire.wait(10)
    assert 20 <= wire.server.dropped["wrong_password"] <= 26


def test_starting_over_and_signals_are_limited():
    wire = pair()
    for nonce in range(1000):
        wire.server.receive("a", signals.write_signal(signals.Hello(VERSION, nonce)))
    assert wire.server.dropped["signal_rate"] >= 400
    assert wire.server.dropped.total() >= 1000 - 12


def test_a_lasting_mute_survives_a_rejoin_and_a_restart_and_the_player_still_listens(tmp_path):
    wire = pair(state_dir=tmp_path)
    wire.server.update("a", name="Ann")
    wire.server.mute("a")
    wire.server.mute("b", 3600)
    wire = Wire(state_dir=tmp_path)
    assert wire.server.mutes() == [("a", "Ann", None), ("b", "b", pytest.approx(3600, abs=120))]
    wire.server.unmute(wire.server.find("B"))
    wire = pair(state_dir=tmp_path)
    assert (wire.hearers("a"), wire.hearers("b")) == (set(), {"a"})
    assert wire["a"].session.standing.silenced


def test_a_timed_mute_ends_by_itself():
    wire = pair()
    wire.server.mute("a", 2)
    wire.wait(1.9)
    assert not wire.hearers("a")
    wire.wait(0.2)
    assert not wire["a"].session.standing.silenced
    assert (wire.hearers("a"), wire.server.mutes()) == ({"b"}, [])


def test_a_mute_that_ran_out_while_the_server_was_down_is_over(tmp_path):
    stored = {"format": 1, "mutes": [{"player": "a", "until": time.time() - 1}, {"player": "b"}]}
    (tmp_path / "mutes.json").write_text("\ufeff" + json.dumps(stored), encoding="utf-8")
    assert Wire(state_dir=tmp_path).server.mutes() == [("b", "", None)]


def test_a_damaged_mute_list_is_named_and_kept(tmp_path):
    (tmp_path / "mutes.json").write_text('{"format": 2, "mutes": []}')
    with pytest.raises(StorageError, match=r"mutes\.json.*format"):
        Wire(state_dir=tmp_path)
    assert "2" in (tmp_path / "mutes.json").read_text()


def test_a_mute_that_cannot_be_stored_still_works(tmp_path):
    wire = pair(state_dir=tmp_path / "state")
    (tmp_path / "state").touch()
    with pytest.raises(StorageError):
        wire.server.mute("a")
    assert not wire.hearers("a")


def reporting(**settings):
    wire = Wire(client_positions=True, **settings)
    for player in "ab":
        wire.join(player)
        wire.report_position(player, (0, 0, 0))
    return wire


def test_clients_are_not_believed_unless_the_server_says_so():
    wire = reporting()
    wire.server.configure(client_positions=False)
    wire.report_position("a", (0, 0, 0))
    assert not wire.hearers("a")
    assert wire.server.dropped == {"overruled_position": 1}


def test_a_reported_move_takes_effect_within_50_ms_and_a_new_room_at_once():
    wire = reporting()
    assert wire.hearers("a") == {"b"}
    wire.report_position("b", (900, 0, 0))
    wire.clock.advance(0.051)
    assert not wire.hearers("a")
    wire.report_position("a", (0, 0, 0), "mine")
    wire.report_position("b", (5, 0, 0), "mine")
    assert wire.hearers("a") == {"b"}


@pytest.mark.parametrize(
    ("report", "reason"),
    [
        ({"position": (900, 0, 0), "sequence": 1}, "stale_position"),
        ({"position": (900, 0, 0), "tag": player_tag("a")}, "foreign_position"),
        ({"position": (math.nan, 0, 0)}, "bad_position"),
        ({"position": (math.inf, 0, 0)}, "bad_position"),
        ({"position": (900, 0, 0), "yaw": math.nan}, "bad_position"),
        ({"position": (900, 0, 0), "room": "a\nb"}, "bad_name"),
    ],
)
def test_a_bad_report_moves_nobody(report, reason):
    wire = reporting()
    wire.report_position("b", **report)
    assert wire.hearers("a") == {"b"}
    assert wire.server.dropped == {reason: 1}


def test_the_games_feed_overrules_all_clients_for_good():
    wire = reporting()
    wire.report_position("b", (0, 0, 0), "mine")
    wire.server.update("a", position=(0, 0))
    wire.pump()
    assert not wire["b"].session.standing.wants_position
    wire.report_position("b", (0, 0, 0))
    assert not wire.hearers("a")
    assert (wire.server.describe("b").room, wire.server.describe("a").position) == ("", (0, 0, 0))


def test_a_client_cannot_leave_the_room_that_the_game_gave_it():
    wire = reporting()
    wire.server.update("b", room="jail")
    wire.report_position("b", (0, 0, 0), "yard")
    assert wire.server.describe("b").room == "jail"


def test_clients_without_a_position_meet_in_the_lobby():
    wire = reporting(lobby="lobby")
    wire.join("c")
    assert (wire.hearers("a"), wire.hearers("c")) == ({"b"}, set())
    wire.report_position("b", None)
    assert wire.hearers("c") == {"b"}
    wire.wait(15.5, 0.5)
    assert wire.hearers("c") == {"a", "b"}


def test_a_guest_hears_and_learns_of_only_the_lobby():
    wire = pair(lobby="lobby", allow=EVERYTHING)
    wire.server.update("b", room="lobby")
    wire.join("guest", guest=True)
    assert wire.hearers("a", Target(TargetKind.GLOBAL)) == {"b"}
    assert wire.hearers("guest", Target(TargetKind.GLOBAL)) == wire.hearers("guest") == {"b"}
    assert [who.player for who in roster(wire, "guest")] == ["b", "guest"]


def test_the_feeds_yaw_goes_to_a_listener_only_while_they_hear_someone():
    wire = pair()
    wire.server.update("b", yaw=90)
    assert not wire.server.outgoing()
    wire.speak("a")
    wire.server.update("b", yaw=180)
    wire.deliver()
    facing = [signals.write_signal(signals.Facing(wire["b"].session.id, yaw)) for yaw in (90.0, 180.0)]
    assert all(signal in message for signal, message in zip(facing, wire["b"].messages[-2:], strict=True))


def test_typed_words_and_json_reach_the_same_operations():
    wire = pair()
    run = lambda name, *words: OPERATIONS[name].run_typed(wire.server, words)  # noqa: E731
    run("update", "A", "position=3,4", "team=2", "alive=false", "channels=ops,air", "allow=radio", "name=x=y")
    run("configure", "distance=4.5", "hear_the_dead=1")
    run("mute", "1", "30")
    assert run("explain", "x=y", "b") == "b does not hear x=y: they are 5.0 m apart, and x=y's voice carries 4.5 m."
    assert run("mutes") == [{"player": "b", "name": "b", "seconds_left": 30}]
    info = json.loads(json.dumps(OPERATIONS["describe"].run(wire.server, {"player": "a"})))
    assert (info["team"], info["alive"], info["channels"]) == (2, False, ["air", "ops"])
    for words, cause in [(["mute"], "<player>"), (["mute", "a", "soon"], "number"), (["mutes", "x"], "nothing")]:
        with pytest.raises(InputError, match=cause):
            run(*words)


@pytest.mark.parametrize("name", OPERATIONS)
def test_no_json_value_makes_an_operation_crash(name):
    good = {
        **dict.fromkeys(["player", "speaker", "listener", "name", "room", "password", "team", "lobby"], "a"),
        "corner": [0, 0],
        "opposite": [1, 1],
        "position": [0, 0],
        "flat": True,
        "soundproof": True,
        "alive": True,
        "seconds": 1,
        "yaw": 1,
        "distance": 1,
        "effect": "cave",
        "kind": "open",
        "target": "team",
        "range": "shout",
        "channels": ["x"],
        "allow": "radio",
        "self": 1,
    }
    usage = OPERATIONS[name].usage
    required = {key: value for key, value in good.items() if f"<{key}>" in usage}
    for key in good:
        for value in (None, True, -1, 10**400, 1e308, "", "\ud800", [], [[1], [2]], [None, None], {"a": 1}):
            server = Wire().server
            server.add("a")
            try:
                json.dumps(OPERATIONS[name].run(server, {**required, key: value}))
            except InputError as error:
                assert str(error)


def test_a_full_server_refuses_one_more_until_someone_leaves():
    server = Wire().server
    for player in range(MAX_PLAYERS):
        server.add(player)
    with pytest.raises(InputError, match="at most 20000 players"):
        server.add("more")
    server.remove(7)
    server.add("more")
    assert server.players["more"].number == 7


def test_uncollected_events_do_not_pile_up():
    server = pair().server
    server.create_group("crew")
    for _ in range(MAX_EVENTS // 2):
        server.set_group("a", "crew")
        server.set_group("a")
    assert [event.kind for event in server.events()] == ["group_changed"] * MAX_EVENTS
