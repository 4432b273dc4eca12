"""Decides which sound leaves this machine, and for whom.

Blocks and key presses are ordered by when they happened, not by when they arrive here. So nothing from before a press
or a change of target is sent, and nothing from after the release tail, however late this process runs.
"""

import math
from collections import deque
from collections.abc import Sequence

from engine_voip.audio import BLOCK_S, Block
from engine_voip.audio.activation import VoiceActivation
from engine_voip.audio.raw_capture import RawCapture
from engine_voip.audio.sample_queue import SampleQueue
from engine_voip.audio.transmitter import Transmitter
from engine_voip.base.targets import Range, Target, TargetKind
from engine_voip.client.aim import NOBODY
from engine_voip.client.commands import MAX_CLIP_S, Frame, Say
from engine_voip.client.settings import VoiceSettings
from engine_voip.client.state import MISSING_LIBRARY, Notice
from engine_voip.codec.packet import Packet
from engine_voip.protocol.control import Standing
from engine_voip.protocol.voice import write_aim, write_packet

LEASE_S = 1.0
"""A stalled game never sees the key go up, so a press counts for this long after each update."""

_MAX_CLIP_LAG_S = 0.5
_PAUSE_S = 0.5
_MARGIN_S = 1e-4
_CARRY = (TargetKind.SPATIAL, TargetKind.RADIO)  # The targets for which the range matters.
_WITHHELD = Notice("withheld", "You are not in the group, so nobody hears you until you stop talking and start again.")
_NO_CLEANUP = (
    "Echo cancellation, noise suppression, gain control and voice activation are off, so use the talk key: cannot "
    "load pywebrtc_audio: {}. Reinstall engine_voip with pip"
)
_CLIPS_FULL = Notice("stream_full", f"At most {MAX_CLIP_S} s can wait to be said, so a clip was left out.")


