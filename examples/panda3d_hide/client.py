"""Hide and seek: walk and turn with the arrow keys, and hold Q to talk. Voices give their owners away."""

import argparse
import contextlib
import itertools
import json
import socket

from direct.gui.OnscreenText import OnscreenText
from direct.showbase.ShowBase import ShowBase
from panda3d.core import AmbientLight, DirectionalLight, loadPrcFileData

from engine_voip import Voice  # voice
from engine_voip.adapters.panda3d import Listener  # voice

KEYS = {"arrow_left": b"L", "arrow_right": b"R", "arrow_up": b"U", "arrow_down": b"D"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--port", type=int, default=27982)
parser.add_argument("--input", default="", help="a WAV in place of the microphone")
parser.add_argument("--output", default="", help="a WAV in place of the speakers")
args = parser.parse_args()

sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
sock.connect((args.host, args.port))
sock.setblocking(False)

loadPrcFileData("", "window-title Hide and seek\naudio-library-name null\nclient-sleep 0.015")
base = ShowBase()
base.disableMouse()
base.camLens.setFov(80)
base.camLens.setNear(0.2)
base.setBackgroundColor(0.5, 0.66, 0.82)
caption = OnscreenText(f"Waiting for {args.host}:{args.port}", pos=(0, -0.9), fg=(1, 1, 1, 1), mayChange=True)
voice = Voice(input_file=args.input, output_file=args.output)  # voice
Listener(base, voice, key="q")  # voice
bodies = {}


def block(x, y, size, colour):
    node = base.render.attachNewNode("block")
    base.loader.loadModel("models/box").copyTo(node).setPos(-0.5, -0.5, 0)
    node.setTextureOff(1)
    node.setPosHprScale((x, y, 0), (0, 0, 0), size)
    node.setColor(*colour, 1, 1)
    return node


def build_world():
    for light in AmbientLight("sky"), DirectionalLight("sun"):
        light.setColor((0.55, 0.55, 0.55, 1))
        lamp = base.render.attachNewNode(light)
        lamp.setHpr(-30, -50, 0)
        base.render.setLight(lamp)
    block(0, 0, (50, 50, 0.01), (0.35, 0.5, 0.3))
    for x, y in itertools.product((-20, -12, -4, 4, 12, 20), repeat=2):
        block(x, y, (2, 2, 4), (0.75, 0.7, 0.62))


def send(datagram):
    with contextlib.suppress(BlockingIOError, ConnectionError):
        sock.send(datagram)


def arrivals():
    with contextlib.suppress(BlockingIOError, ConnectionError):
        while True:
            yield sock.recv(65536)


def show(me, it, players):
    if not bodies:
        print("joined", flush=True)
    for gone in bodies.keys() - players:
        bodies.pop(gone).removeNode()
    for number, player in players.items():
        if number not in bodies:
            bodies[number] = block(0, 0, (0.7, 0.7, 1.5), (1, 1, 1))
        bodies[number].setPosHpr((*player["pos"], 0), (player["heading"], 0, 0))
        bodies[number].setColorScale((1, 0.3, 0.25, 1) if number == it else (0.3, 0.55, 1, 1))
    bodies[me].hide()
    base.camera.setPosHpr((*players[me]["pos"], 1.7), (players[me]["heading"], 0, 0))
    caption.setText("You are it: find someone!" if me == it else "Hide!")


def frame(task):
    send(b"G" + b"".join(letter for key, letter in KEYS.items() if base.mouseWatcherNode.isButtonDown(key)))
    for datagram in arrivals():
        if datagram.startswith(b"V"):
            voice.receive(datagram[1:])  # voice
        else:
            show(**json.loads(datagram[1:]))
    for message in voice.outgoing():  # voice
        send(b"V" + message)  # voice
    return task.cont


build_world()
base.taskMgr.add(frame)
base.run()
