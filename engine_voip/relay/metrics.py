"""Prometheus metrics at /metrics and a health check at /health."""

import logging
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from engine_voip.net.address import Address, from_socket, parse_address, resolve
from engine_voip.net.udp import bind_failure

_REQUEST_TIMEOUT_S = 5

log = logging.getLogger(__name__)


class Reading(NamedTuple):
    """A front's figures. Those `counters` that start with "packets_" only rise; the others tell how things are now."""

    counters: Mapping[str, int]
    dropped: Mapping[str, int]
    refused: Mapping[str, int] = {}
    send_errors: Mapping[str, int] = {}


def check_metrics_address(text: str) -> None:
    if text.lower() not in ("auto", "off"):
        parse_address(text)


@contextmanager
def serve_metrics(where: str, port: int, read: Callable[[], Reading], healthy: Callable[[], bool]) -> Iterator[None]:
    """Serve at `where`: HOST:PORT, "off", or "auto" for `port` on loopback, which may be taken without harm."""
    server = None
    if where.lower() != "off":
        address = Address("127.0.0.1", port) if where.lower() == "auto" else resolve(parse_address(where))[0]
        try:
            server = _make_server(address, read, healthy)
        except OSError as error:
            if where.lower() != "auto":
                raise bind_failure(error, address, "TCP") from None
            log.warning("no metrics: %s", bind_failure(error, address, "TCP"))
    if server is None:
        yield
        return
    log.info("metrics at http://%s/metrics, health at /health", from_socket(server.socket.getsockname()))
    with serving(server):
        yield


@contextmanager
def serving(server: socketserver.BaseServer) -> Iterator[None]:
    """Run a standard-library server in a thread."""
    threading.Thread(target=server.serve_forever, args=(0.2,), name=type(server).__name__, daemon=True).start()
    with server:
        try:
            yield
        finally:
            server.shutdown()


def _make_server(address: Address, read: Callable[[], Reading], healthy: Callable[[], bool]) -> socketserver.TCPServer:
    # Loaded here, since a relay inside a game serves no HTTP.
    from http.server import BaseHTTPRequestHandler

    import prometheus_client
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
    from prometheus_client.registry import Collector

    class Figures(Collector):
        def collect(self) -> Iterator[Metric]:
            reading = read()
            for name, value in reading.counters.items():
                family = CounterMetricFamily if name.startswith("packets_") else GaugeMetricFamily
                yield family(f"voip_{name}", name.replace("_", " "), value=value)
            for name in ("dropped", "refused", "send_errors"):
                by_reason = CounterMetricFamily(
                    f"voip_{name}", f"{name.replace('_', ' ')}, by reason", labels=["reason"]
                )
                for reason, count in getattr(reading, name).items():
                    by_reason.add_metric([str(reason)], count)
                yield by_reason

    registry = prometheus_client.CollectorRegistry()
    registry.register(Figures())
    prometheus_client.ProcessCollector(registry=registry)

    class Handler(BaseHTTPRequestHandler):
        timeout = _REQUEST_TIMEOUT_S

        def do_GET(self) -> None:
            match self.path.partition("?")[0]:
                case "/metrics":
                    status, body = 200, prometheus_client.generate_latest(registry)
                case "/health":
                    status, body = (200, b"ok\n") if healthy() else (503, b"stuck\n")
                case _:
                    status, body = 404, b"try /metrics or /health\n"
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    class MetricsServer(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

    return MetricsServer((address.host, address.port), Handler)
