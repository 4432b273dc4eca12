"""Who gets into a relay, as whom, and who gets back in."""

import base64
import hashlib
import hmac
import json

import pytest

from engine_voip import InputError, StorageError
from engine_voip.client.relay_link import Join, Joiner
from engine_voip.net import Address, Identity
from engine_voip.net.password import GUESS_BURST
from engine_voip.protocol.ticket import Ticket
from engine_voip.relay import grants
from engine_voip.relay.admission import LINK_CODE_S
from engine_voip.testing.network import Conditions
from tests.support.relay import RELAY, SimulatedRelay

SECRET = "a secret of at least thirty-two bytes"


def foreign_ticket(relay, secret=SECRET, algorithm="HS256", **claims):
    """As docs/protocol.md tells another language to make one."""

    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    key = relay.server.key.public_key.hex()
    claims = {"sub": "ann", "aud": key, "exp": int(relay.clock()) + 60, **claims}
    parts = {"alg": algorithm}, {name: value for name, value in claims.items() if value is not None}
    body = ".".join(encode(json.dumps(part).encode()) for part in parts)
    digest = {"HS256": hashlib.sha256, "HS512": hashlib.sha512}.get(algorithm)
    return (
        f"voip://{RELAY}/{key}/{body}.{encode(hmac.digest(secret.encode(), body.encode(), digest)) if digest else ''}"
    )


def test_ids_come_back_as_given_and_the_feed_decides_who_hears():
    relay = SimulatedRelay()
    number, text, far = relay.player(7), relay.player("7"), relay.player("é" * 128, position=(99, 0))
    assert [caller.player for caller in (number, text, far)] == [7, "7", "é" * 128]
    assert relay.hearers(number) == {text}
    far.report((0, 0, 0))
    assert relay.hearers(number) == {text} and relay.server.dropped["overruled_position"] == 1
    relay.run(15)
    assert relay.hearers(number) == set()


def test_any_language_can_mint_a_ticket():
    relay = SimulatedRelay(ticket_secret=SECRET)
    assert relay.join(foreign_ticket(relay, name="Ann")).player == "ann"
    assert relay.join(foreign_ticket(relay, sub="12", int=True)).player == 12
    assert relay.server.players["ann"].name == "Ann"


@pytest.mark.parametrize(
    "fault",
    [
        {"secret": SECRET + "!"},
        {"algorithm": "none"},
        {"algorithm": "HS512"},
        {"aud": "another relay"},
        {"aud": None},
        {"sub": None},
        {"sub": ""},
        {"sub": "x", "int": True},
        {"exp": None},
        {"exp": "soon"},
        {"exp": 1.8e12},
        {"exp": float("nan")},
        {"nbf": 1.9e9},
        {"name": "a\nb"},
    ],
    ids=str,
)
def test_a_faulty_ticket_is_refused(fault):
    relay = SimulatedRelay(ticket_secret=SECRET)
    assert relay.join(foreign_ticket(relay, **fault)).fate == "bad_ticket"
    assert not relay.server.players


def test_a_ticket_expires_and_belongs_to_the_first_identity_that_uses_it():
    relay = SimulatedRelay(ticket_s=5)
    ticket = relay.server.ticket("ann")
    first = relay.join(ticket)
    assert (relay.join(ticket).fate, first.fate) == ("bad_ticket", "connected")
    assert (relay.join(ticket, identity=first.identity).fate, first.fate) == ("connected", "replaced")
    relay.run(5)
    assert relay.join(ticket, identity=first.identity).fate == "expired_ticket"


def test_a_new_ticket_takes_the_player_over_for_good_even_on_a_full_relay():
    relay = SimulatedRelay(max_players=1)
    old = relay.player("ann")
    assert relay.player("bob").fate == "full"
    relay.network.link_to(old.address).conditions = Conditions(loss=1)
    new = relay.player("ann")
    relay.network.change()
    relay.run(6)
    assert (old.fate, new.fate) == ("replaced", "connected")


