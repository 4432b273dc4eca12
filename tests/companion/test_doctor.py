import itertools
import socket

import numpy as np
import pytest
import soundfile

from engine_voip import Relay
from engine_voip.cli.main import main
from engine_voip.companion import checks
from engine_voip.net.browser import Browser
from engine_voip.net.keys import KnownServers
from tests.support.process import Program
from tests.support.pulse import Pulse
from tests.support.speech import clip


@pytest.fixture
def doctor(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(checks, "_PROBE_GAP_S", 0.02)

    def run(*arguments):
        status = main(["doctor", "--state-dir", str(tmp_path), "--no-devices", *map(str, arguments)])
        return status, capsys.readouterr().out.splitlines()[-1]

    return run


def test_a_relay_its_key_and_its_version(doctor, tmp_path, monkeypatch):
    with Relay(0, host="127.0.0.1") as relay:
        assert doctor(relay.address) == doctor(relay.ticket(1)) == (0, "Everything checked works.")
        KnownServers(tmp_path / "known_servers").trust(str(relay.address))(bytes(32))
        monkeypatch.setattr(checks, "GAME", "relay/0")
        assert doctor(relay.address) == (1, "Put right: version, key.")


def test_loss(doctor, monkeypatch):
    ask, turns = Browser.ask, itertools.cycle((True, False))
    monkeypatch.setattr(Browser, "ask", lambda *arguments: next(turns) and ask(*arguments))
    with Relay(0, host="127.0.0.1") as relay:
        assert doctor(relay.address) == (1, "Put right: loss.")


def test_no_reply_and_corrupt_settings(doctor, tmp_path):
    (tmp_path / "companion.json").write_text("[")
    with socket.socket(type=socket.SOCK_DGRAM) as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert doctor(f"127.0.0.1:{deaf.getsockname()[1]}") == (1, "Put right: settings, UDP.")


@pytest.mark.parametrize(
    ("amplitude", "verdict", "advice"),
    [(0, "FAILED", "only silence"), (0.002, "warning", "quiet"), (0.2, "ok", "-17 dB"), (3, "warning", "distorts")],
)
def test_microphone_levels(tmp_path, monkeypatch, amplitude, verdict, advice):
    monkeypatch.setattr(checks, "LISTEN_S", 0.1)
    soundfile.write(tmp_path / "in.wav", (amplitude * np.sin(np.arange(48000) / 5)).clip(-1, 1), 48000)
    finding = checks.check_microphone("default", str(tmp_path / "in.wav"), lambda: None)
    assert finding.verdict == verdict
    assert advice in finding.text


@pytest.mark.system
@pytest.mark.realtime
def test_real_devices():
    with Pulse() as pulse:
        pulse.play(np.tile(clip("novel", 48000), 10))
        with Program.module("engine_voip", "doctor", env=pulse.env) as doctor:
            assert doctor.wait() == 0, doctor.output
    assert "Monitor of mic, level" in doctor.output
