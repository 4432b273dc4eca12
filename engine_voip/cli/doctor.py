"""`engine-voip doctor`: says what stands between this machine and talking, and what to do about it."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from engine_voip.base.errors import StorageError
from engine_voip.base.storage import user_dir
from engine_voip.client.preferences import Preferences
from engine_voip.client.relay_link import Join
from engine_voip.client.settings import NO_DEVICE
from engine_voip.client.state import Notice
from engine_voip.companion import checks
from engine_voip.companion.checks import Finding, Verdict
from engine_voip.companion.settings import load_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("server", nargs="?", metavar="HOST:PORT", help="a relay to check too, or a ticket for one")
    parser.add_argument("--state-dir", type=Path, metavar="DIR", help="the folder given to `connect`, if one was")
    parser.add_argument("--input", default="", metavar="WAV", help="check this file in place of the microphone")
    parser.add_argument("--no-devices", action="store_true", help="skip the microphone and speakers, as on a server")


def run(arguments: argparse.Namespace) -> int:
    failed = []
    for verdict, subject, text in _examine(arguments):
        print(f"{verdict:8}{subject:12}{text}", flush=True)
        if verdict is Verdict.FAILED:
            failed.append(subject)
    print(f"Put right: {', '.join(failed)}." if failed else "Everything checked works.")
    return 1 if failed else 0


def _examine(arguments: argparse.Namespace) -> Iterator[Finding]:
    folder = arguments.state_dir or user_dir()
    join = arguments.server and Join.make(arguments.server, password=None, name="", state_dir=folder)
    yield from checks.check_libraries()
    notices: list[Notice] = []
    settings = Preferences(folder, notices.append).load().settings
    yield from (Finding(Verdict.FAILED, "settings", notice.message) for notice in notices)
    try:
        load_settings(folder)
    except StorageError as error:
        yield Finding(Verdict.FAILED, "settings", str(error))
    if not arguments.no_devices:
        switched_off = "set to none. Choose a device on the Setup page of `connect`"
        if settings.output_device.lower() == NO_DEVICE:
            yield Finding(Verdict.WARNING, "speakers", switched_off)
        else:
            yield checks.check_speakers(settings.output_device)
        if settings.input_device.lower() == NO_DEVICE and not arguments.input:
            yield Finding(Verdict.WARNING, "microphone", switched_off)
        else:
            prompt = partial(print, "Say something...", flush=True)
            yield checks.check_microphone(settings.input_device, arguments.input, prompt)
    for address in join.addresses if join else ():
        yield from checks.check_relay(address, folder, join.key)
