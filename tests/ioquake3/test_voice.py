"""Speaking, choosing players and playout, on the simulated clock."""

import numpy as np
import pytest

from engine_voip.audio.devices import FileMicrophone
from engine_voip.base.errors import UnknownPlayerError
from engine_voip.codec.opus import OpusDecoder
from engine_voip.compat.ioquake3 import speaking
from engine_voip.compat.ioquake3.hearing import Stream
from engine_voip.compat.ioquake3.match import Match
from engine_voip.compat.ioquake3.messages import EVERYONE, Command, Gamestate
from engine_voip.compat.ioquake3.people import Audience, Ignores
from engine_voip.compat.ioquake3.speaking import MAX_BURST_BLOCKS, Clip, Talker
from tests.support.ioquake3_wire import packets, seat
from tests.support.speech import clip, clip_path, intelligibility, rms


def speak(talker, start, seconds):
    return [voice for n in range(round(seconds * 50)) for voice in talker.speak(1, False, start + n / 50)]


def decoded(voices):
    decoder = OpusDecoder()
    return np.concatenate([decoder.decode(voice.payload).copy() for voice in voices])


def start_map(match, **names):
    match.start(Gamestate(0, {545 + n: seat(name) for n, name in enumerate(names.values())}, {}, 0, 0))
    return match


def reseat(match, number, name):
    match.obey(Command(match.command_number + 1, f'cs {544 + number} "{name and seat(name)}"'))


@pytest.fixture
def match():
    return start_map(Match(), one="^2Ann", two="bob")


def test_a_clip_is_sent_whole_and_in_real_time():
    talker = Talker()
    talker.use(Clip(clip("cards")), 0)
    first = speak(talker, 0, 1)
    voices = first + speak(talker, 1, 3)
    assert 47 <= len(first) <= 50 and talker.source is None
    assert [(v.generation, v.sequence, v.frames) for v in voices] == [(0, n, 1) for n in range(len(voices))]
    assert intelligibility(clip("cards"), decoded(voices)) > 0.97


def test_a_clip_waits_out_a_map_change_and_a_microphone_does_not():
    talker = Talker()
    talker.use(Clip(clip("cards")), 0)
    before = speak(talker, 0, 1)
    talker.wait(5)
    after = speak(talker, 5, 4)
    assert len(before + after) == pytest.approx(3.5 * 50, abs=2)
    assert (after[0].generation, after[0].sequence) == (1, 0)
    talker.use(FileMicrophone(clip_path(), 10), 20)
    assert not talker.speak(1, False, 20), "what it heard before is not sent"
    talker.wait(30)
    assert not talker.speak(1, False, 30)
    assert len(talker.speak(1, False, 40)) == MAX_BURST_BLOCKS // 2


def test_nothing_of_a_whisper_is_in_what_is_said_next():
    talker = Talker()
    talker.use(Clip(np.sin(np.arange(48000, dtype=np.float32) / 9)), 0)
    whisper = talker.speak(1, False, 0.255)
    talker.use(Clip(np.zeros(9600, np.float32)), 0.255)
    public = speak(talker, 0.255, 1)
    assert rms(decoded(whisper)) > 0.3 and rms(decoded(public)) < 1e-4
    assert whisper[0].generation != public[0].generation


def test_a_microphone_keeps_nothing_of_a_whisper_for_the_next_listeners(monkeypatch):
    class Device:
        """Hears speech for a second, then nothing."""

        name = "pretend"

        def __init__(self, _):
            self.read = Clip(np.pad(clip("novel")[:48000], (0, 48000))).read

    monkeypatch.setattr(speaking, "Microphone", Device)
    talker, microphone = Talker(), speaking.LiveMicrophone(open_mic=True)
    talker.use(microphone, 0)
    whisper = decoded(speak(talker, 0, 1))
    talker.use(microphone, 1.001)
    assert rms(decoded(speak(talker, 1.001, 0.1))) < 0.02 * rms(whisper[-4800:])


def test_stock_packets_play_out_through_a_loss_and_a_short_last_packet():
    sent = packets(clip("cards"), 1)
    sent.append(packets(np.zeros(960, np.float32), 1, frame_ms=20)[0]._replace(sequence=3 * len(sent)))
    del sent[40]
    stream, blocks = Stream(), []
    for ms in range(0, 5000, 10):
        while ms % 50 == 0 and sent and sent[0].sequence * 20 <= ms:
            stream.push(sent.pop(0), ms / 1000)
        if (block := stream.playout.pull(ms / 1000)) is not None:
            blocks.append(block.copy())
    assert intelligibility(clip("cards"), np.concatenate(blocks)) > 0.85
    assert stream.playout.idle and not stream.playout.dropped and stream.playout.concealed_ms >= 60


@pytest.mark.parametrize(
    ("to", "recipients", "spatial"),
    [("all", EVERYONE, False), ("Spatial", 0, True), ("ann", 2, False), ([2, "spatial"], 4, True), ([], 0, False)],
)
def test_audiences(match, to, recipients, spatial):
    audience = Audience.of(to, match.seats)
    assert (audience.recipients(match.seats), audience.spatial) == (recipients, spatial)


def test_an_unknown_or_ambiguous_listener_is_refused(match):
    reseat(match, 3, "BOB")
    for who in ("cy", 9, "bob"):
        with pytest.raises(UnknownPlayerError):
            Audience.of(who, match.seats)


def test_a_whisper_follows_the_person_and_never_the_slot(match):
    audience = Audience.of([1, "bob"], match.seats)
    reseat(match, 1, "anna")
    assert audience.recipients(match.seats) == 0b110
    start_map(match, one="anna", two="stranger")
    assert audience.recipients(match.seats) == 0b010
    reseat(match, 1, "")
    reseat(match, 1, "anna")
    assert audience.recipients(match.seats) == 0


def test_ignores_follow_the_person(match):
    ignores = Ignores()
    for who in (1, "BOB", "cy"):
        ignores.add(who)
    assert ignores.numbers(match.seats) == {1, 2}
    for number, name in ((1, ""), (1, "newcomer"), (2, "robert"), (7, "cy")):
        reseat(match, number, name)
    assert ignores.numbers(match.seats) == {2, 7}
    ignores.remove("robert", match.seats)
    ignores.remove(7, match.seats)
    assert ignores.numbers(match.seats) == set()
