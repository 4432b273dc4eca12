"""The relay, its bridge and its admin."""

import contextlib
import io
import logging
import threading

from benchmarks.limits.trial import scratch, trial
from engine_voip.client.relay_link import Join
from engine_voip.net import password
from engine_voip.protocol import ticket
from engine_voip.relay import admin, bridge, grants, process, server, settings
from tests.support.process import wait_until
from tests.support.relay import RELAY, SimulatedRelay


def _relay(**options):
    return server.RelayServer([RELAY], ticket_secret="x" * 32, **options)


trial(password, "MAX_PASSWORD", 12, lambda n: Join.make(str(RELAY), password="é" * n, name="", state_dir="."))
trial(server, "MAX_REASON", 20, lambda n: _relay().ban(1, "é" * n))
trial(settings, "MAX_TICKET_S", 120, lambda n: _relay(ticket_s=n).ticket(1))
trial(ticket, "MAX_ADDRESSES", 1, lambda n: _relay(public_address=",".join(["192.0.2.1"] * n)).ticket(1))
trial(ticket, "MAX_JWT", 250, lambda n: ticket.Ticket.parse(f"voip://{RELAY}/{'0' * 64}/{'a.b.'.ljust(n, 'c')}"))


@trial(settings, "max_players", 100, heavy=True)
def _clients(count):
    """They join in waves, and are then left idle, for which the relay is given patience."""
    relay, fates = SimulatedRelay(), []
    relay.server.net.timeout_s = 3600
    for start in range(0, count, 25):
        relay.callers.clear()
        for player in range(start, min(start + 25, count)):
            relay.call(relay.server.ticket(player), host=f"10.0.0.{start // 25}")
        while any(caller.fate == "connecting" for caller in relay.callers):
            relay.run(0.02)
        fates += [caller.fate for caller in relay.callers]
    assert set(fates) <= {"connected", "full"}, set(fates)
    return len(relay.server.clients()) == count


@trial(grants, "MAX_GRANTS", 500)
def _tokens(count):
    """Whether the client that has been away longest can still resume."""
    kept, tokens = grants.Grants(None, 1.0), []
    for number in range(count):
        grant = grants.Grant(number, "", bound=True)
        tokens.append(kept.issue(str(number), grant))
        kept.lose(str(number), grant, 1.0, left=False)
    kept.forget_old(2.0)
    return kept.resume("0", tokens[0]) is not None


@trial(bridge, "MAX_LINE_BYTES", 10_000)
def _bridge_line(size):
    return bridge.Bridge({"hello": lambda fields: None}, list).answer(b'{"op": "hello"}'.ljust(size), 1) is None


@trial(process, "MAX_WAITING_LOGS", 100)
def _logs(count):
    """Standard error is stuck on one line while the others are logged."""
    stuck, freed, log = threading.Event(), threading.Event(), logging.getLogger("engine_voip")

    class Output(io.StringIO):
        def write(self, text):
            stuck.set()
            freed.wait()
            return super().write(text)

    with contextlib.redirect_stderr(Output()) as output, process.server_process():
        log.info("first")
        stuck.wait()
        for _ in range(count):
            log.info("waiting")
        freed.set()
        wait_until(lambda: log.info("last") or "last" in output.getvalue())
    return output.getvalue().count("waiting") == count


@trial(admin, "MAX_REQUEST_BYTES", 50)
def _admin_command(size):
    words = ["x" * (size - 4)]
    with scratch() as folder, admin.serve_admin(folder, lambda heard: heard):
        return admin.ask(folder, words) == words
