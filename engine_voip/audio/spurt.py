"""The frames of one talk spurt that wait to be played, in order of time whatever their order of arrival."""

from collections import Counter

from engine_voip.base.errors import BadPacket
from engine_voip.base.serial import unwrap
from engine_voip.codec.framing import frame_ms
from engine_voip.codec.packet import Packet

_REMEMBERED_PACKETS = 512


def sound_frames(packet: Packet, dropped: Counter[str]) -> tuple[int, list[tuple[int, bytes]]]:
    """The length in ms of the packet's frames, and the well-formed ones with their indexes. The rest are counted."""
    length_ms, frames = 0, []
    for index, frame in enumerate(packet.frames):
        try:
            own_ms = frame_ms(packet.codec, frame)
            if length_ms and own_ms != length_ms:
                raise BadPacket("mixed frame lengths")
        except BadPacket as error:
            dropped[error.reason] += 1
        else:
            length_ms = own_ms
            frames.append((index, frame))
    return length_ms, frames


class Spurt:
    """Times are in ms from the start of the first frame that arrived. Frames may change length along the way."""

    def __init__(self, packet: Packet, length_ms: int) -> None:
        self.codec = packet.codec
        self.generation = packet.generation
        self.frames: dict[int, tuple[bytes, bool]] = {}
        """By start time: the frame, and whether it came as a repeat in a later packet."""
        self.frame_ms = length_ms
        self.packet_ms = 0
        """The most new speech that one packet has brought."""
        self.next_ms = 0
        """The start of the next frame to decode."""
        self.end_ms = 0
        self.waited_ms = 0
        """How much has been concealed in the hope that the frame at `next_ms` is only late."""
        self.due_ms = 0.0
        """The target: a frame should be decoded when the clock reads this plus its start."""
        self.started = False
        self.ended = False
        """No more is expected: the last packet has come, or another spurt has begun."""
        self._end_sequence = packet.sequence
        self._arrived: dict[int, None] = {}

    @property
    def backlog_ms(self) -> int:
        return self.end_ms - self.next_ms - self.waited_ms

    def locate(self, packet: Packet, length_ms: int) -> int:
        """The start of the packet's first frame."""
        ahead = unwrap(packet.sequence, self._end_sequence) - self._end_sequence
        if ahead >= 0:
            return self.end_ms + ahead * self.frame_ms
        return self.end_ms - self.frame_ms + (ahead + 1) * length_ms

    def add(self, packet: Packet, start_ms: int, length_ms: int, frames: list[tuple[int, bytes]]) -> bool:
        """Keep those of `frames` whose turn is still to come. False if this very packet has arrived before."""
        count = len(packet.frames)
        end_ms = start_ms + count * length_ms
        if end_ms in self._arrived:
            return False
        self._arrived[end_ms] = None
        if len(self._arrived) > _REMEMBERED_PACKETS:
            self._arrived = dict.fromkeys(sorted(self._arrived)[_REMEMBERED_PACKETS // 2 :])
        if end_ms > self.end_ms:
            self.end_ms, self.frame_ms, self._end_sequence = end_ms, length_ms, packet.sequence + count
        if start_ms < self.next_ms and not self.started:
            self.next_ms = start_ms
        for index, frame in frames:
            at_ms, repeated = start_ms + index * length_ms, index < packet.redundant
            if at_ms >= self.next_ms and not (repeated and at_ms in self.frames):
                self.frames[at_ms] = frame, repeated
        return True

    def following_ms(self) -> int | None:
        """The start of the first frame from `next_ms` on."""
        # Only a sender that changes its frame length across a gap leaves frames that overlap what was played.
        for start_ms in [start_ms for start_ms in self.frames if start_ms < self.next_ms]:
            del self.frames[start_ms]
        return min(self.frames, default=None)

    def skip_to(self, time_ms: int) -> int:
        """Give up the frames that start before `time_ms`, and return how many they were."""
        before = len(self.frames)
        self.next_ms, self.waited_ms = max(self.next_ms, time_ms), 0
        following_ms = self.following_ms()
        self.next_ms = self.end_ms if following_ms is None else following_ms
        return before - len(self.frames)
