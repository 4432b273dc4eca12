"""Real speech in and recorded sound out, between separate processes over UDP. All tests share one match."""

import re
import time
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import signal

from demo_game.messages import GAME, GAME_BLOCK, VOICE_BLOCK
from engine_voip import net
from engine_voip.client.session import Session
from engine_voip.codec.packet import Codec
from tests.support.demo import Demo
from tests.support.process import wait_until
from tests.support.speech import clip, clip_path, intelligibility, rms

pytestmark = pytest.mark.realtime

RATE = 48000
EXTRA = "+set com_maxfps 20 +set cl_voipEchoCancel 0 +set cl_voipDenoise 0"
"""Those whose sound is not measured leave the processor to Ann and Bob, who keep every default."""


@pytest.fixture(scope="module")
def match(tmp_path_factory):
    """Ann talks from 5 m north of Bob, who faces east. Four others must not hear her, each for their own reason."""
    folder = tmp_path_factory.mktemp("match")
    with ExitStack() as stack:
        server = stack.enter_context(Demo.server(folder / "server"))
        options = {
            "ann": ("+set s_captureFile", clip_path("novel")),
            "bob": (),
            "far": (EXTRA, "+set s_captureFile", clip_path("cards")),
            "ignorer": (EXTRA, "+set s_captureFile", clip_path("numbers")),
            "muter": (EXTRA,),
            "voiceless": (EXTRA, "+set voip 0"),
        }
        players = {n: stack.enter_context(Demo.client(folder / n, server.address, *o)) for n, o in options.items()}
        for player, place in zip(players.values(), ("0 5", "0 0 0", "0 31", "1 0", "2 0", "3 0"), strict=True):
            player.expect("^connected to")
            player.go(place)
        match = SimpleNamespace(server=server, **players)
        wait_until(lambda: "ignoring ann" in match.ignorer.ask("voip ignore ann"))
        match.muter.send("voip muteall")
        wait_for_verdict(server, "ann ignorer", "ignorer ignores ann")
        wait_for_verdict(server, "ann muter", "hear nobody")
        match.ann.send("+voiprecord")
        yield match
        for player in players.values():
            player.process.terminate()  # All at once, which is quicker than in turn.


def wait_for_verdict(server, pair, words):
    wait_until(lambda: words in server.ask(f"sv_voip explain {pair}"), lambda: f"{words!r} in\n{server.output}")


def listen(player, seconds):
    """The next `seconds` of what a player hears."""
    start = len(player.recording())
    wait_until(lambda: len(player.recording()) >= start + seconds * RATE, step=0.1)
    return player.recording()[start:]


def wait_for_silence(player):
    wait_until(lambda: not player.hearing() and rms(listen(player, 0.3)) < 1e-4)


def test_a_near_listener_understands_the_speech_from_the_correct_side(match):
    speech = clip("novel")
    scores = []

    def understood():
        # The file loops, so any stretch of its length holds all of it: the end, and then the start.
        # If a busy machine spoils one stretch, another follows.
        stretch = match.bob.recording()[-len(speech) :]
        scores.append(intelligibility(speech, np.concatenate((stretch, stretch))))
        return scores[-1] >= 0.9

    wait_until(lambda: "ann" in match.bob.hearing())
    listen(match.bob, len(speech) / RATE)
    wait_until(understood, lambda: f"a STOI of 0.9, not {scores}", timeout=180, step=1)
    left, right = map(rms, match.bob.recording().T)
    assert left > 20 * right

    match.bob.go("0 0 180")
    listen(match.bob, 0.3)
    wait_until(lambda: (heard := listen(match.bob, 0.5)).any() and rms(heard[:, 1]) > 4 * rms(heard[:, 0]) + 0.01)


@pytest.mark.parametrize("name", ["far", "ignorer", "muter", "voiceless"])
def test_those_who_must_not_hear_get_no_voice_bytes(match, name):
    wait_until(lambda: match.bob.voice_bytes > 4000)
    player = getattr(match, name)
    assert player.voice_bytes == 0
    assert len(player.recording()) > RATE and rms(player.recording()) == 0


def test_a_voiceless_client_plays_and_is_sent_not_even_voice_control(match):
    match.voiceless.send("+forward")
    wait_until(lambda: re.search(r"voiceless .* at 3\.0 [1-9]", match.server.ask("status")))
    match.voiceless.send("-forward")
    assert re.search(r"voiceless .* voip 0, 0 voice bytes sent", match.server.ask("status"))
    assert re.search(r"round trip \d+ ms, dropped: ", match.voiceless.ask("netstat"))


