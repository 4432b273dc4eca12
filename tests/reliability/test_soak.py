"""The soak's short forms, and proof that each of its checks can fail."""

import pytest

from benchmarks.soak.carriers import Loopback, Simulated
from benchmarks.soak.match import Match, Plan
from engine_voip.client.session import Session
from engine_voip.protocol import control
from engine_voip.server import speech

SHORT = Plan(players=30, seconds=100, frames_per_packet=4, talkers=4, event_interval_s=2, restarts=2)


def play(folder, plan=SHORT, carrier=Simulated, **settings):
    match = Match(plan, carrier, folder, **settings)
    match.run()
    return match


def test_everyone_hears_what_the_rules_say_through_every_kind_of_event(tmp_path):
    match = play(tmp_path, SHORT._replace(seconds=250))
    assert not match.judge.examples
    assert match.counts["owed"] > 500 and match.counts["restarts"] == 2
    assert all(match.counts[name] > 50 for name in match.event_names)


@pytest.mark.realtime
def test_on_real_sockets(tmp_path, caplog):
    plan = Plan(players=30, seconds=19, frames_per_packet=1, talkers=10, event_interval_s=8, restarts=1)
    match = play(tmp_path, plan, Loopback)
    assert not match.judge.examples
    assert not [record for record in caplog.records if record.exc_info]
    assert match.counts["owed"] or match.counts["stalls"]


@pytest.mark.parametrize(
    ("broken", "fault"),
    [({"distance": 26}, "forbidden"), ({"hear_the_dead": True}, "forbidden"), ({"distance": 24}, "missing")],
)
def test_a_relay_with_another_rule_is_caught(tmp_path, broken, fault):
    assert play(tmp_path, **broken).counts[fault]


def test_a_client_that_forgets_its_ignores_at_a_restart_is_caught(tmp_path, monkeypatch):
    restart = Session.restart

    def forgetful(session):
        restart(session)
        session._wishes = control.Wishes()

    monkeypatch.setattr(Session, "restart", forgetful)
    assert play(tmp_path).counts["forbidden"]


def test_repeated_frames_that_reach_a_newcomer_are_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(speech, "_cut", lambda packet, first, repair: packet)
    assert "an earlier frame" in play(tmp_path).judge.examples[0]
