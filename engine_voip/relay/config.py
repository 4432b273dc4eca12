"""Config files of `Settings`: TOML with comments or, by its suffix, JSON. A file that exists is never rewritten."""

import json
import re
import textwrap
import tomllib
from pathlib import Path
from typing import Any

from engine_voip.base.errors import InputError
from engine_voip.base.settings import Settings
from engine_voip.base.storage import read_text, write_atomic

FORMAT = 1


def read_config(path: Path, shape: type[Settings]) -> dict[str, Any]:
    """The settings that the file gives, checked. Keys may be in any case. A missing file gives none."""
    text = read_text(path) or ""
    try:
        if path.suffix.lower() == ".json":
            pairs = json.loads(text, object_pairs_hook=tuple) if text.strip() else ()
        else:
            pairs = tuple(tomllib.loads(text).items())
        if not isinstance(pairs, tuple):
            raise InputError("it must hold one object, in braces")
        values: dict[str, Any] = {}
        for key, value in pairs:
            name = key.lower().replace("-", "_")
            if name in values:
                raise InputError(f"{name} is given twice")
            values[name] = value
        if (version := values.pop("format", FORMAT)) != FORMAT:
            raise InputError(f"format must be {FORMAT}, not {version!r}; a newer version may have written it")
        checked = shape().replace(**values)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}{_quote_line(text, str(error))}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    return {name: getattr(checked, name) for name in values}


def write_default_config(path: Path, shape: type[Settings]) -> None:
    """Write every setting with its default, unless the file exists."""
    if path.exists():
        return
    declared = shape.declared()
    if path.suffix.lower() == ".json":
        text = json.dumps({name: setting.default for name, setting in declared.items() if setting.saved}, indent=2)
    else:
        lines = ["# Each setting is shown with its default. To change one, remove its #.", f"format = {FORMAT}"]
        for name, setting in declared.items():
            limits = "" if setting.low is None else f" From {setting.low:g} to {setting.high:g}."
            help_lines = textwrap.wrap(setting.doc + limits, 100, initial_indent="## ", subsequent_indent="## ")
            lines += ["", *help_lines, f"# {name} = {json.dumps(setting.default)}"]
        text = "\n".join(lines)
    write_atomic(path, f"{text}\n".encode())


def _quote_line(text: str, message: str) -> str:
    """The parser names a line, and people look for a key."""
    number = message.rpartition("at line ")[2].partition(",")[0]
    lines = text.rstrip().split("\n")
    line = lines[min(int(number), len(lines)) - 1 if number.isdecimal() else -1]
    line = re.sub("(?i)(password|secret).*", r"\1 ...", line)  # Neither is a setting, but people try.
    return f': {line[:80]!r}. Write each setting as in lobby = "hall", distance = 2.5 or enabled = true'
