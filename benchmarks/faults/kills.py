"""Each trial kills a real process once, starts it again, and compares what it has with what it had confirmed."""

import contextlib
import itertools
import json
import re
import time

import psutil

from benchmarks.faults.rig import (
    Sniper,
    await_relay,
    contents,
    eventually,
    frames_in,
    has_ended,
    join,
    player_of,
    settle,
    start_game,
    start_relay,
)
from engine_voip import Connection, VoipError
from engine_voip.client.relay_link import TIMEOUT_S
from engine_voip.relay.admin import ask
from engine_voip.testing import Clock
from tests.support.process import free_port, wait_until

_EVENTS_OF_A_WRITE = 2  # The file is made, and then filled.


def relay_starting(found, folder, random, stage):
    """The first start writes the password, relay.toml, the key and the ticket secret."""
    sniper = Sniper(random.randint(1, 4 * _EVENTS_OF_A_WRITE), folder)
    with start_relay(folder) as relay, sniper.aimed_at(relay.process.pid) as killed:
        wait_until(lambda: killed() or relay.lines)
    found.count_kill(folder)
    before = contents(folder)
    with start_relay(folder) as relay:
        address, _, password = await_relay(relay)
        with join(address, password, folder / "ann", in_process=True) as voice:
            found.check(settle(voice), f"nobody can join: {voice.status.reason}")
    found.check_kept(before, folder)


def relay_running(found, folder, random, stage):
    """An admin bans, mutes and changes the password without a pause, while players come and go."""
    state, port = folder / "relay", free_port()
    banned, muted = set(), set()
    with contextlib.ExitStack() as stack:
        relay = stack.enter_context(start_relay(state, port))
        address, key, password = await_relay(relay)
        skipped = Clock(0.0)
        voice = join(address, password, folder / "ann", in_process=True, clock=lambda: time.monotonic() + skipped())
        stack.enter_context(voice)
        found.check(settle(voice), f"nobody can join: {voice.status.reason}")
        wait_until((state / "grants.json").exists)
        player, passwords = player_of(voice), ["changed"]
        ask(state, ["password", "changed"])  # From here, only the resumption token lets the player back.
        before = contents(state, "password", "grants.json")
        with Sniper(random.randint(1, 20 * _EVENTS_OF_A_WRITE), state).aimed_at(relay.process.pid) as killed:
            try:
                for turn in range(250):
                    voice.update()
                    with join(address, passwords[0], folder / f"pest{turn}", in_process=True) as pest:
                        wait_until(lambda: pest.update() or pest.standing.player or killed(), step=0.002)
                        ask(state, ["mute", str(pest.standing.player)])
                        muted.add(pest.standing.player)
                    ask(state, ["ban", f"203.0.113.{turn}"])
                    banned.add(f"203.0.113.{turn}/32")
                    passwords.append(f"word{turn}")
                    ask(state, ["password", passwords[-1]])
                    del passwords[0]
            except VoipError as error:
                found.check(re.match("cannot reach|no relay is running", str(error)), f"the admin was told: {error}")
        found.check(relay.wait() == -9, f"the relay ended by itself: {relay.output}")
        found.count_kill(state)
        _, new_key, password = await_relay(stack.enter_context(start_relay(state, port)))
        found.check(new_key == key, "the key changed")
        found.check(password in passwords, f"the password is {password!r}, not one of {passwords}")
        found.check(banned <= {ban["address"] for ban in ask(state, ["bans"])}, "a confirmed ban was lost")
        found.check(muted <= {mute["player"] for mute in ask(state, ["mutes"])}, "a confirmed mute was lost")
        found.check_kept(before, state)
        skipped.advance(TIMEOUT_S)  # The silence after which the client rejoins.
        wait_until(lambda: voice.update() or voice.status.connection is Connection.FAILED or ask(state, ["clients"]))
        found.check([client["player"] for client in ask(state, ["clients"])] == [player], "the token was lost")


def game_starting(found, folder, random, stage):
    """The first join writes the identity and pins the server's key."""
    sniper = Sniper(random.randint(1, 2 * _EVENTS_OF_A_WRITE), folder, folder / "servers")
    with start_game(folder, stage.server, stage.pulse) as game, sniper.aimed_at(game.process.pid) as killed:
        wait_until(lambda: killed() or "connected to" in game.output)
    found.count_kill(folder)
    _check_nothing_is_left(found, stage)
    before = contents(folder)
    with start_game(folder, stage.server, stage.pulse) as game:
        outcome = game.expect("connected to|cannot|temporary")
        found.check(outcome[0] == "connected to", outcome.string)
    found.check_kept(before, folder)


