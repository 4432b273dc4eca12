import pytest

from cvars import Console, Flag


@pytest.fixture
def said():
    return []


@pytest.fixture
def start(said, tmp_path):
    """Starts a small game's console, as each run of that game would."""

    def start(*argv):
        console = Console(said.append, search=[tmp_path])
        console.cvar("name", "player", "Your name.", Flag.ARCHIVE | Flag.USERINFO)
        console.cvar("volume", 1.0, "Loudness.", Flag.ARCHIVE, low=0, high=4)
        console.cvar("fov", 90, flags=Flag.ARCHIVE, low=60, high=130)
        console.cvar("voip", True, flags=Flag.ARCHIVE)
        console.cvar("mode", "duel", choices=("duel", "team", "race"))
        console.cvar("cl_send", False, flags=Flag.TEMPORARY)
        console.command("voip ignore", lambda who: said.append(f"ignoring {who}"), complete=lambda: ["Ann Lee", "bob"])
        console.command_line(argv)
        console.load(tmp_path / "config.cfg")
        return console

    return start


@pytest.fixture
def console(start):
    return start()
