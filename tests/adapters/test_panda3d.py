import json
import sys

import pytest

from tests.support.process import Program
from tests.support.system import need_module

pytestmark = pytest.mark.system

# Panda3D's axes are chosen once for a process.
SCENE = """
import json, sys
from panda3d.core import LVector3, NodePath, loadPrcFileData
loadPrcFileData("", "coordinate-system " + sys.argv[1])
from engine_voip.adapters.panda3d import facing, position

scene = NodePath("scene")
camera = scene.attachNewNode("body").attachNewNode("camera")
ahead, left, up = LVector3.forward(), LVector3.left(), LVector3.up()
views = []
for direction in ahead, left, left + up, -ahead - up:
    camera.getParent().lookAt(*direction)
    views += facing(camera)
camera.getParent().lookAt(tuple(-up), left)
print(json.dumps([*views, *facing(camera), *position(ahead * 2 + left * 4 + up * 6, units_per_metre=2)]))
"""


@pytest.mark.parametrize("axes", ["zup-right", "y-up-left"], ids=["panda3d", "ursina"])
def test_the_camera_and_positions_arrive_in_our_axes(axes):
    need_module("panda3d")
    with Program(sys.executable, "-c", SCENE, axes) as scene:
        numbers = json.loads(scene.expect(r"^\[.*")[0])
    yaws = [(yaw + 0.5) % 360 - 0.5 for yaw in numbers[0:10:2]]
    assert yaws == pytest.approx([90, 180, 180, 270, 180], abs=0.01)
    assert numbers[1:10:2] == pytest.approx([0, 0, 45, -45, -90], abs=0.01)
    assert numbers[10:] == pytest.approx([-2, 1, 3])
