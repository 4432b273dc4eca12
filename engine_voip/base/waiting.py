"""Waiting for sockets."""

import select
import selectors
from collections.abc import Sequence
from typing import Any


def wait_readable(sockets: Sequence[Any], seconds: float) -> list[Any]:
    """Those of `sockets` that can be read, as soon as there is one, or none after `seconds`."""
    try:
        # First choice, since poll and epoll round the wait up to a millisecond.
        return select.select(sockets, (), (), seconds)[0]
    except ValueError:  # It takes no descriptor past 1023, which a game's server with many connections gives out.
        with selectors.DefaultSelector() as selector:
            for one in sockets:
                selector.register(one, selectors.EVENT_READ)
            return [key.fileobj for key, _ in selector.select(seconds)]
