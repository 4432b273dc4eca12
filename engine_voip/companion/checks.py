"""What `engine-voip doctor` looks at."""

import importlib
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engine_voip.audio import BLOCK
from engine_voip.audio.devices import Speakers
from engine_voip.base.errors import VoipError
from engine_voip.companion.sample import Sample
from engine_voip.net.address import Address
from engine_voip.net.browser import Browser, ServerInfo
from engine_voip.net.keys import KnownServers, fingerprint
from engine_voip.protocol.ticket import GAME

LISTEN_S = 2.0
PROBES = 20
SLOW_MS = 200
MAX_LOSS = 0.2

_PROBE_GAP_S = 0.1
_LAST_WAIT_S = 1.5


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "FAILED"


class Finding(NamedTuple):
    verdict: Verdict
    subject: str
    text: str


def check_libraries() -> Iterator[Finding]:
    """Each is loaded and used, since some load only then."""
    module = importlib.import_module
    uses: dict[str, Callable[[], object]] = {
        "Opus": lambda: module("engine_voip.codec.opus").OpusDecoder(),
        "Speex": lambda: module("engine_voip.codec.speex").SpeexDecoder(),
        "OpenAL": lambda: module("engine_voip.audio.mixer").Mixer().close(),
        "WebRTC": lambda: module("engine_voip.audio.cleanup").Cleanup(),
    }
    for name, use in uses.items():
        try:
            use()
        except VoipError as error:
            yield Finding(Verdict.FAILED, name, str(error))
        except (ImportError, OSError) as error:
            yield Finding(Verdict.FAILED, name, f"{error}. Reinstall engine_voip with pip")
        else:
            yield Finding(Verdict.OK, name, "loaded")


def check_speakers(device: str) -> Finding:
    try:
        with closing(Speakers(device, lambda: np.zeros((BLOCK, 2), np.float32))) as speakers:
            return Finding(Verdict.OK, "speakers", speakers.name)
    except VoipError as error:
        return Finding(Verdict.FAILED, "speakers", str(error))


def check_microphone(device: str, file: str, prompt: Callable[[], object]) -> Finding:
    """`prompt` is called when it is time to speak."""
    try:
        with closing(Sample(device, file, time.monotonic())) as sample:
            prompt()
            end = time.monotonic() + LISTEN_S
            while time.monotonic() < end:
                time.sleep(0.05)
                sample.record(time.monotonic())
    except VoipError as error:
        return Finding(Verdict.FAILED, "microphone", str(error))
    verdict = Verdict.FAILED if sample.dead else Verdict.WARNING if sample.advice else Verdict.OK
    return Finding(verdict, "microphone", f"{sample.name}, level {sample.peak_db:.0f} dB. {sample.advice}".strip())


def check_relay(address: Address, folder: Path, ticket_key: bytes = b"") -> Iterator[Finding]:
    """Ask without joining, so no password is needed and nothing is pinned."""
    try:
        answers = _probe(address)
    except (VoipError, OSError) as error:
        yield Finding(Verdict.FAILED, "UDP", f"{error}. Check the address and your network")
        return
    if not answers:
        advice = (
            f"Check the address, that the relay runs, and that its firewall and router pass UDP port {address.port}"
        )
        yield Finding(Verdict.FAILED, "UDP", f"no reply from {address}. {advice}")
        return
    yield Finding(Verdict.OK, "UDP", f"{address} gets our datagrams, and we get its answers")
    info = answers[0].info
    if (game := info.get("game", "something else")) == GAME:
        yield Finding(Verdict.OK, "version", f"{GAME} at both ends")
    else:
        advice = "Update the older one" if game.startswith("relay/") else "That is no relay: check the port"
        yield Finding(Verdict.FAILED, "version", f"it runs {game}, and this is {GAME}. {advice}")
    yield _check_key(info.get("key", "missing"), address, folder, ticket_key)
    round_trip_ms = 1000 * statistics.median(answer.round_trip_s for answer in answers)
    if round_trip_ms > SLOW_MS:
        yield Finding(Verdict.WARNING, "round trip", f"{round_trip_ms:.0f} ms. Pause downloads, or use a nearer relay")
    else:
        yield Finding(Verdict.OK, "round trip", f"{round_trip_ms:.1f} ms")
    lost = PROBES - len(answers)
    verdict = Verdict.FAILED if lost > MAX_LOSS * PROBES else Verdict.WARNING if lost else Verdict.OK
    yield Finding(verdict, "loss", f"{lost} of {PROBES}" + (". Pause downloads, or use a cable" if lost else ""))


def _probe(address: Address) -> list[ServerInfo]:
    answers: list[ServerInfo] = []
    with closing(Browser()) as browser:
        for number in range(1, PROBES + 1):
            browser.ask(address)
            end = time.monotonic() + (_PROBE_GAP_S if number < PROBES else _LAST_WAIT_S)
            while len(answers) < PROBES and (left_s := end - time.monotonic()) > 0:
                answers += browser.poll(left_s)
    return answers


def _check_key(shown: str, address: Address, folder: Path, ticket_key: bytes) -> Finding:
    try:
        known = ticket_key or KnownServers(folder / "known_servers").pinned(str(address))
    except VoipError as error:
        return Finding(Verdict.FAILED, "key", str(error))
    if not known:
        return Finding(Verdict.OK, "key", f"{shown}, new to you. The relay prints its own when it starts")
    if fingerprint(known) == shown:
        return Finding(Verdict.OK, "key", f"{shown}, as expected")
    remedy = "ask for a new ticket" if ticket_key else "connect with --accept-new-key"
    danger = f"Someone may be posing as the relay. If its admin confirms the new key, {remedy}"
    return Finding(Verdict.FAILED, "key", f"{shown}, where {fingerprint(known)} was expected. {danger}")
