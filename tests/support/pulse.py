"""A private PulseAudio whose sound cards are null sinks. What is played into a sink can be captured from it."""

import os
import re
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

from tests.support.process import Program, wait_until
from tests.support.system import need_program

RATE = 48000


class Pulse:
    """Starts with the sinks `mic` (mono) and `spk` (stereo). Programs run with `env` use them by default.

    OpenAL names a sink's output `NAME` and its input `Monitor of NAME`. It picks its sound server once for each
    process, so give `env` to a new process and never to the test's own.
    """

    def __init__(self):
        # Not pytest's folder: the path of a socket must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="pulse"))
        socket = self.folder / "socket"
        self.env = os.environ | {
            "HOME": str(self.folder),
            "XDG_CONFIG_HOME": str(self.folder),
            "XDG_RUNTIME_DIR": str(self.folder),
            "PULSE_SERVER": f"unix:{socket}",
            "LC_ALL": "C.UTF-8",
            "ALSOFT_DRIVERS": "pulse",
        }
        self._modules = {}
        self._programs = []
        self._server = Program(
            need_program("pulseaudio"),
            *("-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm=yes"),
            "--log-level=info",
            *("-L", f"module-native-protocol-unix socket={socket} auth-anonymous=1"),
            env=self.env,
        )
        try:
            wait_until(socket.exists, lambda: f"PulseAudio:\n{self._server.output}")
            self.plug("mic", channels=1)
            self.plug("spk")
            self.pactl("set-default-sink", "spk")
            self.pactl("set-default-source", "mic.monitor")
        except BaseException:
            self.close()
            raise

    @property
    def log(self):
        """It says "Created output" for every stream that has ever recorded."""
        return self._server.output

    def pactl(self, *arguments):
        return subprocess.run(["pactl", *arguments], env=self.env, check=True, capture_output=True, text=True).stdout

    def load(self, name, module, *options):
        """Load a module, which `unplug(name)` removes."""
        self._modules[name] = self.pactl("load-module", module, *options).strip()

    def plug(self, name, channels=2, *options, description=None):
        described = f"sink_properties=device.description={description or name}"
        sink = f"sink_name={name}", f"rate={RATE}", f"channels={channels}", "norewinds=1", described
        self.load(name, "module-null-sink", *sink, *options)

    def unplug(self, name):
        self.pactl("unload-module", self._modules.pop(name))

    def capturing(self):
        """How many streams record now, those of `record` included."""
        return len(self.pactl("list", "short", "source-outputs").splitlines())

    def playing(self):
        """How many streams play now, those of `play` included."""
        return len(self.pactl("list", "short", "sink-inputs").splitlines())

    def period_ms(self, sink):
        """How much sound `sink` handles at a time, which its most demanding stream decides."""
        listing = self.pactl("list", "sinks").split(f"Name: {sink}\n")[1]
        return int(re.search(r"configured (\d+) usec", listing)[1]) / 1000

    def _start(self, program, device, channels, latency_ms, *arguments, **options):
        sound = "--raw", "--format=float32le", f"--rate={RATE}", f"--channels={channels}"
        command = [program, "-d", device, *sound, f"--latency-msec={latency_ms}", *arguments]
        self._programs.append(subprocess.Popen(command, env=self.env, **options))
        return self._programs[-1]

    def play(self, samples, sink="mic", latency_ms=200):
        """Start playing 48 kHz samples. Returns the process, which ends with them."""
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
            file.write(samples.astype("<f4").tobytes())
        return self._start("pacat", sink, 1 if samples.ndim == 1 else samples.shape[1], latency_ms, file.name)

    def record(self, sink="spk", channels=2, latency_ms=50, *options):
        """Start recording what `sink` plays. Returns once sound is arriving."""
        process = self._start("parec", f"{sink}.monitor", channels, latency_ms, *options, stdout=subprocess.PIPE)
        recording = Recording(process, channels)
        wait_until(lambda: recording.seconds, "the recorder")
        return recording

    def close(self):
        for program in self._programs:
            program.kill()
            program.wait()
        self._server.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Recording:
    def __init__(self, process, channels):
        self._process = process
        self._channels = channels
        self._data = bytearray()
        self._reader = threading.Thread(target=self._collect, daemon=True)
        self._reader.start()

    def _collect(self):
        with self._process.stdout as output:
            while piece := output.read1():
                self._data += piece

    @property
    def seconds(self):
        return len(self._data) // (4 * self._channels) / RATE

    def samples(self):
        """Everything so far, shaped (frames, channels)."""
        data = self._data[:]
        frames = len(data) // (4 * self._channels)
        return np.frombuffer(data, "<f4", frames * self._channels).reshape(frames, self._channels)

    def stop(self):
        self._process.terminate()
        self._reader.join()
        return self.samples()
