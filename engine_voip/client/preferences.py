"""A player's ignores, volumes and settings, kept in `voice.json` for games that have no config of their own."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from engine_voip.base.errors import InputError, StorageError
from engine_voip.base.players import PlayerId, check_player
from engine_voip.base.storage import load_json, save_json
from engine_voip.client.commands import Choices
from engine_voip.client.settings import VoiceSettings
from engine_voip.client.state import Notice
from engine_voip.protocol.control import MAX_IGNORED

FILE_NAME = "voice.json"
MAX_VOLUME = 4.0


class Stored(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1] = 1
    settings: dict[str, Any] = {}
    ignored: Annotated[list[PlayerId], msgspec.Meta(max_length=MAX_IGNORED)] = []
    volumes: list[tuple[PlayerId, Annotated[float, msgspec.Meta(ge=0, le=MAX_VOLUME)]]] = []


class Preferences:
    """Each change is made to the file as it is by then, so two games can share it and a broken one is left alone."""

    def __init__(self, folder: Path, report: Callable[[Notice], object]) -> None:
        self._path = folder / FILE_NAME
        self._report = report
        self._reported = ""
        self._edits: deque[Callable[[Stored], object]] = deque()
        self._writer = ThreadPoolExecutor(1, "voice preferences")  # The game loop never waits for the disk.

    def load(self) -> Choices:
        try:
            return self._read()[1]
        except StorageError as error:
            self._complain(error)
            return Choices(VoiceSettings())

    def set_settings(self, settings: dict[str, Any]) -> None:
        self._edit(lambda stored: stored.settings.update(settings))

    def set_ignored(self, player: PlayerId, ignored: bool) -> None:
        def edit(stored: Stored) -> None:
            stored.ignored = [other for other in stored.ignored if other != player] + [player] * ignored

        self._edit(edit)

    def set_volume(self, player: PlayerId, volume: float) -> None:
        def edit(stored: Stored) -> None:
            stored.volumes = [row for row in stored.volumes if row[0] != player] + [(player, volume)] * (volume != 1)

        self._edit(edit)

    def close(self) -> None:
        self._writer.submit(self._write)  # Once more, in case the disk was full.
        self._writer.shutdown()

    def _read(self) -> tuple[Stored, Choices]:
        stored = load_json(self._path, Stored) or Stored()
        try:
            settings = VoiceSettings().replace(**stored.settings)
            return stored, Choices(settings, frozenset(map(check_player, stored.ignored)), dict(stored.volumes))
        except InputError as error:
            raise StorageError(f"{self._path} cannot be used: {error}. Correct it or move it away") from error

    def _edit(self, edit: Callable[[Stored], object]) -> None:
        self._edits.append(edit)
        self._writer.submit(self._write)

    def _write(self) -> None:
        from filelock import FileLock

        if not (edits := list(self._edits)):
            return
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self._path.with_suffix(".lock"), timeout=5):
                stored, _ = self._read()
                for edit in edits:
                    edit(stored)
                save_json(self._path, stored)
        except StorageError as error:
            self._complain(error)
        except OSError as error:
            self._complain(StorageError(f"cannot write {self._path}: {error.strerror or error}"))
        else:
            for _ in edits:
                self._edits.popleft()

    def _complain(self, error: StorageError) -> None:
        if str(error) != self._reported:
            self._reported = str(error)
            self._report(Notice("storage", str(error)))
