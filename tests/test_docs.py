"""Each Python block in the docs runs as it stands, with no sound card, or is an exact excerpt of an example."""

import os
import re
import subprocess
import sys
import textwrap

import pytest

from docs import make_settings
from tests.support.system import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")), *sorted((ROOT / "examples").rglob("*.md"))]
FENCE = re.compile(r"^ *```(?:python|py)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def python_blocks():
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for found in FENCE.finditer(text):
            line = text.count("\n", 0, found.start()) + 1
            yield pytest.param(textwrap.dedent(found[1]), id=f"{page.relative_to(ROOT).as_posix()}:{line}")


def is_excerpt(block, source):
    """Whether the block's lines stand in `source` in that order, with gaps only where the block has a `...` line."""
    pieces = re.split(r"^ *\.\.\.\n", block, flags=re.MULTILINE)
    runs = ("".join(rf"^ *{re.escape(line.strip())}\n" for line in piece.splitlines()) for piece in pieces)
    return re.search(".*?".join(runs), source, re.MULTILINE | re.DOTALL) is not None


def test_excerpts_are_told_from_near_misses():
    source = "a = 1\nif a:\n    b = 2\n    c = 3\n"
    assert is_excerpt("a = 1\n...\nb = 2\nc = 3\n", source)
    assert not any(is_excerpt(block, source) for block in ("a = 1\nb = 2\n", "c = 3\n...\na = 1\n", "b = 22\n"))


@pytest.mark.parametrize("block", list(python_blocks()))
def test_python_block(block, tmp_path):
    if any(is_excerpt(block, path.read_text(encoding="utf-8")) for path in (ROOT / "examples").rglob("*.py")):
        return
    (tmp_path / "block.py").write_text(block, encoding="utf-8")
    no_devices = {"ALSOFT_DRIVERS": "null", "SDL_AUDIODRIVER": "dummy", "SDL_VIDEODRIVER": "dummy"}
    ran = subprocess.run(
        [sys.executable, "block.py"], cwd=tmp_path, env=os.environ | no_devices, capture_output=True, timeout=60
    )
    assert ran.returncode == 0, ran.stderr.decode(errors="replace")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_files(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_settings_page_is_up_to_date():
    assert make_settings.PAGE.read_text(encoding="utf-8") == make_settings.page(), "run python -m docs.make_settings"
