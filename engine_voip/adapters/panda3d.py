"""Voice in a Panda3D or Ursina game, with the camera as the listener."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from panda3d.core import CS_default, CS_zup_right, LMatrix4, LVector3

if TYPE_CHECKING:
    from engine_voip.base.players import Vector
    from engine_voip.client.voice import Voice

_BEFORE_RENDERING = 49  # The game's tasks have moved the camera by then; Panda3D draws at 50.


def position(point: Any, units_per_metre: float = 1.0) -> Vector:
    """A point in Panda3D's configured axes (z up, or Ursina's y up) as a position in metres."""
    x, y, z = LMatrix4.convertMat(CS_default, CS_zup_right).xformVec(LVector3(*point))
    return x / units_per_metre, y / units_per_metre, z / units_per_metre


def facing(camera: Any) -> tuple[float, float]:
    """The yaw and pitch of a `NodePath` in its scene, in degrees."""
    scene = camera.getTop()
    # Yaw comes from the right-hand side, which still points somewhere when the camera looks straight down.
    right = position(scene.getRelativeVector(camera, LVector3.right()))
    x, y, z = position(scene.getRelativeVector(camera, LVector3.forward()))
    return math.degrees(math.atan2(right[0], -right[1])), math.degrees(math.atan2(z, math.hypot(x, y)))


class Listener:
    """Updates `voice` each frame from the camera and the talk key of a `ShowBase`, which an Ursina app also is.

    `key` is a Panda3D button name, such as "q" or "mouse4". Put further arguments for `Voice.update`, such as `target`
    or `crosshair`, in `options`.
    """

    def __init__(self, base: Any, voice: Voice, key: str = "q") -> None:
        self.key = key
        self.options: dict[str, Any] = {}
        self._base = base
        self._voice = voice
        self._task = base.taskMgr.add(self._update, "engine_voip", sort=_BEFORE_RENDERING)

    @property
    def talking(self) -> bool:
        """Whether the key is down in a window that has the focus."""
        keys = self._base.mouseWatcherNode
        return bool(
            keys and self._base.win and self._base.win.getProperties().foreground and keys.isButtonDown(self.key)
        )

    def close(self) -> None:
        """Stop updating, and close the voice."""
        self._task.remove()
        self._voice.close()

    def _update(self, task: Any) -> Any:
        yaw, pitch = facing(self._base.cam)
        self._voice.update(self.talking, yaw=yaw, pitch=pitch, **self.options)
        return task.cont
