"""The server browser's list. It asks only the addresses in `cl_servers`, and there is no master server."""

from cvars import Console, Flag
from demo_game.messages import DEFAULT_PORT
from engine_voip import VoipError, net

MAX_SERVERS = 32
_ON_THIS_MACHINE = " ".join(f"127.0.0.1:{DEFAULT_PORT + step}" for step in range(4))


def _parse(addresses: str) -> list[net.Address]:
    found = [net.parse_address(word, DEFAULT_PORT) for word in addresses.replace(",", " ").split()]
    if len(found) > MAX_SERVERS:
        raise ValueError(f"the list holds at most {MAX_SERVERS} servers")
    return found


def describe(answer: net.ServerInfo) -> tuple[str, ...]:
    """Name, address, map, players, ping and voice, as text."""
    info = answer.info
    return (
        info.get("hostname", "") + (" (password)" if info.get("needpass") == "1" else ""),
        str(answer.address),
        info.get("mapname", ""),
        f"{info.get('clients', '?')}/{info.get('sv_maxclients', '?')}",
        f"{answer.round_trip_s * 1000:.0f} ms",
        "voice" if info.get("voip") == "1" else "no voice",
    )


class ServerList:
    def __init__(self, console: Console) -> None:
        self.answers: dict[net.Address, net.ServerInfo] = {}
        self._console = console
        self._browser = net.Browser()
        self._listed = console.cvar(
            "cl_servers", _ON_THIS_MACHINE, "The browser's servers.", Flag.ARCHIVE, check=_parse
        )
        self._printing = False
        console.command("addserver", self._add, "Add HOST[:PORT] to the browser.")
        console.command("servers", lambda: self.refresh(printing=True), "Ask the browser's servers, and list them.")

    def refresh(self, *also: net.Address, printing: bool = False) -> None:
        self.answers.clear()
        self._printing = printing
        for address in dict.fromkeys((*also, *_parse(self._listed.value))):
            try:
                self._browser.ask(address)
            except VoipError as error:
                self._console.print(error)

    def poll(self) -> None:
        for answer in self._browser.poll():
            self.answers[answer.address] = answer
            if self._printing:
                self._console.print("  ".join(describe(answer)))

    def close(self) -> None:
        self._browser.close()

    def _add(self, address: str) -> None:
        listed = dict.fromkeys((*_parse(self._listed.value), net.parse_address(address, DEFAULT_PORT)))
        self._console.set("cl_servers", " ".join(map(str, listed)))
        self.refresh(printing=True)
