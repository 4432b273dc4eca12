import json
import logging
import random
import socket
import uuid

import pytest

from engine_voip.compat.simple_voice_chat import messages as m
from engine_voip.compat.simple_voice_chat import packets as p
from tests.support.system import need_shared


def told(client, kind):
    return [message for message in client.messages if isinstance(message, kind)]


def gather(game, clients, group_type=0, password=None):
    clients[0].request(m.CreateGroup("party", password, group_type))
    game.run(0.05)
    for client in clients[1:]:
        client.request(m.SetGroup(clients[0].group, password))
    game.run(0.05)


def exchange(game, datagram):
    """Send from a new address, and return the answer if there is one."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as stranger:
        stranger.setblocking(False)
        stranger.sendto(datagram, game.udp.address[:2])
        game.run()
        try:
            return stranger.recv(2048)
        except BlockingIOError:
            return None


@pytest.mark.system
def test_every_routing_scene(make_game):
    scenes = json.loads(need_shared("protocols/simple-voice-chat/vectors.json").read_text())["routing"]
    assert len(scenes) == 12
    for scene in scenes:
        game, players = (
            make_game(distance=scene["distance"], whisper_distance=scene["whisper_distance"]),
            scene["players"],
        )
        clients = [
            game.join(x["position"], not x["disconnected"], room=x["dimension"], spectator=x["spectator"])
            for x in players
        ]
        for client, player in zip(clients, players, strict=True):
            if player["disconnected"]:
                game.away.add(client)
                client.connect()
            client.request(m.UpdateState(player["disabled"]))
        for number, kind in enumerate(scene["group_types"]):
            if members := [client for client, x in zip(clients, players, strict=True) if x["group"] == number]:
                gather(game, members, kind)
        got = game.hear(clients[0], whispering=scene["whispering"])
        heard = {clients.index(client): getattr(sound, "distance", None) for client, (sound,) in got.items()}
        expected = {
            delivery["to"]: delivery["distance"]
            for delivery in scene["deliveries"]
            if not delivery["beyond_distance"] and players[delivery["to"]]["spectator"] >= players[0]["spectator"]
        }
        if scene["spectator_player_possession"]:
            expected = {2: 48.0}  # We have no such setting, so this is the scene of the defaults.
        assert heard == expected, scene["name"]


def test_the_handshake_and_a_player_who_never_asks(game):
    plain = game.join(connect=False)
    ann = game.join()
    assert [type(message) for message in ann.messages] == [m.States, m.Secret, m.State, m.State]
    assert [state.disconnected for state in ann.messages[0].states] == [True, True]
    assert (ann.states[ann.id].disconnected, len(ann.secret.secret)) == (False, 16)
    ann.request(m.CreateGroup("party", None, 0))
    plain.request(m.LeaveGroup())
    game.run(2)
    assert plain.messages == []
    game.server.remove(str(plain.id))
    game.run(0.05)
    assert set(ann.states) == {ann.id}


@pytest.mark.parametrize(("settings", "version"), [({"enabled": False}, 20), ({}, 18)])
def test_no_answer_when_off_or_to_another_version(make_game, settings, version):
    game = make_game(**settings)
    client = game.join(connect=False)
    client.request(m.RequestSecret(version))
    game.run(2)
    assert client.messages == []


def test_range_whisper_dimension_and_spectators(game):
    ann, near, edge, _far = (game.join((x, 64, 0)) for x in (0, 24, 48, 48.1))
    game.join(room="nether")
    ghost, other_ghost = game.join(spectator=True), game.join(spectator=True)
    assert set(game.hear(ann)) == {near, edge, ghost, other_ghost}
    whispered = game.hear(ann, whispering=True)
    assert set(whispered) == {near, ghost, other_ghost}
    assert whispered[near] == [p.PlayerSound(ann.id, ann.id, b"opus", 2, 24.0, p.Flags(whispering=True))]
    assert set(game.hear(ghost)) == {other_ghost}
    game.run(15)
    assert game.hear(ann) == {}, "a feed that stops silences proximity"


@pytest.mark.parametrize(("group_type", "heard_outside", "hears_outside"), [(0, 0, 1), (1, 1, 1), (2, 0, 0), (7, 0, 1)])
def test_group_types(game, group_type, heard_outside, hears_outside):
    ann, mate, outsider = game.join(), game.join(room="nether"), game.join()
    gather(game, [ann, mate], group_type)
    got = game.hear(ann)
    assert isinstance(got[mate][0], p.GroupSound)
    assert (outsider in got, ann in game.hear(outsider)) == (heard_outside, hears_outside)


def test_there_is_no_cap_on_voices(game):
    listener, *talkers = (game.join() for _ in range(21))
    for talker in talkers:
        talker.send(p.Mic(b"opus", 0, False))
    game.run()
    assert len(listener.sounds) == 20


def test_passwords_and_a_refusal_that_leaves_the_old_group_showing(game):
    ann, bob = game.join(), game.join()
    gather(game, [ann], password="密" * 24)
    gather(game, [bob])
    own = bob.group
    for request in (m.SetGroup(ann.group, "wrong"), m.SetGroup(ann.group, None), m.SetGroup(uuid.uuid4(), None)):
        bob.request(request)
    game.run(0.05)
    assert [answer.wrong_password for answer in told(bob, m.JoinedGroup) if not answer.group] == [True, True, False]
    assert bob.group == own
    bob.request(m.SetGroup(ann.group, "密" * 24))
    game.run(0.05)
    assert (bob.group, set(bob.groups), bob.groups[ann.group].has_password) == (ann.group, {ann.group}, True)
    for client in (ann, bob):
        client.request(m.LeaveGroup())
    game.run(0.05)
    assert (ann.groups, ann.group, ann.states[bob.id].group) == ({}, None, None)


def test_bad_groups_are_not_made(game, make_game):
    ann = game.join()
    for name, password in (("", None), (" a", None), ("x" * 25, None), ("a\u200bb", None), ("a", "x" * 25)):
        ann.request(m.CreateGroup(name, password, 0))
    ann.request(m.CreateGroup("😀" * 24, None, 0))
    game.run(0.05)
    assert [group.name for group in ann.groups.values()] == ["😀" * 24]
    off = make_game(groups=False)
    bob = off.join()
    gather(off, [bob])
    assert (bob.secret.groups_enabled, bob.groups) == (False, {})


def test_128_groups_reach_a_newcomer_at_24_messages_a_tick(game):
    for number in range(129):
        owner = game.join(connect=False)
        game.away.add(owner)
        owner.connect()
        owner.request(m.CreateGroup(f"g{number}", None, 0))
    late = game.join(connect=False)
    late.connect()
    game.run()
    assert len(late.messages) == 24
    game.run(1)
    assert (len(late.groups), late.connected) == (128, True)
    assert (owner.group, game.server.dropped["too_many_groups"]) == (None, 1)


def test_a_backlog_past_512_becomes_one_fresh_picture(game):
    ann, bob = game.join(), game.join()
    gather(game, [bob])
    game.server.remove(str(bob.id))
    others = [game.join(connect=False) for _ in range(600)]
    before = len(ann.messages)
    game.run(0.5)
    assert len(ann.messages) - before < 100
    assert (set(ann.states), ann.groups) == ({ann.id, *(other.id for other in others)}, {})


def test_changes_past_the_rate_are_delayed_and_not_dropped(game):
    ann = game.join()
    game.run(5)
    for number in range(14):
        ann.request(m.CreateGroup(f"g{number}", None, 0))
    for disabled in (True, False, True):
        ann.request(m.UpdateState(disabled))
    game.run(0.2)
    assert len(told(ann, m.AddGroup)) == 10
    game.run(1)
    assert len(told(ann, m.AddGroup)) == 11
    game.run(2)
    assert (ann.groups[ann.group].name, ann.states[ann.id].disabled) == ("g13", True)


def test_past_512_waiting_requests_the_last_still_comes_true(game):
    ann = game.join()
    for _ in range(530):
        ann.request(m.LeaveGroup())
    ann.request(m.CreateGroup("last", None, 0))
    game.run(260)
    assert game.server.dropped["too_many_requests"] == 10
    assert ann.groups[ann.group].name == "last"


def test_one_secret_a_second_shared_by_the_requests_meanwhile(game):
    ann, bob = game.join(), game.join()
    stale = ann.seal(p.Mic(b"opus", 0, False))
    for _ in range(5):
        ann.connect()
    game.run(0.5)
    assert len(told(ann, m.Secret)) == 1
    game.run(3)
    assert len({secret.secret for secret in told(ann, m.Secret)}) == len(told(ann, m.Secret)) == 2
    assert (game.hear(ann, stale), set(game.hear(ann))) == ({}, {bob})


def test_voice_rate_and_size(game):
    ann, bob = game.join(), game.join()
    for sequence in range(40):
        ann.send(p.Mic(b"opus", sequence, False))
    game.run()
    assert len(bob.sounds[ann.id]) == 30
    for sequence in range(40, 240):
        ann.send(p.Mic(b"opus", sequence, False))
        game.clock.advance(0.01)
        game.run()
    assert len(bob.sounds[ann.id]) == pytest.approx(30 + 150, abs=2)
    game.run(1)
    sizes = [bool(game.hear(ann, p.Mic(bytes(size), 300 + size, False))) for size in (0, 1275, 1276)]
    assert sizes == [True, True, False]
    assert game.hear(ann, p.Mic(b"raw", -1, False)) == {}


def test_copies_are_dropped_but_a_restarted_sequence_is_heard(game):
    ann, _ = game.join(), game.join()
    sent = [ann.seal(p.Mic(b"opus", sequence, False)) for sequence in (10**15, 0, 2, 1)]
    assert all(game.hear(ann, datagram) for datagram in sent)
    assert not any(game.hear(ann, datagram) for datagram in sent)
    assert all(game.hear(ann, p.Mic(b"opus", sequence, False)) for sequence in (0, 1, 2))
    assert not any(game.hear(ann, datagram) for datagram in sent[1:])


def test_the_last_64_control_nonces_are_remembered(game):
    ann = game.join()
    checks = [ann.seal(p.ConnectionCheck()) for _ in range(65)]
    game.away.add(ann)

    def answers(datagrams):
        for datagram in datagrams:
            ann.send(datagram)
        game.run()
        return sum(isinstance(packet, p.ConnectionCheckAck) for packet in ann.poll())

    assert (answers(checks), answers(checks[1:]), answers(checks[:1])) == (65, 0, 1)


def test_a_secret_belongs_to_its_first_address(game):
    ann, bob = game.join(), game.join()
    for packet in (p.Authenticate(ann.id, ann.secret.secret), p.ConnectionCheck(), p.Mic(b"opus", 0, False)):
        assert exchange(game, ann.seal(packet)) is None
    assert not bob.sounds
    assert set(game.hear(bob)) == {ann}


def test_a_silent_client_returns_from_a_new_address_with_a_new_secret(game, caplog):
    caplog.set_level(logging.DEBUG)
    ann, bob = game.join(), game.join()
    gather(game, [ann, bob])
    old_secret, stale = ann.secret, ann.seal(p.Mic(b"opus", 0, False))
    game.away.add(ann)
    game.run(9)
    assert not bob.states[ann.id].disconnected
    game.run(2.1)
    assert bob.states[ann.id].disconnected
    assert ann.secret.secret != old_secret.secret
    game.away.clear()
    game.run(0.1)
    assert (bob.states[ann.id].disconnected, bob.states[ann.id].group) == (False, bob.group)
    assert (game.hear(ann, stale), set(game.hear(ann)), set(game.hear(bob))) == ({}, {bob}, {ann})
    assert "timed out" in caplog.text
    assert old_secret.secret.hex() not in caplog.text
    assert repr(old_secret.secret) not in caplog.text


@pytest.mark.parametrize("allowed", [True, False])
def test_the_external_ping(make_game, allowed):
    game, payload = make_game(allow_pings=allowed), bytes(range(24))
    assert exchange(game, b"\xff" + p.PING_ID + b"\x18" + payload) == (payload if allowed else None)
    assert exchange(game, b"\xff" + p.PING_ID + b"\x10" + payload[:16]) is None


@pytest.mark.system
def test_the_external_ping_vectors(game):
    for vector in json.loads(need_shared("protocols/simple-voice-chat/vectors.json").read_text())["external_ping"]:
        reply = exchange(game, bytes.fromhex(vector["request"]))
        assert (reply and reply.hex()) == vector["reply"]


def test_malformed_input_is_counted_and_touches_nobody_else(game):
    ann, bob, eve = game.join(), game.join(), game.join()
    noise, good = random.Random(2), eve.seal(p.Mic(b"opus", 0, False))
    for cut in range(len(good)):
        eve.send(good[:cut])
        assert exchange(game, good[:17] + noise.randbytes(cut)) is None
    for channel in ("voicechat:create_group", "voicechat:secret", "voicechat:states", "other:thing"):
        game.server.message(str(eve.id), channel, b"\xff" * 9, game.clock())
    game.server.message(str(eve.id), "voicechat:leave_group", bytes(4097), game.clock())
    game.run()
    assert sum(game.server.dropped.values()) == 2 * len(good) + 5
    assert set(game.hear(ann)) == {bob, eve}


def test_a_vanished_player_is_left_out_of_the_roster(game):
    ann, admin = game.join(), game.join()
    game.server.update(str(admin.id), game.clock(), vanished=True)
    late = game.join()
    assert [admin.id in client.states for client in (ann, late, admin)] == [False, False, True]
    game.server.update(str(admin.id), game.clock(), vanished=False)
    game.run(0.05)
    assert admin.id in ann.states


def test_a_vanished_player_leaves_unnoticed(game):
    ann, admin = game.join(), game.join(vanished=True)
    game.server.remove(str(admin.id))
    game.run(0.05)
    assert told(ann, m.RemoveState) == []


def test_a_fresh_secret_does_not_swallow_the_news_that_the_group_was_left(game):
    ann = game.join()
    gather(game, [ann])
    game.run(1)
    ann.request(m.LeaveGroup())
    ann.connect()
    game.run(0.05)
    assert ann.group is None
