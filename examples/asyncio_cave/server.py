"""Cave: find the gold in the dark. Voice shares the game's TCP stream."""

import argparse
import asyncio
import itertools
import math
import random

from wire import TEXT, VOICE, messages, send

from engine_voip import VoiceServer  # voice

STEPS = {"n": (0, 5), "s": (0, -5), "e": (5, 0), "w": (-5, 0)}

voice = VoiceServer()  # voice
numbers = itertools.count(1)
writers, places = {}, {}
gold = [15, 20]


def flush():
    for listener, message in voice.outgoing():  # voice
        send(writers[listener], VOICE, message)  # voice


def walk(me, direction):
    dx, dy = STEPS.get(direction, (0, 0))
    x, y = places[me] = places[me][0] + dx, places[me][1] + dy
    if [x, y] == gold:
        gold[:] = x + 5 * random.choice((-4, -2, 2, 4)), y + 5 * random.randint(-4, 4)
        for writer in writers.values():
            send(writer, TEXT, f"Explorer {me} has found the gold! There is more.".encode())
    send(writers[me], TEXT, f"You are at {x}, {y}. The gold is {math.dist((x, y), gold):.0f} m away.".encode())


async def play(reader, writer):
    me = next(numbers)
    writers[me], places[me] = writer, (0, 0)
    voice.add(me, name=f"Explorer {me}")  # voice
    walk(me, "")
    try:
        async for kind, data in messages(reader):
            if kind == VOICE:
                voice.receive(me, data)  # voice
                flush()  # voice
            else:
                walk(me, data.decode(errors="replace"))
    finally:
        voice.remove(me)  # voice
        del writers[me], places[me]
        writer.close()


async def main(host, port):
    async with await asyncio.start_server(play, host, port) as server:
        print(f"listening on port {server.sockets[0].getsockname()[1]}", flush=True)
        while True:
            for me, place in places.items():
                voice.update(me, position=place)  # voice
            flush()  # voice
            await asyncio.sleep(0.05)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--port", type=int, default=27981)
asyncio.run(main(**vars(parser.parse_args())))
