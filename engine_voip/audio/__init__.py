"""Devices, the capture chain, playout buffers and the mixer. Sound moves between them in blocks of 10 ms."""

import numpy as np
from numpy.typing import NDArray

RATE = 48_000
BLOCK = 480
BLOCK_S = BLOCK / RATE

Block = NDArray[np.float32]
