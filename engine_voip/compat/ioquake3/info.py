"""Asks a server about itself, without joining."""

import re
import secrets
import time
from dataclasses import dataclass
from typing import NamedTuple

from engine_voip.compat.ioquake3 import refusals
from engine_voip.compat.ioquake3.handshake import DEFAULT_PORT, RETRY_S, read_connectionless
from engine_voip.compat.ioquake3.match import number_in, plain
from engine_voip.net.address import parse_address, resolve
from engine_voip.net.info import CONNECTIONLESS, split_info
from engine_voip.net.shells import arrivals
from engine_voip.net.udp import UdpSocket

TIMEOUT_S = 5.0

_QUESTIONS = {"infoResponse": "getinfo", "statusResponse": "getstatus"}
_PLAYER = re.compile(r'^(-?[0-9]{1,10}) (-?[0-9]{1,10}) "(.*)"$', re.MULTILINE)
_CODECS = {"opus": "opus", "1": "speex"}


class ListedPlayer(NamedTuple):
    name: str
    score: int
    ping_ms: int


@dataclass(frozen=True)
class ServerInfo:
    """`voice` is opus, speex or None. A server in the legacy format also says opus: only joining shows that."""

    name: str
    map: str
    version: str
    voice: str | None
    pure: bool
    password: bool
    slots: int
    players: tuple[ListedPlayer, ...]


def query(address: str, timeout_s: float = TIMEOUT_S) -> ServerInfo:
    """Raises `JoinError` if the server does not answer."""
    server = resolve(parse_address(address, DEFAULT_PORT))[0]
    token = secrets.token_hex(8)
    answers: dict[str, str] = {}
    ask_at = time.monotonic()
    deadline = ask_at + timeout_s
    with UdpSocket.towards(server) as udp:
        while unanswered := [question for answer, question in _QUESTIONS.items() if answer not in answers]:
            if not (now := time.monotonic()) < deadline:
                raise refusals.silence(timeout_s)
            if now >= ask_at:
                ask_at = now + RETRY_S
                udp.send([(CONNECTIONLESS + f"{question} {token}".encode(), server) for question in unanswered])
            for datagram, source in arrivals(udp, min(ask_at, deadline) - now):
                words, rest = read_connectionless(datagram)
                if source == server and words and split_info(rest.partition("\n")[0]).get("challenge") == token:
                    answers[words[0]] = rest
    return describe(answers["infoResponse"], answers["statusResponse"])


def describe(info_text: str, status_text: str) -> ServerInfo:
    settings, _, players = status_text.partition("\n")
    info = split_info(settings) | split_info(info_text.partition("\n")[0])
    return ServerInfo(
        name=plain(info.get("hostname", "")),
        map=plain(info.get("mapname", "")),
        version=plain(info.get("version", "")),
        voice=_CODECS.get(info.get("voip", "").lower()),
        pure=bool(number_in(info.get("pure", ""))),
        password=bool(number_in(info.get("g_needpass", ""))),
        slots=number_in(info.get("sv_maxclients", "")) or 0,
        players=tuple(
            ListedPlayer(plain(name), int(score), int(ping)) for score, ping, name in _PLAYER.findall(players)
        ),
    )
