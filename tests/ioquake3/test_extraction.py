import json
from functools import cache

import numpy as np
import pytest
import soundfile

from engine_voip.base.errors import StorageError
from engine_voip.cli.main import main
from engine_voip.compat.ioquake3 import DemoError, extract
from engine_voip.compat.ioquake3.extraction import MAX_PAUSE_MS
from engine_voip.compat.ioquake3.messages import ServerOp
from engine_voip.compat.ioquake3.recorder import MAX_FILES, MAX_LEAD_MS
from tests.support.ioquake3_wire import Message, demo_bytes, packets, seat, snapshots
from tests.support.speech import clip, intelligibility, locate, rms

SEATS = {0: seat("^1ann"), 3: seat("bob")}
CODEC_DELAY = 312


@cache
def speech(name, sender, **options):
    return packets(clip(name), sender, **options)


def word(sender=3, generation=1):
    return [
        p._replace(sender=sender, generation=generation, sequence=p.sequence - 30) for p in speech("novel", 3)[10:15]
    ]


def opening(seats=SEATS, **options):
    return Message().gamestate(seats, **options).end()


@pytest.fixture
def run(tmp_path):
    def run(*messages, data=None, **options):
        (tmp_path / "a.dm_71").write_bytes(demo_bytes(messages) if data is None else data)
        return extract(tmp_path / "a.dm_71", tmp_path / "out", **options)

    return run


@pytest.fixture
def wav(tmp_path):
    return lambda name: soundfile.read(tmp_path / "out" / name, dtype="float32")[0]


def files(folder):
    return sorted(path.name for path in folder.iterdir())


def test_each_speaker_is_on_the_demos_time_line_and_the_mix_is_their_sum(run, wav, tmp_path):
    run(opening(), *snapshots(30, (2, speech("novel", 3)), (4.5, speech("cards", 0, flags=0))))
    ann, bob, mix = wav("0-ann.wav"), wav("3-bob.wav"), wav("mix.wav")
    assert len(ann) == len(bob) == len(mix) == 30 * 48000
    for name, heard, start_s in (("novel", bob, 2), ("cards", ann, 4.5)):
        assert locate(clip(name), heard) == pytest.approx(start_s * 48000 + CODEC_DELAY, abs=24)
        assert intelligibility(clip(name), heard[: 10 * 48000]) > 0.97
        assert np.linalg.norm(heard) == pytest.approx(np.linalg.norm(clip(name)), rel=0.1)
    assert rms(mix - ann - bob) < 0.05 * rms(mix)
    listed = json.loads((tmp_path / "out" / "speech.json").read_text())
    common = {"spatial": False, "direct": True, "map": "dm1", "lost_s": 0}
    assert listed["speech"] == [
        {"number": 3, "name": "bob", "file": "3-bob.wav", "start_s": 2, "end_s": 7.34, "own": False, **common},
        {"number": 0, "name": "ann", "file": "0-ann.wav", "start_s": 4.5, "end_s": 8.04, "own": True, **common},
    ]
    assert (listed["format"], listed["duration_s"], listed["notes"]) == (1, 30, [])


def test_a_loud_crowd_does_not_clip_the_mix(run, wav):
    run(opening(), *snapshots(1, *((0, word(sender)) for sender in range(16))))
    assert 0.9 < np.abs(wav("mix.wav")).max() < 0.96


def test_gaps_keep_their_length(run, wav):
    whole = speech("novel", 3)
    (spurt,) = run(opening(), *snapshots(6, (0, whole[:12] + whole[13:30] + whole[40:]))).speech
    heard = wav("3-bob.wav")
    assert (spurt.end_s, spurt.lost_s) == (5.34, 0.66)
    assert rms(heard[12 * 2880 : 13 * 2880]) > 0.005, "one lost packet is concealed"
    assert not heard[30 * 2880 : 40 * 2880].any()
    assert locate(clip("novel")[150_000:], heard) == pytest.approx(150_000 + CODEC_DELAY, abs=24)


def test_a_demo_may_begin_in_the_middle_of_a_spurt(run):
    (spurt,) = run(opening(), *snapshots(3, (-3, speech("novel", 3)[60:]))).speech
    assert (spurt.start_s, spurt.end_s) == (0.6, 2.34)


