import io
import struct
import subprocess
import sys
import wave

import numpy as np
import pytest
import soundfile

from engine_voip.audio import BLOCK, RATE, files
from engine_voip.audio.devices import MAX_BACKLOG_BLOCKS, DeviceError, FileMicrophone, FileSpeakers, NoSpeakers
from engine_voip.audio.files import WavWriter, read_sound, to_mono_48k
from engine_voip.base.errors import InputError, StorageError
from tests.support.signals import amplitude_at, tone


def wav_bytes(samples, rate=RATE, subtype="PCM_16", format="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"])
@pytest.mark.parametrize(("rate", "channels", "format"), [(8000, 1, "WAV"), (44100, 2, "WAV"), (192000, 6, "WAVEX")])
def test_any_wav_becomes_the_same_sound(tmp_path, subtype, rate, channels, format):
    path = tmp_path / "Zoë's 声 take 1.WAV"
    path.write_bytes(wav_bytes(np.tile(tone(440, 0.2, 0.5, rate)[:, None], channels), rate, subtype, format))
    samples = to_mono_48k(*read_sound(path))
    assert (samples.dtype, samples.ndim) == (np.float32, 1)
    assert len(samples) == pytest.approx(RATE / 5, abs=1)
    assert amplitude_at(samples, 440) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("claimed", [0x7FFFFFFF, 0xFFFFFFFF, 2 * RATE + 1000], ids=["piped", "streamed", "cut short"])
def test_a_wav_whose_header_promises_too_much_gives_what_it_holds(tmp_path, claimed):
    data = bytearray(wav_bytes(tone()))
    struct.pack_into("<I", data, data.index(b"data") + 4, claimed)
    (tmp_path / "a.wav").write_bytes(data)
    np.testing.assert_allclose(read_sound(tmp_path / "a.wav")[0], tone(), atol=1e-4)


BAD = {
    "empty": (b"", "not a readable WAV"),
    "text": (b"these are words, not sound\n" * 9, "not a readable WAV"),
    "half a header": (wav_bytes(tone())[:30], "not a readable WAV"),
    "no samples": (wav_bytes(np.zeros(0)), "no samples"),
    "not a number": (wav_bytes(np.array([0, np.nan]), subtype="FLOAT"), "nan"),
    "too slow": (wav_bytes(tone(), files.MIN_RATE - 1), "sample rate"),
    "too fast": (wav_bytes(tone(), files.MAX_RATE + 1), "sample rate"),
    "too wide": (wav_bytes(np.zeros((9, files.MAX_CHANNELS + 1))), "channels"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_wav_is_named_with_its_cause(tmp_path, fault, capfd):
    data, cause = BAD[fault]
    (tmp_path / "bad.wav").write_bytes(data)
    with pytest.raises(InputError, match=rf"bad\.wav.*{cause}"):
        read_sound(tmp_path / "bad.wav")
    with pytest.raises(DeviceError, match=rf"bad\.wav.*{cause}"):
        FileMicrophone(tmp_path / "bad.wav", 0.0)
    assert capfd.readouterr() == ("", "")


def test_a_missing_file_a_folder_and_an_endless_file_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"gone\.wav: No such file"):
        read_sound(tmp_path / "gone.wav")
    with pytest.raises(InputError, match="cannot read"):
        read_sound(tmp_path)
    monkeypatch.setattr(files, "MAX_FILE_SAMPLES", RATE - 1)
    (tmp_path / "long.wav").write_bytes(wav_bytes(tone()))
    with pytest.raises(InputError, match="longer than"):
        read_sound(tmp_path / "long.wav")


def test_a_written_wav_is_valid_at_every_moment_and_never_wraps(tmp_path):
    path = tmp_path / "écoute.wav"
    with WavWriter(path, channels=2, rate=8000) as writer:
        for frames in range(3):
            with wave.open(str(path)) as strict:
                assert (strict.getnframes(), strict.getnchannels(), strict.getframerate()) == (frames, 2, 8000)
            writer.write(np.array([[0.5, -3.0]], np.float32))
    np.testing.assert_array_equal(read_sound(path)[0], [[0.5, -1.0]] * 3)


def test_skipped_frames_are_silence(tmp_path):
    with WavWriter(tmp_path / "gaps.wav") as writer:
        writer.skip(2)
        writer.write(np.array([0.5], np.float32))
        writer.skip(3)
    assert read_sound(tmp_path / "gaps.wav")[0].tolist() == [0, 0, 0.5, 0, 0, 0]


def test_the_file_microphone_loops_in_real_time(tmp_path):
    sound = tone(seconds=0.0333)
    (tmp_path / "in.wav").write_bytes(wav_bytes(sound, subtype="FLOAT"))
    microphone = FileMicrophone(tmp_path / "in.wav", 100.0)
    assert microphone.read(100.009) == []
    blocks = [block for step in range(1, 61) for block in microphone.read(100 + step / 60)]
    np.testing.assert_array_equal(np.concatenate(blocks), np.resize(sound, RATE))
    after_a_stall = microphone.read(160.0)
    assert len(after_a_stall) == MAX_BACKLOG_BLOCKS
    np.testing.assert_array_equal(after_a_stall[-1], np.resize(sound, 60 * RATE)[-BLOCK:])


def test_speakers_without_a_device_render_in_real_time(tmp_path):
    rendered = []

    def render():
        rendered.append(np.full((BLOCK, 2), 0.25, np.float32))
        return rendered[-1]

    for speakers in NoSpeakers(render, 5.0), FileSpeakers(tmp_path / "out.wav", render, 5.0):
        rendered.clear()
        for now in 5.004, 5.5, 5.5, 8.0:
            speakers.poll(now)
        assert len(rendered) == 300
        speakers.close()
    np.testing.assert_array_equal(read_sound(tmp_path / "out.wav")[0], np.concatenate(rendered))


def test_a_recording_that_cannot_go_on_says_so_once_and_is_kept(tmp_path, monkeypatch):
    def render():
        return np.zeros((BLOCK, 2), np.float32)

    with pytest.raises(DeviceError, match=r"cannot write .*out\.wav"):
        FileSpeakers(tmp_path / "no such folder" / "out.wav", render, 0.0)
    monkeypatch.setattr(files, "MAX_WAV_BYTES", 4 * RATE)
    speakers = FileSpeakers(tmp_path / "out.wav", render, 0.0)
    with pytest.raises(StorageError, match="the most that a WAV can hold"):
        speakers.poll(1.01)
    speakers.poll(2.0)
    speakers.close()
    assert len(read_sound(tmp_path / "out.wav")[0]) == RATE


def test_files_need_no_sound_device_library(tmp_path):
    script = (
        "import sys; from engine_voip.audio.devices import FileSpeakers;"
        "FileSpeakers(sys.argv[1], None, 0).close(); sys.exit('openal' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "out.wav"], check=True)
