"""The window's four pages."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from pygame import Rect

from engine_voip.adapters.pygame_hud import DIM, LIVE, OFF, PATH_COLOURS, PATH_WORDS, TEXT, TRACK
from engine_voip.audio.devices import Devices
from engine_voip.base.players import MAX_NAME, Player
from engine_voip.base.targets import MAX_CHANNEL_NAME, MAX_GROUP_NAME, MAX_GROUP_PASSWORD, GroupKind, Path
from engine_voip.client.preferences import MAX_VOLUME
from engine_voip.client.settings import DEFAULT_DEVICE, NO_DEVICE
from engine_voip.companion.app import Companion
from engine_voip.companion.widgets import ACCENT, Canvas, Field, columns

T = TypeVar("T")

_ROW, _PITCH = 26, 32
_VOLUME_STEP = 0.25


class Pages:
    def __init__(self, app: Companion, canvas: Canvas) -> None:
        self._app, self._voice, self._canvas = app, app.voice, canvas
        self._pages = {"Players": self._players, "Radio": self._radio, "Groups": self._groups, "Setup": self._setup}
        self.titles = tuple(self._pages)
        self.title = self.titles[0]
        self.scroll = 0
        self._channel, self._code = Field("Channel", MAX_CHANNEL_NAME), Field("Link code from the game", MAX_NAME)
        self._group = Field("Group name", MAX_GROUP_NAME)
        self._password = Field("Password", MAX_GROUP_PASSWORD, secret=True)
        self._kind = GroupKind.NORMAL
        self._devices = Devices((), ())

    def open(self, title: str) -> None:
        self.title, self.scroll = title, 0
        if title == "Setup":
            self._devices = self._voice.devices()

    def draw(self, area: Rect) -> None:
        self._pages[self.title](area)

    def _list(self, items: Sequence[T], area: Rect, empty: str) -> Iterator[tuple[T, Rect]]:
        """The items that are scrolled into view, each with its row."""
        fit = (area.height + _PITCH - _ROW) // _PITCH
        self.scroll = max(0, min(self.scroll, len(items) - fit))
        if not items:
            self._canvas.paragraph(empty, area.move(0, 4))
        elif len(items) > fit:
            unit = area.height / len(items)
            self._canvas.box(Rect(area.right + 3, area.top + unit * self.scroll, 4, max(8, unit * fit)), DIM, 2)
        for index, item in enumerate(items[self.scroll : self.scroll + fit]):
            yield item, _row(area, index)

    def _players(self, area: Rect) -> None:
        voice, canvas = self._voice, self._canvas
        paths = {speaker.player: speaker.path for speaker in voice.speakers}
        others = [who for who in voice.players.values() if who.player != voice.standing.player]
        # Rows stay put under the pointer, unless there are so many that a speaker could be out of sight.
        crowded = len(others) * _PITCH > area.height + _PITCH - _ROW
        others.sort(key=lambda who: (crowded and who.player not in paths, who.name.casefold(), who.number))
        for who, row in self._list(others, area, "Nobody else is here yet."):
            name, tag, less, percent, more, ignore = columns(row, 34, 17, 8, 13, 8, 20, gap=3)
            path, ignored = paths.get(who.player), who.player in voice.ignored
            canvas.box(Rect(name.left, name.centery - 5, 10, 10), PATH_COLOURS[path] if path else TRACK, 5)
            shown = who.name or f"Player {who.number}"
            canvas.text(shown, Rect(name.left + 18, name.top, name.width - 18, _ROW), TEXT if path else DIM)
            if path:
                canvas.text(PATH_WORDS.get(path, path).upper(), tag, PATH_COLOURS[path], canvas.small)
            canvas.button("\N{EN DASH}", less, partial(self._turn, who, -_VOLUME_STEP), name=f"quieter {who.number}")
            canvas.text(f"{voice.volume(who.player):.0%}", percent, DIM, canvas.small, "center")
            canvas.button("+", more, partial(self._turn, who, _VOLUME_STEP), name=f"louder {who.number}")
            toggle = partial(voice.unignore if ignored else voice.ignore, who.player)
            label = "Ignored" if ignored else "Ignore"
            canvas.button(label, ignore, toggle, OFF if ignored else None, f"ignore {who.number}")

    def _turn(self, who: Player, step: float) -> None:
        self._voice.set_volume(who.player, min(max(self._voice.volume(who.player) + step, 0.0), MAX_VOLUME))

    def _radio(self, area: Rect) -> None:
        app, canvas, standing = self._app, self._canvas, self._voice.standing
        self._entry(self._channel, "Tune in", _row(area, 0), app.tune)
        key = app.settings.radio_key.upper()
        allowed = "radio" in standing.allowed or standing.player is None
        empty = f"Tune in, then hold {key} to talk on it." if allowed else "This relay does not let you use the radio."
        for channel, row in self._list(standing.channels, _below(area, 1), empty):
            name, choose, leave = columns(row, 5, 3, 2)
            chosen = channel == app.settings.radio.strip().lower()
            canvas.text(channel, name)
            lit = PATH_COLOURS[Path.RADIO] if chosen else None
            canvas.button(f"Talk with {key}", choose, partial(app.tune, channel), lit, f"talk {channel}")
            canvas.button("Leave", leave, partial(app.untune, channel), name=f"leave {channel}")

    def _groups(self, area: Rect) -> None:
        voice, canvas = self._voice, self._canvas

        def join(name: str = "") -> None:
            voice.join_group(name or self._group.text, self._password.text)

        name, password = columns(_row(area, 0), 1, 1)
        canvas.field(self._group, name, join)
        canvas.field(self._password, password, join)
        kind, create, enter = columns(_row(area, 1), 2, 1, 1)
        canvas.button(f"Kind: {self._kind}", kind, self._next_kind, name="Kind")
        canvas.button("Create", create, lambda: voice.create_group(self._group.text, self._kind, self._password.text))
        canvas.button("Join", enter, join)
        allowed = "groups" in voice.standing.allowed or voice.standing.player is None
        empty = "A group hears its members at any distance." if allowed else "This relay does not let you make groups."
        for group, row in self._list(voice.standing.groups, _below(area, 2), empty):
            name, kind, button = columns(row, 4, 4, 2)
            inside = group.name == voice.standing.group
            canvas.text(group.name, name, PATH_COLOURS[Path.GROUP] if inside else TEXT)
            canvas.text(group.kind + ", locked" * group.locked, kind, DIM, canvas.small)
            action = voice.leave_group if inside else partial(join, group.name)
            canvas.button("Leave" if inside else "Join", button, action, name=f"group {group.name}")

    def _next_kind(self) -> None:
        self._kind = _after(self._kind, list(GroupKind))

    def _setup(self, area: Rect) -> None:
        app, canvas, settings = self._app, self._canvas, self._voice.settings
        self._device("Microphone", "input_device", self._devices.inputs, _row(area, 0))
        self._device("Speakers", "output_device", self._devices.outputs, _row(area, 1))
        switches = {"Voice activation": "voice_activation", "Headphones": "headphones"}
        for (label, name), cell in zip(switches.items(), columns(_row(area, 2), 1, 1), strict=True):
            canvas.button(label, cell, partial(app.toggle, name), ACCENT if getattr(settings, name) else None)
        lit = LIVE if app.test.stage else None
        canvas.button("Test the microphone", _row(area, 3), lambda: app.test.start(time.monotonic()), lit)
        self._entry(self._code, "Link", _row(area, 4), app.link)

    def _device(self, label: str, setting: str, present: Sequence[str], row: Rect) -> None:
        chosen = getattr(self._voice.settings, setting)
        choose = partial(self._voice.configure, **{setting: _after(chosen, [DEFAULT_DEVICE, *present, NO_DEVICE])})
        name, button = columns(row, 1, 3)
        self._canvas.text(label, name, DIM, self._canvas.small)
        self._canvas.button(f"{chosen}  \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}", button, choose, name=label)

    def _entry(self, field: Field, label: str, row: Rect, use: Callable[[str], object]) -> None:
        def submit() -> None:
            use(field.text)
            field.text = ""

        typed, button = columns(row, 3, 1)
        self._canvas.field(field, typed, submit)
        self._canvas.button(label, button, submit)


def _row(area: Rect, index: int) -> Rect:
    return Rect(area.left, area.top + index * _PITCH, area.width, _ROW)


def _below(area: Rect, rows: int) -> Rect:
    return Rect(area.left, area.top + rows * _PITCH, area.width, area.height - rows * _PITCH)


def _after(item: T, ring: list[T]) -> T:
    return ring[(ring.index(item) + 1) % len(ring)] if item in ring else ring[0]
