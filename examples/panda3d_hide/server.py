"""Hide and seek: touch another player to pass on being "it". Datagrams start with G (game) or V (voice)."""

import argparse
import itertools
import json
import math
import select
import socket
import time

from engine_voip import VoiceServer  # voice

SPEED, TURN, EDGE, TICK_S, TIMEOUT_S, GRACE_S = 6, 120, 24, 1 / 60, 10, 3

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--port", type=int, default=27982)
args = parser.parse_args()

sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
sock.bind((args.host, args.port))
print(f"listening on port {sock.getsockname()[1]}", flush=True)

voice = VoiceServer()  # voice
numbers = itertools.count(1)
players, ids, addresses, keys, seen = {}, {}, {}, {}, {}
chase = {"it": None, "since": 0.0}


def receive(kind, data, address):
    if kind == b"G" and address not in ids:
        me = ids[address] = next(numbers)
        addresses[me] = address
        players[me] = {"pos": [6 * (me % 4) - 9, 0], "heading": 0}
        voice.add(me, name=f"Player {me}")  # voice
    if kind == b"G":
        keys[ids[address]], seen[ids[address]] = data, time.monotonic()
    elif kind == b"V" and address in ids:
        voice.receive(ids[address], data)  # voice


def move(player, held):
    player["heading"] += TURN * TICK_S * ((b"L" in held) - (b"R" in held))
    step, angle = SPEED * TICK_S * ((b"U" in held) - (b"D" in held)), math.radians(player["heading"])
    x, y = player["pos"]
    player["pos"] = [min(max(value, -EDGE), EDGE) for value in (x - step * math.sin(angle), y + step * math.cos(angle))]


def tick(now):
    for me in [me for me in players if now - seen[me] > TIMEOUT_S]:
        del ids[addresses.pop(me)], players[me], keys[me], seen[me]
        voice.remove(me)  # voice
    for me, player in players.items():
        move(player, keys[me])
        it = players.get(chase["it"])
        if not it or (
            it is not player and math.dist(it["pos"], player["pos"]) < 1.5 and now > chase["since"] + GRACE_S
        ):
            chase.update(it=me, since=now)
        voice.update(me, position=player["pos"])  # voice
    for me, address in addresses.items():
        sock.sendto(b"G" + json.dumps({"me": str(me), "it": str(chase["it"]), "players": players}).encode(), address)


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
        tick(time.monotonic())
    for listener, message in voice.outgoing():  # voice
        sock.sendto(b"V" + message, addresses[listener])  # voice
