"""Sound files, the mixer and Opus frames."""

from contextlib import closing

import numpy as np
import soundfile

from benchmarks.limits.trial import scratch, trial
from engine_voip.audio import BLOCK, BLOCK_S, RATE, devices, files, mixer
from engine_voip.base.targets import Placement
from engine_voip.codec import framing
from engine_voip.codec.packet import Codec


def _read_wav(rate=RATE, channels=1):
    with scratch() as folder:
        soundfile.write(folder / "a.wav", np.zeros((rate // 100, channels)), rate)
        return files.to_mono_48k(*files.read_sound(folder / "a.wav"))


def _mixer(action):
    def offer(load):
        with closing(mixer.Mixer()) as mix:
            return action(mix, load)

    return offer


def _all_play(mix, count):
    for _ in range(count):
        mix.play(np.full(10 * BLOCK, 0.01, np.float32), RATE)
    levels = [mix.render().mean() for _ in range(5)]
    return round(levels[-1] / 0.01) == count


trial(files, "MAX_RATE", RATE, lambda n: _read_wav(rate=n))
trial(files, "MAX_CHANNELS", 2, lambda n: _read_wav(channels=n))
trial(mixer, "MAX_VOICES", 3, _mixer(lambda mix, n: [mix.place(stream + 1, Placement()) for stream in range(n)]))
trial(mixer, "MAX_SOUNDS", 3, _mixer(_all_play))
trial(mixer, "MAX_QUEUED_S", 2, _mixer(lambda mix, n: mix.S_RawSamples(0, None, 8000, 1, 1, bytes(8000 * n))))
trial(framing, "MAX_OPUS_FRAME_BYTES", 90, lambda n: framing.frame_ms(Codec.OPUS, b"\x48" + bytes(n)))
trial(framing, "MAX_OPUS_MS", 20, lambda n: framing.frame_ms(Codec.OPUS, bytes([0x43, n // 10])), step=10)


@trial(framing, "MAX_OPUS_BYTES", 90)
def _padded_opus(size):
    """One empty frame, and padding whose length is written in steps of 254."""
    steps, rest = divmod(size - 3, 255)
    return framing.frame_ms(Codec.OPUS, bytes([0x4B, 0x41, *[255] * steps, rest]).ljust(size, b"\0"))


@trial(files, "MAX_FILE_SAMPLES", 10 * RATE, heavy=True)
def _long_file(samples):
    with scratch() as folder:
        with files.WavWriter(folder / "a.wav") as writer:
            writer.skip(samples)
        return len(files.read_sound(folder / "a.wav")[0]) == samples


@trial(files, "MAX_WAV_BYTES", 600 * RATE * 4, step=4, heavy=True)
def _long_recording(size):
    with scratch() as folder, files.WavWriter(folder / "a.wav", channels=2) as writer:
        writer.skip(size // 4)
        return soundfile.info(folder / "a.wav").frames == size // 4


@trial(devices, "MAX_BACKLOG_BLOCKS", 2)
def _unread_microphone(blocks):
    with scratch() as folder:
        soundfile.write(folder / "a.wav", np.zeros(BLOCK), RATE)
        return len(devices.FileMicrophone(folder / "a.wav", 0.0).read((blocks + 0.5) * BLOCK_S)) == blocks
