"""Proximity voice chat for games. Start with `Relay` and `Voice.connect`, or with `VoiceServer` and `Voice`.

Each name is loaded on first use, from where `__init__.pyi` says: a server never pays for the client, nor the reverse.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
