"""The few controls that the window needs. Drawing one also notes where it is, and what a click there does."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import pygame
from pygame import Rect

from engine_voip.adapters.pygame_hud import DIM, TEXT, TRACK, Colour, render_text, rounded_box
from engine_voip.base.players import printable

BACKGROUND, CARD, ACCENT = (16, 20, 28), (28, 34, 46), (96, 174, 255)
LINE = 16


@dataclass
class Field:
    """A line that the player types."""

    hint: str
    limit: int
    secret: bool = False
    text: str = ""


class Canvas:
    def __init__(self, surface: pygame.Surface) -> None:
        self.surface = surface
        self.large, self.normal, self.small = (pygame.font.Font(None, size) for size in (24, 20, 17))
        self.controls: dict[str, tuple[Rect, Callable[[], object]]] = {}
        """By name: the area, and what a click does."""
        self._focus: tuple[Field, Callable[[], object]] | None = None
        self._render = lru_cache(maxsize=256)(render_text)

    def clear(self) -> None:
        self.surface.fill(BACKGROUND)
        self.controls.clear()

    def click(self, point: tuple[int, int]) -> None:
        self._focus = None
        for area, action in self.controls.values():
            if area.collidepoint(point):
                action()
                return

    def type(self, event: pygame.event.Event) -> None:
        if not self._focus:
            return
        field, submit = self._focus
        if event.type == pygame.TEXTINPUT:
            field.text = (field.text + printable(event.text))[: field.limit]
        elif event.key == pygame.K_BACKSPACE:
            field.text = field.text[:-1]
        elif event.key in (pygame.K_RETURN, pygame.K_KP_ENTER):
            submit()

    def box(self, area: Rect, colour: Colour = CARD, radius: int = 8) -> None:
        self.surface.blit(rounded_box(area.size, radius, colour), area)

    def text(
        self, text: str, area: Rect, colour: Colour = TEXT, font: pygame.font.Font | None = None, at: str = "midleft"
    ) -> None:
        """One line, cut to fit."""
        if text:
            image = self._render(text, colour, area.width, font or self.normal)
            self.surface.blit(image, image.get_rect(**{at: getattr(area, at)}))

    def wrap(self, text: str, width: int) -> list[str]:
        lines = [""]
        for word in printable(text).split():
            if lines[-1] and self.small.size(f"{lines[-1]} {word}")[0] > width:
                lines.append(word)
            else:
                lines[-1] = f"{lines[-1]} {word}".strip()
        return lines

    def paragraph(self, text: str, area: Rect, colour: Colour = DIM) -> None:
        for index, line in enumerate(self.wrap(text, area.width)[: area.height // LINE]):
            self.text(line, Rect(area.left, area.top + index * LINE, area.width, LINE), colour, self.small)

    def button(
        self, label: str, area: Rect, action: Callable[[], object], lit: Colour | None = None, name: str = ""
    ) -> None:
        self.box(area, lit or TRACK, 6)
        self.text(label, area.inflate(-10, 0), BACKGROUND if lit else TEXT, self.small, "center")
        self.controls[name or label] = area, action

    def field(self, field: Field, area: Rect, submit: Callable[[], object]) -> None:
        focused = self._focus is not None and self._focus[0] is field
        self.box(area, ACCENT if focused else TRACK, 6)
        self.box(area.inflate(-2, -2), BACKGROUND, 5)
        shown = ("•" * len(field.text) if field.secret else field.text) + "|" * focused
        self.text(shown or field.hint, area.inflate(-16, 0), TEXT if shown else DIM, self.small)
        self.controls[field.hint] = area, partial(setattr, self, "_focus", (field, submit))


def columns(area: Rect, *shares: int, gap: int = 6) -> list[Rect]:
    """Split `area` from left to right, in proportion."""
    unit = (area.width + gap) / sum(shares)
    edges = [area.left + round(unit * sum(shares[:index])) for index in range(len(shares) + 1)]
    return [Rect(edges[i], area.top, edges[i + 1] - edges[i] - gap, area.height) for i in range(len(shares))]
