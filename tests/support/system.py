"""Skips for tests that need more than Python. In CI a skip fails the run."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

need_module = pytest.importorskip


def need_program(name):
    """The full path of a program, given by name or by path."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def need_shared(relative):
    path = ROOT.parent / "shared" / relative
    return path if path.exists() else pytest.skip(f"../shared/{relative} is absent")