class Talker:
    def __init__(self) -> None:
        self.messages: list[bytes] = []
        self.notices: list[Notice] = []
        self.sending = False
        self.stopped_at = -math.inf
        self.last_block: Block | None = None
        """The newest sound from the microphone or the clip, for the meter."""
        self.transmitter = Transmitter()
        self._cleanup: RawCapture | None = None
        self._activation = VoiceActivation()
        self._settings = VoiceSettings()
        self._standing = Standing()
        self._captured: deque[tuple[float, Block]] = deque()
        self._frame = Frame()
        self._aim = self._frame.target, self._frame.range
        self._aim_bytes = write_aim(*self._aim)
        self._key_until = -math.inf
        self._clean_since = math.inf
        """Sound from before this time belongs to another target, or to none."""
        self._clip = SampleQueue(1)
        self._clip_at: float | None = None
        self._held = False
        self._withheld_until = -math.inf
        self._warned = False
        self._told = ""

    @property
    def saying(self) -> bool:
        return bool(self._clip)

    def key_held(self, now: float) -> bool:
        return now <= self._key_until

    def configure(self, settings: VoiceSettings, now: float) -> None:
        was_open, before = self._is_open(), self._settings
        self._settings = settings
        if was_open != self._is_open() or (settings.voice_activation != before.voice_activation and not self._clip):
            self._cut(now, keep=False)
            self._withheld_until = -math.inf
        if (settings.target, settings.range) != (before.target, before.range):
            # Only the next update can say whom the new setting means, and a stalled game may be long in making one.
            self._frame = self._frame._replace(target=NOBODY)
            self._take_aim(now)
        self._send(
            self.transmitter.configure(
                profile=settings.profile,
                packet_ms=settings.packet_ms,
                frames_per_packet=settings.frames_per_packet,
                repair=settings.loss_repair,
            )
        )
        self._configure_cleanup()

    def stand(self, standing: Standing, now: float) -> None:
        """Follow what the server allows. Without a session it allows nothing."""
        was_open, self._standing = self._is_open(), standing
        if was_open != self._is_open():
            self._cut(now, keep=False)

    def hold(self, held: bool, now: float) -> None:
        """Send nothing while the player's group is in doubt. A clip waits."""
        if held != self._held:
            self._cut(now)
            self._held = held

    def arrive(self, granted: bool, now: float) -> None:
        """The player is in the group that they wanted, or not. If not, what they are saying was meant for it."""
        self._withheld_until = -math.inf if granted else now + _PAUSE_S
        self._warned = False
        if not granted:
            self._drop_clip(now)

    def played(self, block: Block) -> None:
        if self._cleanup:
            self._cleanup.played(block)

    def capture(self, blocks: Sequence[Block], now: float) -> None:
        """Take the microphone's newest blocks, the last of which ends now."""
        self._captured.extend((now - (len(blocks) - 1 - i) * BLOCK_S, block) for i, block in enumerate(blocks))

    def close_microphone(self, now: float) -> None:
        self._captured.clear()
        self._cleanup = self.last_block = None
        if not self._clip:
            self._cut(now, keep=False)

    def say(self, say: Say, now: float) -> None:
        if say.samples is None:
            self._drop_clip(now)
        elif self._clip.waiting_s + len(say.samples) / say.rate > MAX_CLIP_S + _MARGIN_S:
            self.notices.append(_CLIPS_FULL)
        else:
            self._clip.push(say.samples, say.rate)

    def follow(self, frame: Frame) -> None:
        self.run(frame.at)
        before, self._frame = self._frame, frame
        if frame.talking:
            if not before.talking:
                self._withheld_until = -math.inf
            if not self.key_held(frame.at) and not self._settings.voice_activation and self._clip_at is None:
                self._cut(frame.at)
            self._key_until = frame.at + LEASE_S
        elif before.talking:
            self._key_until = min(self._key_until, frame.at + self._settings.release_tail_ms / 1000)
        self._take_aim(frame.at)
        # A clip waits for an update, which says whom it is for, and for a server.
        if self._clip and self._clip_at is None and self._standing.player is not None:
            self._cut(frame.at)
            self._clip_at = frame.at
        if frame.talking or self._clip_at is not None:
            self._explain_silence()
        else:
            self._told = ""

    def run(self, now: float) -> None:
        """Deal with all sound up to `now`."""
        while self._captured and self._captured[0][0] <= now + _MARGIN_S:
            self._hear(*self._captured.popleft())
        if self._clip_at is not None:
            self._speak_clip(now if self._held else max(self._clip_at, now - _MAX_CLIP_LAG_S), now)

    def _take_aim(self, at: float) -> None:
        aim = self._frame.target, self._frame.range if self._frame.target.kind in _CARRY else Range.NORMAL
        in_tail = not self._frame.talking and self.key_held(at)  # The tail belongs to the target that the key had.
        if aim != self._aim and not in_tail:
            self._cut(at)
            self._aim, self._aim_bytes = aim, write_aim(*aim)

    def _is_open(self) -> bool:
        settings, target = self._settings, self._aim[0]
        return (
            settings.enabled
            and not (self._held or settings.muted or settings.deafened or _refusal(self._standing, target))
            and (target.kind is not TargetKind.DIRECT or bool(target.players))
        )

    def _explain_silence(self) -> None:
        notice = _refusal(self._standing, self._aim[0])
        if notice and notice.code != self._told:
            self.notices.append(notice)
        self._told = notice.code if notice else ""

    def _hear(self, end: float, block: Block) -> None:
        cleanup = self._cleanup or self._start_cleanup()
        if cleanup.skip(block, wanted=self.sending or self.key_held(end) or self._settings.voice_activation):
            # The chain still holds sound from before its rest, which must not open the next sentence.
            self.last_block, self._clean_since = block, max(self._clean_since, end)
            self._take_aim(end)
            return
        block = cleanup.process(block)
        if self._clip_at is not None:
            return
        self.last_block = block
        held = self.key_held(end)
        if not held:
            self._take_aim(end)
        # The capture chain delays sound, and its filters then hold a trace of it for one block more.
        oldest = end - BLOCK_S * (cleanup.delay_blocks + 2 if cleanup.delay_blocks else 1)
        if oldest < self._clean_since - _MARGIN_S or not self._is_open():
            return
        if held:
            self._activation.reset()
            blocks = [block]
        elif self._settings.voice_activation:
            blocks = self._activation.feed(block, cleanup.speech_probability, self._settings.activation_threshold)
        else:
            blocks = []
        if blocks and end < self._withheld_until:
            self._withheld_until = end + _PAUSE_S
            if not self._warned:
                self.notices.append(_WITHHELD)
            self._warned = True
            return
        for piece in blocks:
            self._feed(piece, end)
        if not blocks and self.sending:
            self._stop(end, keep=True)

    def _speak_clip(self, at: float, now: float) -> None:
        while self._clip and at + BLOCK_S <= now + _MARGIN_S:
            at += BLOCK_S
            self.last_block = self._clip.pull()
            if self._is_open():
                self._feed(self.last_block, at)
        self._clip_at = at
        if not self._clip:
            self._clip_at = self.last_block = None
            self._cut(now)

    def _drop_clip(self, now: float) -> None:
        self._clip = SampleQueue(1)
        if self._clip_at is not None:
            self._speak_clip(now, now)

    def _feed(self, block: Block, now: float) -> None:
        self.sending = True
        self._send(self.transmitter.feed(block, now))

    def _cut(self, at: float, keep: bool = True) -> None:
        """End the sentence, and let nothing from before `at` into the next."""
        self._stop(at, keep)
        self._activation.reset()
        self._clean_since = at

    def _stop(self, at: float, keep: bool) -> None:
        if self.sending:
            self._send(self.transmitter.finish() if keep else self.transmitter.discard())
            self.sending, self.stopped_at = False, at

    def _send(self, packets: list[Packet]) -> None:
        for packet in packets:
            self.messages.append(self._aim_bytes + write_packet(packet))

    def _start_cleanup(self) -> RawCapture:
        try:
            from engine_voip.audio.cleanup import Cleanup  # Bots on a server have no microphone, and never load it.
        except ImportError as error:
            self._cleanup = RawCapture()
            self.notices.append(Notice(MISSING_LIBRARY, _NO_CLEANUP.format(error)))
        else:
            self._cleanup = Cleanup()
        self._configure_cleanup()
        return self._cleanup

    def _configure_cleanup(self) -> None:
        if self._cleanup:
            settings = self._settings
            self._cleanup.configure(
                echo=settings.echo_cancellation,
                noise=settings.noise_suppression,
                gain=settings.gain_control,
                capture_gain=settings.capture_gain,
            )


def _refusal(standing: Standing, target: Target) -> Notice | None:
    if standing.player is None:
        return Notice("not_connected", "Nobody hears you: voice chat is not connected.")
    if not standing.enabled:
        return Notice("voice_off", "The server has voice chat switched off.")
    if standing.silenced:
        return Notice("muted_by_admin", "An admin has muted you.")
    if target.kind not in standing.allowed and (target.players or target.kind is not TargetKind.DIRECT):
        return Notice("forbidden", f"The server does not let you speak to the target '{target.kind}'.")
    return None
