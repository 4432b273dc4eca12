"""A Quake-style console: typed variables, commands, key binds and .cfg files."""

from cvars.console import Console
from cvars.errors import ConsoleError
from cvars.keys import Action
from cvars.syntax import quote
from cvars.variable import Cvar, Flag

__all__ = ["Action", "Console", "ConsoleError", "Cvar", "Flag", "quote"]
