"""Start-up beside `import numpy`, and each feature through each interface, on small and large inputs."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.report import publish
from cvars import Console
from engine_voip import Relay, Voice, VoiceServer
from engine_voip.adapters.console import register

SIZES = (10, 2000)
PYTHON = sys.executable
COMMANDS = Path(PYTHON).parent


def median_ms(call, repeats=9):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times)


def run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def start_up():
    commands = {
        "import numpy": (PYTHON, "-c", "import numpy"),
        "import engine_voip": (PYTHON, "-c", "import engine_voip"),
        "engine-voip --help": (COMMANDS / "engine-voip", "--help"),
        **{f"from engine_voip import {n}": (PYTHON, "-c", f"from engine_voip import {n}") for n in ("Voice", "Relay")},
        **{f"engine-voip {n} --help": (COMMANDS / "engine-voip", n, "--help") for n in ("relay", "connect", "ioq3")},
    }
    rounds = [[median_ms(partial(run, *command), 1) for command in commands.values()] for _ in range(7)]
    times = np.median(rounds, axis=0)
    rows = [(f"`{name}`", f"{ms:.0f}", f"{ms / times[0]:.2f}") for name, ms in zip(commands, times, strict=True)]
    publish("start-up", ("Command", "ms", "× numpy"), rows)


def crowd(size):
    """Positions at which about 20 players are in range of each."""
    return np.random.default_rng(size).uniform(0, 10 * size**0.5, (size, 3)).round(2) * [1, 1, 0]


def server_calls(server, size):
    players, places = [f"p{n}" for n in range(size)], crowd(size)
    pairs = list(zip(players, places.tolist(), strict=True))
    yield "add every player", median_ms(lambda: [server.add(p, name=p, position=at) for p, at in pairs], 1)
    yield "update each position", median_ms(lambda: [server.update(p, position=at) for p, at in pairs])
    yield "move all at once", median_ms(lambda: server.move(players, places))
    yield "explain", median_ms(lambda: server.explain("p0", "p1"))
    yield "mute, stored on disk", median_ms(lambda: server.mute("p1"))
    yield "remove every player", median_ms(lambda: [server.remove(p) for p in players], 1)


def in_band(size, folder):
    yield from server_calls(VoiceServer(state_dir=folder), size)


def relay_api(size, folder):
    with Relay(0, host="127.0.0.1", state_dir=folder) as relay:
        yield from server_calls(relay, size)
        yield "a ticket for each", median_ms(lambda: [relay.ticket(n) for n in range(size)], 1)


def client_api(size, folder):
    sound = np.zeros(48 * 30 * size, np.float32)
    with Voice(state_dir=folder, use_devices=False, output_file=Path(folder, "out.wav")) as voice:
        while not voice.status.output:
            voice.update()
            time.sleep(0.01)
        for player in range(size - 1):
            voice.ignore(player)
        yield "ignore one more", median_ms(lambda: voice.ignore("last"))
        yield "configure", median_ms(lambda: voice.configure(volume=0.5))
        yield "play 30 ms for each", median_ms(lambda: voice.play(sound), 3)
        yield "say 30 ms for each", median_ms(lambda: voice.say(sound), 3)


def console(size, folder):
    server, shell = VoiceServer(), Console(output=lambda line: None)
    register(shell, server=server)
    for number, place in enumerate(crowd(size)):
        server.add(number, name=f"p{number}", position=place)
    config = Path(folder, "config.cfg")
    config.write_text("".join(f'seta my_{n} "{n}" // comment\n' for n in range(size)))
    yield "load a line for each", median_ms(lambda: shell.load(config), 3)
    yield "change one and save", median_ms(lambda: (shell.execute(f"seta my_1 {time.time()}"), shell.save()), 3)
    yield "complete", median_ms(lambda: shell.complete("my_"))
    yield "did you mean", median_ms(lambda: shell.execute("cl_voipSned"), 3)
    yield "sv_voip explain", median_ms(lambda: shell.execute("sv_voip explain p0 p1"))
    yield "sv_voip status", median_ms(lambda: shell.execute("sv_voip status"), 3)


def bridge_calls(arguments, size, more=lambda: ()):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([COMMANDS / "engine-voip", *arguments], text=True, **pipes) as process:

        def ask(*lines):
            """Send lines, and wait until the last has been carried out."""
            text = "".join(json.dumps(line) + "\n" for line in (*lines[:-1], lines[-1] | {"id": 0}))

            def call():
                print(text, end="", file=process.stdin, flush=True)
                while "id" not in (answer := json.loads(process.stdout.readline())):
                    pass
                if answer["op"] == "error":
                    raise RuntimeError(answer["reason"])

            return call

        players = [str(uuid.UUID(int=n + 1)) for n in range(size)]
        rows = [{"player": p, "position": at} for p, at in zip(players, crowd(size).tolist(), strict=True)]
        ask({"op": "counters"})()
        yield "join every player", median_ms(ask(*({"op": "join", "player": p} for p in players)), 1)
        yield "update all positions", median_ms(ask({"op": "update", "players": rows}))
        yield "the same with rooms", median_ms(ask({"op": "update", "players": [row | {"room": "a"} for row in rows]}))
        yield "explain", median_ms(ask({"op": "explain", "speaker": players[0], "listener": players[1]}))
        yield from more()


def relay_bridge(size, folder):
    def admin():
        yield "`engine-voip admin players`", median_ms(partial(run, *command, "players"), 3)

    command = COMMANDS / "engine-voip", "admin", "--state-dir", folder
    yield from bridge_calls(["relay", "--bridge", "--listen", "127.0.0.1:0", "--state-dir", folder], size, admin)


def svc_bridge(size, folder):
    yield from bridge_calls(["svc", "--config", Path(folder, "voice.json")], size)


INTERFACES = {
    "`VoiceServer`": in_band,
    "`Relay`": relay_api,
    "`Voice`": client_api,
    "Console": console,
    "Relay's bridge": relay_bridge,
    "`svc` bridge": svc_bridge,
}


def main():
    start_up()
    rows = []
    for name, calls in INTERFACES.items():
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as two:
            small, large = (dict(calls(size, folder)) for size, folder in zip(SIZES, (one, two), strict=True))
        rows += [(name * (n == 0), job, f"{small[job]:.2f}", f"{large[job]:.2f}") for n, job in enumerate(small)]
    publish("interfaces", ("Interface", "Job", *(f"ms with {size:,}" for size in SIZES)), rows)


if __name__ == "__main__":
    main()
