"""The drop-down console, and the last few lines that show while it is up."""

import time
from collections import deque
from functools import cache

import pygame

from cvars import Console
from demo_game.log import Log
from demo_game.ui import paint

MAX_HISTORY = 100
MAX_TYPED = 1000
_NOTICE_S = 6.0
_NOTICES = 3
_SLIDE_S = 0.15
_LINE_HEIGHT = 17


@cache
def _fixed_font() -> pygame.font.Font:
    """Tables line up only in a fixed-width font. pygame falls back to its own where there is none."""
    return pygame.font.SysFont("dejavusansmono,menlo,consolas,liberationmono,couriernew", 14)


class Dropdown:
    def __init__(self, console: Console, log: Log) -> None:
        self.open = False
        self._console = console
        self._log = log
        self._history: deque[str] = deque(maxlen=MAX_HISTORY)
        self._recalled = 0
        self._scroll = 0
        self._typed = ""
        self._toggled_at = 0.0

    def toggle(self) -> None:
        self.open, self._toggled_at = not self.open, time.monotonic()
        if self.open:  # The game will not see these keys go up.
            self._console.release_all()
        pygame.key.set_repeat(*((350, 35) if self.open else (0,)))

    def handle(self, event: pygame.event.Event) -> None:
        if event.type == pygame.TEXTINPUT:
            self._typed = (self._typed + event.text)[:MAX_TYPED]
        elif event.type == pygame.MOUSEWHEEL:
            self._scroll += 3 * event.y
        elif event.type == pygame.KEYDOWN:
            self._press(event.key)

    def draw(self, surface: pygame.Surface, notices_top: int, now: float) -> None:
        slid = min(1.0, max(0.0, now - self._toggled_at) / _SLIDE_S)
        bottom = round(surface.get_height() * 0.55 * (slid if self.open else 1 - slid))
        if bottom:
            self._draw_open(surface, bottom, now)
            return
        recent = [line for at, line in list(self._log.lines)[-_NOTICES:] if now < at + _NOTICE_S]
        for row, line in enumerate(part for said in recent for part in paint.wrap(said, 17, surface.get_width() // 2)):
            box = pygame.Rect(0, notices_top + 19 * row, paint.text_width(line, 17) + 12, 18)
            box.centerx = surface.get_width() // 2
            pygame.draw.rect(surface, paint.NIGHT, box, border_radius=4)
            paint.text(surface, line, (box.left + 6, box.centery), 17)

    def _draw_open(self, surface: pygame.Surface, bottom: int, now: float) -> None:
        font, width = _fixed_font(), surface.get_width()
        surface.fill(paint.NIGHT, (0, 0, width, bottom))
        surface.fill(paint.GOOD, (0, bottom, width, 2))
        columns = max(1, (width - 24) // font.size("m")[0])
        rows = [line[at : at + columns] for _, line in self._log.lines for at in range(0, len(line) or 1, columns)]
        self._scroll = max(0, min(self._scroll, len(rows) - 1))
        prompt = f"] {self._typed}{'_' if now % 1 < 0.6 else ' '}"[-columns:]
        shown = [prompt, *rows[: len(rows) - self._scroll][: -bottom // _LINE_HEIGHT - 1 : -1]]
        for row, line in enumerate(shown):
            if font.size(line)[0]:
                image = font.render(line, True, paint.TEXT if row else paint.GOOD)
                surface.blit(image, (12, bottom - 6 - _LINE_HEIGHT * (row + 1)))

    def _press(self, key: int) -> None:
        if key in (pygame.K_RETURN, pygame.K_KP_ENTER):
            line, self._typed, self._recalled, self._scroll = self._typed, "", 0, 0
            self._log.add(f"] {line}")
            if line.strip():
                self._history.append(line)
            self._console.execute(line)
        elif key == pygame.K_BACKSPACE:
            self._typed = self._typed[:-1]
        elif key == pygame.K_TAB:
            self._typed, matches = self._console.complete(self._typed)
            if len(matches) > 1:
                self._log.add("  ".join(matches))
        elif key in (pygame.K_UP, pygame.K_DOWN):
            self._recalled = max(0, min(self._recalled + (1 if key == pygame.K_UP else -1), len(self._history)))
            self._typed = self._history[-self._recalled] if self._recalled else ""
        elif key in (pygame.K_PAGEUP, pygame.K_PAGEDOWN):
            self._scroll += 10 if key == pygame.K_PAGEUP else -10
