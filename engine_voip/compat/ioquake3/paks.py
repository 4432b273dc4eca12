"""The proof that a pure server asks for: checksums of the game's .pk3 files."""

import struct
import zipfile
from collections.abc import Callable, Iterable
from functools import reduce
from operator import xor
from pathlib import Path
from typing import NamedTuple

from engine_voip.base.errors import InputError
from engine_voip.base.storage import StrPath

_PROGRAMS = ("vm/cgame.qvm", "vm/ui.qvm")
_MASK = 0xFFFFFFFF


class _Pak(NamedTuple):
    crcs: bytes
    programs: frozenset[str]


class GameFolder:
    """The .pk3 files in a game's folder and in the folders directly inside it."""

    def __init__(self, folder: StrPath) -> None:
        self.path = Path(folder).expanduser()
        self._paks: dict[int, _Pak] = {}
        for path in (*self.path.glob("*.[pP][kK]3"), *self.path.glob("*/*.[pP][kK]3")):
            try:
                with zipfile.ZipFile(path) as archive:
                    entries = archive.infolist()
            except (OSError, zipfile.BadZipFile):
                continue  # The engine passes over these too. If the server needs it, `proof` says so.
            crcs = b"".join(entry.CRC.to_bytes(4, "little") for entry in entries if entry.file_size)
            self._paks[fold(crcs)] = _Pak(crcs, frozenset(_PROGRAMS) & {entry.filename.lower() for entry in entries})
        if not self._paks:
            raise InputError(f"there is no .pk3 file in {self.path}: give the folder that holds baseq3 or baseoa")

    def __contains__(self, checksum: int) -> bool:
        return checksum in self._paks

    def proof(self, server_paks: Iterable[int], server_id: int, checksum_feed: int) -> str | None:
        """The `cp` command for a server with these paks, or None if ours lack the game's programs."""
        shared = [self._paks[checksum] for checksum in server_paks if checksum in self._paks]
        sums = []
        for program in _PROGRAMS:
            pak = next((pak for pak in shared if program in pak.programs), None)
            if pak is None:
                return None
            sums.append(fold(struct.pack("<i", checksum_feed) + pak.crcs))
        return f"cp {server_id} {sums[0]} {sums[1]} @ {checksum_feed}"


def fold(data: bytes) -> int:
    """The engine's checksum: the four words of an MD4 digest, combined."""
    return int(reduce(xor, struct.unpack("<4i", md4(data))))


def md4(data: bytes) -> bytes:
    """RFC 1320. OpenSSL 3 no longer offers it, so `hashlib` mostly does not."""
    rounds: tuple[tuple[Callable[[int, int, int], int], int, tuple[int, ...], Iterable[int]], ...] = (
        # The function, the constant, the shifts, and the order of the words.
        (lambda x, y, z: x & y | ~x & z, 0, (3, 7, 11, 19), range(16)),
        (lambda x, y, z: x & y | x & z | y & z, 0x5A827999, (3, 5, 9, 13), [i % 4 * 4 + i // 4 for i in range(16)]),
        (lambda x, y, z: x ^ y ^ z, 0x6ED9EBA1, (3, 9, 11, 15), [int(f"{i:04b}"[::-1], 2) for i in range(16)]),
    )
    state = [0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476]
    padded = data + b"\x80" + bytes((55 - len(data)) % 64) + struct.pack("<Q", 8 * len(data))
    for words in struct.iter_unpack("<16I", padded):
        a, b, c, d = state
        for mix, constant, shifts, order in rounds:
            for shift, index in zip(shifts * 4, order, strict=True):
                total = (a + mix(b, c, d) + words[index] + constant) & _MASK
                a, b, c, d = d, (total << shift | total >> (32 - shift)) & _MASK, b, c
        state = [(old + new) & _MASK for old, new in zip(state, (a, b, c, d), strict=True)]
    return struct.pack("<4I", *state)
