"""Voice in a pygame or pygame-ce game: keys, sounds, coordinates and a HUD."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pygame

from engine_voip.adapters.plane import SCREEN_UP, Plane
from engine_voip.adapters.pygame_hud import PATH_COLOURS, Hud

if TYPE_CHECKING:
    from cvars import Console
    from engine_voip.base.players import Vector
    from engine_voip.client.voice import Voice

__all__ = ["PATH_COLOURS", "SCREEN_UP", "Hud", "Plane", "TalkKey", "duck", "feed_keys", "play_sound"]

_FOCUS_LOST = (pygame.WINDOWFOCUSLOST, pygame.WINDOWMINIMIZED, pygame.WINDOWHIDDEN)
# Quake's names. SDL counts the middle button second, and the wheel as buttons 4 and 5.
_BUTTONS = {1: "mouse1", 3: "mouse2", 2: "mouse3", 4: "mwheelup", 5: "mwheeldown", 6: "mouse4", 7: "mouse5"}


class TalkKey:
    """Push-to-talk on a key, a mouse button or both. Losing focus releases it."""

    def __init__(self, key: int | None = pygame.K_q, *, button: int | None = None) -> None:
        self._inputs = {("key", key), ("button", button)}
        self._down: set[tuple[str, int | None]] = set()

    @property
    def held(self) -> bool:
        return bool(self._down)

    def handle(self, event: pygame.event.Event) -> None:
        """Give it every event."""
        match event.type:
            case pygame.KEYDOWN | pygame.KEYUP:
                pressed = ("key", event.key)
            case pygame.MOUSEBUTTONDOWN | pygame.MOUSEBUTTONUP:
                pressed = ("button", event.button)
            case other:
                if other in _FOCUS_LOST:
                    self._down.clear()
                return
        if event.type in (pygame.KEYUP, pygame.MOUSEBUTTONUP):
            self._down.discard(pressed)
        elif pressed in self._inputs:
            self._down.add(pressed)


def feed_keys(console: Console, event: pygame.event.Event) -> bool:
    """Run a console's binds from an event, and release them all on focus loss. Returns whether a bind took it.

    Keys have pygame's names without spaces (`q`, `f1`, `leftshift`); buttons are `mouse1` to `mouse5`.
    """
    if event.type in (pygame.KEYDOWN, pygame.KEYUP):
        name = pygame.key.name(event.key).replace(" ", "") or f"key{event.key}"
        return console.key(name, event.type == pygame.KEYDOWN)
    if event.type in (pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP):
        name = _BUTTONS.get(event.button, f"mouse{event.button - 2}")
        return console.key(name, event.type == pygame.MOUSEBUTTONDOWN)
    if event.type in _FOCUS_LOST:
        console.release_all()
    return False


def play_sound(voice: Voice, sound: pygame.mixer.Sound, gain: float = 1.0, offset: Vector | None = None) -> None:
    """Play `sound` on stream 0, in place of `sound.play()`, so that it is ducked and the echo canceller knows it."""
    samples = pygame.sndarray.samples(sound)
    if samples.dtype == np.uint16:
        samples = samples / 0x8000 - 1
    voice.play(samples, pygame.mixer.get_init()[0], gain=gain * sound.get_volume(), offset=offset)


class HasVolume(Protocol):
    @property
    def set_volume(self) -> Callable[[float], object]: ...


def duck(voice: Voice, *sounds: HasVolume, volume: float = 1.0) -> None:
    """Each frame: lower `pygame.mixer.music`, channels or sounds from `volume` while anyone talks."""
    for sound in sounds:
        sound.set_volume(volume * voice.status.duck)
