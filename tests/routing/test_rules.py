"""Each rule by itself, with the words that explain it."""

import logging
import math

import numpy as np
import pytest

from engine_voip.base.errors import InputError, UnknownPlayerError
from engine_voip.base.targets import GroupKind, Range, Target, TargetKind
from engine_voip.routing.groups import MAX_GROUPS, Group
from engine_voip.routing.router import SPATIAL, Router
from engine_voip.routing.settings import RoutingSettings
from engine_voip.routing.zones import MAX_ZONES
from tests.support.wire import EVERYTHING, Wire

TEAM, ALL, GLOBAL = (Target(TargetKind(kind)) for kind in ("team", "all", "global"))
OPS = Target.radio("ops")


def line(places, **settings):
    wire = Wire(**settings)
    for player, x in places.items():
        wire.add(player, position=(x, 0))
    wire.pump()
    return wire


def test_a_chain_does_not_carry_a_voice_past_its_range():
    wire = line({"a": 0, "b": 20, "c": 40})
    assert [wire.hearers(p) for p in "abc"] == [{"b"}, {"a", "c"}, {"b"}]
    assert wire.server.explain("a", "c") == "c does not hear a: they are 40.0 m apart, and a's voice carries 25 m."
    assert wire.server.explain("a", "c", range="shout").startswith("c hears a (spatial)")


def test_the_server_sets_each_range_and_includes_its_limit():
    wire = line({"me": 0, 10: 10, 11: 10.01, 25: 25, 26: 25.01, 50: -50, 51: -50.01})
    assert wire.hearers("me", SPATIAL, Range.WHISPER) == {10}
    assert wire.hearers("me") == {10, 11, 25}
    assert wire.hearers("me", SPATIAL, Range.SHOUT) == {10, 11, 25, 26, 50}


def test_no_culling_still_keeps_a_whisper_close():
    wire = line({"a": 0, "near": 5, "far": 9000}, distance=0)
    assert wire.speak("a")["far"].placement[1:3] == ((-1.0, 0.0, 0.0), 0.0)
    assert wire.hearers("a", SPATIAL, Range.WHISPER) == {"near"}


def test_more_than_64_players_each_hear_their_neighbours():
    wire = line({n: 20 * n for n in range(200)})
    for n in range(1, 199):
        assert wire.hearers(n, last=True) == {n - 1, n + 1}


@pytest.mark.parametrize("target", [OPS, Target.direct("b"), ALL, GLOBAL])
def test_whatever_defeats_range_is_off_until_granted(target):
    wire = line({"a": 0, "b": 500})
    for player in "ab":
        wire.server.update(player, channels=["ops"])
    assert not wire.hearers("a", target)
    assert wire["a"].notices() == ["forbidden"]
    wire.server.update("a", allow=[target.kind])
    assert wire.speak("a", target)["b"].placement[:3] == (target.kind, None, 0)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda w: w.server.configure(enabled=False), "switched off"),
        (lambda w: w.server.mute("a"), "muted by an admin"),
        (lambda w: w.wish("a", muted=True), "has chosen to be muted"),
        (lambda w: w.wish("b", deaf=True), "hear nobody"),
        (lambda w: w.wish("b", ignored=["a"]), "b ignores a"),
        (lambda w: w.server.update("a", deny=["spatial"]), "no permission for the spatial target"),
        (lambda w: w.server.update("a", room="nether"), "different rooms"),
        (lambda w: w.server.update("a", position=None), "a's position is unknown"),
        (lambda w: w.server.update("b", position=None), "b's position is unknown"),
        (lambda w: w.server.update("a", alive=False), "a is dead and b is alive"),
        (lambda w: w.server.update("a", spectator=True), "spectator"),
        (lambda w: w.server.update("b", guest=True), "only in the lobby"),
        (lambda w: w.server.set_zone("booth", (-1, -1), (1, 1), soundproof=True), "soundproof"),
        (lambda w: w.enter("a", "g", kind=GroupKind.NORMAL), "not heard outside"),
        (lambda w: w.enter("b", "g", kind=GroupKind.ISOLATED), "isolated group"),
        (lambda w: setattr(w.server, "rule", lambda speaker, listener, path: False), "game's own rule"),
    ],
)
def test_a_change_applies_in_mid_sentence_and_is_explained(change, words):
    wire = line({"a": 0, "b": 5}, allow=EVERYTHING)
    assert wire.hearers("a") == {"b"}
    change(wire)
    assert not wire.hearers("a")
    assert words in wire.server.explain("a", "b")


