"""The one mixer. Stream 0 is the game's own sound, in stereo, and streams 1 and up are voices, placed in 3D."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from engine_voip.audio import BLOCK, Block
from engine_voip.audio.dynamics import RAMP, Fader, Leveller, Limiter, share_after
from engine_voip.audio.files import Pcm, check_samples, decode_pcm, to_mono, to_stereo
from engine_voip.audio.sample_queue import SampleQueue
from engine_voip.audio.stage import Stage, preload_hrtf
from engine_voip.audio.voices import DEFAULT_CURVE, STEP_S, Voices
from engine_voip.base.errors import InputError
from engine_voip.base.players import Vector, check_position
from engine_voip.base.targets import Path, Placement

MAX_VOICES = 128
MAX_SOUNDS = 32
MAX_QUEUED_S = 600
MAX_GAIN = 16.0
SOUND_RANGE_M = 50.0

_ROWS = 2 * MAX_VOICES  # Also for placed sounds, and for released voices while they die away.
_SPEECH_POWER = 10 ** (-45 / 10)
_DUCK_HOLD_BLOCKS = 30
_TURN = share_after(STEP_S, 0.025)


@dataclass(slots=True)
class _Voice:
    row: int
    placed: tuple[Placement, float] | None = None
    volume: float = 1.0
    leveller: Leveller = field(default_factory=Leveller)


@dataclass(slots=True)
class _Sound:
    queue: SampleQueue
    row: int | None


class Mixer:
    """Call `feed` for each voice that is speaking, then `render`, once a block. Use it from one thread at a time."""

    def __init__(self) -> None:
        self.capture_duck = 1.0
        """An extra gain on stream 0, for while the talk key is held."""
        self._volume = self._game_volume = self._duck_gain = 1.0
        self._levelling = False
        self._rows = Voices(_ROWS)
        self._stage = Stage(self._rows.staged, headphones=False)
        preload_hrtf()
        self._leaving: Stage | None = None
        self._stage_busy = False
        self._voices: dict[int, _Voice] = {}
        self._queues: dict[int, SampleQueue] = {}
        self._sounds: list[_Sound] = []
        self._game_sounding = False
        self._facing = self._facing_goal = (0.0, 0.0)
        self._game_fader = Fader()
        self._limiter = Limiter()
        self._blocks = 0
        self._duck_until = 0
        self._closed = False

    def configure(
        self,
        *,
        headphones: bool = False,
        volume: float = 1.0,
        game_volume: float = 1.0,
        duck_gain: float = 1.0,
        levelling: bool = False,
    ) -> None:
        """`volume` is for all voices. `duck_gain` multiplies `game_volume` while one of them is heard."""
        self._volume, self._game_volume, self._duck_gain, self._levelling = volume, game_volume, duck_gain, levelling
        for voice in self._voices.values():
            self._apply_gain(voice)
        if headphones != self._stage.headphones:
            # Resetting a device would click. Both stages read the same rows, so `render` fades from one to the other.
            old, self._stage = self._stage, Stage(self._rows.staged, headphones)
            if self._stage_busy and not self._leaving:
                self._leaving = old
            else:
                old.close()

    def S_RawSamples(
        self, stream: int, samples: int | None, rate: int, width: int, channels: int, data: Pcm, volume: float = 1.0
    ) -> None:
        """Queue `samples` frames, or all, behind what `stream` holds. `decode_pcm` gives the layout of `data`."""
        sound = decode_pcm(data, rate, width, channels, samples) * _check_gain(volume)
        queue = self._queues.get(stream) or SampleQueue(1 if stream else 2)
        if queue.waiting_s + len(sound) / rate > MAX_QUEUED_S:
            raise InputError(f"stream {stream} can hold {MAX_QUEUED_S} s of sound: send the rest as it plays")
        if stream:
            self._voice(stream)
        if len(sound):
            queue.push(to_mono(sound) if stream else to_stereo(sound), rate)
            self._queues[stream] = queue

    def feed(self, stream: int, block: Block) -> None:
        """Give a voice its next mono block, at 48 kHz."""
        self._rows.feed((self._voices.get(stream) or self._voice(stream)).row, block)

    def place(self, stream: int, placement: Placement, volume: float = 1.0, muffle: float = 0.0) -> None:
        """Say how a voice is heard from now on. Until then it is flat. `muffle`, 0 to 1, dulls a placed voice."""
        voice = self._voices.get(stream) or self._voice(stream)
        if voice.placed != (placement, muffle):
            voice.placed = placement, muffle
            self._rows.place(voice.row, placement, min(max(muffle, 0.0), 1.0))
        if voice.volume != volume:
            voice.volume = volume
            self._apply_gain(voice)

    def release(self, stream: int) -> None:
        """Forget a stream: what it has queued, its place, and what levelling has learned about it."""
        self._queues.pop(stream, None)
        self._voices.pop(stream, None)

    def play(self, samples: Any, rate: int, gain: float = 1.0, offset: Vector | None = None) -> None:
        """Add a game sound over whatever stream 0 holds. With an `offset` it is placed, and fades like a shout."""
        sound = check_samples(samples, rate) * _check_gain(gain)
        placement = None if offset is None else Placement(Path.SPATIAL, check_position(offset), SOUND_RANGE_M)
        del self._sounds[: 1 - MAX_SOUNDS]  # The oldest makes room.
        queue = SampleQueue(1 if placement else 2)
        queue.push(to_mono(sound) if placement else to_stereo(sound), rate)
        row = None
        if placement:
            row = self._free_row()
            self._rows.place(row, placement, 0.0)
        self._sounds.append(_Sound(queue, row))

    def face(self, yaw: float, pitch: float = 0.0) -> None:
        """Degrees: yaw counter-clockwise from +x, pitch up from level."""
        if not math.isfinite(yaw + pitch):
            raise InputError(f"yaw and pitch must be finite, not {yaw!r} and {pitch!r}")
        self._facing_goal = yaw, pitch

    def set_curve(self, table: Sequence[float] | None) -> None:
        """Replace the distance curve by gains at even steps from no distance to the range. None restores it."""
        if table is not None and len(table) < 2:
            raise InputError("a distance curve needs at least two gains")
        self._rows.set_curve(DEFAULT_CURVE if table is None else [_check_gain(gain) for gain in table])

    @property
    def busy(self) -> bool:
        """Whether anything is queued, playing or dying away."""
        return bool(self._queues or self._sounds or self._rows.active or self._stage_busy)

    def render(self) -> Block:
        """The next 10 ms, shaped (480, 2). A closed mixer gives silence."""
        output = np.zeros((BLOCK, 2), np.float32)
        self._blocks += 1
        if self._closed or not self.busy:
            self._game_sounding = False
            return output
        self._render_game(output)
        self._render_voices(output)
        self._limiter.process(output)
        return output

    def close(self) -> None:
        self._closed = True
        self._stage.close()
        self._leaving = None

    def _voice(self, stream: int) -> _Voice:
        if stream not in self._voices:
            if not isinstance(stream, int) or stream < 1:
                raise InputError(f"voices are on streams 1 and up, not {stream!r}")
            if len(self._voices) >= MAX_VOICES:
                raise InputError(f"the mixer holds {MAX_VOICES} voices at most: release one first")
            voice = self._voices[stream] = _Voice(self._free_row())
            self._rows.place(voice.row, Placement(), 0.0)
            self._apply_gain(voice)
        return self._voices[stream]

    def _free_row(self) -> int:
        """The lowest, which keeps the arrays short. One that is still dying away is the last choice."""
        taken = {voice.row for voice in self._voices.values()} | {sound.row for sound in self._sounds}
        free = [row for row in range(_ROWS) if row not in taken]
        return next((row for row in free if not self._rows.sounding(row)), free[0])

    def _apply_gain(self, voice: _Voice) -> None:
        self._rows.set_gain(voice.row, self._volume * voice.volume * (voice.leveller.gain if self._levelling else 1))

    def _render_game(self, output: Block) -> None:
        if 0 not in self._queues and not self._sounds:
            self._game_sounding = False
            return
        goal = self._game_volume * self.capture_duck * (self._duck_gain if self._blocks < self._duck_until else 1)
        if not self._game_sounding:
            self._game_sounding, self._game_fader.gain = True, goal
        gain = self._game_fader.step(goal)
        if 0 in self._queues:
            output += self._pull(0)
        for sound in self._sounds:
            if sound.row is None:
                output += sound.queue.pull()
            else:
                self._rows.set_gain(sound.row, self._game_fader.gain)
                self._rows.feed(sound.row, sound.queue.pull())
        self._sounds = [sound for sound in self._sounds if sound.queue]
        output *= gain

    def _pull(self, stream: int) -> Block:
        block = self._queues[stream].pull()
        if not self._queues[stream]:
            del self._queues[stream]
        return block

    def _render_voices(self, output: Block) -> None:
        for stream in self._queues.keys() - {0}:
            self.feed(stream, self._pull(stream))
        rows = self._rows
        if rows.active:
            if (flat := rows.mix()) is not None:
                output += flat[:, None]
            if rows.stepped:
                self._measure()
        if rows.spots or self._stage_busy:
            output += self._render_stage()
            self._stage_busy = self._stage.busy

    def _measure(self) -> None:
        """Follow the voices' power for ducking and levelling."""
        (powers, gains), loudness = self._rows.powers(), 0.0
        for voice in self._voices.values():
            if voice.row < len(powers) and (power := powers[voice.row]):
                loudness += power * gains[voice.row] ** 2
                if voice.leveller.hear(power):
                    self._apply_gain(voice)
        if loudness > _SPEECH_POWER:
            self._duck_until = self._blocks + _DUCK_HOLD_BLOCKS

    def _render_stage(self) -> Block:
        if self._rows.stepped and self._facing != self._facing_goal:
            (yaw, pitch), (goal_yaw, goal_pitch) = self._facing, self._facing_goal
            turn, tilt = (goal_yaw - yaw + 180) % 360 - 180, goal_pitch - pitch
            gliding = self._stage_busy and abs(turn) + abs(tilt) > 0.2
            self._facing = (yaw + turn * _TURN, pitch + tilt * _TURN) if gliding else self._facing_goal
        block = self._stage.render(self._rows.spots, self._facing)
        if self._leaving:
            old = self._leaving.render(self._rows.spots, self._facing)
            block = old + (block - old) * RAMP[:, None]
            self._leaving.close()
            self._leaving = None
        return block


def _check_gain(gain: float) -> float:
    if not isinstance(gain, int | float | np.floating) or not 0 <= gain <= MAX_GAIN:
        raise InputError(f"a gain is a number from 0 to {MAX_GAIN:g}, not {gain!r}")
    return float(gain)
