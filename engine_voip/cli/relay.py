"""`engine-voip relay`."""

import argparse
import gc
import logging
import sys
from contextlib import ExitStack
from pathlib import Path

from engine_voip.relay.admin import default_state_dir, serve_admin

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--listen", metavar="HOST:PORT", help="the UDP address (default 0.0.0.0:27970; [::]:PORT adds IPv6)")
    add("--state-dir", type=Path, metavar="DIR", default=default_state_dir(), help="keys, bans, config (%(default)s)")
    add("--config", type=Path, metavar="FILE", help="written on first run (default relay.toml in the state folder)")
    password = parser.add_mutually_exclusive_group()
    password.add_argument("--password", metavar="WORD", help="made for you if the relay has no other way in")
    password.add_argument("--password-file", type=Path, metavar="FILE", help="keeps it out of the process list")
    add("--ticket-secret-file", type=Path, metavar="FILE", help="the HS256 secret with which a game mints tickets")
    add("--public-address", metavar="HOST[:PORT]", help="how players reach the relay, if it is behind NAT")
    add("--metrics", metavar="HOST:PORT", help="for /metrics and /health, or off (default: same port, TCP, loopback)")
    add("--bridge", action="store_true", help="take JSON lines from a game server on standard input")


def run(arguments: argparse.Namespace) -> int:
    # Loaded here, so that --help is quick.
    from engine_voip.net.keys import fingerprint
    from engine_voip.relay.metrics import serve_metrics
    from engine_voip.relay.operations import make_bridge
    from engine_voip.relay.process import server_process, wait_for
    from engine_voip.relay.service import Launch, Service

    folder = arguments.state_dir.absolute()
    given = {name: getattr(arguments, name) for name in ("listen", "public_address", "metrics")}
    launch = Launch(
        state_dir=folder,
        config=arguments.config or folder / "relay.toml",
        password=arguments.password,
        password_file=arguments.password_file,
        secret_file=arguments.ticket_secret_file,
        bridge=arguments.bridge,
        overrides={name: value for name, value in given.items() if value is not None},
    )
    with ExitStack() as stack:
        stop = stack.enter_context(server_process())
        service = Service(launch)
        relay = stack.enter_context(service.relay)
        stack.enter_context(serve_admin(folder, service.run))
        port = relay.address.port
        stack.enter_context(serve_metrics(service.config.metrics, port, relay.reading, lambda: relay.healthy))
        gc.freeze()  # What is loaded by now stays, and need not be searched for garbage while voices wait.
        lines = [f"relay listening on {relay.address}, key {relay.key} ({fingerprint(bytes.fromhex(relay.key))})"]
        if service.made_password:
            lines.append(f"players join with: {service.join_command(service.made_password)}")
        print(*lines, sep="\n", file=sys.stderr if launch.bridge else sys.stdout, flush=True)
        if launch.bridge:
            bridge = make_bridge(relay)
            bridge.write([{"op": "ready", "listening": str(relay.address), "key": relay.key}])
            bridge.start(stop)
        wait_for(stop)
        log.info("stopping")
    return 0