def test_a_player_who_hears_nobody_can_still_speak():
    wire = line({"a": 0, "b": 5})
    wire.wish("a", deaf=True)
    assert (wire.hearers("a"), wire.hearers("b")) == ({"b"}, set())


def test_a_name_is_only_text_in_an_explanation():
    wire = Wire()
    wire.join(1, name="{listener.data} {")
    wire.join(2, name="%s")
    assert wire.server.explain(1, 2, "team") == "%s does not hear {listener.data} {: {listener.data} { has no team."


def test_players_with_no_team_are_not_teammates():
    wire = line({"a": 0, "b": 1, "c": 900})
    assert not wire.hearers("a", TEAM)
    wire.server.update("a", team=0)
    wire.server.update("c", team=0)
    assert wire.hearers("a", TEAM) == {"c"}


def test_a_radio_member_in_earshot_gets_one_blended_voice():
    wire = line({"a": 0, "near": 5, "far": 900, "bystander": 6}, allow=EVERYTHING)
    for player in ("a", "near", "far"):
        wire.wish(player, channels=[" Ops", "air"])
    ways = lambda: {p: (d.placement.path, bool(d.placement.offset)) for p, d in wire.speak("a", OPS).items()}  # noqa: E731
    assert ways() == {"near": ("radio", True), "far": ("radio", False)}
    wire.server.configure(radio_bystanders=True)
    assert ways() == {"near": ("radio", True), "far": ("radio", False), "bystander": ("spatial", True)}


def test_nobody_can_tune_in_to_a_channel_that_the_game_gave_out():
    wire = line({"a": 0, "b": 900, "spy": 1800}, allow=EVERYTHING)
    for player in "ab":
        wire.server.update(player, channels=["ops"])
    wire.wish("spy", channels=["ops"])
    assert wire.hearers("a", OPS) == {"b"}
    assert wire["spy"].notices() == ["forbidden"]
    assert wire["spy"].session.standing.channels == ()
    assert not wire.hearers("spy", OPS)


def test_a_zone_gives_its_effect_to_voices_in_it_and_to_ears_in_it():
    wire = line({"inside": 0, "outside": 10, "other": 12})
    wire.server.set_zone("cave", (-5, -5), (5, 5), effect="cave")
    wire.server.set_zone("elsewhere", (-50, -50), (50, 50), effect="radio", room="nether")
    assert wire.speak("inside")["outside"].placement.effect == "cave"
    assert {p: d.placement.effect for p, d in wire.speak("outside").items()} == {"inside": "cave", "other": "none"}
    wire.server.remove_zone("cave")
    assert wire.speak("inside")["outside"].placement.effect == "none"


def test_a_feed_that_stops_silences_proximity_only_and_says_so():
    wire = line({"a": 0, "b": 5}, lobby="lobby")
    for player in "ab":
        wire.server.update(player, team="red")
    wire.wait(14.5, 0.5)
    wire.server.update("a", position=(0, 0))
    assert wire.hearers("a") == {"b"}
    wire.server.events()
    wire.wait(0.5, 0.5)
    assert [(e.kind, e.player) for e in wire.server.events()] == [("position_lost", "b")]
    assert not wire["b"].session.standing.located
    assert not wire.hearers("a")
    assert wire.hearers("a", TEAM) == {"b"}


def test_the_games_rule_is_asked_afresh_for_each_packet():
    jailed = set()
    wire = line({"a": 0, "b": 5, "c": 6}, rule=lambda speaker, listener, path: listener.player not in jailed)
    assert wire.hearers("a") == {"b", "c"}
    jailed.add("b")
    assert wire.hearers("a") == {"c"}
    jailed.clear()
    assert wire.hearers("a") == {"b", "c"}


def test_a_rule_that_raises_silences_that_pair_and_is_logged_once(caplog):
    wire = line({"a": 0, "b": 5, "c": 6}, rule=lambda speaker, listener, path: listener.data["ok"])
    wire.server.update("c", data={"ok": True})
    with caplog.at_level(logging.ERROR):
        assert [wire.hearers("a") for _ in range(3)] == [{"c"}] * 3
    assert len(caplog.records) == 1