def test_under_a_feed_only_a_link_code_makes_a_password_client_a_player():
    relay = SimulatedRelay(password="pw", lobby="lobby")
    ann = relay.player("ann")
    relay.server.update("bob", name="bob", position=(1, 0))
    guest, other = relay.join(password="pw", name="bob"), relay.join(password="pw")
    assert (relay.hearers(ann), relay.hearers(guest)) == (set(), {other})
    code = relay.server.link_code("bob")
    guest.joiner.link(f" {code.lower().replace('-', ' ')}")
    relay.run(0.4)
    other.joiner.link(code)
    relay.run(0.4)
    assert (guest.player, relay.hearers(ann)) == ("bob", {guest})
    assert [[notice.code for notice in c.joiner.events] for c in (guest, other)] == [["linked"], ["link_refused"]]
    assert set(relay.server.players) == {"ann", "bob", other.identity.fingerprint}


def test_link_codes_expire_and_cannot_be_guessed_at_speed():
    relay = SimulatedRelay(password="pw")
    stale = relay.server.link_code("ann")
    relay.clock.advance(LINK_CODE_S)
    guest = relay.join(password="pw")
    for code in (stale, *["AAAA-AAAA"] * (GUESS_BURST - 1), relay.server.link_code("bob")):
        guest.joiner.link(code)
    relay.run(0.2)
    assert ["too many" in notice.message for notice in guest.joiner.events] == [False] * GUESS_BURST + [True]
    assert guest.player == guest.identity.fingerprint


def test_clients_place_themselves_until_a_feed_begins():
    relay = SimulatedRelay(password="pw", client_positions=True)
    ann, bob = relay.join(password="pw"), relay.join(password="pw")
    for caller in (ann, bob):
        caller.report((0, 0, 0))
    relay.run(0.2)
    assert relay.hearers(ann) == {bob}
    relay.server.update("npc", position=(0, 0))
    assert relay.hearers(ann) == set() and relay.server.describe(ann.player).guest


def test_a_relay_without_a_password_takes_none():
    relay = SimulatedRelay()
    assert [relay.join(password=word).fate for word in ("", "x")] == ["wrong_password"] * 2


@pytest.mark.parametrize("trouble", ["restart", "outage", "new address"])
def test_clients_are_back_within_ten_seconds_long_after_their_tickets(trouble, tmp_path):
    relay = SimulatedRelay(state_dir=tmp_path, password="pw", ticket_s=1)
    ann, bob = relay.player(1), relay.join(password="pw")
    bob.joiner.link(relay.server.link_code("bob", name="Bob"))
    relay.run(3)
    if trouble == "restart":
        relay.server.admission.grants.save(wait=True)
        relay.start()
    elif trouble == "outage":
        relay.network.change(loss=1)
        relay.run(40)
        assert ann.joiner.state.connection == "reconnecting"
        relay.network.change()
    else:
        ann.address, bob.address = Address("203.0.113.1", 1), Address("2001:db8::1", 2)
    relay.run(1.8 if trouble == "new address" else 6)
    relay.server.move([1, "bob"], [(0, 0), (1, 0)])
    assert (relay.hearers(ann), relay.hearers(bob)) == ({bob}, {ann})
    assert [player.name for player in map(relay.server.players.get, (1, "bob"))] == ["1", "Bob"]


@pytest.mark.parametrize(("action", "fate"), [("remove", "left"), ("kick", "kicked"), ("ban", "banned")])
@pytest.mark.parametrize("told", [True, False])
def test_leave_kick_and_ban_revoke_every_way_back(action, fate, told, tmp_path):
    relay = SimulatedRelay(state_dir=tmp_path)
    used, spare = relay.server.ticket("ann"), relay.server.ticket("ann")
    ann = relay.join(used)
    relay.network.change(loss=0 if told else 1)
    getattr(relay.server, action)("ann")
    relay.run(0.1)
    relay.server.admission.grants.save(wait=True)
    relay.start()
    relay.network.change()
    relay.run(6)
    assert (ann.fate, ann.joiner.state.connection) == (fate, "failed")
    refusal = "banned" if action == "ban" else "bad_ticket"
    assert [relay.join(used, identity=ann.identity).fate, relay.join(spare).fate] == [refusal] * 2
    assert relay.player("ann").fate == ("banned" if action == "ban" else "connected")


