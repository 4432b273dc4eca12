"""`engine-voip ioq3`: join an ioquake3 server, ask about one, or pull the voice out of demos."""

import argparse
import dataclasses
import math
import sys
import time
from pathlib import Path

import msgspec

from cvars import Console
from engine_voip.adapters.terminal import Terminal
from engine_voip.base.errors import InputError, UnknownPlayerError, VoipError
from engine_voip.base.players import printable
from engine_voip.compat import ioquake3
from engine_voip.compat.ioquake3.people import fits
from engine_voip.compat.ioquake3.speaking import Source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    address_help = "the server; the port is 27960 if left out"

    join = actions.add_parser("join", help="listen, record and speak on a server, as a spectator")
    join.set_defaults(action=_join)
    join.add_argument("address", metavar="HOST:PORT", help=address_help)
    join.add_argument("--name", default="engine_voip", help="the name that players see")
    join.add_argument("--password", default="", help="the server's password")
    join.add_argument("--game-dir", metavar="DIR", type=Path, help="the game's folder, which a pure server needs")
    join.add_argument("--duration", metavar="SECONDS", type=float, default=math.inf, help="leave after so long")
    join.add_argument("--out", metavar="DIR", type=Path, help="record each speaker, and their mix, into this folder")
    join.add_argument("--overwrite", action="store_true", help="replace an earlier recording")
    join.add_argument(
        "--output", metavar="DEVICE", nargs="?", const="default", help="play voices on speakers or a .wav"
    )
    source = join.add_mutually_exclusive_group()
    source.add_argument("--input", metavar="FILE", type=Path, help="speak this sound file, over and over")
    source.add_argument("--microphone", metavar="DEVICE", nargs="?", const="default", help="send when you speak")
    join.add_argument("--open-mic", action="store_true", help="send the microphone all the time")
    join.add_argument(
        "--to", metavar="WHO", action="append", help="all (the default), spatial, or a name or number; may be repeated"
    )
    join.add_argument("--ignore", metavar="WHO", action="append", default=[], help="do not hear this name or number")
    join.add_argument("--mute-all", action="store_true", help="hear nobody")
    join.add_argument("--play", action="store_true", help="enter the game as a player who stands still")
    join.add_argument("--no-reconnect", action="store_true", help="stop when the server goes away")

    extract = actions.add_parser("extract", help="write the voice in demos as WAV files")
    extract.set_defaults(action=_extract)
    extract.add_argument("demos", metavar="FILE", nargs="+", type=Path, help="a .dm_71 file")
    extract.add_argument("--out", metavar="DIR", type=Path, required=True, help="several demos get a folder each in it")
    extract.add_argument("--overwrite", action="store_true", help="replace earlier output")

    info = actions.add_parser("info", help="show a server's players, and whether it offers voice")
    info.set_defaults(action=_info)
    info.add_argument("address", metavar="HOST:PORT", help=address_help)
    info.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    return int(arguments.action(arguments))


def _say(text: str) -> None:
    print(text, flush=True)


def _join(arguments: argparse.Namespace) -> int:
    if not arguments.duration > 0:
        raise InputError(f"--duration must be above 0, not {arguments.duration:g}")
    if arguments.to and arguments.input is None and arguments.microphone is None:
        raise InputError("--to needs something to say: add --input FILE or --microphone")
    if arguments.open_mic and arguments.microphone is None:
        raise InputError("--open-mic opens no device by itself: add --microphone")
    client = ioquake3.Client(
        arguments.address,
        name=arguments.name,
        password=arguments.password,
        game_dir=arguments.game_dir,
        spectate=not arguments.play,
        reconnect=not arguments.no_reconnect,
        out=arguments.out,
        overwrite=arguments.overwrite,
        output=arguments.output,
        decoded_audio=False,
    )
    client.mute_all = arguments.mute_all
    for who in arguments.ignore:
        client.ignore(who)
    source: Source | None = None
    if arguments.input is not None:
        source = ioquake3.FileMicrophone(arguments.input, time.monotonic())
    elif arguments.microphone is not None:
        source = ioquake3.LiveMicrophone(arguments.microphone, open_mic=arguments.open_mic)
    try:
        with client:
            _Session(client, source, arguments.to or ["all"]).run(arguments.duration)
    finally:
        if source:
            source.close()
        if client.recording:
            _say(_summary(client.recording, arguments.out))
    return 0


