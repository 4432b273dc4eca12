"""Lays voice out on a time line, and writes a WAV for each speaker, their mix, and a list of who spoke when.

A recording has no deadline, so it needs no playout buffer: each packet goes where its sequence number says.
"""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from engine_voip.audio import RATE, Block
from engine_voip.audio.dynamics import Limiter
from engine_voip.audio.files import WavWriter
from engine_voip.base.errors import BadPacket, StorageError
from engine_voip.base.storage import StrPath, load_json, save_json
from engine_voip.codec.framing import MAX_OPUS_MS, frame_ms
from engine_voip.codec.opus import OpusDecoder
from engine_voip.codec.packet import Codec
from engine_voip.compat.ioquake3.match import Match
from engine_voip.compat.ioquake3.messages import FRAME_MS, SPATIAL, VoicePacket

MIX = "mix.wav"
INDEX = "speech.json"
MAX_FILES = 128
"""Past this many names, a new one shares the nameless file of its client number."""
MAX_LAG_MS = 1000
"""A packet that would start longer than this before it came begins a new spurt: its sender had paused."""
MAX_LEAD_MS = 10_000
"""A speaker may run this far ahead of the clock, as one does when a queue on the server empties."""

_PER_MS = RATE // 1000
_WRITE_PERIOD_MS = 2000
_MAX_CONCEALED_MS = 120
_HOLD_MS = MAX_LAG_MS + _MAX_CONCEALED_MS  # Sound may still be added this far back.
_WINDOW_MS = _HOLD_MS + _WRITE_PERIOD_MS + MAX_LEAD_MS + MAX_OPUS_MS
_SPEAKER_FILE = re.compile(r"[0-9]{1,2}-[^/\\]*\.wav", re.IGNORECASE)


class Spurt(msgspec.Struct):
    """One stretch of one player's speech. `lost_s` of it never arrived, and `own` marks a demo's recorder."""

    number: int
    name: str
    file: str
    start_s: float
    end_s: float
    spatial: bool
    direct: bool
    own: bool
    map: str
    lost_s: float = 0.0


class Recording(msgspec.Struct, kw_only=True):
    """What speech.json holds. `notes` tell of anything that the files lack."""

    format: int = 1
    duration_s: float
    notes: list[str]
    speech: list[Spurt]


def _file_name(number: int, name: str) -> str:
    """A name that is safe in any file system, whatever the player is called."""
    return f"{number}-{re.sub(r'[^A-Za-z0-9_-]+', '_', name).strip('_') or 'player'}.wav"


class _Track:
    """One speaker's file, and the packets that have been placed but not yet decoded."""

    def __init__(self, writer: WavWriter) -> None:
        self.writer = writer
        self.end_ms = 0
        self._decoder = OpusDecoder()
        self._runs: list[tuple[int, bool, list[bytes | int]]] = []

    def place(self, start_ms: int, length_ms: int, payload: bytes, first: bool) -> None:
        gap_ms = start_ms - self.end_ms
        if first or gap_ms > _MAX_CONCEALED_MS:
            self._runs.append((start_ms, True, []))
        else:
            if not self._runs:
                self._runs.append((self.end_ms, False, []))
            if gap_ms:
                self._runs[-1][2].append(gap_ms)
        self._runs[-1][2].append(payload)
        self.end_ms = start_ms + length_ms

    def write(self) -> list[tuple[int, Block]]:
        """Decode and write what has been placed. Returns each unbroken run, with its first sample's place."""
        runs, self._runs, written = self._runs, [], []
        for start_ms, fresh, pieces in runs:
            if fresh:
                self._decoder.reset()
            samples = np.concatenate([self._decode(piece).copy() for piece in pieces])
            self.writer.skip(start_ms * _PER_MS - self.writer.frames)
            self.writer.write(samples)
            written.append((start_ms * _PER_MS, samples))
        return written

    def _decode(self, piece: bytes | int) -> Block:
        if isinstance(piece, int):
            return self._decoder.conceal(piece)
        try:
            return self._decoder.decode(piece)
        except BadPacket:
            return self._decoder.conceal(frame_ms(Codec.OPUS, piece))


class _Talk(msgspec.Struct):
    """A spurt that may go on."""

    spurt: Spurt
    track: _Track
    generation: int
    sequence: int
    next_sequence: int