def test_full_packets_hold_twelve_speex_frames_and_bad_blocks_are_counted(match):
    session, packets = Session(), []
    client = net.NetClient(net.Identity(), GAME, lambda key: None, info={"name": "spy", "voip": 1})
    udp = net.UdpClient(client, net.parse_address(match.server.address))

    def collect():
        for event in udp.poll():
            if isinstance(event, net.Payload) and event.kind == VOICE_BLOCK:
                packets.extend(delivery.packet for delivery in session.receive(event.data, time.monotonic()))
        for message in session.outgoing(time.monotonic()) if client.connected else ():
            client.send(VOICE_BLOCK, message)
        udp.flush()
        return sum(not packet.last for packet in packets) >= 4

    try:
        wait_until(collect)
        client.send(GAME_BLOCK, b"\xc1 not a message")
        udp.flush()
        wait_until(lambda: "bad_game_message 1" in match.server.ask("status"))
    finally:
        udp.close()
    assert {(p.codec, len(p.frames) - p.redundant) for p in packets if not p.last} == {(Codec.SPEEX, 12)}


def test_three_speakers_on_two_profiles_mix_without_clipping(match):
    match.far.go("0 -1")
    match.far.send("exec modern")
    for speaker in (match.far, match.ignorer):
        speaker.send("+voiprecord")
    match.bob.send("cl_voipVolume 4")
    wait_until(lambda: set(match.bob.hearing()) == {"ann", "far", "ignorer"})
    mix = listen(match.bob, 3)
    for speaker in (match.far, match.ignorer):
        speaker.send("-voiprecord")
    assert 0.7 < np.abs(mix).max() < 0.999


def test_sv_voip_0_silences_all_and_1_brings_them_back(match):
    wait_until(lambda: "ann" in match.bob.hearing())
    match.server.ask("sv_voip 0")
    wait_for_silence(match.bob)
    before = match.bob.voice_bytes
    assert rms(listen(match.bob, 1)) < 1e-4
    assert match.bob.voice_bytes == before
    match.server.send("sv_voip 1")
    wait_until(lambda: "ann" in match.bob.hearing())


def test_a_blacklisted_player_is_not_heard_but_still_plays(match):
    match.server.ask("sv_voip blacklist ann")
    wait_for_silence(match.bob)
    match.ann.go("0 4")
    match.server.ask("sv_voip unmute ann")
    wait_until(lambda: "ann" in match.bob.hearing())


def test_the_living_do_not_hear_a_spectator(match):
    match.ann.send("team spectator")
    wait_for_silence(match.bob)
    match.bob.send("team spectator")
    wait_until(lambda: "ann" in match.bob.hearing())
    for player in (match.ann, match.bob):
        player.send("team red")


def test_an_ignore_follows_the_player_through_a_rejoin_and_a_new_name(match):
    match.ann.send(f"disconnect; name anna; connect {match.server.address}")
    match.ann.expect("^connected to")
    wait_until(lambda: "anna" in match.bob.hearing())
    assert "ignorer ignores anna" in match.server.ask("sv_voip explain anna ignorer")
    match.ann.send("name ann")
    wait_until(lambda: "ann" in match.bob.hearing())


def test_voip_1_takes_effect_live_and_muteall_still_speaks(match):
    match.voiceless.go("3 0")
    match.voiceless.send("voip 1")
    match.ann.ask("voip muteall")
    wait_for_verdict(match.server, "bob ann", "hear nobody")
    wait_until(lambda: "ann" in match.voiceless.hearing())
    assert "voiceless hears ann" in match.server.ask("sv_voip explain ann voiceless")


def treble_db(samples):
    hz, power = signal.welch(samples, RATE, nperseg=1024)
    return 10 * np.log10(power[(hz > 2000) & (hz < 3400)].sum() / power[hz < 1000].sum())


def test_the_arenas_wall_muffles_its_cave_rings_and_its_soundproof_room_silences(match):
    match.bob.send("cl_voipVolume 1")
    match.server.ask("map arena")
    match.ann.go("10 0")
    match.bob.go("5 0 0")
    listen(match.bob, 0.5)
    one_loop = listen(match.bob, len(clip()) / RATE)[:, 0]
    assert rms(one_loop) > 0.003 and treble_db(one_loop) < treble_db(clip()) - 6

    # In the open, a voice from the left hardly reaches the right ear. Reverb comes from all sides.
    match.ann.go("-35 14")
    match.bob.go("-35 9")

    def rings():
        left, right = map(rms, listen(match.bob, 1).T)
        return 0.1 * left + 0.003 < right < 0.7 * left

    listen(match.bob, 1)  # By then the voice has swung round to its new side.
    wait_until(rings)

    match.ann.go("28 -12")
    match.bob.go("24 -12")
    wait_for_verdict(match.server, "ann bob", "soundproof")
    wait_for_silence(match.bob)
