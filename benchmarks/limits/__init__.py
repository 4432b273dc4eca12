"""A trial for each limit in docs/limits.md."""

from benchmarks.limits import companion, console, fronts, netchannel, relay, server, sound, voice
from benchmarks.limits.trial import TRIALS

__all__ = ["TRIALS", "companion", "console", "fronts", "netchannel", "relay", "server", "sound", "voice"]
