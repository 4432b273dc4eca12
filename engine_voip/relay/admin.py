"""The admin's socket: one JSON list of words in, one JSON object out. Only the state folder's owner can open it."""

import contextlib
import logging
import os
import socket
import socketserver
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from engine_voip.base.errors import InputError, StorageError, VoipError
from engine_voip.base.storage import user_dir
from engine_voip.relay.metrics import serving

SOCKET_NAME = "admin.sock"
MAX_REQUEST_BYTES = 1 << 16
TIMEOUT_S = 10

log = logging.getLogger(__name__)


def default_state_dir() -> Path:
    return user_dir() / "relay"


@contextlib.contextmanager
def serve_admin(folder: Path, run: Callable[[list[str]], Any]) -> Iterator[None]:
    """Answer with `run`. The caller holds the folder's lock, so a socket that is there already is a dead relay's."""
    if not hasattr(socket, "AF_UNIX"):
        log.warning("this system has no Unix sockets, so `engine-voip admin` cannot reach the relay; use the bridge")
        yield
        return

    class Handler(socketserver.StreamRequestHandler):
        timeout = TIMEOUT_S

        def handle(self) -> None:
            with contextlib.suppress(OSError):
                try:
                    answer = {
                        "result": run(msgspec.json.decode(self.rfile.readline(MAX_REQUEST_BYTES), type=list[str]))
                    }
                except (VoipError, ValueError) as error:
                    answer = {"error": str(error)}
                self.wfile.write(msgspec.json.encode(answer) + b"\n")

    path = folder / SOCKET_NAME
    mask = os.umask(0o177)
    try:
        path.unlink(missing_ok=True)
        with contextlib.chdir(folder):  # A socket's whole path may have only about 100 bytes.
            server = socketserver.UnixStreamServer(SOCKET_NAME, Handler)
    except OSError as error:
        raise StorageError(f"cannot make {path}: {error.strerror}") from None
    finally:
        os.umask(mask)
    try:
        with serving(server):
            yield
    finally:
        path.unlink(missing_ok=True)


def ask(folder: Path, words: list[str]) -> Any:
    """The result of a command from the relay that runs in `folder`."""
    if not hasattr(socket, "AF_UNIX"):
        raise VoipError("this system has no Unix sockets: manage the relay through its bridge")
    try:
        request = msgspec.json.encode(words)
        if len(request) > MAX_REQUEST_BYTES:
            raise InputError(f"a command has at most {MAX_REQUEST_BYTES >> 10} KB")
        with socket.socket(socket.AF_UNIX) as connection, contextlib.chdir(folder):
            connection.settimeout(TIMEOUT_S)
            connection.connect(SOCKET_NAME)
            connection.sendall(request + b"\n")
            with connection.makefile("rb") as lines:
                answer = msgspec.json.decode(lines.readline())
    except (FileNotFoundError, ConnectionRefusedError):
        raise VoipError(f"no relay is running in {folder}: give its --state-dir") from None
    except UnicodeEncodeError:
        raise InputError("the command is not valid text") from None
    except (OSError, msgspec.DecodeError) as error:
        raise VoipError(f"cannot reach the relay in {folder}: {error}") from None
    if "error" in answer:
        raise InputError(answer["error"])
    return answer["result"]
