"""The scoreboard and the server browser: tables whose rows end in a button."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import pygame

from cvars import Console, quote
from demo_game.client.servers import ServerList, describe
from demo_game.client.session import Session
from demo_game.ui import paint
from demo_game.ui.paint import Colour
from engine_voip.adapters.pygame import PATH_COLOURS

_ROW_HEIGHT = 30
_BUTTON_WIDTH = 76
_PADDING = 20


class Row(NamedTuple):
    cells: Sequence[tuple[str, Colour]]
    button: str = ""
    press: Callable[[], object] | None = None
    lit: bool = False


class Table:
    def __init__(self, title: str, columns: dict[str, int]) -> None:
        self._title = title
        self._columns = columns
        self._first_row = 0
        self._buttons: list[tuple[pygame.Rect, Callable[[], object]]] = []

    def scroll(self, rows: int) -> None:
        self._first_row += rows

    def click(self, at: tuple[int, int]) -> None:
        for rect, press in self._buttons:
            if rect.collidepoint(at):
                press()

    def draw(self, surface: pygame.Surface, area: pygame.Rect, rows: list[Row], footer: str) -> None:
        room = max(1, (area.height - 150) // _ROW_HEIGHT)
        self._first_row = max(0, min(self._first_row, len(rows) - room))
        if len(rows) > room:
            footer += " The wheel scrolls."
        rows = rows[self._first_row :][:room]
        width = sum(self._columns.values()) + _BUTTON_WIDTH + 2 * _PADDING
        box = pygame.Rect(0, 0, width, 112 + _ROW_HEIGHT * max(1, len(rows)))
        box.center = area.center
        paint.panel(surface, box, edge=paint.FAINT)
        paint.text(surface, self._title, (box.left + _PADDING, box.top + 26), 28)
        paint.text(surface, footer, (box.left + _PADDING, box.bottom - 20), 17, paint.FAINT)
        self._cells(surface, box.left, box.top + 58, [(name.upper(), paint.FAINT) for name in self._columns], 16)
        self._buttons = []
        for index, row in enumerate(rows):
            stripe = pygame.Rect(box.left + 8, box.top + 72 + index * _ROW_HEIGHT, box.width - 16, _ROW_HEIGHT - 2)
            pygame.draw.rect(surface, paint.NIGHT, stripe, border_radius=4)
            self._cells(surface, box.left, stripe.centery, row.cells, 20)
            if row.press:
                button = pygame.Rect(box.right - _PADDING - _BUTTON_WIDTH, stripe.top + 3, _BUTTON_WIDTH, 22)
                edge = paint.TEXT if button.collidepoint(pygame.mouse.get_pos()) else paint.RAISED
                paint.panel(surface, button, paint.BAD if row.lit else paint.RAISED, edge)
                paint.text(surface, row.button, button.center, 18, paint.NIGHT if row.lit else paint.TEXT, "center")
                self._buttons.append((button, row.press))

    def _cells(
        self, surface: pygame.Surface, left: int, y: int, cells: Sequence[tuple[str, Colour]], size: int
    ) -> None:
        left += _PADDING
        for (words, colour), width in zip(cells, self._columns.values(), strict=True):
            paint.text(surface, paint.shorten(words[:100], size, width - 10), (left, y), size, colour)
            left += width


def scoreboard() -> Table:
    return Table("Scoreboard", {"#": 36, "name": 210, "team": 100, "tags": 60, "hearing": 100})


def score_rows(console: Console, session: Session) -> list[Row]:
    voice, world = session.voice, session.world
    paths = {speaker.player: speaker.path for speaker in voice.speakers}
    rows = []
    for entry in sorted(world.entries.values(), key=lambda entry: (entry.team, -entry.score, entry.number)):
        path, ignored, is_me = paths.get(entry.player), entry.player in voice.ignored, entry.number == world.number
        cells = (
            (str(entry.number), paint.FAINT),
            (entry.name + (" (you)" if is_me else " (bot)" if entry.bot else ""), paint.TEXT),
            (entry.team, paint.TEAMS[entry.team]),
            (str(entry.score), paint.TEXT),
            (path, PATH_COLOURS[path]) if path else ("", paint.FAINT),
        )
        press = partial(console.execute, f"voip {'unignore' if ignored else 'ignore'} {quote(entry.player)}")
        rows.append(Row(cells) if is_me else Row(cells, "muted" if ignored else "mute", press, ignored))
    return rows


def browser() -> Table:
    return Table("Servers", {"name": 220, "address": 190, "map": 70, "players": 80, "ping": 70, "voice": 90})


def server_rows(servers: ServerList, join: Callable[[str], object]) -> list[Row]:
    rows = []
    for address, answer in sorted(servers.answers.items()):
        *facts, voice = describe(answer)
        cells = (*((fact, paint.TEXT) for fact in facts), (voice, paint.GOOD if voice == "voice" else paint.FAINT))
        rows.append(Row(cells, "join", partial(join, str(address))))
    return rows
