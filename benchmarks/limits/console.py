"""The console, its files, and the demo."""

import sys

from benchmarks.limits.trial import scratch, trial
from cvars import Console, config, script, syntax, variable
from demo_game import log, messages
from demo_game.client import servers
from demo_game.game import Game
from demo_game.server import bots, host
from engine_voip.adapters import terminal
from tests.support.process import Program

_FIRST_LINE = """
import time
from engine_voip.adapters.terminal import Terminal
with Terminal() as terminal:
    while not (lines := terminal.lines()):
        time.sleep(0.01)
print(len(lines[0]))
"""


def _obeys(text, **scripts):
    console = Console(lambda line: None)
    console.cvar("motd", "")
    console.scripts.update(scripts)
    return console.execute(text)


def _demo_obeys(text):
    console = Console(lambda line: None)
    Game(console, log.Log(), dedicated=False)
    return console.execute(text)


trial(syntax, "MAX_LINE", 80, lambda n: _obeys("echo ".ljust(n, "x")))
trial(variable, "MAX_VALUE", 20, lambda n: _obeys(f"motd {'é' * n}"))
trial(script, "MAX_WAIT_FRAMES", 60, lambda n: _obeys(f"wait {n}"))
trial(script, "MAX_STATEMENTS", 100, lambda n: _obeys("exec long", long="motd x\n" * n), heavy=True)
trial(
    script,
    "MAX_EXEC_DEPTH",
    1,
    lambda n: _obeys(f"exec n{n}", **{f"n{i + 1}": f"exec n{i}" * bool(i) for i in range(n)}),
)


@trial(config, "MAX_FILE_BYTES", 4000)
def _config(size):
    with scratch() as folder:
        (folder / "config.cfg").write_bytes((b"// ".ljust(999, b"x") + b"\n") * (size // 1000) + b" " * (size % 1000))
        return Console(lambda line: None).load(folder / "config.cfg")


@trial(terminal, "MAX_LINE_BYTES", 80)
def _typed_line(size):
    with Program(sys.executable, "-c", _FIRST_LINE) as reader:
        reader.send("x" * size + "\nnext")
        return int(reader.expect(r"^\d+$")[0]) == size


trial(messages, "MAX_NAME", 8, lambda n: _demo_obeys(f"name {'é' * n}"))
trial(servers, "MAX_SERVERS", 3, lambda n: _demo_obeys(f'cl_servers "{"127.0.0.1 " * n}"'))
trial(bots, "MAX_BOTS", 7, lambda n: _demo_obeys(f"bot_count {n}"))
trial(host, "MAX_CLIENTS", 8, lambda n: _demo_obeys(f"sv_maxclients {n}"))


def _moves(count, ms):
    moves = messages.Moves([messages.Move(sequence, ms, 0.0, 0.0, 0.0, False) for sequence in range(count)])
    return messages.decode(messages.TO_SERVER, messages.encode(moves)) == moves


trial(messages, "MAX_MOVES", 3, lambda n: _moves(n, 16))
trial(messages, "MAX_MOVE_MS", 16, lambda n: _moves(1, n))


def _keeps(lines):
    kept = log.Log()
    for line in lines:
        kept.add(line)
    return [line for _, line in kept.lines] == lines


trial(log, "MAX_LINES", 50, lambda n: _keeps(["x"] * n))
trial(log, "MAX_KEPT_CHARS", 80, lambda n: _keeps(["x" * n]))
