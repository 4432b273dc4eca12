import pickle

import pytest

from engine_voip.base.targets import Path, Range, Target
from engine_voip.client.commands import Frame, Outgoing, Restart, Snapshot
from engine_voip.client.flat import flatten, restore
from engine_voip.client.state import Connection, Speaker, Status

SPEAKER = Speaker("ann", "Ann", 0.5, Path.RADIO, (1.0, 2.0, 3.0), 40.0, 5.0, 0.1, 2, 3)


@pytest.mark.parametrize(
    "item",
    [
        Frame(),
        Frame(5.0, True, Target.direct(7), Range.SHOUT, 90.0, -5.0, {"bob": 0.5}, (1.0, 2.0, 3.0), "cave", "elf"),
        Frame(target=Target.radio("ops")),
        Outgoing(1.0, [b"a", b"b"]),
        Snapshot(Status(Connection.FAILED, "why", dropped={"late": 1}), (SPEAKER, SPEAKER), 4),
        Restart(),
        b"message",
    ],
)
def test_an_item_crosses_the_pipe_with_its_values_and_types(item):
    assert repr(restore(pickle.loads(pickle.dumps(flatten(item))))) == repr(item)
