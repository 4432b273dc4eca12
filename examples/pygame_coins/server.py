"""Coins: reach the coin first. Voice shares the game's UDP socket. Each datagram starts with G (game) or V (voice)."""

import argparse
import itertools
import json
import math
import random
import select
import socket
import time

from engine_voip import VoiceServer  # voice
from engine_voip.adapters.plane import Plane  # voice

WIDTH, HEIGHT, SPEED, TICK_S, TIMEOUT_S = 960, 540, 220, 1 / 60, 10
STEPS = {ord("L"): (-1, 0), ord("R"): (1, 0), ord("U"): (0, -1), ord("D"): (0, 1)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--port", type=int, default=27980)
args = parser.parse_args()

sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
sock.bind((args.host, args.port))
print(f"listening on port {sock.getsockname()[1]}", flush=True)

voice, plane = VoiceServer(), Plane(pixels_per_metre=24)  # voice
numbers = itertools.count(1)
players, ids, addresses, keys, seen = {}, {}, {}, {}, {}
coin = [WIDTH // 2, HEIGHT // 4]


def receive(kind, data, address):
    if kind == b"G" and address not in ids:
        me = ids[address] = next(numbers)
        addresses[me] = address
        players[me] = {"pos": [200 + 180 * (me % 4), HEIGHT // 2], "score": 0}
        voice.add(me, name=f"Player {me}")  # voice
    if kind == b"G":
        keys[ids[address]], seen[ids[address]] = data, time.monotonic()
    elif kind == b"V" and address in ids:
        voice.receive(ids[address], data)  # voice


def tick():
    for me, player in list(players.items()):
        if time.monotonic() - seen[me] > TIMEOUT_S:
            del ids[addresses.pop(me)], players[me], keys[me], seen[me]
            voice.remove(me)  # voice
            continue
        for dx, dy in (step for key, step in STEPS.items() if key in keys[me]):
            x, y = player["pos"]
            player["pos"] = [min(max(x + dx * SPEED * TICK_S, 0), WIDTH), min(max(y + dy * SPEED * TICK_S, 0), HEIGHT)]
        if math.dist(player["pos"], coin) < 26:
            player["score"] += 1
            coin[:] = random.randrange(40, WIDTH - 40), random.randrange(40, HEIGHT - 40)
        voice.update(me, position=plane.position(player["pos"]))  # voice
    state = b"G" + json.dumps({"players": players, "coin": coin}).encode()
    for address in ids:
        sock.sendto(state, address)


next_tick = time.monotonic()
while True:
    if select.select([sock], [], [], max(next_tick - time.monotonic(), 0))[0]:
        try:
            datagram, address = sock.recvfrom(2048)
        except ConnectionResetError:  # How Windows says that a player has gone.
            continue
        receive(datagram[:1], datagram[1:], address)
    if time.monotonic() >= next_tick:
        next_tick = time.monotonic() + TICK_S
        tick()
    for listener, message in voice.outgoing():  # voice
        sock.sendto(b"V" + message, addresses[listener])  # voice