class _Session:
    """A joined client, with standard input as its console."""

    def __init__(self, client: ioquake3.Client, source: Source | None, to: list[str]) -> None:
        self._client, self._unsent, self._to = client, source, to
        self._running = True
        self._complaint = ""
        self._console = console = Console(output=_say)
        console.command("quit", self._quit, "Leave the server.")
        console.command("players", self._list_players, "List the players.")
        console.command("cmd", lambda *words: client.command(" ".join(words)), "Send the game a command.")
        console.command("voip ignore", self._ignore, "Stop hearing a player.")
        console.command("voip unignore", self._unignore, "Hear a player again.")
        console.command("voip muteall", lambda: setattr(client, "mute_all", True), "Hear nobody.")
        console.command("voip unmuteall", lambda: setattr(client, "mute_all", False), "Undo muteall.")

    def run(self, duration_s: float) -> None:
        end = time.monotonic() + duration_s
        with Terminal() as terminal:
            while self._running and not terminal.stopped and (left_s := end - time.monotonic()) > 0:
                self._start_talking()
                for event in self._client.poll(left_s):
                    _say(_describe(event))
                for line in terminal.lines():
                    self._console.execute(line)

    def _start_talking(self) -> None:
        """Chosen listeners may join after us."""
        if not self._unsent:
            return
        try:
            self._client.transmit(self._unsent, to=self._to)
            self._unsent = None
        except UnknownPlayerError as error:
            if self._complaint != str(error):
                self._complaint = str(error)
                _say(f"not speaking yet: {error}")

    def _ignore(self, player: str, *more: str) -> None:
        who = " ".join((player, *more))
        self._client.ignore(who)
        found = [each for each in self._client.players.values() if fits(who, each.number, each.name)]
        for each in found:
            _say(f"ignoring {each.number} {each.name}")
        if not found:
            _say(f"nobody here is {who!r}; whoever joins as that will be ignored")

    def _unignore(self, player: str, *more: str) -> None:
        self._client.unignore(" ".join((player, *more)))

    def _quit(self) -> None:
        self._running = False

    def _list_players(self) -> None:
        for player in self._client.players.values():
            _say(f"{_name(player)}, {player.team}")


def _name(player: ioquake3.Player) -> str:
    place = " at {:.1f} {:.1f} {:.1f}".format(*player.position) if player.position else ""
    return f"{player.number} {player.name}{place}"


def _describe(event: ioquake3.Event) -> str:
    match event:
        case ioquake3.Joined(number, map_name):
            return f"connected as client {number} on {map_name}"
        case ioquake3.Lost(reason):
            return f"{reason}; trying again"
        case ioquake3.Talking(speaker, spatial, direct):
            return f"talking: {_name(speaker)} ({'spatial' if spatial and not direct else 'direct'})"
        case ioquake3.Notice(text):
            return text
    raise AssertionError(event)


def _summary(recording: ioquake3.Recording, folder: Path) -> str:
    speakers = ", ".join(dict.fromkeys(spurt.file for spurt in recording.speech)) or "nobody spoke"
    return printable(f"wrote {recording.duration_s:.1f} s to {folder}: {speakers}")


def _extract(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    demos: list[Path] = arguments.demos
    sizes = [demo.stat().st_size if demo.is_file() else 0 for demo in demos]
    done, failed = 0, False
    with tqdm(total=sum(sizes), unit="B", unit_scale=True, leave=False, disable=None) as bar:
        for demo, size, folder in zip(demos, sizes, _folders(demos, arguments.out), strict=True):
            try:
                recording = ioquake3.extract(demo, folder, overwrite=arguments.overwrite, progress=bar.update)
            except VoipError as error:
                failed = True
                bar.write(printable(f"engine-voip: {error}"), sys.stderr)
            else:
                bar.write(_summary(recording, folder))
                for note in recording.notes:
                    bar.write(printable(f"note: {demo}: {note}"))
            done += size
            bar.update(done - bar.n)
    return int(failed)


def _folders(demos: list[Path], out: Path) -> list[Path]:
    """One demo goes straight into `out`. Several get a folder each, even if they share a name."""
    if len(demos) == 1:
        return [out]
    folders: dict[str, Path] = {}
    for demo in demos:
        name = stem = demo.stem.strip(". ") or "demo"
        copy = 1
        while name.lower() in folders:
            copy += 1
            name = f"{stem}-{copy}"
        folders[name.lower()] = out / name
    return list(folders.values())


def _info(arguments: argparse.Namespace) -> int:
    server = ioquake3.query(arguments.address)
    if arguments.json:
        players = [player._asdict() for player in server.players]
        _say(msgspec.json.encode(dataclasses.asdict(server) | {"players": players}).decode())
        return 0
    voices = {
        "opus": "yes (opus)",
        "speex": "only Speex, from before 2016; its admin must update ioquake3",
        None: "no; its admin can restart it with +set sv_voip 1",
    }
    _say(f"server:   {server.name} ({server.version})")
    _say(f"map:      {server.map}")
    _say(f"voice:    {voices[server.voice]}")
    _say(f"pure:     {'yes; join with --game-dir' if server.pure else 'no'}")
    _say(f"password: {'yes; join with --password' if server.password else 'no'}")
    _say(f"players:  {len(server.players)} of {server.slots}")
    for player in server.players:
        _say(f"  {player.name}  (score {player.score}, ping {player.ping_ms} ms)")
    return 0