def test_a_rule_that_puts_its_answer_off_lets_nobody_hear():
    async def later(speaker, listener, path):
        return False

    with pytest.raises(InputError, match="cannot be async"):
        Wire(rule=later)
    for rule in (lambda *pair: later(*pair), lambda *pair: (False for _ in pair)):
        assert not line({"a": 0, "b": 5}, rule=rule).hearers("a")


def test_the_cap_keeps_the_nearest_and_yields_to_a_direct_whisper():
    wire = line({"ear": 0, **{n: n for n in range(1, 21)}}, allow=EVERYTHING)
    heard = lambda: {n for n in range(1, 20) if "ear" in wire.speak(n)}  # noqa: E731
    heard()
    assert heard() == set(range(1, 17))
    assert "already hears 16 voices" in wire.server.explain(19, "ear")
    assert "already hears 16 voices" in wire.server.explain(20, "ear")
    assert wire.hearers(20, Target.direct("ear")) == {"ear"}
    assert heard() == set(range(1, 16))
    wire.speak(20, Target.direct("ear"), last=True)
    assert heard() == set(range(1, 17))


def test_the_cap_does_not_flap_but_lets_a_much_nearer_voice_in():
    wire = line({"ear": 0, "a": 10, "b": -10}, max_voices=1)
    for step in range(20):
        wire.server.move(["a", "b"], [(10 + (-1) ** step, 0), (-10 + (-1) ** step, 0)])
        assert [p for p in "ab" if "ear" in wire.speak(p)] == ["a"]
    wire.server.update("b", position=(-2, 0))
    assert [p for p in "ab" if "ear" in wire.speak(p)] == ["b"]


def test_a_voice_that_is_denied_or_has_faded_takes_no_place_under_the_cap():
    wire = line({"ear": 0, "a": 1, "b": 9, "c": 20}, max_voices=1, rule=lambda s, listener, path: s.player != "a")
    assert [p for p in "abc" if "ear" in wire.speak(p)] == ["b"]
    wire.wait(1)
    assert "ear" in wire.speak("c")


@pytest.mark.parametrize("seed", range(3))
def test_each_listener_gets_as_many_voices_as_the_cap_allows_and_no_more(seed):
    rng = np.random.default_rng(seed)
    capped, free = Router(RoutingSettings(max_voices=4)), Router(RoutingSettings(max_voices=0))
    points = rng.uniform(0, 120, (120, 2))
    for step in range(15):
        points += rng.normal(0, 3, points.shape)
        loads = []
        for router in (capped, free):
            for player in range(0 if step else 120):
                router.add(player, 0.0)
            router.move(range(120), points, 0.0)
            for _ in range(2):
                routes = [router.route(router.members[p], SPATIAL, Range.NORMAL, 0.0) for p in range(40)]
            loads.append(np.bincount(np.concatenate([route.listeners for route in routes]), minlength=120))
        assert loads[1].max() > 4
        assert loads[0].tolist() == np.minimum(loads[1], 4).tolist()


def test_a_route_is_kept_until_something_that_matters_changes():
    router = Router()
    a, _ = (router.add(player, 0.0, position=(0, 0), team=1) for player in "ab")
    router.add("elsewhere", 0.0, room="another match", position=(0, 0))
    route = router.route(a, SPATIAL, Range.NORMAL, 0.0)
    router.update("b", 0.1, position=(0, 0), team=1)
    router.update("elsewhere", 0.1, alive=False, position=None)
    assert router.route(a, SPATIAL, Range.NORMAL, 0.1) is route
    route = router.route(a, TEAM, Range.NORMAL, 0.1)
    router.move(["a", "b"], [(1, 1), (900, 0)], 0.2)
    assert router.route(a, TEAM, Range.NORMAL, 0.2) is route


def test_moves_that_trickle_in_between_packets_do_not_make_every_packet_find_a_route():
    router = Router()
    router.gather_moves_s = 0.05
    talkers = [router.add(player, 0.0, position=(30 * player, 0)) for player in range(100)]
    routes = []
    for now in (0.0, 0.02, 0.06):
        routes.append([])
        for talker in talkers:
            router.update(0, now, position=(now, talker.slot / 100))
            routes[-1].append(router.route(talker, SPATIAL, Range.NORMAL, now))
    assert all(first is second is not third for first, second, third in zip(*routes, strict=True))


