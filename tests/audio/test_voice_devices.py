"""A real `Voice`, with its audio process, on the sound cards of a private PulseAudio."""

import os
import time
from contextlib import ExitStack
from unittest import mock

import pytest

from engine_voip import Voice, VoiceServer
from engine_voip.client.state import DeviceChanged
from tests.support.process import PATIENCE_S, wait_until
from tests.support.pulse import RATE, Pulse
from tests.support.signals import amplitude_at, tone
from tests.support.speech import clip, intelligibility, rms

pytestmark = [pytest.mark.system, pytest.mark.realtime]


class Room:
    def __init__(self, pulse, stack):
        self.pulse = pulse
        self.talking = set()
        self.changes = []
        self._stack = stack
        self._server = VoiceServer()
        self._voices = {}

    def join(self, name, position=(0, 0, 0), **settings):
        with mock.patch.dict(os.environ, self.pulse.env):
            voice = self._stack.enter_context(Voice(**settings))
        self._server.add(name, name=name)
        self._voices[name] = voice, position
        self.until(lambda: voice.status.connection == "connected")
        return voice

    def until(self, condition, timeout=PATIENCE_S):
        def frame():
            for name, message in self._server.outgoing():
                self._voices[name][0].receive(message)
            for name, (voice, position) in self._voices.items():
                self._server.update(name, position=position)
                voice.update(talking=name in self.talking, yaw=0)
                for message in voice.outgoing():
                    self._server.receive(name, message)
                self.changes += [event for event in voice.events() if isinstance(event, DeviceChanged)]
            return condition()

        return wait_until(frame, lambda: f"a condition, after {self.changes}", timeout, step=0.005)

    def wait(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def hear_tone(self, voice, sink):
        recording = self.pulse.record(sink)
        voice.play(tone(700, seconds=30))
        self.until(lambda: amplitude_at(recording.samples()[-RATE // 50 :, 0], 700) > 0.1)
        recording.stop()


@pytest.fixture
def room():
    with Pulse() as pulse, ExitStack() as stack:
        yield Room(pulse, stack)


def test_speech_goes_from_a_microphone_to_the_left_speaker(room):
    ann = room.join("ann", (0, 5, 0), output_device="none")
    bob = room.join("bob", capture=False)
    room.talking.add("ann")
    room.until(lambda: ann.status.sending and bob.status.output)
    recording, speech = room.pulse.record(), clip()[: 3 * RATE]

    def heard_clearly():
        # A starved machine makes real gaps, so one clear take is enough.
        start, player = round(recording.seconds * RATE), room.pulse.play(speech)
        room.until(lambda: player.poll() is not None)
        room.wait(0.4)
        return intelligibility(speech, recording.samples()[start:]) > 0.9

    room.until(heard_clearly, timeout=150)
    left, right = recording.stop().T
    assert rms(left) > 5 * rms(right)


def test_the_microphone_is_open_only_when_it_may_be(room):
    room.talking.add("ann")
    ann = room.join("ann", capture=False, voice_activation=True)
    room.until(lambda: ann.status.output == "spk")
    room.wait(0.6)
    assert (room.pulse.capturing(), ann.status.voice_bytes_sent) == (0, 0)
    assert "Created output" not in room.pulse.log, "not even for a moment"
    for setting, playing in ("capture", 1), ("enabled", 1), ("use_devices", 0):
        ann.configure(**{setting: True})
        room.until(lambda: room.pulse.capturing() == 1)
        ann.configure(**{setting: False})
        room.until(lambda: (room.pulse.capturing(), room.pulse.playing()) == (0, playing))  # noqa: B023
        ann.configure(**{setting: True})
    assert "Created output" in room.pulse.log


def test_input_and_output_are_chosen_separately_and_live(room):
    room.pulse.plug("headset")
    ann = room.join("ann", output_device="headset")
    room.hear_tone(ann, "headset")
    assert (ann.status.microphone, ann.status.output) == ("Monitor of mic", "headset")
    ann.configure(input_device="headset", output_device="spk")
    room.hear_tone(ann, "spk")
    room.until(lambda: (ann.status.microphone, ann.status.output) == ("Monitor of headset", "spk"))


def test_an_unplugged_headset_is_reported_once_never_replaced_and_resumes(room):
    room.pulse.plug("headset")
    ann = room.join("ann", input_device="headset", output_device="headset", echo_cancellation=False)
    room.talking.add("ann")
    room.until(lambda: ann.status.sending and ann.status.output)
    room.changes.clear()

    room.pulse.unplug("headset")
    room.until(lambda: len(room.changes) == 2)
    room.wait(1.1)  # Two more attempts.
    assert sorted((change.kind, change.name) for change in room.changes) == [("input", ""), ("output", "")]
    assert all("plug" in change.message for change in room.changes)
    assert (room.pulse.capturing(), room.pulse.playing(), ann.status.sending) == (0, 0, False)

    room.pulse.plug("headset")
    room.until(lambda: len(room.changes) == 4 and ann.status.sending)
    assert {change.name for change in room.changes[2:]} == {"headset", "Monitor of headset"}
    room.talking.clear()
    room.hear_tone(ann, "headset")


def test_what_the_speakers_play_is_cancelled_from_the_microphone(room):
    room.pulse.plug("room", channels=1)
    plain = {"noise_suppression": False, "gain_control": False, "gain_during_capture": 1}
    ann = room.join("ann", input_device="room", output_device="room", echo_cancellation=False, **plain)
    room.talking.add("ann")
    room.until(lambda: ann.status.sending and ann.status.output)

    def level_db():
        levels, end = [], time.monotonic() + 2
        ann.play(clip()[RATE : 3 * RATE] / 2)
        room.until(lambda: levels.append(ann.status.level) or time.monotonic() > end)
        return 60 * (sum(levels) / len(levels) - 1)

    untreated_db = level_db()
    assert untreated_db > -45
    ann.configure(echo_cancellation=True)
    room.until(lambda: level_db() < untreated_db - 15)


def test_idle_speakers_wake_for_speech_and_for_sounds_and_notice_an_unplugging(room):
    places = ("one", 0), ("two", 100), ("three", 200)
    for name, _ in places:
        room.pulse.plug(name)
    bob, cy, di = (room.join(name, (x, 0, 0), output_device=name, capture=False) for name, x in places)
    ann = room.join("ann", use_devices=False)
    room.wait(5.5)
    recording = room.pulse.record("one")
    ann.say(tone(700, seconds=30))
    room.until(lambda: amplitude_at(recording.samples()[-RATE // 50 :, 0], 700) > 0.03)
    room.hear_tone(cy, "two")
    room.pulse.unplug("three")
    room.until(lambda: not di.status.output)
    assert (bob.status.output, cy.status.output) == ("one", "two")
