"""What moves on the map: players, shots, the earshot ring and the signs of speech."""

import math

import pygame

from demo_game.client.effects import FLASH_S
from demo_game.client.session import Session
from demo_game.client.world import Figure
from demo_game.geometry import ahead
from demo_game.maps import BODY_RADIUS_M
from demo_game.messages import FULL_HEALTH
from demo_game.ui import paint
from demo_game.ui.backdrop import Camera, backdrop
from demo_game.ui.paint import Colour, Pixel
from engine_voip import Path
from engine_voip.adapters.pygame import PATH_COLOURS

_RIPPLES = 3
_BUBBLE_WIDTH = 190


def draw_scene(surface: pygame.Surface, camera: Camera, session: Session, now: float) -> None:
    world = session.world
    surface.blit(backdrop(world.map, camera), (0, 0))
    me = world.me
    if me is None or session.link is None:
        return
    _earshot(surface, camera, me, session)
    for flash in session.effects.flashes:
        colour = paint.blend(paint.TEXT, paint.TEAMS[flash.team], min(1, (now - flash.at) / FLASH_S))
        pygame.draw.line(surface, colour, camera.pixel(flash.shot.start), camera.pixel(flash.shot.end), 2)
        paint.circle(surface, camera.pixel(flash.shot.end), 9 if flash.shot.hit else 4, paint.WARN, alpha=170)

    heard = {speaker.player: speaker for speaker in session.voice.speakers}
    for player, figure in world.figures.items():
        at = camera.pixel(figure.position)
        if speaker := heard.get(player):
            _ripples(surface, at, camera.scale, PATH_COLOURS[speaker.path], now)
        elif figure is me and session.voice.status.sending:
            _ripples(surface, at, camera.scale, PATH_COLOURS[session.path], now)
        if player == session.confidant:
            pygame.draw.aaline(surface, PATH_COLOURS[Path.DIRECT], camera.pixel(me.position), at)
            paint.circle(surface, at, 1.7 * camera.scale, PATH_COLOURS[Path.DIRECT], 2)
        _figure(surface, camera, figure, figure is me, player in session.voice.ignored)
    for player, figure in world.figures.items():
        if (speaker := heard.get(player)) and (caption := session.link.captions.get(player)):
            _bubble(surface, camera.pixel(figure.position), camera.scale, caption, PATH_COLOURS[speaker.path])


def _earshot(surface: pygame.Surface, camera: Camera, me: Figure, session: Session) -> None:
    range_m = session.voice.standing.ranges.get(session.range, 0)
    radius = range_m * camera.scale
    if not session.voice.standing.enabled or not 0 < radius < max(camera.size):
        return
    x, y = camera.pixel(me.position)
    colour = PATH_COLOURS[Path.SPATIAL]
    speaking = session.voice.status.sending and session.path is Path.SPATIAL
    paint.glow(surface, (x, y), radius, paint.blend((0, 0, 0), colour, 0.09 if speaking else 0.04))
    corners = [ahead((x, y), step * 2, radius) for step in range(180)]
    pygame.draw.aalines(surface, paint.blend(paint.PANEL, colour, 1 if speaking else 0.55), True, corners)
    # The label stands where the ring is on screen: towards the middle.
    side = 1 if x < camera.size[0] / 2 else -1
    at = x + side * (radius - 8), y
    paint.text(surface, f"earshot {range_m:g} m", at, 17, colour, "midright" if side > 0 else "midleft")


def _ripples(surface: pygame.Surface, at: Pixel, scale: float, colour: Colour, now: float) -> None:
    paint.circle(surface, at, 1.6 * scale, colour, alpha=60)
    for ripple in range(_RIPPLES):
        age = math.floor((now * 0.9 + ripple / _RIPPLES) % 1 * 24) / 24  # Few sizes, so that each is drawn once.
        paint.circle(surface, at, (1.1 + 2.4 * age) * scale, colour, 2, round(230 * (1 - age)))


def _figure(surface: pygame.Surface, camera: Camera, figure: Figure, is_me: bool, ignored: bool) -> None:
    x, y = at = camera.pixel(figure.position)
    radius = BODY_RADIUS_M * camera.scale
    colour = paint.TEAMS[figure.entry.team]
    if figure.health:
        paint.circle(surface, (x + 2, y + 3), radius, (0, 0, 0), alpha=90)
        muzzle = camera.pixel(ahead(figure.position, figure.yaw, 1.25 * BODY_RADIUS_M))
        paint.circle(surface, muzzle, 0.33 * radius, paint.blend(colour, paint.TEXT, 0.6))
        paint.circle(surface, at, radius, colour)
        paint.circle(surface, at, radius, paint.TEXT if is_me else paint.blend(colour, paint.NIGHT, 0.35), 2)
    else:
        paint.circle(surface, at, radius, colour, alpha=50)
        paint.circle(surface, at, radius, paint.TEXT if is_me else colour, 1, 150)
    for side in (-32, 32):
        paint.circle(surface, camera.pixel(ahead(figure.position, figure.yaw + side, 0.48)), 0.2 * radius, paint.NIGHT)
    name = paint.shorten(figure.entry.name, 18, 140) + (" (muted)" if ignored else "")
    label = paint.text(surface, name, (x, y + radius + 12), 18, paint.TEXT if figure.health else paint.FAINT, "center")
    if 0 < figure.health < FULL_HEALTH:
        for pip in range(FULL_HEALTH):
            pip_at = x + 9 * (pip - (FULL_HEALTH - 1) / 2), label.bottom + 5
            paint.circle(surface, pip_at, 3, paint.GOOD if pip < figure.health else paint.RAISED)


def _bubble(surface: pygame.Surface, at: Pixel, scale: float, words: str, colour: Colour) -> None:
    lines = paint.wrap(words, 18, _BUBBLE_WIDTH)
    rect = pygame.Rect(0, 0, max(paint.text_width(line, 18) for line in lines) + 20, 15 * len(lines) + 13)
    rect.midbottom = round(at[0]), round(at[1] - 2 * scale)
    if rect.top < 0:
        rect.top = round(at[1] + 2.6 * scale)
    rect.clamp_ip(surface.get_rect().inflate(-44, -8))
    paint.panel(surface, rect, paint.NIGHT, colour)
    for row, line in enumerate(lines):
        paint.text(surface, line, (rect.centerx, rect.top + 14 + 15 * row), 18, anchor="center")
