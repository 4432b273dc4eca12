"""Decodes all that a bystander is sent, repeats and error correction included, and looks for what was not for them."""

import numpy as np
import pytest
import soundfile

from engine_voip.audio import RATE
from engine_voip.codec.opus import OpusDecoder
from engine_voip.codec.packet import Codec
from engine_voip.codec.speex import SpeexDecoder
from engine_voip.protocol import signals
from engine_voip.protocol.voice import VOICE_BIT, read_delivery
from engine_voip.testing.world import World
from tests.support.signals import tone

SECRET_HZ, PUBLIC_HZ = 2000, 300
LOUD = 0.3


def tap(world, player):
    """The packets that the server sends `player` from now on, before the network loses any."""
    packets, link = [], world.players[player].down
    send = link.send

    def look(message):
        at = 0
        while at < len(message):
            if message[at] & VOICE_BIT:
                delivery, at = read_delivery(message, at)
                packets.append(delivery.packet)
            else:
                at = signals.read_signal(signals.FROM_SERVER, message, at)[1]
        send(message)

    link.send = look
    return packets


def levels(packets, hz, frame_ms):
    """For each frame: the amplitude at `hz` in what its error correction says of the one before, and then in itself."""
    spurts = {}
    for packet in packets:
        spurts.setdefault(packet.generation, {}).update(enumerate(packet.frames, packet.sequence))
    opus = packets[0].codec == Codec.OPUS
    for frames in spurts.values():
        decoder = OpusDecoder() if opus else SpeexDecoder()
        for _, frame in sorted(frames.items()):
            hidden = [OpusDecoder().conceal(frame_ms, frame)] if opus else []
            for block in (*hidden, decoder.decode(frame)):
                window, turns = np.hanning(len(block)), hz * np.arange(len(block)) / (RATE if opus else 8000)
                yield 2 * abs((block * window) @ np.exp(2j * np.pi * turns)) / window.sum()


@pytest.mark.parametrize("profile", [{"packet_ms": 10}, {"packet_ms": 20}, {"profile": "classic"}], ids=str)
@pytest.mark.parametrize("how", ["direct whisper", "short range", "another room"])
def test_none_of_a_whisper_rides_in_the_public_speech_after_it(tmp_path, profile, how):
    """The microphone plays a public tone, a secret one and the public one again, and the talk key never goes up."""
    spoken = np.r_[tone(PUBLIC_HZ, 4, LOUD), tone(SECRET_HZ, 1, LOUD), tone(PUBLIC_HZ, 3, LOUD)]
    soundfile.write(tmp_path / "in.wav", spoken, RATE)
    frame_ms = profile.get("packet_ms", 20)
    world = World(allow="spatial direct", network={"loss": 0.15})
    plain = {"noise_suppression": False, "gain_control": False}
    speaker = world.join("ann", position=(0, 0), settings={"input_file": tmp_path / "in.wav", **plain, **profile})
    world.join("friend", position=(2, 0))
    world.join("bystander", position=(20, 0))
    speaker.controls["talking"] = True
    world.run(3.9)
    private, public = tap(world, "friend"), tap(world, "bystander")

    if how == "another room":
        world.server.update("bystander", room="elsewhere")
    else:
        speaker.controls |= {"target": "1"} if how == "direct whisper" else {"range": "whisper"}
    world.run(1.1)
    if how == "another room":
        # Back in as soon as the secret has faded from the newest frame, while the repeats still hold it.
        world.run_until(lambda: [*levels(private[-20:], SECRET_HZ, frame_ms)][-1] < LOUD / 3)
        world.server.update("bystander", room="")
    speaker.controls = {"talking": True}
    world.run(1)

    assert max(levels(private, SECRET_HZ, frame_ms)) > LOUD / 3
    assert max(levels(public, PUBLIC_HZ, frame_ms)) > LOUD / 3
    assert max(levels(public, SECRET_HZ, frame_ms)) < LOUD / 30
    assert any(packet.redundant for packet in public) or "profile" in profile
