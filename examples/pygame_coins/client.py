"""Coins: move with the arrow keys, and hold Q to talk to whoever is near."""

import argparse
import contextlib
import json
import socket

import pygame

from engine_voip import Voice  # voice
from engine_voip.adapters.pygame import SCREEN_UP, Hud, TalkKey  # voice

KEYS = {pygame.K_LEFT: b"L", pygame.K_RIGHT: b"R", pygame.K_UP: b"U", pygame.K_DOWN: b"D"}
COLOURS = ("tomato", "deepskyblue", "mediumseagreen", "orchid")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--port", type=int, default=27980)
parser.add_argument("--input", default="", help="a WAV in place of the microphone")
parser.add_argument("--output", default="", help="a WAV in place of the speakers")
args = parser.parse_args()

sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
sock.connect((args.host, args.port))
sock.setblocking(False)

pygame.display.init()
pygame.font.init()
pygame.display.set_caption("Coins")
screen, font, clock = pygame.display.set_mode((960, 540)), pygame.font.Font(None, 22), pygame.time.Clock()
voice = Voice(input_file=args.input, output_file=args.output)  # voice
talk, hud = TalkKey(pygame.K_q), Hud()  # voice
state = None


def send(datagram):
    with contextlib.suppress(BlockingIOError, ConnectionError):
        sock.send(datagram)


def arrivals():
    with contextlib.suppress(BlockingIOError, ConnectionError):
        while True:
            yield sock.recv(65536)


def draw():
    screen.fill((34, 42, 56))
    if state is None:
        screen.blit(font.render(f"Waiting for {args.host}:{args.port}", True, "white"), (20, 20))
        return
    pygame.draw.circle(screen, "gold", state["coin"], 10)
    for number, player in state["players"].items():
        body = pygame.draw.circle(screen, COLOURS[int(number) % len(COLOURS)], player["pos"], 16)
        label = font.render(f"Player {number}: {player['score']}", True, "white")
        screen.blit(label, label.get_rect(midbottom=(body.centerx, body.top - 6)))


running = True
while running:
    for event in pygame.event.get():
        running &= event.type != pygame.QUIT
        talk.handle(event)  # voice
    send(b"G" + b"".join(letter for key, letter in KEYS.items() if pygame.key.get_pressed()[key]))
    for datagram in arrivals():
        if datagram.startswith(b"V"):
            voice.receive(datagram[1:])  # voice
            continue
        if state is None:
            print("joined", flush=True)
        state = json.loads(datagram[1:])
    voice.update(talk.held, yaw=SCREEN_UP)  # voice
    for message in voice.outgoing():  # voice
        send(b"V" + message)  # voice
    draw()
    hud.draw(screen, voice)  # voice
    pygame.display.flip()
    clock.tick(60)
