"""Quake's lagometer, for voices: a strip for each recent speaker, with a column for each moment."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

import pygame

from demo_game.ui import paint
from demo_game.ui.paint import Colour
from engine_voip import PlayerId, Speaker

ROWS = 3
_COLUMNS = 130
_COLUMN_S = 0.04
_FULL_HEIGHT_MS = 500
_ROW_HEIGHT = 38


@dataclass
class _Trace:
    latest: Speaker
    columns: deque[tuple[float, Colour]] = field(default_factory=lambda: deque(maxlen=_COLUMNS))


class Lagometer:
    def __init__(self) -> None:
        self._traces: dict[PlayerId, _Trace] = {}
        self._sampled_at = 0.0

    def sample(self, speakers: Iterable[Speaker], now: float) -> None:
        """A column is as high as the delay: green if all arrived, yellow if repaired, red if made up."""
        if now < self._sampled_at + _COLUMN_S:
            return
        self._sampled_at = now
        talking = {speaker.player: speaker for speaker in speakers}
        for player, speaker in talking.items():
            if player not in self._traces and len(self._traces) == ROWS:
                silent = next((other for other in self._traces if other not in talking), None)
                if silent is None:
                    continue
                del self._traces[silent]
            trace = self._traces.setdefault(player, _Trace(speaker))
            before, trace.latest = trace.latest, speaker
            colour = paint.WARN if speaker.repaired > before.repaired else paint.GOOD
            trace.columns.append((speaker.delay_ms, paint.BAD if speaker.concealed > before.concealed else colour))

    def draw(self, surface: pygame.Surface, area: pygame.Rect) -> None:
        paint.text(surface, "LAGOMETER", (area.left, area.top + 8), 16, paint.FAINT)
        right = area.right
        for words, colour in (("concealed", paint.BAD), ("repaired", paint.WARN), ("on time", paint.GOOD)):
            right = paint.text(surface, words, (right, area.top + 8), 15, colour, "midright").left - 8
        traces = list(self._traces.values())
        for row in range(ROWS):
            strip = pygame.Rect(area.left, area.top + 19 + row * _ROW_HEIGHT, area.width, _ROW_HEIGHT - 3)
            pygame.draw.rect(surface, paint.NIGHT, strip, border_radius=4)
            if row < len(traces):
                _draw_trace(surface, strip.inflate(-10, -4), traces[row])


def _draw_trace(surface: pygame.Surface, strip: pygame.Rect, trace: _Trace) -> None:
    for age, (delay_ms, colour) in enumerate(reversed(trace.columns)):
        height = 3 + round(14 * min(1, delay_ms / _FULL_HEIGHT_MS))
        surface.fill(colour, (strip.right - 2 * age - 2, strip.bottom - height, 2, height))
    s = trace.latest
    figures = f"{s.delay_ms:.0f} ms, jitter {s.jitter_ms:.0f}, loss {s.loss:.0%}"
    left = paint.text(surface, paint.shorten(s.name, 16, 56), (strip.left, strip.top + 6), 16).right + 6
    paint.text(surface, figures, (left, strip.top + 6), 15, paint.FAINT)
    right = paint.text(surface, str(s.concealed), (strip.right, strip.top + 6), 15, paint.BAD, "midright").left - 6
    paint.text(surface, str(s.repaired), (right, strip.top + 6), 15, paint.WARN, "midright")