def test_a_sender_who_pauses_or_starts_again_in_one_generation_is_placed_by_the_clock(run):
    later = [packet._replace(sequence=packet.sequence + 15) for packet in word()]
    leap = [word()[0]._replace(sequence=10**6)]
    messages = snapshots(12, (0, word()), (4.7, later), (9, word()))
    recording = run(opening(), *messages, Message().voice(*leap).end())
    assert [spurt.start_s for spurt in recording.speech] == [0, 5, 9, 12]


def test_spurts_that_arrive_together_do_not_overlap(run):
    recording = run(opening(), Message().snapshot(0).voice(*word(3, 1), *word(3, 2)).end())
    assert [(spurt.start_s, spurt.end_s) for spurt in recording.speech] == [(0, 0.3), (0.3, 0.6)]


def test_the_frame_count_in_a_header_is_not_trusted(run):
    (spurt,) = run(opening(), *snapshots(1, (0, [packet._replace(frames=255) for packet in word()]))).speech
    assert (spurt.end_s, spurt.lost_s) == (0.3, 0)


def test_the_time_line_runs_on_through_several_gamestates(run, tmp_path):
    loading = Message().snapshot(900_000, flags=2).end()
    second = opening({3: seat("cy")}, serverinfo="\\mapname\\dm2")
    recording = run(opening(), *snapshots(2, (1, word())), loading, second, *snapshots(2, (1, word()), first_ms=400))
    assert [(s.file, s.map, s.start_s) for s in recording.speech] == [
        ("3-bob.wav", "dm1", 1),
        ("3-cy.wav", "dm2", 3.05),
    ]
    assert {soundfile.info(path).duration for path in (tmp_path / "out").glob("*.wav")} == {4.05}


@pytest.mark.parametrize(("step_ms", "start_s"), [(MAX_PAUSE_MS, 201), (MAX_PAUSE_MS + 1, 1.05)])
def test_a_leap_of_the_servers_clock(run, wav, step_ms, start_s):
    recording = run(
        opening(), *snapshots(1, (0, word()), first_ms=0), *snapshots(1, (0, word()), first_ms=1000 + step_ms)
    )
    assert recording.speech[1].start_s == start_s
    assert np.abs(wav("mix.wav") - wav("3-bob.wav")).max() < 0.001


def test_a_flood_of_voice_cannot_stretch_the_files(run):
    flood = [word()[0]._replace(sequence=3 * n) for n in range(400)]
    recording = run(opening(), *(Message().snapshot(0).voice(packet).end() for packet in flood))
    assert recording.duration_s == pytest.approx(MAX_LEAD_MS / 1000, abs=0.06)
    assert "faster than real time" in recording.notes[0]


@pytest.mark.parametrize("name", ["../../x", "..", "/etc/x", "C:\x1b[2J\x07\x9b", "a*?<>|\n", "", "^1^2", "x" * 900])
def test_no_name_leaves_the_folder_or_reaches_the_terminal(tmp_path, capsys, name):
    demo = tmp_path / "a.dm_71"
    demo.write_bytes(demo_bytes([opening({3: seat(name)}), *snapshots(1, (0, word()))]))
    assert main(["ioq3", "extract", str(demo), "--out", str(tmp_path / "a" / "b")]) == 0
    written = {path.parent for path in tmp_path.rglob("*.wav")}
    assert written == {tmp_path / "a" / "b"} and len(files(*written)) == 3
    assert capsys.readouterr().out.rstrip("\n").isprintable()
    assert json.loads((tmp_path / "a" / "b" / "speech.json").read_text())["speech"][0]["name"].isprintable()


def test_a_new_name_gets_a_new_file_up_to_the_limit(run, tmp_path):
    names = ["Bob", "bOB", *(f"n{n}" for n in range(MAX_FILES + 5))]
    messages = [
        Message().command(n, f'cs 547 "{seat(name)}"').snapshot(100 * n).voice(word(3, n)[0]).end()
        for n, name in enumerate(names, 1)
    ]
    recording = run(opening(), *messages)
    assert [spurt.name for spurt in recording.speech] == names
    assert [recording.speech[n].file for n in (0, 1, 2, -1)] == ["3-Bob.wav", "3-Bob.wav", "3-n0.wav", "3-player.wav"]
    assert len(list((tmp_path / "out").glob("3-*"))) == MAX_FILES + 1


