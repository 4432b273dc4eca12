"""The bar above the map: where you are, the score, and one line of advice."""

import pygame

from demo_game.client.session import Session
from demo_game.maps import Team
from demo_game.ui import paint
from demo_game.ui.paint import Colour
from engine_voip.adapters.pygame import PATH_COLOURS


def draw_top_bar(surface: pygame.Surface, area: pygame.Rect, session: Session, talk_key: str) -> None:
    surface.fill(paint.PANEL, area)
    y, world = area.centery + 1, session.world
    title = paint.text(surface, "engine_voip", (area.left + 16, y), 28)
    if session.link:
        paint.text(surface, f"{world.map.name}  {session.link.address}", (title.right + 14, y + 1), 18, paint.FAINT)
        paint.text(
            surface, f"RED  {world.score(Team.RED)}", (area.centerx - 14, y), 26, paint.TEAMS[Team.RED], "midright"
        )
        paint.text(surface, ":", (area.centerx, y - 1), 26, paint.FAINT, "center")
        paint.text(surface, f"{world.score(Team.BLUE)}  BLUE", (area.centerx + 14, y), 26, paint.TEAMS[Team.BLUE])
    words, colour = advice(session, talk_key)
    paint.text(surface, paint.shorten(words, 20, area.width // 2 - 130), (area.right - 16, y), 20, colour, "midright")


def advice(session: Session, talk_key: str) -> tuple[str, Colour]:
    """The most pressing thing to know about who can hear the player."""
    link, me, voice = session.link, session.world.me, session.voice
    if link is None or me is None:
        return "Joining…" if link else "Not in a game", paint.WARN
    level, status = session.world.map, voice.status
    aimed = session.target in ("crosshair", "attacker")
    confidant = session.world.figures.get(session.confidant or "")
    cases = (
        (not link.has_voice, "This server has no voice chat", paint.WARN),
        (me.entry.team is Team.SPECTATOR, "Spectating: you hear everyone, and the living cannot hear you", paint.WARN),
        (not me.health, "Tagged out: the living cannot hear you", paint.BAD),
        (confidant, f"Private to {confidant.entry.name if confidant else ''}", PATH_COLOURS[session.path]),
        (aimed, "Aim at someone to whisper" if session.target == "crosshair" else "Nobody has hit you", paint.WARN),
        (level.studio and level.studio.holds(me.position), "Soundproof: no voice gets in or out", paint.TEXT),
        (level.cave and level.cave.holds(me.position), "Voices echo in the cave", paint.TEXT),
        (session.ready and not status.output, "No speakers: set s_recordFile to get the sound as a WAV", paint.WARN),
        (session.ready and not status.microphone, "No microphone: you are listening only", paint.WARN),
    )
    usual = f"Walk up to a bot to hear it. Hold {talk_key} to talk", paint.FAINT
    return next(((words, colour) for applies, words, colour in cases if applies), usual)
