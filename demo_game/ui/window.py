"""The window: its layout, its input, and the commands that only make sense with one."""

import itertools
import os
from pathlib import Path
from typing import Self

import pygame

from cvars import ConsoleError, Flag, quote
from demo_game.client.session import Session
from demo_game.game import Game
from demo_game.geometry import bearing
from demo_game.maps import Team
from demo_game.messages import ChooseTeam
from demo_game.ui import paint, tables
from demo_game.ui.backdrop import Camera
from demo_game.ui.dropdown import Dropdown
from demo_game.ui.key_help import draw_hints, hints, key_for
from demo_game.ui.lagometer import Lagometer
from demo_game.ui.scene import draw_scene
from demo_game.ui.top_bar import draw_top_bar
from engine_voip.adapters.pygame import SCREEN_UP, Hud, feed_keys

SIZE = (1280, 720)
_TOP, _BOTTOM, _HUD_WIDTH, _LAGOMETER_WIDTH = 38, 152, 262, 272
_VIEW = pygame.Rect(0, _TOP, SIZE[0], SIZE[1] - _TOP - _BOTTOM)
_NO_SCREEN_DRIVERS = ("dummy", "offscreen")


class NoScreen(Exception):
    """No window can be shown."""


class Window:
    def __init__(self, game: Game, session: Session) -> None:
        console = game.console
        self._game, self._console, self._session = game, console, session
        self._hud, self._lagometer, self._dropdown = Hud(), Lagometer(), Dropdown(console, game.log)
        self._scoreboard, self._browser = tables.scoreboard(), tables.browser()
        self._browsing = False
        self._after_console_key = False
        self._pointer: tuple[int, int] | None = None
        self._scores = console.action("scores", "Show the scoreboard.")
        self._screen_ears = console.cvar(
            "s_screenEars", True, "Left on screen is left in the ear. At 0 your ears turn with you.", Flag.ARCHIVE
        )
        console.command("togglebrowser", self._toggle_browser, "Show or hide the server browser.")
        console.command("toggleradio", self._toggle_radio, "Tune in to a radio channel, or out of it.")
        console.command("togglegroup", self._toggle_group, "Join a group, or leave it.")
        console.command("nextteam", self._next_team, "Go from red to spectator to blue.")
        console.command("screenshot", self._screenshot, "Save the window as a PNG in fs_homepath.")

    @classmethod
    def open(cls, game: Game, session: Session) -> Self:
        """Show the window, and add it to the game's frame. pygame's mixer stays shut: `Voice` plays all sound."""
        if "XDG_RUNTIME_DIR" not in os.environ:
            # Without that folder there is no Wayland to find, and its library would say so on the terminal.
            os.environ.setdefault("WAYLAND_DISPLAY", os.devnull)
        try:
            pygame.display.init()
            if pygame.display.get_driver() in _NO_SCREEN_DRIVERS:
                raise pygame.error("there is no display to open a window on")
            os.environ.setdefault("SDL_RENDER_SCALE_QUALITY", "linear")
            pygame.display.set_mode(SIZE, pygame.RESIZABLE | pygame.SCALED)
        except pygame.error as error:
            pygame.display.quit()
            raise NoScreen(error) from error
        pygame.font.init()
        pygame.display.set_caption("engine_voip demo")
        pygame.mouse.set_cursor(pygame.SYSTEM_CURSOR_CROSSHAIR)
        window = cls(game, session)
        game.each_frame.append(window.frame)
        return window

    def frame(self, now: float) -> None:
        for event in pygame.event.get():
            self._handle(event)
        session, view = self._session, _VIEW
        me = session.world.me
        camera = Camera.following(me.position if me else (0, 0), session.world.map, view.size)
        if me and self._pointer and not self._table:
            session.yaw = bearing(me.position, camera.point((self._pointer[0], self._pointer[1] - view.top)))
        session.ear_yaw = SCREEN_UP if self._screen_ears.value else None
        self._lagometer.sample(session.voice.speakers, now)
        self._draw(pygame.display.get_surface(), view, camera, now)
        pygame.display.flip()

    def _draw(self, surface: pygame.Surface, view: pygame.Rect, camera: Camera, now: float) -> None:
        console, session = self._console, self._session
        talk_key = key_for(console, "+voiprecord")
        draw_scene(surface.subsurface(view), camera, session, now)
        draw_top_bar(surface, pygame.Rect(0, 0, view.width, _TOP), session, talk_key)
        bottom = pygame.Rect(0, view.bottom, view.width, _BOTTOM)
        surface.fill(paint.PANEL, bottom)
        inner = bottom.inflate(-32, -16)
        meter = pygame.Rect(inner.right - _LAGOMETER_WIDTH, inner.top, _LAGOMETER_WIDTH, inner.height)
        keys = pygame.Rect(_HUD_WIDTH, inner.top, meter.left - _HUD_WIDTH, inner.height)
        draw_hints(surface, keys, hints(console, session))
        self._lagometer.draw(surface, meter)
        if not session.voice.speakers:
            paint.text(surface, "Voices that you hear show here", (inner.left + 6, inner.bottom - 62), 17, paint.FAINT)
        if session.link and session.link.has_voice:
            self._hud.draw(
                surface, session.voice, inner.bottomleft, meter=self._game.controls.show_meter, hint=talk_key
            )
        if self._table is self._scoreboard:
            self._scoreboard.draw(surface, view, tables.score_rows(console, session), "Click to mute or unmute.")
        elif self._table is self._browser:
            footer = "Only this computer is searched. To list another, type `addserver HOST` in the console."
            self._browser.draw(surface, view, tables.server_rows(self._session.servers, self._join), footer)
        elif session.link is None:
            advice = f"Press {key_for(console, 'togglebrowser')} for servers, or type `map arena` in the console."
            for row, line in enumerate([*paint.wrap(session.problem, 22, view.width - 300), advice]):
                paint.text(surface, line, (view.centerx, view.centery - 40 + 24 * row), 22, anchor="center")
        self._dropdown.draw(surface, view.top + 8, now)

    @property
    def _table(self) -> tables.Table | None:
        return self._scoreboard if self._scores.held else self._browser if self._browsing else None

    def _handle(self, event: pygame.event.Event) -> None:
        key = event.key if event.type == pygame.KEYDOWN else None
        # By its place on the keyboard, since few layouts have ` there.
        console_key = key is not None and (event.scancode == pygame.KSCAN_GRAVE or key == pygame.K_F1)
        its_text = self._after_console_key and event.type == pygame.TEXTINPUT
        if event.type in (pygame.KEYDOWN, pygame.TEXTINPUT):
            self._after_console_key = console_key
        if event.type == pygame.QUIT:
            self._game.quit()
        elif event.type == pygame.MOUSEMOTION:
            self._pointer = event.pos
        elif console_key or (key == pygame.K_ESCAPE and self._dropdown.open):
            self._dropdown.toggle()
        elif self._dropdown.open and event.type not in (pygame.WINDOWFOCUSLOST, pygame.WINDOWMINIMIZED):
            if not its_text:
                self._dropdown.handle(event)
        elif key == pygame.K_ESCAPE:
            self._browsing = False
        elif self._table and event.type == pygame.MOUSEWHEEL:
            self._table.scroll(-event.y)
        elif self._table and event.type == pygame.MOUSEBUTTONDOWN:
            if event.button == pygame.BUTTON_LEFT:
                self._table.click(event.pos)
        else:
            feed_keys(self._console, event)

    def _toggle_browser(self) -> None:
        self._browsing = not self._browsing
        if self._browsing:
            self._session.servers.refresh(*([self._session.link.address] if self._session.link else []))

    def _join(self, address: str) -> None:
        self._browsing = False
        if self._session.link is None or str(self._session.link.address) != address:
            self._console.execute(f"connect {quote(address)}")

    def _toggle_radio(self, channel: str) -> None:
        voice = self._session.voice
        (voice.untune if channel.lower() in voice.standing.channels else voice.tune)(channel)

    def _toggle_group(self, group: str) -> None:
        voice = self._session.voice
        if voice.standing.group.lower() == group.lower():
            voice.leave_group()
        else:
            voice.join_group(group)

    def _next_team(self) -> None:
        me = self._session.world.me
        following = {Team.RED: Team.SPECTATOR, Team.SPECTATOR: Team.BLUE, Team.BLUE: Team.RED}
        self._session.request(ChooseTeam(following[me.entry.team if me else Team.BLUE]))

    def _screenshot(self) -> None:
        home = Path(self._console["fs_homepath"])
        path = next(path for n in itertools.count(1) if not (path := home / f"shot{n:04}.png").exists())
        try:
            pygame.image.save(pygame.display.get_surface(), path)
        except (pygame.error, OSError) as error:
            raise ConsoleError(f"cannot write {path}: {error}") from error
        self._console.print(f"wrote {path}")
