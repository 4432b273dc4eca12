"""A sealed, Quake-style netchannel for games: unreliable payloads and reliable commands over one UDP connection.

`NetServer` and `NetClient` do no I/O; `UdpServer` and `UdpClient` put them on sockets. docs/protocol.md has the wire
format. Names are loaded on first use, so that a program which needs only `reliable` loads no cryptography.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
