"""A relay as an admin runs it: from a config file and a state folder, with admin commands."""

import logging
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engine_voip.base.errors import InputError
from engine_voip.base.storage import write_atomic
from engine_voip.net.address import parse_address
from engine_voip.net.password import check_password
from engine_voip.protocol.ticket import DEFAULT_PORT
from engine_voip.relay.admission import random_code
from engine_voip.relay.bans import read_network
from engine_voip.relay.config import read_config, write_default_config
from engine_voip.relay.keys import kept_secret, read_secret
from engine_voip.relay.operations import OPERATIONS
from engine_voip.relay.relay import Relay
from engine_voip.relay.settings import RelayConfig, StartSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Launch:
    """What the command line said. `overrides` are settings, and win over the config file's."""

    state_dir: Path
    config: Path
    password: str | None = field(repr=False)
    password_file: Path | None
    secret_file: Path | None
    bridge: bool
    overrides: dict[str, Any]


class Service:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self.config = self._read_config()
        self._password_file = launch.password_file or launch.state_dir / "password"
        takes_tickets = launch.bridge or launch.secret_file
        self.made_password = ""
        if launch.password is not None:
            password = launch.password
            if not password:
                raise InputError("the password is empty: give one, or leave --password out to have one made")
        elif launch.password_file or (takes_tickets and self._password_file.exists()):
            password = read_secret(self._password_file)
        elif takes_tickets:
            password = ""
        else:
            password = self.made_password = kept_secret(self._password_file, _make_password)
        listen = parse_address(self.config.listen, DEFAULT_PORT)
        write_default_config(launch.config, RelayConfig)
        self.relay = Relay(
            listen.port,
            host=listen.host,
            password=password,
            ticket_secret=read_secret(launch.secret_file) if launch.secret_file else None,
            state_dir=launch.state_dir,
            batched=self.config.batched,
            **_live(self.config),
        )

    def join_command(self, password: str) -> str:
        with self.relay.paused() as server:
            return shlex.join(["engine-voip", "connect", str(server.public_addresses[0]), "--password", password])

    def run(self, words: list[str]) -> Any:
        """Carry out an admin's command."""
        name, *rest = words or ["help"]
        name = name.lower().replace("-", "_")
        if name in ("help", "players", "reload") and rest:
            raise InputError(f"{name} takes nothing after it")
        if name == "help":
            return self._help()
        if name == "players":
            return self._players()
        if name == "reload":
            return self._reload()
        if name == "password":
            return self._change_password(" ".join(rest))
        if name not in OPERATIONS:
            raise InputError(f"there is no command {name!r}: see `engine-voip admin help`")
        if name == "ban" and rest and _is_address(rest[0]):
            name = "ban_address"
        if name.startswith(("kick", "ban")) and len(rest) > 2:
            rest = [rest[0], " ".join(rest[1:])]
        with self.relay.paused() as server:
            result = OPERATIONS[name].run_typed(server, rest)
        log.info("admin: %r", shlex.join([name, *(word for word in rest[:1] if not word.startswith("password="))]))
        return result

    def _read_config(self) -> RelayConfig:
        launch = self._launch
        # With no game behind the relay, only the clients know where they are.
        given = {"client_positions": not launch.bridge} | read_config(launch.config, RelayConfig) | launch.overrides
        return RelayConfig().replace(**given)

    def _help(self) -> str:
        lines = {
            "players": "List the players, with their connections.",
            "reload": "Read the config file and the password file again.",
            "password [word]": "Set a new password, or have one made. Those who are connected stay.",
        } | {f"{name} {operation.usage}": operation.summary for name, operation in OPERATIONS.items()}
        return "\n".join(f"{usage}\n    {summary}" for usage, summary in lines.items())

    def _players(self) -> list[dict[str, Any]]:
        with self.relay.paused() as server:
            clients = {client.player: client for client in server.clients()}
            players = list(server.players)
        rows = []
        for player in players:  # One at a time, so that a long list holds up no voice.
            with self.relay.paused() as server:
                if player not in server.players:
                    continue
                info, client = server.describe(player), clients.get(player)
            flags = {"offline": not client, "guest": info.guest, "muted": info.silenced, "talking": info.talking}
            row = {"number": info.number, "name": info.name, "player": player, "room": info.room}
            row["position"] = info.position and ",".join(f"{metres:.1f}" for metres in info.position)
            row["state"] = " ".join(flag for flag, on in flags.items() if on)
            rows.append(row | {"address": client and client.address, "identity": client and client.identity})
        return rows

    def _reload(self) -> str:
        config, password = self._read_config(), None
        if self._launch.password is None and (self._launch.password_file or self._password_file.exists()):
            password = check_password(read_secret(self._password_file))
        # Only what the file changed, so that what the game has set through the bridge stays.
        changed = {name: value for name, value in _live(config).items() if value != getattr(self.config, name)}
        self.relay.configure(**changed)
        if password:
            self.relay.set_password(password)
        waiting = [name for name in StartSettings.declared() if getattr(config, name) != getattr(self.config, name)]
        self.config = self.config.replace(**changed)
        message = f"reloaded {self._launch.config}; changed: {', '.join(changed) or 'nothing'}"
        log.info("%s", message)
        return message + (f"; needs a restart: {', '.join(waiting)}" if waiting else "")

    def _change_password(self, password: str) -> str:
        password = check_password(password.strip()) or _make_password()
        write_atomic(self._password_file, f"{password}\n".encode())
        self.relay.set_password(password)
        log.info("admin: the password was changed")
        message = f"players now join with: {self.join_command(password)}"
        if self._launch.password is not None:
            message += f"\nAt the next start leave out --password, which would win over {self._password_file}"
        return message


def _live(config: RelayConfig) -> dict[str, Any]:
    return {name: getattr(config, name) for name in config.declared() if name not in StartSettings.declared()}


def _make_password() -> str:
    return random_code(4).lower()


def _is_address(text: str) -> bool:
    try:
        read_network(text)
    except InputError:
        return False
    return True