class Recorder:
    """Call `advance` as time passes and `add` for each packet, then `finish`. Nothing is written before `open`."""

    def __init__(self, folder: StrPath, overwrite: bool = False) -> None:
        self.folder = Path(folder)
        self.spurts: list[Spurt] = []
        self.dropped: Counter[str] = Counter()
        self.closed = False
        self._overwrite = overwrite
        self._now_ms = self._written_ms = 0
        self._tracks: dict[str, _Track] = {}
        self._talks: dict[int, _Talk] = {}
        self._mix: WavWriter | None = None
        self._window = np.zeros(_WINDOW_MS * _PER_MS, np.float32)
        self._limiter = Limiter()
        if self.folder.exists() and not self.folder.is_dir():
            raise StorageError(f"{self.folder} is a file, and the output needs a folder")
        for path in () if overwrite else sorted(self.folder.glob("*")):
            if path.name.lower() in (MIX, INDEX) or _SPEAKER_FILE.fullmatch(path.name):
                raise StorageError(f"{path} exists: choose another folder, or replace it with --overwrite")

    def open(self) -> WavWriter:
        """Start the mix, unless `add` has done so."""
        if not self._mix:
            if self._overwrite:
                self._remove_earlier_recording()
            self._mix = self._create(MIX)
        return self._mix

    def advance(self, now_ms: int) -> None:
        self._now_ms = max(self._now_ms, now_ms)
        if self._mix and self._now_ms - _HOLD_MS - self._written_ms >= _WRITE_PERIOD_MS:
            try:
                self._write_until(self._now_ms - _HOLD_MS)
            except StorageError:
                self.close()
                raise

    def add(self, packet: VoicePacket, match: Match) -> None:
        """Place a packet that has just arrived."""
        try:
            self._place(packet, frame_ms(Codec.OPUS, packet.payload), match)  # The header's count is the sender's word.
        except BadPacket as bad:
            self.dropped[bad.reason] += 1

    def finish(self, notes: list[str]) -> Recording:
        """Bring all files to one length, list the speech, and close."""
        end_ms = max([self._now_ms, *(track.end_ms for track in self._tracks.values())])
        notes = notes + [f"{count} unusable voice packets were left out ({why})" for why, count in self.dropped.items()]
        recording = Recording(duration_s=end_ms / 1000, notes=notes, speech=self.spurts)
        try:
            self._write_until(end_ms + -end_ms % 10)
            for track in self._tracks.values():
                track.writer.skip(self.open().frames - track.writer.frames)
            save_json(self.folder / INDEX, recording)
        finally:
            self.close()
        return recording

    def close(self) -> None:
        """Let go of the files as they are. Each is a valid WAV."""
        self.closed = True
        for track in self._tracks.values():
            track.writer.close()
        if self._mix:
            self._mix.close()

    def _place(self, packet: VoicePacket, length_ms: int, match: Match) -> None:
        talk, start_ms = self._talks.get(packet.sender), None
        if talk and talk.generation == packet.generation and packet.sequence > talk.sequence:
            gap_ms = max(packet.sequence - talk.next_sequence, 0) * FRAME_MS
            if -MAX_LAG_MS <= talk.track.end_ms + gap_ms - self._now_ms <= MAX_LEAD_MS:
                start_ms = talk.track.end_ms + gap_ms
                talk.spurt.lost_s = round(talk.spurt.lost_s + gap_ms / 1000, 3)
        first = start_ms is None
        if talk is None or start_ms is None:
            talk, start_ms = self._begin(packet, match)
        talk.track.place(start_ms, length_ms, packet.payload, first)
        talk.sequence, talk.next_sequence = packet.sequence, packet.sequence + max(length_ms // FRAME_MS, 1)
        talk.spurt.end_s = talk.track.end_ms / 1000

    def _begin(self, packet: VoicePacket, match: Match) -> tuple[_Talk, int]:
        number, name = packet.sender, match.name_of(packet.sender)
        self.open()
        self.advance(self._now_ms)
        track = self._track(number, name)
        start_ms = max(self._now_ms, track.end_ms)
        if start_ms - self._now_ms > MAX_LEAD_MS:
            raise BadPacket("faster than real time")
        # The recorder's own voice has no flags unless it was spatial.
        spatial, direct, own = bool(packet.flags & SPATIAL), packet.flags != SPATIAL, number == match.own_number
        start_s = start_ms / 1000
        spurt = Spurt(number, name, track.writer.path.name, start_s, start_s, spatial, direct, own, match.map)
        self.spurts.append(spurt)
        talk = self._talks[number] = _Talk(spurt, track, packet.generation, packet.sequence, packet.sequence)
        return talk, start_ms

    def _track(self, number: int, name: str) -> _Track:
        file = _file_name(number, name)
        if file.lower() not in self._tracks and len(self._tracks) >= MAX_FILES:
            file = _file_name(number, "")
        if file.lower() not in self._tracks:  # Some file systems cannot tell Ann from ann.
            self._tracks[file.lower()] = _Track(self._create(file))
        return self._tracks[file.lower()]

    def _create(self, name: str) -> WavWriter:
        path = self.folder / name
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if self._overwrite:
                path.unlink(missing_ok=True)  # Never write through a link.
            path.touch(exist_ok=False)
        except OSError as error:
            raise StorageError(f"cannot write {path}: {error.strerror}") from error
        return WavWriter(path)

    def _remove_earlier_recording(self) -> None:
        """Its speakers would pass for ours. Files that its list does not name are not ours to remove."""
        with suppress(StorageError, OSError):
            if earlier := load_json(self.folder / INDEX, Recording):
                for name in {INDEX, *filter(_SPEAKER_FILE.fullmatch, (spurt.file for spurt in earlier.speech))}:
                    (self.folder / name).unlink(missing_ok=True)

    def _write_until(self, end_ms: int) -> None:
        mix, window = self.open(), self._window
        for track in self._tracks.values():
            for start, samples in track.write():
                window[start - mix.frames :][: len(samples)] += samples
        self._written_ms = end_ms - end_ms % 10
        due = self._written_ms * _PER_MS - mix.frames
        count = min(due, len(window))
        self._limiter.process(window[:count])
        mix.write(window[:count])
        mix.skip(due - count)
        window[: len(window) - count] = window[count:]
        window[len(window) - count :] = 0
