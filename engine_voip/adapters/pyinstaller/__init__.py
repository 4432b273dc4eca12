"""Hooks that PyInstaller finds by itself, through the entry point in setup.cfg."""

import sys
from pathlib import Path


def hook_dirs() -> list[str]:
    return [str(Path(__file__).parent)]


def native_libraries() -> list[tuple[str, str]]:
    """Speex, Opus and OpenAL, each with its folder in the bundle. The rest of their wheels is partly GPL."""
    from engine_voip.audio import openal
    from engine_voip.codec.native import load_codec

    paths = [Path(load_codec(name, {})._name) for name in ("libspeex", "libopus")] + [openal.load().path]
    roots = sorted((Path(entry).absolute() for entry in sys.path), reverse=True)  # Nested folders first.
    return [(str(path), str(path.parent.relative_to(next(filter(path.is_relative_to, roots))))) for path in paths]
