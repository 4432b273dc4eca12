"""usage: demo-game [+set CVAR VALUE]... [+COMMAND [WORD]...]...

  demo-game                                            a window, a local server and talking bots
  demo-game +set name ann +connect HOST[:PORT]         join a server
  demo-game +set net_ip 0.0.0.0                        host a game that other machines can join
  demo-game +set dedicated 1 +map arena                a server alone
  demo-game +set r_headless 1 +set s_captureFile in.wav +set s_recordFile out.wav +connect HOST

Standard input is the console. `cvarlist`, `cmdlist` and `help NAME` describe the rest."""

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from cvars import Console, Flag
from demo_game.client.session import Session
from demo_game.game import Game
from demo_game.log import Log
from demo_game.tour import Tour
from engine_voip import VoipError
from engine_voip.adapters.terminal import Terminal


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if argv and not argv[0].startswith("+"):
        print(__doc__)
        return 0 if argv[0] in ("-h", "--help") else 2
    game = load(argv)
    try:
        with Terminal() as terminal, contextlib.closing(game):
            game.each_frame.append(lambda now: _obey(game, terminal))
            return _play(game)
    except VoipError as error:
        game.console.print(error)
        return 1
    finally:
        game.console.save()


def _obey(game: Game, terminal: Terminal) -> None:
    for line in terminal.lines():
        game.console.execute(line)
    if terminal.stopped:
        game.quit()


def load(argv: Sequence[str]) -> Game:
    """A game with its defaults, the user's config and the command line's settings. Nothing has started yet."""
    log = Log()
    console = Console(log.print)
    # Which cvars exist depends on `dedicated`, so a silent console reads that first.
    preview = Console(lambda line: None)
    for each in (preview, console):
        each.cvar("dedicated", False, "Run only a server. For the command line.", Flag.TEMPORARY | Flag.LATCHED)
    preview.command_line(argv)
    dedicated = preview["dedicated"]

    at_start = Flag.TEMPORARY | Flag.LATCHED
    home = str(platformdirs.user_config_path("demo_game", appauthor=False))
    console.cvar("fs_homepath", home, "The folder for settings and keys. For the command line.", at_start)
    console.cvar("r_headless", False, "Open no window. For the command line.", at_start)
    game = Game(console, log, dedicated=dedicated)
    console.command_line(argv)
    console.load(Path(console["fs_homepath"]) / ("server.cfg" if dedicated else "config.cfg"))
    return game


def _play(game: Game) -> int:
    """Start whatever the command line asked for, run it, and return the exit status."""
    console, session = game.console, game.session
    has_window = session is not None and not console["r_headless"] and _open_window(game, session)
    console.warn_unregistered()
    obeyed = console.tick()
    started = game.host.server is not None or (session is not None and session.link is not None)
    if not game.running:
        return 0 if obeyed else 1
    if not (obeyed or started or has_window):
        return 1
    if session is None or has_window:
        if obeyed and not started and not console.execute("map arena") and not has_window:
            return 1
    elif started:
        return _play_headless(game, session)
    elif console["r_headless"]:
        console.print("type `connect HOST:PORT` or `map arena`")
    else:
        return Tour(game, session).run()
    game.run()
    return 0


def _play_headless(game: Game, session: Session) -> int:
    """With nobody at a window to try again, a first join that fails ends the program."""
    first = session.link

    def failed() -> bool:
        return first is not None and first.ended is not None and first.joined_at is None

    game.each_frame.append(lambda now: game.quit() if failed() else None)
    game.run()
    return 1 if failed() else 0


def _open_window(game: Game, session: Session) -> bool:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        from demo_game.ui.window import NoScreen, Window
    except ModuleNotFoundError as error:
        if error.name != "pygame":
            raise
        game.console.print('no screen: the window needs pygame, which `pip install "engine_voip[demo]"` adds')
        return False
    try:
        Window.open(game, session)
    except NoScreen as error:
        game.console.print(f"no screen: {error}")
        return False
    return True
