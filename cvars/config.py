"""Reading .cfg files, and saving changes into one.

A save edits the file as it is on disk at that moment. So comments, lines with mistakes, settings of other programs and
what a second copy of the game has saved meanwhile all stay, and a file that cannot be read is never replaced.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from cvars.errors import ConsoleError
from cvars.syntax import Words, join, lines, parse

FORMAT = 1
MAX_FILE_BYTES = 1 << 20

Subject = tuple[str, str]
"""What a saved line is about: ("cvar", name) or ("key", key), in lower case."""

_HEADER = f"// cvars config, format {FORMAT}. Changed settings are saved at the end; your own lines are kept."
_SUBJECTS = {"set": "cvar", "seta": "cvar", "bind": "key", "unbind": "key"}


def read(path: Path) -> str | None:
    """The text of `path`, or None if there is no such file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ConsoleError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MB")
        text = data.decode("utf-8-sig")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ConsoleError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConsoleError(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8") from error
    if "\0" in text:
        raise ConsoleError(f"{path} is not UTF-8 text; save the file as UTF-8")
    if (found := re.match(r"// cvars config, format (\d{1,9})", text)) and int(found[1]) > FORMAT:
        raise ConsoleError(f"{path} has format {found[1]}, from a newer version; this one reads format {FORMAT}")
    return text


def save(path: Path, changes: Mapping[Subject, str | None], is_command: Callable[[Words], object]) -> None:
    """Replace what `path` says about each subject with its new line, or with nothing."""

    def subject_of(words: Words) -> Subject:
        first = words[0].lower()
        if first in _SUBJECTS and len(words) > 1:
            return _SUBJECTS[first], words[1].lower()
        return "command" if is_command(words) else "cvar", first

    text = read(path) or _HEADER
    kept = []
    comments: dict[Subject, str] = {}
    for line in lines(text.rstrip("\r\n")):
        try:
            statements, comment = parse(line)
        except ConsoleError:
            statements, comment = [], ""
        others = [words for words in statements if subject_of(words) not in changes]
        if len(others) == len(statements):
            kept.append(line)
        elif not others and changes[subject_of(statements[0])]:
            comments[subject_of(statements[0])] = comment
        elif others or comment:
            kept.append(f"{'; '.join(map(join, others))} {comment}".strip())
    kept += [f"{line} {comments.get(subject, '')}".rstrip() for subject, line in changes.items() if line]
    _write_atomic(path, "\n".join(kept) + "\n")


def _write_atomic(path: Path, text: str) -> None:
    path = path.resolve()  # Write through a link instead of replacing it.
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(descriptor)
            if path.exists():
                shutil.copymode(path, draft)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise ConsoleError(f"cannot write {path}: {error.strerror}") from error