def test_resumption_is_for_one_identity_and_ends_after_an_hour_away():
    relay = SimulatedRelay(ticket_s=1)
    ann = relay.player("ann")
    relay.run(2)
    thief = relay.call(host="203.0.113.5")
    thief.joiner = Joiner(ann.joiner.join, Identity(), lambda key: None)
    relay.run(0.4)
    assert thief.fate == "expired_ticket"
    relay.network.change(loss=1)
    relay.run(16)
    relay.clock.advance(grants.RESUMPTION_S)
    relay.run(0.1)
    relay.network.change()
    relay.run(1)
    assert ann.fate == "expired_ticket"


def test_bans_by_identity_and_address_and_their_reversal():
    relay = SimulatedRelay(password="pw")
    ann = relay.join(password="pw", name="Ann")
    near, other = (relay.join(password="pw", host=f"2001:db8:{n}::1") for n in (1, 2))
    relay.server.ban(relay.server.find("ann"), "spam")
    relay.server.ban_address("2001:db8:1::ffff")
    relay.run(0.1)
    assert [caller.fate for caller in (ann, near, other)] == ["banned", "banned", "connected"]
    assert ann.joiner.state.reason == "banned from this relay: spam"

    def fates():
        return [
            relay.join(password="pw", identity=ann.identity).fate,
            relay.join(password="pw", host="2001:db8:1::7").fate,
        ]

    assert fates() == ["banned"] * 2
    relay.server.unban("ANN")
    relay.server.unban("2001:db8:1::1")
    assert fates() == ["connected"] * 2
    relay.server.ban_identity(other.identity.fingerprint.upper())
    relay.run(0.1)
    assert other.fate == "banned"
    with pytest.raises(InputError, match="no ban"):
        relay.server.unban("nobody")


def test_a_damaged_ban_list_stops_the_start_and_is_kept(tmp_path):
    (tmp_path / "bans.json").write_text('{"format": 1, "bans": [{"address": "nowhere"}]}')
    with pytest.raises(StorageError, match=r"bans\.json.*nowhere"):
        SimulatedRelay(state_dir=tmp_path)


def test_a_flood_garbage_and_a_crowd_of_joiners_cost_others_no_frame():
    relay = SimulatedRelay(password="pw")
    ann, bob = relay.player("ann"), relay.player("bob")
    pest = relay.player("pest", position=(500, 0))
    crowd = [relay.call(password="pw") for _ in range(100)]
    for step in range(50):
        ann.speak()
        for count in range(100):
            pest.speak()
            relay.network.send(bytes([step, count]) * count, Address("203.0.113.1", count), RELAY)
        relay.run(0.02)
    relay.run(0.1)
    assert len(bob.heard) == 50 and {caller.fate for caller in crowd} == {"connected"}
    assert relay.server.counters()["packets_received"] < 600


def test_tickets_name_the_public_address():
    relay = SimulatedRelay(public_address="voice.example.org,[2001:db8::1]:5")
    assert Ticket.parse(relay.server.ticket(1)).addresses == (
        Address("voice.example.org", 27970),
        Address("2001:db8::1", 5),
    )


@pytest.mark.parametrize(
    ("given", "password", "cause"),
    [
        (f"voip://a:1/{'0' * 64}/a.b.{'c' * 897}", None, "900"),
        ("a,b,c,d,e", None, "4 addresses"),
        ("voip://a:1/abc", None, "whole ticket"),
        ("a:0", None, "port"),
        (b"a", None, "text"),
        ("a", "x" * 129, "128"),
    ],
)
def test_a_bad_ticket_or_address_raises_at_once(given, password, cause):
    with pytest.raises(InputError, match=cause):
        Join.make(given, password=password, name="", state_dir=None)


def test_past_the_limit_the_oldest_absent_clients_are_forgotten():
    book = grants.Grants(None, 0.0)
    tokens = []
    for number in range(grants.MAX_GRANTS + 1):
        grant = grants.Grant(number, "", bound=True)
        tokens.append(book.issue(str(number), grant))
        if number:
            book.lose(str(number), grant, 1.0, left=False)
    book.forget_old(2.0)
    assert [bool(book.resume(str(number), tokens[number])) for number in range(3)] == [True, False, True]


def test_a_stream_of_refusals_is_counted_but_does_not_fill_the_log(caplog):
    relay = SimulatedRelay()
    for _ in range(70):
        relay.call(password="x")
    relay.run(0.6)
    assert relay.server.refused == {"wrong_password": 70} and 50 <= len(caplog.records) <= 53
