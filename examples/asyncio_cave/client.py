"""Cave: you face north. Type n, s, e or w to walk, talk to switch your microphone on or off, and quit to leave."""

import argparse
import asyncio
import queue
import sys
import threading

from wire import TEXT, VOICE, messages, send

from engine_voip import Voice  # voice

NORTH = 90

typed = queue.SimpleQueue()


def read_keyboard():
    for line in sys.stdin:
        typed.put(line.strip().lower())
    typed.put("quit")


async def listen(reader, voice):
    async for kind, data in messages(reader):
        if kind == VOICE:
            voice.receive(data)  # voice
        else:
            print(data.decode(), flush=True)


async def main(args):
    reader, writer = await asyncio.open_connection(args.host, args.port)
    print(__doc__)
    threading.Thread(target=read_keyboard, daemon=True).start()
    with Voice(input_file=args.input, output_file=args.output) as voice:  # voice
        listening = asyncio.create_task(listen(reader, voice))
        talking = False  # voice
        while not listening.done() and (line := "" if typed.empty() else typed.get()) != "quit":
            if line == "talk":
                talking = not talking  # voice
                print("Others can hear you." if talking else "Your microphone is off.", flush=True)  # voice
            elif line:
                send(writer, TEXT, line[:80].encode())
            voice.update(talking, yaw=NORTH)  # voice
            for message in voice.outgoing():  # voice
                send(writer, VOICE, message)  # voice
            await asyncio.sleep(0.01)
    writer.close()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--port", type=int, default=27981)
parser.add_argument("--input", default="", help="a WAV in place of the microphone")
parser.add_argument("--output", default="", help="a WAV in place of the speakers")
asyncio.run(main(parser.parse_args()))