def game_running(found, folder, random, stage):
    """The player saves settings and volumes without a pause, while talking and recording."""
    home, wav = folder / "home", folder / "heard.wav"
    with start_game(home, stage.server, stage.pulse, "+set name ann +voiprecord +set s_recordFile", wav) as game:
        game.expect("connected to")
        wait_until(lambda: stage.pulse.capturing() and wav.exists() and wav.stat().st_size > 10_000)
        game.ask("seta com_maxfps 100; writeconfig; voip gain Polly 0.01")
        wait_until((home / "voice" / "voice.json").exists)
        before, frames = contents(home, "config.cfg", "voice.json"), frames_in(wav)
        found.check(len(stage.players_processes()) == 2, "the search for orphans misses a game or its audio process")
        saved = stored = 0
        sniper = Sniper(random.randint(1, 30 * _EVENTS_OF_A_WRITE), home, home / "voice")
        with sniper.aimed_at(game.process.pid) as killed, contextlib.suppress(AssertionError, BrokenPipeError):
            for turn in itertools.takewhile(lambda _: not killed(), range(1, 90)):
                game.ask(f"seta com_maxfps {100 + turn}; writeconfig; voip gain Polly {(turn + 1) / 100}")
                saved, stored = turn, _volume(home)
        found.check(game.wait() == -9, f"the game ended by itself: {game.output}")
    found.count_kill(home)
    _check_nothing_is_left(found, stage)
    found.check(frames_in(wav) >= frames, "the recording lost sound")
    with start_game(home, stage.server, stage.pulse) as game:
        game.expect("connected to")
        game.send("com_maxfps; voip gain Polly")
        found.check(int(game.expect(r"com_maxfps\D+(\d+)")[1]) >= 100 + saved, "a saved setting was lost")
        found.check(max(stored, 0.01) <= float(game.expect(r"gain of .* is (\S+)")[1]) < 1, "a volume was lost")
    found.check_kept(before, home)


def audio_starting(found, folder, random, stage):
    """On a first join to a relay, it is the audio process that writes the identity and pins the key."""
    sniper = Sniper(random.randint(1, 2 * _EVENTS_OF_A_WRITE), folder, folder / "known_servers")
    others = psutil.Process().children()
    with join(stage.relay_address, stage.password, folder) as voice:
        (audio,) = (child for child in psutil.Process().children() if child not in others)
        with sniper.aimed_at(audio.pid) as killed:
            wait_until(lambda: killed() or voice.update() or voice.status.connection is Connection.CONNECTED)
        wait_until(lambda: has_ended(audio))
        found.count_kill(folder)
        before = contents(folder)
        said = eventually(lambda: voice.update() or "the audio process stopped" in str(voice.events()))
        found.check(said, "the game was not told")
        found.check(settle(voice), f"it did not come back: {voice.status.reason}")
        player = player_of(voice)
    with join(stage.relay_address, stage.password, folder, in_process=True) as voice:
        found.check(settle(voice), f"it cannot join again: {voice.status.reason}")
        found.check(player_of(voice) == player, "the identity changed")
    found.check_kept(before, folder)
    found.check(psutil.Process().children() == others, "a process was left behind")


def audio_running(found, folder, random, stage):
    """It writes the recording a hundred times a second, with the microphone open."""
    wav = folder / "sound" / "heard.wav"
    wav.parent.mkdir()
    with start_game(folder / "home", stage.server, stage.pulse, "+voiprecord +set s_recordFile", wav) as game:
        game.expect("connected to")
        wait_until(lambda: stage.pulse.capturing() and wav.exists() and wav.stat().st_size > 10_000)
        (audio,), frames = psutil.Process(game.process.pid).children(), frames_in(wav)
        time.sleep(random.random() / 10)
        with Sniper(random.randint(1, 20), wav.parent).aimed_at(audio.pid) as killed:
            wait_until(killed)
        found.count_kill(folder)
        rest = folder / game.expect(r"The recording goes on in (.*)\.$")[1]
        found.check(frames_in(wav) >= frames, "the recording lost sound")
        found.check(eventually(lambda: rest.exists() and rest.stat().st_size > 10_000), "the recording stopped")
        found.check(eventually(lambda: stage.pulse.capturing() == 1), "there is not just one microphone open")
    _check_nothing_is_left(found, stage)


def _volume(home):
    ((_, volume),) = json.loads((home / "voice" / "voice.json").read_bytes())["volumes"]
    return volume


def _check_nothing_is_left(found, stage):
    found.check(eventually(lambda: not stage.players_processes()), "an audio process outlived its game")
    found.check(eventually(lambda: not stage.pulse.capturing()), "the microphone stayed open")
