"""A game server's side of the Simple Voice Chat bridge, with two headless clients in place of Minecraft's.

python examples/simple_voice_chat/host.py [SPEECH.wav]
"""

import base64
import json
import queue
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

import numpy as np
import soundfile

from engine_voip.testing.simple_voice_chat import SimpleVoiceChatClient


class VoiceBridge:
    """All that a real host needs: lines of JSON to the relay, and its messages back to the players."""

    def __init__(self, config):
        command = [sys.executable, "-m", "engine_voip", "svc", "--config", config]
        self.relay = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.lines = queue.SimpleQueue()
        threading.Thread(target=lambda: [self.lines.put(line) for line in self.relay.stdout], daemon=True).start()

    def send(self, op, **fields):
        print(json.dumps({"op": op, **fields}), file=self.relay.stdin, flush=True)

    def from_player(self, player, channel, data):
        self.send("message", player=player, channel=channel, data=base64.b64encode(data).decode())

    def for_players(self):
        while not self.lines.empty():
            line = json.loads(self.lines.get())
            if line["op"] == "message":
                yield line["player"], line["channel"], base64.b64decode(line["data"])
            else:
                print("relay:", line, file=sys.stderr)

    def close(self):
        self.relay.stdin.close()
        self.relay.wait()


def main(folder):
    config = Path(folder, "voicechat-server.json")
    config.write_text('{"bind": "127.0.0.1", "port": 0}')
    bridge = VoiceBridge(config)
    ann, bob = str(uuid.uuid4()), str(uuid.uuid4())
    clients, positions = {}, {ann: [0, 64, 0], bob: [10, 64, 0]}
    for player, name in ((ann, "Ann"), (bob, "Bob")):
        bridge.send("join", player=player, name=name)
        clients[player] = SimpleVoiceChatClient(lambda *message, player=player: bridge.from_player(player, *message))
        clients[player].connect()

    def tick_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            if time.monotonic() > deadline:
                sys.exit("gave up waiting")
            rows = [{"player": player, "room": "overworld", "position": at} for player, at in positions.items()]
            bridge.send("update", players=rows)
            for player, channel, data in bridge.for_players():
                clients[player].message(channel, data)
            for client in clients.values():
                client.poll()
            time.sleep(0.05)

    tick_until(lambda: all(client.connected for client in clients.values()))
    clients[ann].say(*soundfile.read(sys.argv[1]) if sys.argv[1:] else (0.3 * np.sin(np.arange(48000) / 20), 48000))
    sounds = clients[bob].sounds[uuid.UUID(ann)]
    tick_until(lambda: sounds and not sounds[-1].opus)
    heard = clients[bob].heard(uuid.UUID(ann))
    soundfile.write("bob-heard.wav", heard, 48000)
    print(f"Bob heard Ann for {len(heard) / 48000:.1f} s: bob-heard.wav")
    bridge.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
