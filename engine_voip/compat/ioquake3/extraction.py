"""Pulls the voice out of a demo file."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from engine_voip.base.errors import BadPacket, InputError
from engine_voip.base.storage import StrPath
from engine_voip.compat.ioquake3.demo import HEADER, BrokenDemo, read_records
from engine_voip.compat.ioquake3.match import Match
from engine_voip.compat.ioquake3.messages import Command, Gamestate, SpeexVoice, VoicePacket, read_server_message
from engine_voip.compat.ioquake3.recorder import Recorder, Recording
from engine_voip.compat.ioquake3.snapshots import SnapshotDelta

MAX_PAUSE_MS = 200_000
"""No connection outlasts a longer silence, so a longer step of the server's clock is not time that passed."""

_USUAL_STEP_MS = 50


class DemoError(InputError):
    """The file is no demo, or holds no voice that we can decode."""


def extract(
    demo: StrPath, out: StrPath, *, overwrite: bool = False, progress: Callable[[int], object] | None = None
) -> Recording:
    """Write a WAV for each speaker, mix.wav and speech.json into the folder `out`. Time 0 is the first snapshot.

    `progress` is told the size in bytes of each piece that has been read. A demo without voice writes nothing.
    """
    recorder = Recorder(out, overwrite)
    playback = _Playback(recorder)
    try:
        with Path(demo).open("rb") as file:
            playback.run(file, progress or (lambda _: None))
        if not recorder.spurts:
            raise DemoError(f"{demo} {playback.why_no_voice()}")
        return recorder.finish(playback.notes())
    except OSError as error:
        raise DemoError(f"cannot read {demo}: {error.strerror}") from error
    finally:
        recorder.close()


class _Playback:
    """Follows the messages of one demo, and keeps its time line."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._match = Match()
        self._started = False
        self._speex = False
        self._unreadable = 0
        self._broken = ""
        self._now_ms = -_USUAL_STEP_MS
        self._server_time_ms: int | None = None

    def run(self, file: BinaryIO, progress: Callable[[int], object]) -> None:
        try:
            for _, message in read_records(file):
                progress(HEADER.size + len(message))
                self._play(message)
                if not self._started:
                    return
        except BrokenDemo as broken:
            self._broken = f"the demo is {broken} after {max(self._now_ms, 0) / 1000:.2f} s"

    def _play(self, message: bytes) -> None:
        try:
            for block in read_server_message(message):
                if isinstance(block, VoicePacket):
                    if self._started:
                        self._recorder.add(block, self._match)
                elif isinstance(block, SnapshotDelta):
                    if block.active:
                        self._tick(block.server_time_ms)
                elif isinstance(block, Command):
                    self._match.obey(block)
                elif isinstance(block, Gamestate):
                    self._match.start(block)
                    self._started, self._server_time_ms = True, None
                elif isinstance(block, SpeexVoice):
                    self._speex = True
        except BadPacket:
            self._unreadable += 1

    def _tick(self, server_time_ms: int) -> None:
        """The server's clock starts again with each map. Ours goes on."""
        step_ms = -1 if self._server_time_ms is None else server_time_ms - self._server_time_ms
        self._now_ms += step_ms if 0 <= step_ms <= MAX_PAUSE_MS else _USUAL_STEP_MS
        self._server_time_ms = server_time_ms
        self._recorder.advance(self._now_ms)

    def notes(self) -> list[str]:
        notes = [f"{self._broken}; all voice up to there was kept"] if self._broken else []
        if self._unreadable:
            notes.append(f"{self._unreadable} damaged messages could not be read to their end")
        if self._speex:
            notes.append("the demo also holds Speex-era voice, which was left out")
        return notes

    def why_no_voice(self) -> str:
        if not self._started:
            return "is not an ioquake3 demo: it does not open with a whole gamestate"
        if not self._match.has_opus and (self._speex or self._match.has_speex):
            return "is a Speex-era demo (ioquake3 before 2016), and only Opus voice can be extracted"
        if self._recorder.dropped:
            cause = f"none of its {self._recorder.dropped.total()} voice packets is valid Opus"
        elif self._match.has_opus:
            cause = "nobody spoke to the player who recorded it"
        else:
            cause = "its server offered none"
        damage = [self._broken, self._unreadable and f"{self._unreadable} of its messages are damaged"]
        return f"has no voice: {cause}" + "".join(f", but {text}" for text in damage if text)
