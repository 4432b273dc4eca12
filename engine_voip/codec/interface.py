"""What every codec offers. Samples are mono float32 from -1 to 1, at the codec's `rate`."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]


class Encoder(Protocol):
    rate: int
    frame_samples: int
    lookahead_samples: int
    """How much more must be encoded before the last sample so far is heard."""

    def encode(self, samples: Samples) -> bytes:
        """Encode exactly `frame_samples`."""

    def reset(self) -> None:
        """Forget all earlier sound."""


class Decoder(Protocol):
    """The samples returned are the decoder's own buffer, which its next call overwrites."""

    rate: int

    def decode(self, frame: bytes) -> Samples:
        """Decode the next frame, or raise `BadPacket`."""

    def conceal(self, ms: int, following: bytes | None = None) -> Samples:
        """Stand in for a missing frame, from the `following` frame's error correction if it has any.

        Speex conceals 20 ms, whatever `ms` is.
        """

    def reset(self) -> None:
        """Forget all earlier sound."""
