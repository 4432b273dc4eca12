"""`cl_useMumble`: show the player's pose to Mumble, or to `engine-voip connect`."""

from cvars import Console, Flag
from demo_game.client.world import Figure
from engine_voip.adapters.mumble_link import LinkError, LinkWriter

EYE_HEIGHT_M = 1.7
"""It also keeps the middle of the map from being 0, 0, 0, which Link reads as no position."""


class MumbleFeed:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._on = console.cvar("cl_useMumble", False, "Write your position to Mumble Link.", Flag.ARCHIVE)
        self._scale = console.cvar(
            "cl_mumbleScale", 1.0, "Mumble's metres for each of the game's.", Flag.ARCHIVE, low=0.001, high=1000
        )
        self._writer: LinkWriter | None = None

    def frame(self, me: Figure | None, yaw: float, context: str, now: float) -> None:
        if me is None or not self._on.value:
            self.close()
            return
        self._writer = self._writer or LinkWriter("demo_game", "The demo game of engine_voip")
        x, y, z = (metres * self._scale.value for metres in (*me.position, EYE_HEIGHT_M))
        try:
            self._writer.write((x, y, z), yaw, now, context=context, identity=me.entry.name)
        except LinkError as error:
            self._console.print(f"{error}; cl_useMumble is now 0")
            self._console.set("cl_useMumble", False, save=False)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None
