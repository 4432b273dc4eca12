"""OpenAL's devices on a private PulseAudio. Each script runs in a process of its own, which alone sees that server."""

import sys
import textwrap

import pytest

from tests.support.process import Program, wait_until
from tests.support.pulse import Pulse

pytestmark = [pytest.mark.system, pytest.mark.realtime]

PRELUDE = """
import sys, threading, time
import numpy as np
from engine_voip.audio.devices import *
from engine_voip.audio.mixer import Mixer
"""


@pytest.fixture
def pulse():
    with Pulse() as server:
        yield server


def script(env, source):
    return Program(sys.executable, "-u", "-c", PRELUDE + textwrap.dedent(source), env=env)


def test_a_device_is_chosen_by_any_unique_part_of_its_name(pulse):
    for name in "Headset", "Headset2", "Écouteurs":
        pulse.plug(name.encode("ascii", "ignore").decode(), description=name)
    source = """
        print(sorted(list_devices().outputs), len(list_devices().inputs))
        for typed in "Default", "HEADSET", "set2", "écou", "head", "tuba":
            try:
                print(Speakers(typed, Mixer().render).name)
            except DeviceError as error:
                print(error)
    """
    with script(pulse.env | {"PYTHONUTF8": "1"}, source) as program:
        assert program.wait() == 0
    listed, *chosen, ambiguous, missing = program.lines
    assert listed == "['Headset', 'Headset2', 'mic', 'spk', 'Écouteurs'] 5"
    assert chosen == ["spk", "Headset", "Headset2", "Écouteurs"]
    assert ambiguous == "several devices fit 'head': choose one of 'Headset', 'Headset2'"
    assert missing.startswith("found no speakers called 'tuba': plug it in, or choose one of 'spk'")


def test_the_microphone_arrives_in_pieces_of_10_ms_at_most(pulse):
    source = """
        microphone, sizes = Microphone("mic"), []
        while sizes.count(1) < 30:
            sizes.append(len(microphone.read(time.monotonic())))
            time.sleep(0.001)
        print("single blocks")
        input()
    """
    with script(pulse.env, source) as program:
        program.expect("single blocks")  # Pieces of 50 ms would come five blocks at a time.
        assert 0 < pulse.period_ms("mic") <= 10


def test_a_stalled_render_is_an_underrun_and_its_error_reaches_poll(pulse):
    source = """
        calls = 0
        def render():
            global calls, before
            calls += 1
            if calls == 20:
                before = speakers.underruns
                time.sleep(0.1)
            if calls == 25:
                raise KeyError("from render")
            return np.zeros((480, 2), np.float32)
        speakers = Speakers("spk", render)
        try:
            while True:
                speakers.poll(time.monotonic())
                time.sleep(0.01)
        except KeyError as error:
            print(speakers.underruns > before, error)
    """
    with script(pulse.env, source) as program:
        assert (program.wait(), program.lines) == (0, ["True 'from render'"])


def test_speakers_open_and_close_under_the_lock_that_render_takes(pulse):
    source = """
        lock, waiting, mixer = threading.Lock(), threading.Event(), Mixer()
        def render():
            waiting.set()
            with lock:
                mixer.face(time.monotonic())
                mixer.play(np.full(480, 0.1), 48000, offset=(1, 1, 0))
                return mixer.render()
        for _ in range(5):
            with lock:
                waiting.clear()
                speakers = Speakers("spk", render)
                waiting.wait()
                speakers.close()
                list_devices()
        print("closed")
        input()
    """
    with script(pulse.env, source) as program:
        program.expect("closed")
        wait_until(lambda: pulse.playing() == 0, "the streams to close")


def test_with_no_sound_system_there_is_one_message_for_each_device(pulse):
    (pulse.folder / "alsa.conf").write_text("")
    source = """
        for open_device in lambda: Microphone("default"), lambda: Speakers("default", None):
            try:
                open_device()
            except DeviceError as error:
                print(error)
    """
    nothing = {"ALSOFT_DRIVERS": "alsa", "ALSA_CONFIG_PATH": str(pulse.folder / "alsa.conf")}
    with script(pulse.env | nothing, source) as program:
        assert program.wait() == 0
    microphone, speakers = program.lines
    assert "microphone" in microphone and "plug" in microphone
    assert "speakers" in speakers and "plug" in speakers
