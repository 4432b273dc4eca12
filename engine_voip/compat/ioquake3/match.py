"""What gamestates and server commands tell of the game: its settings, and who is in it. Demos and clients share it."""

import itertools
import re
from typing import NamedTuple

from engine_voip.base.players import MAX_NAME, printable
from engine_voip.compat.ioquake3.bits import MAX_STRING
from engine_voip.compat.ioquake3.messages import Command, Gamestate
from engine_voip.compat.ioquake3.snapshots import MAX_CLIENTS
from engine_voip.net.info import split_info

SPECTATOR = "spectator"

_SERVERINFO = 0
_SYSTEMINFO = 1
_PLAYERS = 544  # The game's choice, not the engine's. Quake III and OpenArena agree on it.
_TEAMS = {"0": "free", "1": "red", "2": "blue", "3": SPECTATOR}
_CONFIGSTRING = re.compile(r'(cs|bcs[012]) ([0-9]{1,4}) "([^"]*)')
_COLOUR = re.compile(r"\^[0-9A-Za-z]")


def plain(text: str) -> str:
    """A server's text, fit for one line of a terminal: no colour marks and no control codes."""
    return printable(_COLOUR.sub("", text).replace("\n", " ")).strip()


def number_in(text: str) -> int | None:
    """The 32-bit integer that `text` holds, if it holds one."""
    return int(text) if re.fullmatch(r"-?[0-9]{1,10}", text) else None


class Seat(NamedTuple):
    """Whoever holds a client number. `visit` outlasts a new name or map, but not a change of hands."""

    visit: int
    name: str
    team: str


class Match:
    def __init__(self) -> None:
        self.serverinfo: dict[str, str] = {}
        self.systeminfo: dict[str, str] = {}
        self.seats: dict[int, Seat] = {}
        self.own_number = -1
        self.command_number = 0
        self._visits = itertools.count()
        self._pieces = ""

    @property
    def map(self) -> str:
        return plain(self.serverinfo.get("mapname", ""))

    @property
    def server_id(self) -> int:
        return number_in(self.systeminfo.get("sv_serverid", "")) or 0

    @property
    def has_opus(self) -> bool:
        return self.systeminfo.get("sv_voipprotocol", "").lower() == "opus"

    @property
    def has_speex(self) -> bool:
        return self.systeminfo.get("sv_voip") == "1" and "sv_voipprotocol" not in self.systeminfo

    def name_of(self, number: int) -> str:
        return self.seats[number].name if number in self.seats else ""

    def start(self, gamestate: Gamestate) -> None:
        self.own_number, self.command_number = gamestate.client_number, gamestate.command_number
        before = dict(self.seats)
        for index in (_SERVERINFO, _SYSTEMINFO, *range(_PLAYERS, _PLAYERS + MAX_CLIENTS)):
            self._set(index, gamestate.configstrings.get(index, ""))
        # We were told nothing while the map loaded, so a new name may be a new player.
        for number, seat in self.seats.items():
            if number in before and before[number].name != seat.name:
                self.seats[number] = seat._replace(visit=next(self._visits))

    def obey(self, command: Command) -> bool:
        """Apply `command`, and say whether it is new: each is repeated until it is acknowledged."""
        if command.number <= self.command_number:
            return False
        self.command_number = command.number
        if found := _CONFIGSTRING.match(command.text):
            verb, index, text = found.groups()
            self._pieces = (self._pieces + text)[:MAX_STRING] if verb in ("bcs1", "bcs2") else text
            if verb in ("cs", "bcs2"):
                self._set(int(index), self._pieces)
        return True

    def _set(self, index: int, text: str) -> None:
        number = index - _PLAYERS
        if index == _SERVERINFO:
            self.serverinfo = split_info(text)
        elif index == _SYSTEMINFO:
            self.systeminfo = split_info(text)
        elif not text:
            self.seats.pop(number, None)
        elif 0 <= number < MAX_CLIENTS:
            info = split_info(text)
            visit = self.seats[number].visit if number in self.seats else next(self._visits)
            self.seats[number] = Seat(visit, plain(info.get("n", ""))[:MAX_NAME], _TEAMS.get(info.get("t", ""), ""))
