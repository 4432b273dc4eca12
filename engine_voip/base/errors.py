"""A caller's mistake raises a `VoipError`. A peer's raises `BadPacket`, which never leaves the library."""


class VoipError(Exception):
    """Something the caller or the user can put right. The message names the cause."""


class InputError(VoipError, ValueError):
    """A setting, name, position, address or file that cannot be used."""


class UnknownPlayerError(InputError):
    """No player has that id, number or name."""


class StorageError(VoipError):
    """A stored file cannot be read or written. What was on disk is still there."""


class MissingLibraryError(VoipError):
    """A native library cannot be loaded. The message says what to install."""


class BadPacket(Exception):
    """A peer sent something unusable. Whoever reads from the peer drops it and counts it under `reason`."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
