"""The short form of `python -m benchmarks.faults`: each trial once."""

import importlib

import pytest

from tests.support.system import need_module

pytestmark = [pytest.mark.system, pytest.mark.realtime]


@pytest.fixture(scope="module")
def faults():
    need_module("psutil")
    return importlib.import_module("benchmarks.faults.__main__")


@pytest.fixture(scope="module")
def stage(faults):
    with faults.Stage() as stage:
        yield stage


@pytest.mark.parametrize("moment", ["starting", "running"])
@pytest.mark.parametrize("victim", ["relay", "game", "audio"])
def test_a_kill_loses_nothing_and_leaves_nothing_running(faults, stage, victim, moment):
    found = faults.run_kills(getattr(faults.kills, f"{victim}_{moment}"), stage, rounds=1)
    assert found.checks
    assert found.faults == []


@pytest.mark.parametrize("victim", ["relay", "game", "audio"])
def test_a_full_disk_is_named_and_loses_nothing(faults, stage, victim):
    found = faults.run_full_disk(getattr(faults.full_disk, victim), stage)
    assert found.checks
    assert found.faults == []