@pytest.mark.parametrize("extra", [0, 3, 12])
def test_a_demo_cut_short_gives_all_that_came_before(run, extra):
    messages = [opening(), *snapshots(6, (0, speech("novel", 3)))]
    recording = run(data=demo_bytes(messages)[: len(demo_bytes(messages[:62])) - 8 + extra])
    assert recording.speech[0].end_s == 3.06
    assert recording.notes == ["the demo is cut short after 3.00 s; all voice up to there was kept"]


def test_damage_costs_only_what_it_touches(run):
    bad = [word()[0]._replace(payload=b""), word()[0]._replace(payload=b"\x03")]
    messages = [opening(), b"\x00" * 9, Message().voice(*bad).end(), *snapshots(1, (0, word()))]
    recording = run(data=demo_bytes(messages)[:-8] + b"\x7f" * 20)
    assert recording.speech[0].end_s == 0.3
    for words in ("damaged after 1.00 s", "damaged messages", "empty frame", "opus framing"):
        assert words in " ".join(recording.notes)


def speex_behind_the_end():
    return Message().snapshot(0).byte(ServerOp.END).byte(9).byte(10).data(bytes(20)).end()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "not an ioquake3 demo"),
        (b"RIFF\x24\x01\x00\x00WAVE" + bytes(999), "not an ioquake3 demo"),
        (b"hello, this is text\n" * 9, "not an ioquake3 demo"),
        (demo_bytes([opening(), *snapshots(1)]), "no voice: nobody spoke"),
        (demo_bytes([opening(), *snapshots(1)])[:-9], "no voice: .*cut short"),
        (demo_bytes([opening(systeminfo="\\sv_voipProtocol\\")]), "no voice: its server offered none"),
        (demo_bytes([opening(systeminfo="\\sv_voip\\1")]), "Speex-era"),
        (demo_bytes([opening(systeminfo=""), speex_behind_the_end()]), "Speex-era"),
        (demo_bytes([opening(systeminfo=""), Message().byte(ServerOp.SPEEX).end()]), "Speex-era"),
    ],
    ids=range(9),
)
def test_a_file_without_voice_says_why_and_writes_nothing(run, tmp_path, data, words):
    with pytest.raises(DemoError, match=words):
        run(data=data)
    assert not (tmp_path / "out").exists()


def test_output_is_replaced_only_when_asked(run, tmp_path):
    out = tmp_path / "out"
    run(opening(), *snapshots(1, (0, word(3))))
    (out / "5-mine.wav").write_text("kept")
    before = {path: path.read_bytes() for path in out.iterdir()}
    with pytest.raises(StorageError, match=r"exists.*--overwrite"):
        run(opening(), *snapshots(1, (0, word(0))))
    with pytest.raises(DemoError):
        run(opening(), overwrite=True)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    run(opening(), *snapshots(1, (0, word(0))), overwrite=True)
    assert files(out) == ["0-ann.wav", "5-mine.wav", "mix.wav", "speech.json"]


def test_many_files_get_a_folder_each_and_one_failure_stops_no_other(tmp_path, capsys):
    demos = [tmp_path / "x" / "duel.dm_71", tmp_path / "absent.dm_71", tmp_path / "x", tmp_path / "Duel.dm_71"]
    demos[2].mkdir()
    for demo in demos[::3]:
        demo.write_bytes(demo_bytes([opening(), *snapshots(1, (0, word()))])[:-8])
    assert main(["ioq3", "extract", *map(str, demos), "--out", str(tmp_path / "out")]) == 1
    assert files(tmp_path / "out") == ["Duel-2", "duel"]
    printed = capsys.readouterr()
    assert printed.out.count("cut short") == printed.err.count("cannot read") == 2


def test_progress_adds_up_to_the_file(run, tmp_path):
    steps = []
    run(opening(), *snapshots(1, (0, word())), progress=steps.append)
    assert len(steps) > 20 and sum(steps) == (tmp_path / "a.dm_71").stat().st_size - 8
