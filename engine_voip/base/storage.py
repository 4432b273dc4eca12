"""Files that users keep. A crash or a full disk leaves the old file or the new one, never half of either."""

import os
import re
import tempfile
from pathlib import Path
from typing import TypeVar

import msgspec

from engine_voip.base.errors import StorageError

T = TypeVar("T")

StrPath = str | os.PathLike[str]
MAX_FILE_BYTES = 16 << 20


def user_dir() -> Path:
    """Our folder in the user's config folder. It may not exist yet."""
    import platformdirs

    return platformdirs.user_config_path("engine_voip", appauthor=False)


def write_atomic(path: Path, data: bytes) -> None:
    """Replace `path` with `data`, readable only by its owner. Missing folders are made."""
    path = path.resolve()  # Write through a link instead of replacing it.
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error


def read_text(path: Path) -> str | None:
    """The UTF-8 text of `path`, with any BOM and line ending, or None if there is no such file."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise StorageError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from error
    if len(text) > MAX_FILE_BYTES:
        raise StorageError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MB")
    return text


def load_json(path: Path, shape: type[T]) -> T | None:
    """Read `path` as `shape`, or None if there is no such file. Stored shapes carry a `format` number."""
    text = read_text(path)
    if text is None:
        return None
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        # The parser names a byte, and editors show lines.
        data = text.encode()
        cause = re.sub(r"\(byte (\d+)\)$", lambda at: f"(line {_line_of(data, int(at[1]))})", str(error))
        cause = cause if text.strip() else "it is empty"
        raise StorageError(f"{path} cannot be read: {cause}. Correct it or move it away") from error


def _line_of(data: bytes, offset: int) -> int:
    return data.count(b"\n", 0, offset) + 1


def save_json(path: Path, value: object) -> None:
    """Store `value` as indented JSON."""
    write_atomic(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def save_change(path: Path, value: object) -> None:
    """Like `save_json`, for a change that is in force already, which the error must not leave in doubt."""
    try:
        save_json(path, value)
    except StorageError as error:
        raise StorageError(f"{error}. The change holds, but a restart before it is stored would undo it") from error
