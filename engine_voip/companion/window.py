"""The companion's window. It is drawn again only when something in it changes, since it is open all evening."""

import math
import os
from functools import partial

import pygame
from pygame import Rect

from engine_voip.adapters.pygame_hud import (
    DIM,
    LIVE,
    OFF,
    PATH_COLOURS,
    TEXT,
    TRACK,
    WARNING,
    describe_microphone,
    microphone_icon,
)
from engine_voip.base.errors import VoipError
from engine_voip.base.targets import Path
from engine_voip.client.state import Connection
from engine_voip.companion.app import RANGES, Companion
from engine_voip.companion.pages import Pages
from engine_voip.companion.status_line import relay_name
from engine_voip.companion.widgets import ACCENT, CARD, LINE, Canvas, columns

SIZE = (380, 500)
MESSAGE_S = 12.0

_LEFT, _WIDTH = 14, SIZE[0] - 28
_METER = Rect(62, 124, 182, 6)
_METER_CELLS = 23
_REFRESH_S = 0.07
_CONNECTION_COLOURS = {Connection.CONNECTED: LIVE, Connection.FAILED: OFF, Connection.OFF: OFF}


class Window:
    def __init__(self, app: Companion) -> None:
        os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")  # The graphics card is the game's.
        os.environ.setdefault("SDL_MOUSE_FOCUS_CLICKTHROUGH", "1")
        try:
            pygame.display.init()
            pygame.font.init()
            if pygame.display.get_driver() == "offscreen":
                raise pygame.error("there is no display")
            pygame.display.set_icon(microphone_icon(64, LIVE))
            self.canvas = Canvas(pygame.display.set_mode(SIZE))
        except pygame.error as error:
            raise VoipError(f"cannot open a window ({error}): use --no-hud") from error
        pygame.display.set_caption("engine-voip")
        pygame.display.set_allow_screensaver(True)
        pygame.event.set_blocked(pygame.MOUSEMOTION)
        self.closed = False
        self.talk_button = False
        self._app = app
        self._pages = Pages(app, self.canvas)
        self._message, self._message_until = "", -math.inf
        self._drawn: object = None
        self._lit_cells = 0
        self._refresh_at = -math.inf

    def show(self, messages: list[str], now: float) -> None:
        """Act on the mouse and keyboard, and draw what has changed."""
        for event in pygame.event.get():
            with self._app.telling_errors():
                self._handle(event)
        self.talk_button &= pygame.mouse.get_pressed()[0]
        if messages := [message for message in messages if message != self._app.position_problem]:  # That is on top.
            self._message, self._message_until = "  ".join(messages), now + MESSAGE_S
        elif now >= self._message_until:
            self._message = ""
        if self._drawn and now < self._refresh_at:
            return
        self._refresh_at = now + _REFRESH_S
        if (state := self._state()) != self._drawn:
            self._drawn = state
            self._draw()
            pygame.display.flip()
        elif self._lit_cells != self._cells_to_light():
            self._draw_meter()
            pygame.display.update(_METER)

    def close(self) -> None:
        pygame.display.quit()

    def _handle(self, event: pygame.event.Event) -> None:
        self._drawn = None
        if event.type == pygame.QUIT:
            self.closed = True
        elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            self.canvas.click(event.pos)
        elif event.type == pygame.WINDOWFOCUSLOST:
            self.talk_button = False
        elif event.type == pygame.MOUSEWHEEL:
            self._pages.scroll -= event.y
        elif event.type in (pygame.KEYDOWN, pygame.TEXTINPUT):
            self.canvas.type(event)

    def _state(self) -> object:
        """All that the picture depends on, but for the meter and what only a click changes."""
        app, voice = self._app, self._app.voice
        return (
            (app.connection, app.range, app.on_radio, app.test.stage, app.position_problem, app.hotkey_problem),
            (voice.settings, voice.standing, voice.players, voice.status.sending, voice.status.microphone),
            [(speaker.player, speaker.path) for speaker in voice.speakers],
            (self._message, self.talk_button),
        )

    def _draw(self) -> None:
        app, canvas = self._app, self.canvas
        canvas.clear()
        self._draw_connection()
        self._draw_microphone()
        for loudness, cell in zip(RANGES, columns(Rect(_LEFT, 154, _WIDTH, 28), 1, 1, 1), strict=True):
            metres = app.voice.standing.ranges.get(loudness)
            label = loudness.capitalize() + (f"  {metres:g} m" if metres else "")
            lit = LIVE if loudness is app.range else None
            canvas.button(label, cell, partial(setattr, app, "range", loudness), lit, loudness)
        for title, cell in zip(self._pages.titles, columns(Rect(_LEFT, 192, _WIDTH, 28), 1, 1, 1, 1), strict=True):
            chosen = title == self._pages.title
            canvas.text(title, cell, TEXT if chosen else DIM, at="center")
            if chosen:
                canvas.box(Rect(cell.left + 10, cell.bottom - 1, cell.width - 20, 3), ACCENT, 1)
            canvas.controls[title] = cell, partial(self._pages.open, title)
        page = Rect(_LEFT, 226, _WIDTH, 206)
        canvas.box(page)
        self._pages.draw(page.inflate(-20, -20))
        self._draw_footer(Rect(_LEFT, 442, _WIDTH, 3 * LINE))

    def _draw_connection(self) -> None:
        app, canvas, state = self._app, self.canvas, self._app.connection
        colour = _CONNECTION_COLOURS.get(state.connection, WARNING)
        canvas.box(Rect(_LEFT, 19, 10, 10), colour, 5)
        canvas.text(state.connection.capitalize(), Rect(_LEFT + 18, 12, 130, 24), TEXT, canvas.large)
        canvas.text(relay_name(app), Rect(_LEFT + 150, 12, _WIDTH - 150, 24), DIM, canvas.small, "midright")
        detail = state.reason or ": ".join(filter(None, (app.whereabouts, app.position_problem)))
        well = app.voice.standing.located and not app.position_problem
        canvas.paragraph(
            detail, Rect(_LEFT, 38, _WIDTH, 3 * LINE), colour if state.reason else DIM if well else WARNING
        )

    def _draw_microphone(self) -> None:
        app, canvas, settings = self._app, self.canvas, self._app.voice.settings
        words, colour = describe_microphone(app.voice, app.settings.talk_key.upper())
        if app.voice.status.sending and app.on_radio:
            words, colour = f"On the radio: {app.settings.radio}", PATH_COLOURS[Path.RADIO]
        elif app.voice.status.sending and app.voice.standing.group:
            words, colour = f"Talking to {app.voice.standing.group}", PATH_COLOURS[Path.GROUP]
        elif app.test.stage and not app.voice.status.sending:
            words, colour = app.test.stage, ACCENT
        elif app.open_mic and colour == DIM:  # Nothing is going out yet, but no key is needed for that.
            words, colour = "Open microphone", WARNING
        canvas.box(Rect(_LEFT, 88, _WIDTH, 58))
        canvas.surface.blit(microphone_icon(30, colour), (_LEFT + 9, 102))
        canvas.text(words, Rect(_METER.left, 98, _METER.width, 20), colour)
        self._draw_meter()
        mute, deafen = columns(Rect(254, 103, 104, 28), 5, 6, gap=4)
        canvas.button("Mute", mute, partial(app.toggle, "muted"), OFF if settings.muted else None)
        canvas.button("Deafen", deafen, partial(app.toggle, "deafened"), OFF if settings.deafened else None)

    def _cells_to_light(self) -> int:
        return round(self._app.voice.status.level * _METER_CELLS)

    def _draw_meter(self) -> None:
        self._lit_cells = self._cells_to_light()
        lit = LIVE if self._app.voice.status.sending else DIM
        self.canvas.surface.fill(CARD, _METER)
        for index in range(_METER_CELLS):
            cell = _METER.left + 8 * index, _METER.top, 6, _METER.height
            self.canvas.surface.fill(lit if index < self._lit_cells else TRACK, cell)

    def _draw_footer(self, area: Rect) -> None:
        app, canvas = self._app, self.canvas
        needs_a_way = app.hotkey_problem and not (app.open_mic or app.voice.settings.voice_activation)
        if needs_a_way:  # The buttons are the only way to talk, so no message may hide them.
            words = Rect(area.left, area.top - 6, area.width, 2 * LINE)
            canvas.paragraph(self._message or app.hotkey_problem, words, WARNING)
            activate, talk = columns(Rect(area.left, words.bottom + 2, area.width, 24), 1, 1)
            canvas.button("Use voice activation", activate, partial(app.toggle, "voice_activation"))
            press = partial(setattr, self, "talk_button", True)
            canvas.button("Hold here to talk", talk, press, LIVE if self.talk_button else None)
        elif self._message:
            canvas.paragraph(self._message, area, WARNING)
        else:
            for (action, key), cell in zip(app.settings.keys.items(), columns(area, 1, 1, 1, 1), strict=True):
                cap = Rect(cell.left + 6, cell.top + 4, cell.width - 12, 22)
                canvas.box(cap, CARD, 5)
                canvas.text(key.upper() or "none", cap, TEXT, canvas.small, "center")
                canvas.text(action, cap.move(0, 22), DIM, canvas.small, "center")
