"""Other processes, and waiting for things that they do."""

import re
import socket
import subprocess
import sys
import threading
import time

PATIENCE_S = 40


def wait_until(condition, what="the condition", timeout=PATIENCE_S, step=0.02):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(step)
    return value


def free_port():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Program:
    """A subprocess whose output is collected in `lines`. As a context manager it never outlives its test."""

    def __init__(self, *command, stderr=subprocess.STDOUT, **options):
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            errors="replace",
            **options,
        )
        self.lines = []
        self._read = 0
        self._reader = threading.Thread(target=self._collect, daemon=True)
        self._reader.start()

    @classmethod
    def module(cls, name, *arguments, **options):
        return cls(sys.executable, "-m", name, *arguments, **options)

    def _collect(self):
        with self.process.stdout as output:
            for line in output:
                self.lines.append(line.rstrip("\n"))

    @property
    def output(self):
        return "\n".join(self.lines)

    def send(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def expect(self, pattern, timeout=PATIENCE_S):
        """Wait for a line that matches, after the line that last did. Returns the match."""

        def search():
            running = self._reader.is_alive()
            while self._read < len(self.lines):
                self._read += 1
                if match := re.search(pattern, self.lines[self._read - 1]):
                    return match
            assert running, f"ended without printing {pattern!r}:\n{self.output}"
            return None

        return wait_until(search, lambda: f"{pattern!r} in:\n{self.output}", timeout)

    def wait(self, timeout=PATIENCE_S):
        """Wait for the end, and return the exit status."""
        status = self.process.wait(timeout)
        self._reader.join(timeout)
        return status

    def stop(self):
        self.process.terminate()
        try:
            return self.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
