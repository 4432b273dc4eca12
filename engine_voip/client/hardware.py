"""Keeps the microphone and the speakers as the settings ask, through unplugging and return."""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from engine_voip.audio import Block
from engine_voip.audio.devices import FileMicrophone, FileSpeakers, Microphone, NoSpeakers, Render, Speakers
from engine_voip.base.errors import MissingLibraryError, StorageError, VoipError
from engine_voip.client.settings import NO_DEVICE, VoiceSettings
from engine_voip.client.state import MISSING_LIBRARY, DeviceChanged, Event, Notice

Input = Microphone | FileMicrophone
Output = Speakers | NoSpeakers
D = TypeVar("D", Input, Output)

RETRY_S = 0.5


class _Wish(NamedTuple):
    name: str
    is_file: bool


class _Socket(Generic[D]):
    """Holds one device. A failure is reported once, however often the device is tried again."""

    def __init__(self, kind: str, opener: Callable[[_Wish, float], D], events: list[Event]) -> None:
        self.device: D | None = None
        self._kind = kind
        self._open: Callable[[_Wish, float], D] = opener
        self._events = events
        self._wish: _Wish | None = None
        self._retry_at = -math.inf
        self._failing = False

    def keep(self, wish: _Wish | None, now: float) -> None:
        if wish != self._wish:
            self.close()
            self._wish, self._retry_at, self._failing = wish, now, False
        if wish and not self.device and now >= self._retry_at:
            try:
                self.device = self._open(wish, now)
            except VoipError as error:
                self.fail(error, math.inf if wish.is_file else now)
            else:
                self._failing = False
                self._events.append(DeviceChanged(self._kind, self.device.name, f"{self._kind}: {self.device.name}"))

    def fail(self, error: VoipError, now: float) -> None:
        self.close()
        self._retry_at = now + RETRY_S
        if isinstance(error, MissingLibraryError):
            self._retry_at = math.inf
            self._events.append(Notice(MISSING_LIBRARY, str(error)))
        elif not self._failing:
            self._events.append(DeviceChanged(self._kind, "", str(error)))
        self._failing = True

    def close(self) -> None:
        if self.device:
            self.device.close()
            self.device = None


class Hardware:
    """`render` is called every 10 ms, with or without speakers. With `devices` off, only files are opened."""

    def __init__(self, render: Render, now: float, devices: bool) -> None:
        self.events: list[Event] = []
        self._render = render
        self._devices = devices
        self._file_starts: dict[str, float] = {}
        self._input: _Socket[Input] = _Socket("input", self._open_input, self.events)
        self._output: _Socket[Output] = _Socket("output", self._open_output, self.events)
        self._nowhere: NoSpeakers | None = NoSpeakers(render, now)

    @property
    def microphone(self) -> str:
        return self._input.device.name if self._input.device else ""

    @property
    def output(self) -> str:
        return self._output.device.name if self._output.device else ""

    @property
    def audible(self) -> bool:
        return isinstance(self._output.device, Speakers)

    @property
    def underruns(self) -> int:
        return self._output.device.underruns if self._output.device else 0

    def wants_output(self, settings: VoiceSettings) -> bool:
        return self._wish(settings, settings.output_file, settings.output_device) is not None

    def keep(self, settings: VoiceSettings, now: float) -> None:
        listen_only = not (settings.enabled and settings.capture)
        self._input.keep(None if listen_only else self._wish(settings, settings.input_file, settings.input_device), now)
        self._output.keep(self._wish(settings, settings.output_file, settings.output_device), now)

    def read(self, now: float) -> list[Block]:
        try:
            return self._input.device.read(now) if self._input.device else []
        except VoipError as error:
            self._input.fail(error, now)
            return []

    def play(self, now: float, resting: bool) -> None:
        if isinstance(self._output.device, Speakers):
            self._output.device.rest(resting)
        if not self._output.device:
            self._nowhere = self._nowhere or NoSpeakers(self._render, now)
            self._nowhere.poll(now)
            return
        self._nowhere = None
        try:
            self._output.device.poll(now)
        except StorageError as error:
            self.events.append(Notice("storage", str(error)))
        except VoipError as error:
            self._output.fail(error, now)

    def close(self) -> None:
        self._input.close()
        self._output.close()

    def _wish(self, settings: VoiceSettings, file: str, device: str) -> _Wish | None:
        if file:
            return _Wish(file, is_file=True)
        if self._devices and settings.use_devices and device.lower() != NO_DEVICE:
            return _Wish(device, is_file=False)
        return None

    def _open_output(self, wish: _Wish, now: float) -> Output:
        return FileSpeakers(wish.name, self._render, now) if wish.is_file else Speakers(wish.name, self._render)

    def _open_input(self, wish: _Wish, now: float) -> Input:
        if not wish.is_file:
            return Microphone(wish.name)
        # Like a room, the file goes on while the microphone is closed, and that part is never heard.
        microphone = FileMicrophone(wish.name, self._file_starts.setdefault(wish.name, now))
        microphone.read(now)
        return microphone
