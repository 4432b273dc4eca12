"""What a connection counts for: before the game knows its player, after it ends, and when an admin names it."""

import pytest

from engine_voip import InputError, UnknownPlayerError
from engine_voip.net import Identity
from engine_voip.relay.grants import Grant
from engine_voip.testing.network import Conditions
from tests.support.relay import SimulatedRelay


def test_after_a_restart_nobody_is_heard_or_hears_until_the_game_names_them(tmp_path):
    relay = SimulatedRelay(state_dir=tmp_path)
    ann, bob, rival = (relay.player(name, room=room) for name, room in (("ann", ""), ("bob", ""), ("rival", "away")))
    relay.server.close()
    relay.start()
    relay.server.set_room("", flat=True)
    relay.run(6)
    assert {caller.fate for caller in relay.callers} == {"connected"}
    assert relay.hearers(ann) == set()
    relay.server.add("ann")
    relay.server.move(["bob"], [(0, 0)])
    assert (relay.hearers(ann), relay.hearers(rival)) == ({bob}, set())
    assert "game has not" in relay.server.explain("ann", "rival")


def test_without_a_game_behind_it_a_ticket_holder_waits_for_nobody(tmp_path):
    relay = SimulatedRelay(state_dir=tmp_path, client_positions=True)
    ann, bob = (relay.join(relay.server.ticket(name)) for name in ("ann", "bob"))
    relay.server.close()
    relay.start()
    relay.server.set_room("", flat=True)
    relay.run(6)
    assert relay.hearers(ann) == {bob}
    relay.server.update("ann", position=(0, 0))
    assert relay.hearers(ann) == set()


def test_a_game_that_uses_identities_as_ids_still_needs_a_ticket_or_a_code():
    relay, identity = SimulatedRelay(password="pw"), Identity()
    ann = relay.player("ann")
    relay.server.update(identity.fingerprint, position=(1, 0))
    bob = relay.join(password="pw", identity=identity)
    assert relay.hearers(ann) == set()
    bob.joiner.link(relay.server.link_code(identity.fingerprint))
    relay.run(0.4)
    assert relay.hearers(ann) == {bob}


def test_a_guest_whom_the_game_links_to_their_own_id_is_a_guest_no_more():
    relay = SimulatedRelay(password="pw")
    ann, bob = relay.player("ann"), relay.join(password="pw")
    relay.server.update(bob.player, position=(1, 0))
    bob.joiner.link(relay.server.link_code(bob.player))
    relay.run(0.4)
    assert relay.hearers(ann) == {bob}


def test_a_player_whom_the_game_made_a_guest_stays_one_through_a_rejoin():
    relay = SimulatedRelay()
    ann, _ = relay.player("ann"), relay.player("bob", guest=True)
    relay.player("bob")
    assert relay.hearers(ann) == set()


def test_a_token_that_was_replaced_in_the_same_turn_does_not_take_the_player_back():
    relay = SimulatedRelay()
    old = relay.player("ann")
    relay.network.link_to(old.address).conditions = Conditions(loss=1)
    relay.run(5)
    relay.network.change()
    old.joiner = type(old.joiner)(old.joiner.join, old.identity, lambda key: None)
    new = relay.call(relay.server.ticket("ann"))
    relay.callers.reverse()
    relay.run(0.6)
    assert (old.fate, new.fate) == ("replaced", "connected")


def test_the_game_learns_at_once_that_a_connection_has_ended_and_why():
    relay = SimulatedRelay()
    relay.player("ann")
    relay.server.events()
    relay.server.kick("ann")
    assert [(event.kind, event.detail) for event in relay.server.events()] == [("disconnected", "kicked")]


def test_a_new_password_shuts_out_those_who_are_away():
    relay = SimulatedRelay(password="old")
    here, away, player = relay.join(password="old"), relay.join(password="old"), relay.player("ann")
    relay.callers = [here]
    relay.run(16)
    relay.server.set_password("new")
    relay.callers += [away, player]
    relay.network.change(loss=1)
    relay.run(5)
    relay.network.change()
    relay.run(3)
    assert [caller.fate for caller in relay.callers] == ["connected", "wrong_password", "connected"]


@pytest.mark.parametrize(("at_restart", "fate"), [("second", "connected"), ("third", "wrong_password")])
def test_a_restart_with_another_password_asks_for_it(tmp_path, at_restart, fate):
    relay = SimulatedRelay(password="first", state_dir=tmp_path)
    guest = relay.join(password="first")
    relay.server.set_password("second")
    relay.start(password=at_restart)
    relay.run(12)
    assert guest.fate == fate


def test_a_typed_number_never_means_someone_other_than_the_player_with_that_id():
    relay = SimulatedRelay(password="pw")
    server, guest = relay.server, relay.join(password="pw", name="guest")
    for player in (2, "1", 3):
        server.add(player)
    assert [server.find(typed) for typed in "0123"] == [guest.player, "1", 2, 3]
    server.add(0, name="zero")
    with pytest.raises(UnknownPlayerError, match=r"guest.*zero"):
        server.find("0")


def test_one_who_has_just_left_can_be_banned_by_name():
    relay = SimulatedRelay(password="pw")
    troll = relay.join(password="pw", name="Troll")
    troll.joiner.link(relay.server.link_code("u7", name="Troll"))
    relay.run(0.4)
    relay.server.remove("u7")
    relay.server.ban(relay.server.find("troll"))
    assert relay.join(password="pw", identity=troll.identity).fate == "banned"
    assert [(ban.player, ban.name) for ban in relay.server.bans()] == [("u7", "Troll")]


def test_a_name_that_two_absent_players_had_bans_neither():
    server = SimulatedRelay().server
    for identity in "ab":
        server.admission.grants.issue(identity, Grant(identity, "Troll", bound=False))
    with pytest.raises(UnknownPlayerError, match=r"several.*'a'.*'b'"):
        server.find("troll")


def test_unban_lifts_only_the_bans_that_were_named():
    server = SimulatedRelay().server
    server.add("u1", name="None")
    for player in ("u1", 7, "7"):
        server.ban(player)
    server.ban_address("203.0.113.7:50123")
    server.ban_address("[::ffff:203.0.113.8]:1")
    server.ban_identity("a" * 32)
    assert [[ban.player for ban in server.unban(who)] for who in ("None", 7, "7")] == [["u1"], [7], ["7"]]
    assert [ban.address for ban in server.bans()] == ["203.0.113.7/32", "203.0.113.8/32", ""]
    server.unban("A" * 32)
    with pytest.raises(InputError, match="no ban"):
        server.unban("None")
