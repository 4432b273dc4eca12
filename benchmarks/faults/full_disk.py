"""Each trial fills a real disk under a real program, and then makes room again."""

import contextlib
import json
import re

from benchmarks.faults.rig import (
    NO_SPACE,
    await_relay,
    contents,
    eventually,
    frames_in,
    join,
    player_of,
    settle,
    start_game,
    start_relay,
)
from engine_voip import VoipError
from engine_voip.relay.admin import ask
from tests.support.process import wait_until

DISK_KB = 16 << 10


@contextlib.contextmanager
def _filled(disk):
    filler = disk / ".filler"
    with filler.open("wb", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            file.write(bytes(1 << 16))
    yield
    filler.unlink()


def _refusal(folder, *words):
    try:
        return f"it answered {ask(folder, list(words))!r}"
    except VoipError as error:
        return str(error)


def relay(found, disk, stage):
    """A first start, a ban, a mute, a new password, a join and a restart."""
    state = disk / "relay"
    with _filled(disk), start_relay(state) as first:
        found.check(first.wait() == 1, "it started with nowhere to keep its key")
        found.check_said(first.output, "password")
        found.check(not contents(state), "it left an empty file")
    with start_relay(state) as second:
        address, key, password = await_relay(second)
        with join(address, password, stage.folder / "early", in_process=True) as voice:
            ask(state, ["mute", player_of(voice)])
        ask(state, ["ban", "203.0.113.1"])
    before = contents(state)
    with contextlib.ExitStack() as stack:
        with _filled(disk):
            third = stack.enter_context(start_relay(state))
            address, same_key, _ = await_relay(third)
            found.check(same_key == key, "the key changed")
            found.check_said(_refusal(state, "ban", "203.0.113.2"), "bans.json")
            found.check_said(_refusal(state, "password", "other"), "password")
            voice = stack.enter_context(join(address, password, stage.folder / "late", in_process=True))
            found.check(settle(voice), f"the old password lets nobody in: {voice.status.reason}")
            found.check_said(_refusal(state, "mute", player_of(voice)), "mutes.json")
            found.check_said(third.expect("grants.json").string, "grants.json")
            found.check_kept(before, state)
        found.check(third.stop() == 0, f"it did not stop cleanly: {third.output}")
    with start_relay(state) as fourth:
        await_relay(fourth)
        found.check(len(ask(state, ["bans"])) == 2, "the ban was not stored once there was room")
        found.check(len(ask(state, ["mutes"])) == 2, "the mute was not stored once there was room")


def game(found, disk, stage):
    """A first join, and then settings, volumes and a recording."""
    home, wav = disk / "home", disk / "heard.wav"
    with _filled(disk), start_game(home, stage.server, stage.pulse) as first:
        found.check(first.wait() == 1, "it joined with nowhere to keep its identity")
        found.check_said(first.output, "identity.json")
        found.check(not contents(home), "it left an empty file")
    with start_game(home, stage.server, stage.pulse, "+set s_recordFile", wav) as second:
        second.expect("connected to")
        second.ask("seta com_maxfps 100; writeconfig; voip gain Polly 0.25")
        wait_until(lambda: (home / "voice" / "voice.json").exists() and wav.stat().st_size > 10_000)
        before, frames = contents(home), frames_in(wav)
        with _filled(disk):
            second.ask("seta com_maxfps 120; writeconfig; voip gain Polly 0.5")
            eventually(lambda: second.output.count(NO_SPACE) >= 3)
            for file in ("config.cfg", "voice.json", wav.name):
                found.check_said(second.output, file)
            found.check_kept(before, home)
            found.check(frames_in(wav) >= frames, "the recording lost sound")
            found.check(re.search(r"\bconnected", second.ask("voip status")), "voice stopped")
        found.check(second.stop() == 0, f"it did not stop cleanly: {second.output}")
    found.check("120" in (home / "config.cfg").read_text(), "the setting was not stored once there was room")
    ((_, volume),) = json.loads((home / "voice" / "voice.json").read_bytes())["volumes"]
    found.check(volume == 0.5, "the volume was not stored once there was room")
    found.check(eventually(lambda: not stage.players_processes()), "an audio process outlived its game")
    found.check(eventually(lambda: not stage.pulse.capturing()), "the microphone stayed open")


def audio(found, disk, stage):
    """A join to a relay whose key cannot be pinned, and to one whose key is."""
    with _filled(disk), join(stage.relay_address, stage.password, disk) as voice:
        found.check(not settle(voice), "the password went to a key that could not be pinned")
        found.check_said(voice.status.reason, "known_servers")
        found.check_said(str(voice.events()), "identity.json")
    with join(stage.relay_address, stage.password, disk) as voice:
        found.check(settle(voice), f"it cannot join once there is room: {voice.status.reason}")
    before = contents(disk)
    with _filled(disk), join(stage.relay_address, stage.password, disk) as voice:
        found.check(settle(voice), f"it cannot join a relay that it knows: {voice.status.reason}")
    found.check_kept(before, disk)
