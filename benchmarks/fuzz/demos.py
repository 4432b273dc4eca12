"""ioquake3 demo files."""

import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from benchmarks.fuzz import Target
from benchmarks.fuzz.ioquake3 import PACKAGE, gamestate, messages, speech
from engine_voip.base.errors import BadPacket
from engine_voip.compat.ioquake3 import DemoError, extract
from engine_voip.compat.ioquake3.demo import BrokenDemo, read_records
from engine_voip.compat.ioquake3.messages import read_server_message
from tests.support.ioquake3_wire import Message, demo_bytes


class Records(Target):
    title = "records and the messages in them"
    inputs = 1_000_000
    traced = (f"{PACKAGE}.demo", f"{PACKAGE}.messages")

    def seeds(self) -> Iterator[bytes]:
        return (demo_bytes([message]) for message in (Message().gamestate({}, 0, "", "").end(), *messages()))

    def feed(self, data: bytes) -> None:
        with suppress(BrokenDemo, BadPacket):
            for _, message in read_records(io.BytesIO(data)):
                list(read_server_message(message))


class Extraction(Target):
    title = "whole files through `extract`, with the real decoder and WAV writer"
    inputs = 40_000
    traced = tuple(f"{PACKAGE}.{name}" for name in ("demo", "messages", "extraction", "recorder"))

    def seeds(self) -> Iterator[bytes]:
        yield demo_bytes([gamestate(), *messages()])
        spoken = (Message().snapshot(n * 5000).voice(packet).end() for n, packet in enumerate(speech()))
        yield demo_bytes([gamestate(), *spoken])

    def feed(self, data: bytes) -> None:
        Path("demo.dm_71").write_bytes(data)
        with suppress(DemoError):
            extract("demo.dm_71", "out", overwrite=True)
