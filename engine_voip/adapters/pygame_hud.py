"""A ready HUD: the microphone's state and meter, and above it whoever is talking."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import pygame

from engine_voip.base.players import printable
from engine_voip.base.storage import StrPath
from engine_voip.base.targets import Path
from engine_voip.client.state import Connection, Speaker

if TYPE_CHECKING:
    from engine_voip.client.voice import Voice

Colour = tuple[int, int, int]

PATH_COLOURS: dict[Path, Colour] = {
    Path.SPATIAL: (104, 222, 142),
    Path.TEAM: (96, 174, 255),
    Path.RADIO: (255, 178, 72),
    Path.DIRECT: (240, 130, 220),
    Path.GROUP: (176, 148, 255),
    Path.ALL: (110, 222, 222),
    Path.GLOBAL: (255, 230, 110),
}
MAX_ROWS = 8

PATH_WORDS = {Path.SPATIAL: "near", Path.DIRECT: "private"}
_PANEL = (16, 20, 28, 215)
TEXT, DIM, TRACK = (234, 238, 244), (150, 160, 176), (58, 66, 82)
LIVE, WARNING, OFF = PATH_COLOURS[Path.SPATIAL], (255, 196, 84), (255, 112, 104)
_WIDTH, _ROW, _MICROPHONE, _GAP, _MARGIN = 224, 28, 46, 4, 14
_BARS = (0.45, 0.8, 1.0, 0.6)
_SMOOTH = 4  # pygame draws without anti-aliasing, so shapes are drawn larger and scaled down.


class Hud:
    """`font` is the path of a TrueType font, for names in scripts that pygame's own font lacks."""

    def __init__(self, scale: float = 1.0, font: StrPath | None = None) -> None:
        pygame.font.init()
        self._scale = scale
        # pygame shrinks its own font, and no other, to 11/16 of the size asked for.
        size = scale if font else scale * 16 / 11
        self._large, self._small = (pygame.font.Font(font, round(points * size)) for points in (14, 10))
        self._text = lru_cache(maxsize=128)(render_text)

    def draw(
        self,
        surface: pygame.Surface,
        voice: Voice,
        pos: tuple[int, int] | None = None,
        *,
        meter: bool = True,
        hint: str = "Q",
    ) -> pygame.Rect:
        """Draw upwards from the bottom-left corner `pos`, and return the area covered. `hint` names the talk key.

        `meter=False` hides the level, but never the fact that the player is being heard.
        """
        left, bottom = pos or (self._px(_MARGIN), surface.get_height() - self._px(_MARGIN))
        box = pygame.Rect(left, bottom - self._px(_MICROPHONE), self._px(_WIDTH), self._px(_MICROPHONE))
        self._draw_microphone(surface, box, voice, meter, hint)
        speakers = voice.speakers
        row = box
        for index, speaker in enumerate(speakers[:MAX_ROWS]):
            row = pygame.Rect(left, row.top - self._px(_ROW + _GAP), box.width, self._px(_ROW))
            surface.blit(rounded_box(row.size, self._px(8)), row)
            if index == MAX_ROWS - 1 and len(speakers) > MAX_ROWS:
                self._write(surface, f"and {len(speakers) - index} more", DIM, row, row.centery, row.right)
            else:
                self._draw_speaker(surface, row, speaker)
        return box.union(row)

    def _draw_microphone(self, surface: pygame.Surface, box: pygame.Rect, voice: Voice, meter: bool, hint: str) -> None:
        words, colour = describe_microphone(voice, hint)
        surface.blit(rounded_box(box.size, self._px(8)), box)
        icon = microphone_icon(self._px(26), colour)
        surface.blit(icon, icon.get_rect(center=(box.left + self._px(21), box.centery)))
        right = box.right - self._px(12)
        self._write(surface, words, colour, box, box.top + self._px(16) if meter else box.centery, right)
        if meter:
            left, step = box.left + self._px(42), self._px(8)
            segments = (right - left + self._px(2)) // step
            for index in range(segments):
                lit = index < round(voice.status.level * segments)
                cell = (left + index * step, box.top + self._px(30), step - self._px(2), self._px(6))
                surface.fill((LIVE if voice.status.sending else DIM) if lit else TRACK, cell)

    def _draw_speaker(self, surface: pygame.Surface, row: pygame.Rect, speaker: Speaker) -> None:
        colour = PATH_COLOURS[speaker.path]
        for index, share in enumerate(_BARS):
            height = self._px(3 + 15 * share * speaker.level)
            bar = (row.left + self._px(12 + 5 * index), row.centery - height // 2, self._px(3), height)
            surface.fill(colour, bar)
        tag = self._text(PATH_WORDS.get(speaker.path, speaker.path).upper(), colour, row.width, self._small)
        area = surface.blit(tag, tag.get_rect(midright=(row.right - self._px(12), row.centery)))
        self._write(surface, speaker.name or str(speaker.player), TEXT, row, row.centery, area.left - self._px(8))

    def _write(self, surface: pygame.Surface, text: str, colour: Colour, box: pygame.Rect, y: int, right: int) -> None:
        left = box.left + self._px(42)
        image = self._text(text, colour, right - left, self._large)
        surface.blit(image, image.get_rect(midleft=(left, y)))

    def _px(self, length: float) -> int:
        return max(1, round(length * self._scale))


def render_text(text: str, colour: Colour, width: int, font: pygame.font.Font) -> pygame.Surface:
    """One line, cut with an ellipsis to fit `width`."""
    shown = text = printable(text)
    while text and font.size(shown)[0] > width:
        text = text[:-1]
        shown = f"{text}…"
    # SDL refuses text with no width, such as a name of zero-width spaces.
    return font.render(shown if font.size(shown)[0] else "?", True, colour)


def describe_microphone(voice: Voice, hint: str) -> tuple[str, Colour]:
    status, settings, standing = voice.status, voice.settings, voice.standing
    states = (
        (status.sending, "Talking", LIVE),
        (status.connection is Connection.OFF, "Voice is off", OFF),
        (status.connection is Connection.FAILED, "Cannot connect", OFF),
        (status.connection is not Connection.CONNECTED, f"{status.connection.capitalize()}…", WARNING),
        (not standing.enabled, "No voice on this server", OFF),
        (settings.deafened, "Deafened", OFF),
        (standing.silenced, "Muted by an admin", OFF),
        (settings.muted, "Muted", OFF),
        (not status.microphone, "No microphone", OFF),
        (settings.voice_activation, "Speak to talk", DIM),
    )
    idle = (f"Hold {hint} to talk" if hint else "Ready", DIM)
    return next(((words, colour) for applies, words, colour in states if applies), idle)


@lru_cache(maxsize=128)
def rounded_box(size: tuple[int, int], radius: int, colour: tuple[int, ...] = _PANEL) -> pygame.Surface:
    large = pygame.Surface((size[0] * _SMOOTH, size[1] * _SMOOTH), pygame.SRCALPHA)
    large.fill((*colour[:3], 0))  # Or else the edges would blend with black.
    pygame.draw.rect(large, colour, large.get_rect(), border_radius=radius * _SMOOTH)
    return pygame.transform.smoothscale(large, size)


@lru_cache(maxsize=16)
def microphone_icon(size: int, colour: Colour) -> pygame.Surface:
    large = pygame.Surface((120, 120), pygame.SRCALPHA)
    clear = (*colour, 0)
    large.fill(clear)
    pygame.draw.circle(large, colour, (60, 56), 38, 9, draw_bottom_left=True, draw_bottom_right=True)
    pygame.draw.rect(large, colour, (41, 6, 38, 69), border_radius=19)
    pygame.draw.rect(large, colour, (56, 90, 9, 20))
    pygame.draw.rect(large, colour, (38, 106, 45, 9), border_radius=4)
    if colour == OFF:
        pygame.draw.line(large, clear, (24, 8), (114, 106), 14)
        pygame.draw.line(large, colour, (14, 10), (104, 108), 11)
    return pygame.transform.smoothscale(large, (size, size))
