"""Movement, tagging and prediction, with no sockets."""

import itertools
import math

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from demo_game import messages
from demo_game.client.world import World
from demo_game.maps import ARENA, BODY_RADIUS_M, OPEN, SPEED_M_S, Team
from demo_game.messages import FULL_HEALTH, MAX_MOVE_MS, MAX_MOVES, MAX_NAME, Move, Snapshot
from demo_game.server import cast
from demo_game.server.bots import MAX_BOTS
from demo_game.server.match import MOVE_CREDIT_S, OUT_S, RELOAD_S, Match
from engine_voip.testing.network import Clock, Link

FRAME_S = 1 / 60
pushes = st.sampled_from([-1, -0.3, 0, 1])


def duel(level=OPEN, ann_at=(0, 0), bob_at=(10, 0)):
    match = Match(level)
    ann, bob = match.join("a", "ann"), match.join("b", "bob")
    ann.position, bob.position = ann_at, bob_at
    return match, ann, bob


@given(st.sampled_from([(5, 0), (-30, -1), (24, -8), (33, 10)]), st.lists(st.tuples(pushes, pushes), max_size=8))
def test_nobody_walks_into_a_wall_or_off_the_map(position, legs):
    for east, north in legs:
        for _ in range(25):
            position = ARENA.walk(position, east, north, MAX_MOVE_MS / 1000, solid=True)
            assert ARENA.bounds.holds(position)
            assert all(math.dist(position, wall.box.nearest(position)) > BODY_RADIUS_M / 2 for wall in ARENA.walls)


def test_bots_routes_cross_no_wall():
    for role in map(cast.role, range(MAX_BOTS)):
        for start, end in itertools.pairwise((*role.route, role.route[0])):
            assert role.team is Team.SPECTATOR or ARENA.muffle(start, end) == 0, role.name


def test_each_wall_in_between_muffles_more():
    clear, one, two = (ARENA.muffle((0, 0), mouth) for mouth in ((5, 0), (12, 0), (40, -14)))
    assert 0 == clear < one < two < 1


def test_three_hits_put_a_player_out_until_they_come_back():
    match, ann, bob = duel()
    for shot in range(FULL_HEALTH):
        assert bob.alive
        match.fire(ann, shot)
        match.fire(ann, shot + RELOAD_S / 2)
    assert (bob.alive, bob.attacker, ann.score, len(match.shots)) == (False, ann, 1, FULL_HEALTH)
    match.tick(shot + OUT_S - 0.1)
    assert not bob.alive
    match.tick(shot + OUT_S)
    assert bob.health == FULL_HEALTH


@pytest.mark.parametrize("why", ["wall", "teammate", "behind", "spectator"])
def test_a_shot_that_must_not_hit(why):
    match, ann, bob = duel(ARENA if why == "wall" else OPEN, bob_at=(-10, 0) if why == "behind" else (10, 0))
    bob.team = {"teammate": ann.team, "spectator": Team.SPECTATOR}.get(why, bob.team)
    match.fire(ann, 0)
    assert (bob.health, [shot.hit for shot in match.shots]) == (FULL_HEALTH, [False])


def test_an_attacker_who_leaves_does_not_pass_to_the_numbers_next_holder():
    match, ann, bob = duel()
    match.fire(ann, 0)
    match.leave("a")
    assert match.join("c", "cat").number == ann.number
    assert bob.attacker is None


def test_a_client_that_sends_moves_too_fast_gains_nothing():
    match, ann, _ = duel()
    for sequence in range(1, 1001):
        match.apply(ann, Move(sequence, MAX_MOVE_MS, 1, 0, 0, False), sequence / 1000)
    assert SPEED_M_S < ann.position[0] <= SPEED_M_S * (1 + MOVE_CREDIT_S)


def test_on_a_bad_link_own_motion_is_instant_and_others_motion_is_smooth():
    clock = Clock()
    up, down = (Link(clock, seed=seed, loss=0.05, delay_ms=60, jitter_ms=15) for seed in (1, 2))
    match, ann, bob = duel()
    world = World()
    world.number, world.entries = ann.number, {f.number: f.entry() for f in (ann, bob)}
    seen = []
    for frame in range(300):
        clock.advance(FRAME_S)
        for snapshot in down.receive():
            world.receive(snapshot, clock.now)
        up.send(world.move(FRAME_S, 0, 1 if 60 <= frame < 240 else 0, 0, False))
        world.advance(clock.now)
        for moves in up.receive():
            for move in moves.moves:
                match.apply(ann, move, clock.now)
        bob.position = bob.position[0] + 0.1, 0
        if frame % 3 == 0:
            down.send(Snapshot(round(clock.now * 1000), ann.last_move, None, [ann.body(), bob.body()], []))
        if 59 <= frame < 240:
            seen.append((world.me.position[1], world.figures["b"].position[0]))
    own, other = ([b - a for a, b in itertools.pairwise(track)] for track in zip(*seen, strict=True))
    assert own == pytest.approx([SPEED_M_S * FRAME_S] * len(own), rel=0.05)
    assert sum(abs(step - 0.1) < 0.03 for step in other) > 0.95 * len(other)
    assert world.me.position == ann.position


def test_the_crosshair_picks_whoever_is_aimed_at_in_plain_sight():
    match, ann, bob = duel(ARENA, bob_at=(12, 0))
    cat = match.join("c", "cat")
    cat.position = (0.5, 6)
    world = World()
    world.map, world.number, world.entries = ARENA, ann.number, {f.number: f.entry() for f in (ann, bob, cat)}
    world.receive(Snapshot(0, 0, bob.number, [f.body() for f in (ann, bob, cat)], []), 0)
    picked = []
    for yaw in (0, 90, 180):
        world.move(0, 0, 0, yaw, False)
        world.advance(0)
        picked.append(world.in_crosshair())
    assert (picked, world.attacker) == ([None, "c", None], "b")


@pytest.mark.parametrize(
    "message",
    [
        ["Teleport", [math.nan, 0]],
        ["Moves", [[1, MAX_MOVE_MS + 1, 0, 0, 0, False]]],
        ["Moves", [[1, 16, 2.0, 0, 0, False]]],
        ["Moves", [[1, 16, 0, 0, math.inf, False]]],
        ["Moves", [[1, 16, 0, 0, 0, False]] * (MAX_MOVES + 1)],
        ["ChooseTeam", "green"],
        ["Print", "only servers say this"],
    ],
)
def test_a_message_past_its_bounds_is_refused(message):
    assert messages.decode(messages.TO_SERVER, msgspec.msgpack.encode(message)) is None


@given(st.text(max_size=2 * MAX_NAME))
def test_whatever_name_a_peer_sends_becomes_a_valid_one(name):
    cleaned = messages.clean_name(name)
    assert cleaned.strip() and cleaned.isprintable() and len(cleaned) <= MAX_NAME
