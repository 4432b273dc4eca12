"""docs/limits.md against the code, and the short form of `python -m benchmarks.limits`."""

import importlib
import os
import re
import signal
import socket
import sys

import numpy as np
import pytest

from benchmarks.limits import TRIALS
from benchmarks.limits.trial import value_of
from engine_voip import Connection, Voice
from engine_voip.client import process
from tests.support.process import wait_until
from tests.support.system import ROOT

LINK = re.compile(r"\[`(\w+)`\]\(\.\./([\w/]+?)(?:/__init__)?\.py\)")
NUMBER = re.compile(r"(\d[\d,]*(?:\.\d+)?)(?: ([KM]B))?")
UNITS = {"": 1, "KB": 1 << 10, "MB": 1 << 20}

TRIED_BY = {
    "client.mirror.MAX_OUTGOING_AGE_S": "test_a_stalled_game_stops_sending_and_its_old_speech_is_dropped",
    "client.process.MAX_BACKLOG_BYTES": "test_a_hung_audio_process_is_replaced_before_its_backlog_fills_the_memory",
    "audio.files.MIN_RATE": "test_a_bad_wav_is_named_with_its_cause",
    "audio.playout.MAX_BACKLOG_MS": "test_after_a_long_stall_stale_speech_is_dropped",
    "audio.jitter.MAX_MARGIN_MS": "test_the_margin_has_a_limit",
    "audio.repair.MAX_WAIT_MS": "test_repair_follows_the_reports_within_its_budget",
    "audio.transmitter.MAX_OPUS_FRAME_BYTES": "test_the_hardest_sound_fits_a_message",
    "server.requests.GUESS_COST": "test_guessing_a_groups_password_is_slow",
    "server.seat.BURST_S": "test_a_flood_is_cut_to_the_limit_and_costs_others_nothing",
    "net.password.GUESS_INTERVAL_S": "test_guessing_is_slowed_for_the_guessers_site_only",
    "relay.server.LOGGED_REFUSALS_PER_S": "test_a_stream_of_refusals_is_counted_but_does_not_fill_the_log",
    "compat.simple_voice_chat.seat.VOICE_BURST": "test_voice_rate_and_size",
    "compat.simple_voice_chat.seat.CHANGE_BURST": "test_changes_past_the_rate_are_delayed_and_not_dropped",
    "compat.simple_voice_chat.post.MESSAGES_PER_TICK": "test_128_groups_reach_a_newcomer_at_24_messages_a_tick",
    "compat.ioquake3.speaking.MAX_BURST_BLOCKS": "test_a_clip_waits_out_a_map_change_and_a_microphone_does_not",
    "compat.ioquake3.recorder.MAX_LEAD_MS": "test_a_flood_of_voice_cannot_stretch_the_files",
    "compat.ioquake3.recorder.MAX_LAG_MS": "test_a_sender_who_pauses_or_starts_again_in_one_generation",
    "compat.ioquake3.extraction.MAX_PAUSE_MS": "test_a_leap_of_the_servers_clock",
    "adapters.pygame_hud.MAX_ROWS": "test_the_hud_shows_talkers_by_path_and_stays_in_its_box",
    "demo_game.server.match.MOVE_CREDIT_S": "test_a_client_that_sends_moves_too_fast_gains_nothing",
}
"""Limits with no trial in the benchmark."""

NOT_LIMITS = {
    # The ranges of values.
    *("audio.files.MAX_AMPLITUDE", "audio.mixer.MAX_GAIN", "client.preferences.MAX_VOLUME", "net.channel.MAX_KIND"),
    # Parts of wire formats, which nothing can pass.
    *("net.channel.MAX_WHOLE_PAYLOAD", "net.reliable.MAX_PIECE", "net.seal.MAX_PLAINTEXT"),
    "protocol.signals.MAX_SEGMENT",
    *("compat.ioquake3.messages.MAX_CONFIGSTRINGS", "compat.ioquake3.snapshots.MAX_CLIENTS"),
    # Tuning, and the demo's manners.
    *("audio.pacing.MAX_PERIOD_MS", "relay.pacer.MAX_READS", "demo_game.server.bots.MAX_REPEAT_S"),
    *("companion.checks.MAX_LOSS", "demo_game.ui.dropdown.MAX_HISTORY", "demo_game.ui.dropdown.MAX_TYPED"),
}


def short(module, name):
    return f"{module.removeprefix('engine_voip.')}.{name}"


def documented():
    """Each constant in the table, as module, name and the value that is shown for it."""
    rows = [line.split(" | ") for line in (ROOT / "docs/limits.md").read_text("utf-8").splitlines()]
    for _, limit, value, _ in (row for row in rows if len(row) > 1):
        numbers = [float(digits.replace(",", "")) * UNITS[unit] for digits, unit in NUMBER.findall(value)]
        for (name, path), number in zip(LINK.findall(limit), numbers, strict=True):
            yield path.replace("/", "."), name, number


def test_the_table_shows_the_values_in_the_code():
    shown = {short(module, name): number for module, name, number in documented()}
    real = {short(module, name): value_of(importlib.import_module(module), name) for module, name, _ in documented()}
    assert shown == real


def test_the_table_has_every_limit_in_the_code():
    in_code = {
        short(".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"), name)
        for package in ("engine_voip", "cvars", "demo_game")
        for path in (ROOT / package).rglob("*.py")
        for name in re.findall(r"^(MAX_\w+|[A-Z]\w+_PER_S) = ", path.read_text("utf-8"), re.MULTILINE)
    }
    assert in_code - {short(module, name) for module, name, _ in documented()} == NOT_LIMITS


def test_every_limit_in_the_table_is_tried():
    assert {short(module, name) for module, name, _ in documented()} == {*map(str, TRIALS), *TRIED_BY}
    tests = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    assert [test for test in TRIED_BY.values() if f"def {test}" not in tests] == []


@pytest.mark.parametrize("trial", TRIALS, ids=str)
def test_a_load_is_carried_up_to_the_limit_and_no_further(trial):
    if trial.name == "MAX_REQUEST_BYTES" and not hasattr(socket, "AF_UNIX"):
        pytest.skip("needs Unix sockets")
    loads = [trial.usual] if trial.heavy else trial.loads  # Their parts' own tests pass these at a smaller size.
    assert [trial.carries(load) for load in loads] == [load <= trial.limit for load in loads]


@pytest.mark.realtime
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGSTOP")
def test_a_hung_audio_process_is_replaced_before_its_backlog_fills_the_memory(monkeypatch):
    monkeypatch.setattr(process, "MAX_BACKLOG_BYTES", 4 << 20)
    with Voice(use_devices=False) as voice:
        hung = voice._mirror.engine.pid
        os.kill(hung, signal.SIGSTOP)
        for _ in range(6):
            voice.play(np.zeros(1 << 18, np.float32))
        wait_until(lambda: voice.update() or voice._mirror.engine.pid != hung)
        assert Connection.RECONNECTING in [getattr(event, "connection", None) for event in voice.events()]
