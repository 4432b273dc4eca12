"""What a plain `demo-game` does with no screen: a short scripted match, recorded as the player hears it."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from demo_game.client.session import Session
from demo_game.game import Game
from demo_game.geometry import Point
from demo_game.messages import Teleport
from demo_game.server import cast
from demo_game.server.bots import Bot
from engine_voip import PlayerId

STEP_TIMEOUT_S = 20.0
_VISITOR = cast.Line("visitor")
_CAST = (cast.PARROT, cast.CAVER, cast.RECLUSE)


class Stuck(Exception):
    """The script waited for something that never came."""


class Tour:
    def __init__(self, game: Game, session: Session) -> None:
        console = game.console
        recording = console["s_recordFile"] or str(Path(console["fs_homepath"]) / "heard.wav")
        # A port of its own and no microphone: the script neither disturbs a real game nor listens to the room.
        settings: dict[str, bool | int | str] = {
            "net_port": 0,
            "sv_cheats": True,
            "bot_count": 1 + max(map(cast.CAST.index, _CAST)),
            "s_alCapture": False,
            "s_captureFile": "",
            "s_recordFile": recording,
            "cl_voipSendTarget": "spatial",
        }
        for name, value in settings.items():
            console.set(name, value, save=False)
        console.print("playing a short scripted match instead")
        game.start_map("arena")
        self._game, self._session, self._recording = game, session, recording
        self._server = game.host.running
        self._status = 1
        self._heard: set[tuple[PlayerId, str]] = set()

    def run(self) -> int:
        """Play the match, and return the exit status."""
        script = self._script()

        def step(now: float) -> None:
            try:
                next(script)
            except (Stuck, StopIteration) as end:
                self._game.console.print(end if isinstance(end, Stuck) else f"what you heard is in {self._recording}")
                self._game.quit()

        self._game.each_frame.append(step)
        self._game.run()
        return self._status

    def _script(self) -> Iterator[None]:
        session, show = self._session, self._game.console.print
        parrot, caver, recluse = (next(b for b in self._server.troupe.bots.values() if b.role is r) for r in _CAST)
        yield from self._until("the game to start", lambda: session.ready)
        me = session.voice.standing.player
        if me is None:
            raise Stuck("the scripted match needs voice, which did not start: see `voip` and `sv_voip`")
        session.yaw = 90

        yield from self._visit(parrot, (3, 0), f"You walk up to {parrot.role.name}.")
        show(f'You say: "{_VISITOR.words}"')
        session.voice.say(_VISITOR.path)
        yield from self._until(f"{parrot.role.name} to hear you", lambda: me in parrot.heard)
        show(f"  {parrot.role.name} heard you")
        yield from self._listen_to(parrot)
        yield from self._visit(caver, (-4, 0), "You go into the cave.")

        session.request(Teleport((24, -12)))
        show("You stand outside the soundproof room.")
        yield from self._until("the teleport", lambda: self._server.match.fighters[str(me)].position == (24, -12))
        recluse.cue()
        yield from self._until(f"{recluse.role.name} to speak", lambda: self._talking(recluse))
        yield from self._until(f"{recluse.role.name} to finish", lambda: not self._talking(recluse))
        show(f"  {self._server.voice.explain(recluse.fighter.player, me)}")
        self._status = 0

    def _visit(self, bot: Bot, offset: Point, words: str) -> Iterator[None]:
        x, y = bot.fighter.position
        self._session.request(Teleport((x + offset[0], y + offset[1])))
        self._game.console.print(words)
        bot.cue()
        yield from self._listen_to(bot)

    def _listen_to(self, bot: Bot) -> Iterator[None]:
        def audible() -> bool:
            return any(speaker.player == bot.fighter.player for speaker in self._session.voice.speakers)

        yield from self._until(f"{bot.role.name}'s voice", lambda: audible() and bot.busy)
        yield from self._until(f"{bot.role.name} to finish", lambda: not audible() and not bot.busy)

    def _talking(self, bot: Bot) -> bool:
        return self._server.voice.describe(bot.fighter.player).talking

    def _until(self, what: str, condition: Callable[[], bool]) -> Iterator[None]:
        deadline = time.monotonic() + STEP_TIMEOUT_S
        while not condition():
            if time.monotonic() > deadline:
                raise Stuck(f"the scripted match gave up waiting for {what}")
            self._report_voices()
            yield

    def _report_voices(self) -> None:
        """Print each voice as it begins."""
        session = self._session
        speakers = {(speaker.player, str(speaker.path)): speaker for speaker in session.voice.speakers}
        for key, speaker in speakers.items():
            if key not in self._heard and session.link:
                how = f"{speaker.path}"
                if speaker.offset:
                    how += f", on your {'left' if speaker.offset[0] < 0 else 'right'}"
                caption = session.link.captions.get(str(speaker.player), "")
                self._game.console.print(f"  you heard {speaker.name} ({how}): {caption}")
        self._heard = set(speakers)
