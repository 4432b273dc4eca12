r"""Info strings (`\name\ann\voip\1`) and connectionless datagrams, both in Quake's form."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from engine_voip.base.errors import InputError

CONNECTIONLESS = b"\xff\xff\xff\xff"
MAX_INFO_BYTES = 512

_NEEDS_ESCAPE = re.compile(r"[\\%\x00-\x1f\x7f]")


def split_info(text: str) -> dict[str, str]:
    """The pairs of an info string as they stand, without escapes. Keys are put in lower case."""
    words = text.removeprefix("\\").split("\\")
    return {key.lower(): value for key, value in zip(words[::2], words[1::2], strict=False)}


def parse_info(text: str) -> dict[str, str]:
    """The reverse of `format_info`. It accepts any text."""
    return {unquote(key): unquote(value) for key, value in split_info(text).items()}


def format_info(values: Mapping[str, object]) -> str:
    """An info string. Backslashes, `%` and control characters are percent-escaped, so no value can forge a key."""
    text = "".join(f"\\{_escape(key)}\\{_escape(value)}" for key, value in values.items())
    size = len(text.encode())
    if size > MAX_INFO_BYTES:
        raise InputError(f"an info string has at most {MAX_INFO_BYTES} bytes, and {text[:30]!r}... has {size}")
    return text


def _escape(value: object) -> str:
    text = str(int(value) if isinstance(value, bool) else value).encode(errors="replace").decode()
    return _NEEDS_ESCAPE.sub(lambda match: quote(match[0]), text)
