"""The keys on screen. Each shows what it does and how it stands, under whichever key it is now bound to."""

from typing import NamedTuple

import pygame

from cvars import Console
from demo_game.client.session import Session
from demo_game.server.cast import GROUP, RADIO_CHANNEL
from demo_game.ui import paint
from demo_game.ui.paint import Colour
from engine_voip import Path
from engine_voip.adapters.pygame import PATH_COLOURS

_ROW_HEIGHT = 19
_SHORT_NAMES = {"mouse1": "click", "escape": "esc"}


class Hint(NamedTuple):
    key: str
    words: str
    lit: Colour | None = None


def key_for(console: Console, *commands: str) -> str:
    """The first key bound to each of `commands`, run together."""
    bound = {command.lower(): key for key, command in reversed(console.binds.items())}
    keys = (bound.get(command.lower(), "-") for command in commands)
    return "".join(_SHORT_NAMES.get(key, key) for key in keys).upper()


def hints(console: Console, session: Session) -> dict[str, list[Hint]]:
    settings, standing, me = session.voice.settings, session.voice.standing, session.world.me
    radio = f"radio {RADIO_CHANNEL}"

    def hint(command: str, words: str, on: object = False, colour: Colour = paint.WARN) -> Hint:
        return Hint(key_for(console, command), words, colour if on else None)

    def target(value: str, words: str, before: str = "") -> Hint:
        return hint(f"{before}cl_voipSendTarget {value}", words, session.target == value, PATH_COLOURS[session.path])

    tuned, grouped = RADIO_CHANNEL in standing.channels, standing.group == GROUP
    loss, jitter_ms = settings.simulate_loss, settings.simulate_jitter_ms
    return {
        "SPEAK TO": [
            target("spatial", "whoever is near"),
            target("team", "your team"),
            target(radio, "the radio", before=f"voip tune {RADIO_CHANNEL}; "),
            target("crosshair", "whom you aim at"),
            target("attacker", "your attacker"),
            target("all", "everyone"),
        ],
        "VOICE": [
            hint("+voiprecord", "hold to talk", session.voice.status.sending, PATH_COLOURS[session.path]),
            hint("toggle cl_voipRange normal shout whisper", f"range: {session.range}", session.range != "normal"),
            hint(f"toggleradio {RADIO_CHANNEL}", f"radio: {_on(tuned)}", tuned, PATH_COLOURS[Path.RADIO]),
            hint(f"togglegroup {GROUP}", f"group: {GROUP if grouped else 'off'}", grouped, PATH_COLOURS[Path.GROUP]),
            hint("toggle cl_voipUseVAD", f"hands-free: {_on(settings.voice_activation)}", settings.voice_activation),
            hint("toggle s_hrtf", f"headphones: {_on(settings.headphones)}", settings.headphones),
        ],
        "QUALITY": [
            hint("toggle cl_voipProfile", f"profile: {settings.profile}", settings.profile == "modern", paint.GOOD),
            hint("toggle cl_voipSimLoss 0 10 20", f"packet loss: {loss:g}%", loss),
            hint("toggle cl_voipSimJitter 0 60 200", f"jitter: {jitter_ms:g} ms", jitter_ms),
        ],
        "GAME": [
            Hint(key_for(console, "+forward", "+moveleft", "+back", "+moveright"), "walk"),
            hint("+attack", "shoot"),
            hint("nextteam", f"team: {me.entry.team}" if me else "team"),
            hint("+scores", "scores and mutes"),
            hint("togglebrowser", "servers"),
            Hint("F1", "console (or ~)"),
        ],
    }


def _on(state: bool) -> str:
    return "on" if state else "off"


def draw_hints(surface: pygame.Surface, area: pygame.Rect, columns: dict[str, list[Hint]]) -> None:
    for index, (title, column) in enumerate(columns.items()):
        left = area.left + index * min(220, area.width // len(columns) - 6)
        paint.text(surface, title, (left, area.top + 8), 16, paint.FAINT)
        width = max(18, *(paint.text_width(hint.key, 15) + 10 for hint in column))
        for row, (key, words, lit) in enumerate(column):
            cap = pygame.Rect(left, area.top + 20 + row * _ROW_HEIGHT, width, _ROW_HEIGHT - 3)
            pygame.draw.rect(surface, lit or paint.RAISED, cap, border_radius=4)
            paint.text(surface, key, (cap.centerx, cap.centery + 1), 15, paint.NIGHT if lit else paint.TEXT, "center")
            paint.text(surface, words, (cap.right + 7, cap.centery + 1), 18, lit or paint.TEXT)
