"""Writes settings.md from the declarations. Run it after changing a setting: python -m docs.make_settings"""

from pathlib import Path

from engine_voip import ServerSettings, VoiceSettings

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """\
# Settings

Each is a keyword argument of the constructor and of `configure`, and most are also [cvars](console.md#voice-commands).
Changes apply at once. A bad value raises `InputError` and changes nothing. A setting marked † is never saved.

`python -m docs.make_settings` writes this page from the declarations.
"""


def table(declaration):
    yield "| Keyword | Cvar | Default | Values | Meaning |\n|---|---|---|---|---|"
    for name, setting in declaration.declared().items():
        values = ", ".join(map(str, setting.choices)) if setting.low is None else f"{setting.low:,} to {setting.high:,}"
        cells = f"`{name}`{'' if setting.saved else ' †'}", setting.cvar and f"`{setting.cvar}`"
        yield f"| {' | '.join(cells)} | `{setting.default!r}` | {values} | {setting.doc} |"


def page():
    voice, server = ("\n".join(table(declaration)) for declaration in (VoiceSettings, ServerSettings))
    return f"{INTRODUCTION}\n## Voice\n\n{voice}\n\n## VoiceServer\n\n{server}\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
