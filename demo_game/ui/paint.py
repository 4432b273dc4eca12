"""The palette, and smooth text and shapes. Each is drawn once and then reused."""

from functools import cache, lru_cache

import pygame

from demo_game.maps import Team

Colour = tuple[int, int, int]
Pixel = tuple[float, float]

NIGHT = (13, 16, 24)
PANEL = (21, 26, 38)
RAISED = (43, 51, 71)
TEXT = (228, 233, 243)
FAINT = (135, 146, 170)
GOOD = (96, 222, 148)
WARN = (255, 200, 87)
BAD = (255, 99, 99)
TEAMS = {Team.RED: (244, 98, 96), Team.BLUE: (82, 160, 255), Team.SPECTATOR: (176, 182, 204)}

_OVERSAMPLE = 3
_MAX_OVERSAMPLED_RADIUS = 100


def blend(first: Colour, second: Colour, share: float) -> Colour:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(first, second, strict=True))
    return red, green, blue


@cache
def _font(size: int) -> pygame.font.Font:
    """The font inside pygame, so that the layout is the same on every machine. Small sizes space letters badly."""
    return pygame.font.Font(None, size * _OVERSAMPLE)


def text_width(words: str, size: int) -> int:
    return _font(size).size(words)[0] // _OVERSAMPLE


@lru_cache(maxsize=1024)
def _label(words: str, size: int, colour: Colour) -> pygame.Surface:
    if not text_width(words, size):  # SDL refuses such text.
        return pygame.Surface((0, 0))
    return pygame.transform.smoothscale_by(_font(size).render(words, True, colour), 1 / _OVERSAMPLE)


def text(
    surface: pygame.Surface, words: str, at: Pixel, size: int = 18, colour: Colour = TEXT, anchor: str = "midleft"
) -> pygame.Rect:
    """Draw one line, with its `anchor` (an attribute of `pygame.Rect`) at `at`."""
    label = _label(words, size, colour)
    rect = label.get_rect(**{anchor: (round(at[0]), round(at[1]))})
    surface.blit(label, rect)
    return rect


@lru_cache(maxsize=256)
def wrap(words: str, size: int, width: int) -> list[str]:
    """`words` as lines no wider than `width`, except where one word is."""
    lines = [""]
    for word in words.split():
        longer = f"{lines[-1]} {word}".lstrip()
        if lines[-1] and text_width(longer, size) > width:
            lines.append(word)
        else:
            lines[-1] = longer
    return lines


@lru_cache(maxsize=256)
def shorten(words: str, size: int, width: int) -> str:
    """`words`, cut with an ellipsis if they are wider than `width`."""
    while len(words) > 1 and text_width(words, size) > width:
        words = words[:-2] + "…"
    return words


def panel(surface: pygame.Surface, rect: pygame.Rect, colour: Colour = PANEL, edge: Colour = RAISED) -> None:
    pygame.draw.rect(surface, colour, rect, border_radius=6)
    pygame.draw.rect(surface, edge, rect, width=1, border_radius=6)


@lru_cache(maxsize=256)
def _circle(radius: int, colour: Colour, width: int, alpha: int) -> pygame.Surface:
    zoom = _OVERSAMPLE if radius <= _MAX_OVERSAMPLED_RADIUS else 1
    large = pygame.Surface((2 * radius * zoom, 2 * radius * zoom), pygame.SRCALPHA)
    large.fill((*colour, 0))
    pygame.draw.circle(large, (*colour, alpha), large.get_rect().center, radius * zoom, width * zoom)
    return pygame.transform.smoothscale(large, (2 * radius, 2 * radius))


def circle(surface: pygame.Surface, at: Pixel, radius: float, colour: Colour, width: int = 0, alpha: int = 255) -> None:
    """A disc, or a ring of `width` pixels."""
    whole = max(1, round(radius))
    surface.blit(_circle(whole, colour, width, alpha), (round(at[0]) - whole, round(at[1]) - whole))


@lru_cache(maxsize=4)
def _glow(radius: int, colour: Colour) -> pygame.Surface:
    disc = pygame.Surface((2 * radius, 2 * radius))
    pygame.draw.circle(disc, colour, (radius, radius), radius)
    return disc


def glow(surface: pygame.Surface, at: Pixel, radius: float, colour: Colour) -> None:
    """Add `colour` to every pixel of a large disc."""
    surface.blit(_glow(round(radius), colour), (at[0] - radius, at[1] - radius), None, pygame.BLEND_RGB_ADD)
