"""The fuzzer's short form, and proof that it reports what it finds."""

import math
from contextlib import ExitStack

import pytest

from benchmarks.fuzz import PARSERS, Target, targets
from tests.support.system import need_module

pytestmark = pytest.mark.system


@pytest.mark.parametrize("parser", PARSERS)
def test_a_short_search_finds_nothing(parser, tmp_path):
    need_module("atheris")
    from benchmarks.fuzz.__main__ import QUICK_SHARE, fuzz

    assert sum(target.inputs for target in targets(parser).values()) >= 1_000_000
    for name, target in targets(parser).items():
        inputs = math.ceil(target.inputs * QUICK_SHARE)
        result = fuzz(parser, name, inputs, seed=1, keep=tmp_path)
        assert not result.finds, "\n".join(result.finds)
        assert result.inputs >= inputs and result.edges > 10


def test_each_distinct_exception_is_saved_once_with_its_input(tmp_path, monkeypatch):
    need_module("atheris")
    from benchmarks.fuzz.worker import Runner

    class Faulty(Target):
        def __init__(self, cleanup: ExitStack):
            self.table = {b"good": 1}

        def feed(self, data):
            return self.table[data]

    monkeypatch.chdir(tmp_path)
    runner = Runner(Faulty)
    for data in (b"good", b"bad", b"worse"):
        runner.feed(data)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["find-1", "find-1.txt"]
    assert (tmp_path / "find-1").read_bytes() == b"bad" and "KeyError" in (tmp_path / "find-1.txt").read_text()
