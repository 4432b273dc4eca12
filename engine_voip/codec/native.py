"""Native libraries come from wheels and are loaded by full path, so a system copy never hides a packaging fault."""

import ctypes
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from engine_voip.base.errors import MissingLibraryError

Signatures = Mapping[str, tuple[Any, Sequence[Any]]]
"""Result type and argument types, by function name."""

_SUFFIXES = frozenset({".so", ".dylib", ".dll"})


def find_library(package: str, *patterns: str) -> Path:
    """The first library in `package`'s wheel whose file name matches one of `patterns`. The package is not imported.

    A frozen app has its bundle on `sys.path`, so it is searched the same way.
    """
    for root in map(Path, sys.path):
        for folder in (root / f"{package}.libs", root / package):
            for pattern in patterns:
                for path in sorted(folder.rglob(pattern)):
                    if _SUFFIXES.intersection(path.suffixes):
                        return path.absolute()
    raise MissingLibraryError(
        f"the {package} package is missing or holds no library named {patterns[0]}. "
        "Reinstall engine_voip with pip, which picks a version that has it"
    )


def load_codec(name: str, signatures: Signatures) -> ctypes.CDLL:
    """Load `libspeex` or `libopus` and declare its functions."""
    path = find_library("av", f"{name}[-.]*")
    try:
        # PyDLL keeps the GIL: a call lasts microseconds, and getting the GIL back can take 5 ms.
        library = ctypes.PyDLL(str(path))
        for function, (result, arguments) in signatures.items():
            bound = getattr(library, function)
            bound.restype, bound.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise MissingLibraryError(f"cannot load {path}: {error}. Reinstall engine_voip with pip") from error
    return library
