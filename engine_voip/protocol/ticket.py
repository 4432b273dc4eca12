"""What a relay and its clients share beyond the netchannel and the voice messages: tickets, and three commands."""

import re
from typing import Annotated, NamedTuple, Self

import msgspec

from engine_voip.base.errors import InputError
from engine_voip.net.address import Address, parse_address
from engine_voip.protocol import VERSION
from engine_voip.protocol.signals import Message

GAME = f"relay/{VERSION}"
"""The name under which a relay runs the netchannel."""
VOICE = 0
"""The kind of payload that carries voice messages."""
DEFAULT_PORT = 27970
SCHEME = "voip://"
MAX_JWT = 900
MAX_ADDRESSES = 4

_TICKET = re.compile(rf"{SCHEME}([^/]+)/([0-9a-fA-F]{{64}})/([\w-]+\.[\w-]+\.[\w-]*)", re.ASCII)


class Ticket(NamedTuple):
    """`voip://HOST:PORT/KEY/JWT`: where a relay is, its public key in hex, and who the bearer is."""

    addresses: tuple[Address, ...]
    key: bytes
    jwt: str

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _TICKET.fullmatch(text.strip())
        if not match:
            raise InputError(f"this is not a whole ticket: one looks like {SCHEME}HOST:PORT/KEY/JWT")
        if len(match[3]) > MAX_JWT:
            raise InputError(f"a ticket's JWT has at most {MAX_JWT} characters, not {len(match[3])}")
        return cls(parse_addresses(match[1]), bytes.fromhex(match[2]), match[3])

    def __str__(self) -> str:
        return f"{SCHEME}{','.join(map(str, self.addresses))}/{self.key.hex()}/{self.jwt}"


def parse_addresses(text: str, default_port: int = DEFAULT_PORT) -> tuple[Address, ...]:
    """The addresses of one relay, with commas between."""
    parts = text.split(",")
    if len(parts) > MAX_ADDRESSES:
        raise InputError(f"a relay is known by at most {MAX_ADDRESSES} addresses, not {len(parts)}")
    return tuple(parse_address(part, default_port) for part in parts)


class Link(Message, frozen=True, tag=0):
    """To the relay: make me the player for whom this code was made."""

    code: Annotated[str, msgspec.Meta(max_length=64)]


class Granted(Message, frozen=True, tag=1):
    """To the client, after each join or link. `linked` means that it is now another player, with a new session."""

    resumption: Annotated[str, msgspec.Meta(max_length=64)]
    linked: bool


class LinkRefused(Message, frozen=True, tag=2):
    message: str


FROM_CLIENT: msgspec.msgpack.Decoder[Link] = msgspec.msgpack.Decoder(Link)
FROM_RELAY: msgspec.msgpack.Decoder[Granted | LinkRefused] = msgspec.msgpack.Decoder(Granted | LinkRefused)
