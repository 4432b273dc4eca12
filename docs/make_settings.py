"""Writes settings.md from the declarations. Run it after changing a setting or command: python -m docs.make_settings"""

from pathlib import Path

from cvars import Console
from engine_voip import ServerSettings, VoiceSettings
from engine_voip.adapters.console import register
from engine_voip.compat.simple_voice_chat import SimpleVoiceChatSettings
from engine_voip.relay.operations import OPERATIONS
from engine_voip.relay.settings import RelaySettings, StartSettings

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """\
# Settings and commands

A setting is a keyword argument of its constructor and of `configure`, a key of the config file where there is one, and
mostly also a [cvar](console.md#voice-commands). A bad value raises `InputError` and changes nothing. One marked † is
never saved for you.

`python -m docs.make_settings` writes this page from the declarations.
"""
RELAY = """\
It takes those of `VoiceServer` too. `listen` and `metrics` are for `engine-voip relay` and its config file alone:
`Relay` takes `host` and `port`, and serves no metrics."""


def escape(cell):
    return (cell if cell.startswith("`") else cell.replace("<", "\\<")).replace("|", "\\|")


def table(header, rows):
    """Columns that are empty throughout are left out."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    head, *body = ([escape(cell) for cell in row] for row in zip(*columns, strict=True))
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))


def settings(*declarations):
    rows = []
    for name, setting in (pair for declaration in declarations for pair in declaration.declared().items()):
        values = ", ".join(map(str, setting.choices)) if setting.low is None else f"{setting.low:,} to {setting.high:,}"
        names = f"`{name}`{'' if setting.saved else ' †'}", setting.cvar and f"`{setting.cvar}`"
        rows.append((*names, f"`{setting.default!r}`", values, setting.doc))
    return table(("Keyword", "Cvar", "Default", "Values", "Meaning"), rows)


def sections():
    console = Console()
    register(console)
    declared = {setting.cvar for shape in (VoiceSettings, ServerSettings) for setting in shape.declared().values()}
    cvars = [cvar for cvar in console.store.cvars.values() if cvar.name not in declared]
    commands = [command for name, command in console.commands.items() if not name.startswith("-")]
    yield "Voice", settings(VoiceSettings)
    yield "VoiceServer", settings(ServerSettings)
    yield "Relay", f"{RELAY}\n\n{settings(RelaySettings, StartSettings)}"
    yield "Simple Voice Chat", f"These are read once, at the start.\n\n{settings(SimpleVoiceChatSettings)}"
    yield "Other cvars", table(("Cvar", "Default", "Meaning"), [(f"`{c.name}`", f"`{c.text}`", c.help) for c in cvars])
    yield "Console commands", table(("Command", "Does"), [(f"`{c.usage}`", c.help) for c in commands])
    operations = [(f"`{f'{name} {op.usage}'.strip()}`", op.summary) for name, op in OPERATIONS.items()]
    yield "The relay's bridge and admin operations", table(("Operation", "Does"), operations)


def page():
    return INTRODUCTION + "".join(f"\n## {title}\n\n{text}\n" for title, text in sections())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
