"""What a server process needs around its front: logs that never block, and a clean stop."""

import logging
import logging.handlers
import queue
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

MAX_WAITING_LOGS = 10_000


class _Lossy(logging.handlers.QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            super().enqueue(record)


@contextmanager
def server_process() -> Iterator[threading.Event]:
    """Log to standard error from another thread, and give an event that SIGINT and SIGTERM set."""
    stop = threading.Event()
    records: queue.Queue[logging.LogRecord] = queue.Queue(MAX_WAITING_LOGS)
    output = logging.StreamHandler()
    output.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    listener, handler = logging.handlers.QueueListener(records, output), _Lossy(records)
    logger = logging.getLogger("engine_voip")
    logger.setLevel(logging.INFO)
    with ExitStack() as stack:
        listener.start()
        stack.callback(listener.stop)
        logger.addHandler(handler)
        stack.callback(logger.removeHandler, handler)
        for number in (signal.SIGINT, signal.SIGTERM):
            # From a new thread: a handler runs inside the main thread, which may be holding the event's lock.
            before = signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
            stack.callback(signal.signal, number, before)
        yield stop


def wait_for(stop: threading.Event) -> None:
    while not stop.wait(0.25):  # Python sees a signal only between waits, if another thread received it.
        pass
