"""Debian's ioquake3 with OpenArena's data. The programs call outside hosts, so they start only in `loopback_only`.

with loopback_only(), Server(folder) as server, screen() as display:
    with StockClient(folder, server, "alice", env={"DISPLAY": display}) as alice:
        alice.run("cl_voipSendTarget all", "+voiprecord")
"""

import os
import subprocess
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.namespace import isolated
from tests.support.process import Program, free_port
from tests.support.system import need_program

SERVER_DATA = Path("/usr/lib/openarena-server")
CLIENT_DATA = Path("/usr/lib/openarena")

_NO_MASTERS = {f"sv_master{number}": "" for number in range(1, 6)}
_LIGHT_CLIENT = {
    "com_introplayed": 1,
    "cl_renderer": "opengl1",
    "r_fullscreen": 0,
    "r_mode": -1,
    "r_customwidth": 160,
    "r_customheight": 120,
    "r_picmip": 5,
    "r_vertexLight": 1,
    "in_nograb": 1,
    "com_maxfps": 30,
    "rate": 25000,
    "s_musicvolume": 0,
    "cg_draw2D": 0,
}


class _Engine(Program):
    """Either program. Its standard input is its console."""

    def __init__(self, program, data, home, port, early, cvars, last, env):
        assert isolated(), "ioquake3 may be started only inside loopback_only()"
        self.game_home = home / "baseoa"
        self.game_home.mkdir(parents=True, exist_ok=True)
        # The command line holds 32 commands at most, so all that can wait goes in a file.
        lines = (f'set {name} "{value}"\n' for name, value in (_NO_MASTERS | cvars).items())
        (self.game_home / "autoexec.cfg").write_text("".join(lines))
        early = {"com_basegame": "baseoa", "fs_basepath": data, "fs_homepath": home, **early}
        early |= {"net_enabled": 1, "net_ip": "127.0.0.1", "net_port": port}
        arguments = [word for pair in early.items() for word in ("+set", *pair)]
        super().__init__(need_program(program), *arguments, *last, env=os.environ | {"HOME": str(home)} | env)

    def run(self, *commands):
        """Type `commands`, and wait until the console has run them."""
        mark = uuid.uuid4().hex
        for command in (*commands, f"echo {mark}"):
            self.send(command)
        self.expect(mark)

    def wait_for(self, pattern):
        """`expect` for a constructor, which must not leave the program behind if it fails."""
        try:
            return self.expect(pattern, timeout=90)
        except BaseException:
            self.stop()
            raise

    def stop(self):
        """The client may hang on SIGTERM, so ask first."""
        with suppress(OSError, subprocess.TimeoutExpired):
            self.send("quit")
            return self.wait(5)
        self.process.kill()
        return self.wait()


class Server(_Engine):
    """A dedicated server that is ready, at `address`. Keywords are cvars; it is not pure unless `sv_pure=1`."""

    def __init__(self, folder, map_name="oa_dm1", *, port=None, cheats=False, **cvars):
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        early = {"dedicated": 1, "sv_pure": 0, **cvars}
        last = ("+devmap" if cheats else "+map", map_name)
        super().__init__("/usr/lib/ioquake3/ioq3ded", SERVER_DATA, folder / "server", self.port, early, {}, last, {})
        self.wait_for("InitGame:")
        self.run()


class StockClient(_Engine):
    """The real game in a tiny window, once it has entered `server`'s map. Keywords are cvars.

    `env` needs DISPLAY, and for sound PULSE_SERVER, PULSE_SINK and PULSE_SOURCE. Without those it opens no device.
    """

    def __init__(self, folder, server, name, *, env, **cvars):
        env = {"ALSOFT_DRIVERS": "pulse" if "PULSE_SERVER" in env else "null", "LP_NUM_THREADS": "0", **env}
        cvars = {**_LIGHT_CLIENT, "name": name, **cvars}
        program, last = "/usr/lib/ioquake3/ioquake3", ("+connect", server.address)
        super().__init__(program, CLIENT_DATA, folder / name, free_port(), {"cl_motd": 0}, cvars, last, env)
        self.wait_for(f"{name}.* entered the game")


@contextmanager
def screen():
    """A small virtual screen. Yields its DISPLAY."""
    # Only the abstract socket belongs to the namespace. One in /tmp could replace that of a screen outside.
    sockets = ("-nolisten", "tcp", "-nolisten", "unix")
    command = (need_program("Xvfb"), "-displayfd", 1, "-screen", 0, "320x240x24", *sockets)
    with Program(*command) as xvfb:
        yield ":" + xvfb.expect(r"^\d+$")[0]