def test_groups_go_by_id_so_their_names_may_repeat():
    router, groups = Router(), (Group("same"), Group("same"))
    for player in range(4):
        router.add(player, 0.0)
        router.add_group(groups[player % 2])
        router.join(player, groups[player % 2])
    assert router.route(router.members[0], SPATIAL, Range.NORMAL, 0.0).listeners.tolist() == [2]
    assert [router.join(0, None), router.join(2, None)] == [None, groups[0]]
    assert list(router.groups) == [groups[1].id]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda s: s.update("a", position=(math.nan, 0)), "finite"),
        (lambda s: s.update("a", team="red", position=(0, math.inf, 0)), "finite"),
        (lambda s: s.update("a", position="12"), "two or three numbers"),
        (lambda s: s.update("a", position=(900, 0), yaw=math.nan), "yaw"),
        (lambda s: s.update("a", room="x", postion=(0, 0)), "no 'postion'"),
        (lambda s: s.update("a", room="x", silenced=False), "no 'silenced'"),
        (lambda s: s.update("a", room="x", name="a\nb"), "control character"),
        (lambda s: s.update("a", room=7), "must be text"),
        (lambda s: s.update("a", alive="no"), "true or false"),
        (lambda s: s.update("a", allow=["fly"]), "no permission 'fly'"),
        (lambda s: s.update("a", channels=map(str, range(17))), "at most 16"),
        (lambda s: s.move(["a", "b"], [(900, 0), (math.nan, 0)]), "finite"),
        (lambda s: s.move(["a", "b"], [(900, 0)]), "2 players but 1 positions"),
        (lambda s: s.move(["a", "b"], ["12", "34"]), "two or three numbers"),
        (lambda s: s.move(["a", "nobody"], [(900, 0), (0, 0)]), "no player with the id 'nobody'"),
        (lambda s: s.move(iter("ab"), [(900, 0), (0, 0)]), "list of ids"),
        (lambda s: s.receive("a", "text"), "is bytes"),
        (lambda s: s.find(0), "must be text"),
        (lambda s: s.add("a"), "already a player"),
        (lambda s: s.add("c", number=0), "has the number 0"),
        (lambda s: s.add("c", name="x" * 65), "at most 64"),
        (lambda s: s.add("c", position=(math.nan, 0)), "finite"),
        (lambda s: s.add(1.5), "player id"),
        (lambda s: s.set_zone("z", (0, 0), (1, 1, 1)), "corners"),
        (lambda s: s.set_zone("z", (0, 0), (1, 1), effect="echo"), "effect"),
        (lambda s: s.remove_zone("z"), "no zone"),
        (lambda s: s.create_group("g", "secret"), "kind"),
        (lambda s: s.create_group(" "), "needs a name"),
        (lambda s: s.set_group("a", "g"), "no group"),
        (lambda s: s.mute("a", math.nan), "seconds"),
        (lambda s: s.explain("a", "b", "everyone"), "no target"),
        (lambda s: s.configure(distance=1, allow="fly"), "no permission"),
        (lambda s: setattr(s, "rule", lambda speaker, listener: True), "speaker, listener, path"),
    ],
)
def test_the_games_mistake_names_its_cause_and_changes_nothing(call, words):
    wire = line({"a": 0, "b": 5})
    before = wire.server.describe("a"), dict(wire.server.players)
    with pytest.raises(InputError, match=words):
        call(wire.server)
    assert (wire.server.describe("a"), wire.server.players) == before
    assert wire.hearers("a") == {"b"}


@pytest.mark.parametrize("method", ["remove", "update", "mute", "unmute", "describe", "set_group"])
def test_an_unknown_player_is_an_error(method):
    with pytest.raises(UnknownPlayerError, match="'ghost'"):
        getattr(Wire().server, method)("ghost")


def test_zones_and_groups_are_refused_past_their_limits():
    server = Wire().server
    for number in range(MAX_ZONES):
        server.set_zone(str(number), (0, 0), (1, 1))
    for number in range(MAX_GROUPS):
        server.create_group(str(number))
    server.set_zone("0", (0, 0), (2, 2))
    with pytest.raises(InputError, match="at most 1024 zones"):
        server.set_zone("more", (0, 0), (1, 1))
    with pytest.raises(InputError, match="at most 128 groups"):
        server.create_group("more")
