"""OpenAL's part of the mix: direction, HRTF and reverb, rendered through a loopback device."""

import ctypes
import math
import weakref
from collections.abc import Sequence
from functools import cache

import numpy as np

from engine_voip.audio import BLOCK, RATE, Block, openal

REVERB_TAIL_S = 3.0

# A source this close surrounds the head, so walking through a speaker does not flip the sides.
_SOURCE_RADIUS_M = 0.6
# Bring a voice from straight ahead to about the level of a flat one.
_PANNING_GAIN = 1.5
_HRTF_GAIN = 1.5
# EFX's cave, but louder, so that it is noticed, and shorter and darker, so that words stay apart.
_CAVE = {
    openal.AL_REVERB_GAIN: 0.5,
    openal.AL_REVERB_GAINHF: 0.7,
    openal.AL_REVERB_DECAY_TIME: 2.2,
    openal.AL_REVERB_REFLECTIONS_GAIN: 0.5,
    openal.AL_REVERB_REFLECTIONS_DELAY: 0.015,
    openal.AL_REVERB_LATE_REVERB_GAIN: 0.7,
    openal.AL_REVERB_LATE_REVERB_DELAY: 0.022,
}

Spot = Sequence[float]
"""x, y and z from the listener in world axes, then reverb from 0 to 1."""


class Stage:
    """Plays each row of `rows` from a spot.

    A row is one block long, and its source loops over that very memory. So writing the array is all it takes to feed
    every source, and only a spot that has changed costs a call.
    """

    def __init__(self, rows: Block, headphones: bool) -> None:
        self._al = al = openal.load()
        self.headphones = headphones
        self._rows = rows
        self._device = al.alcLoopbackOpenDeviceSOFT(None)
        mode = openal.ALC_STEREO_HRTF_SOFT if headphones else openal.ALC_STEREO_BASIC_SOFT
        context = al.create_context(
            self._device,
            {
                al.ALC_FREQUENCY: RATE,
                al.ALC_MONO_SOURCES: len(rows),
                openal.ALC_FORMAT_CHANNELS_SOFT: openal.ALC_STEREO_SOFT,
                openal.ALC_FORMAT_TYPE_SOFT: openal.ALC_FLOAT_SOFT,
                openal.ALC_OUTPUT_MODE_SOFT: mode,
                openal.ALC_OUTPUT_LIMITER_SOFT: 0,
            },
        )
        if not context:
            raise RuntimeError("OpenAL cannot make a loopback context")
        self._context = context
        self.close = weakref.finalize(self, _destroy, al, self._device, context)
        self.close.atexit = False  # A device's thread may still be rendering then.
        self._output = np.zeros((BLOCK, 2), np.float32)
        self._address = self._output.ctypes.data
        self._sources: list[int] = []
        self._playing: dict[int, Spot] = {}
        self._stopping: set[int] = set()
        self._facing: tuple[float, float] | None = None
        self._reverb_blocks = 0
        self._in_cave = self._reverb_on = False
        with al.using(context):
            al.alDistanceModel(al.AL_NONE)
            al.alListenerf(al.AL_GAIN, _HRTF_GAIN if headphones else _PANNING_GAIN)
            self._filter = al.generate(al.alGenFilters)
            al.alFilteri(self._filter, openal.AL_FILTER_TYPE, openal.AL_FILTER_LOWPASS)
            self._slot = al.generate(al.alGenAuxiliaryEffectSlots)
            self._cave = al.generate(al.alGenEffects)
            al.alEffecti(self._cave, openal.AL_EFFECT_TYPE, openal.AL_EFFECT_REVERB)
            for parameter, value in _CAVE.items():
                al.alEffectf(self._cave, parameter, value)

    @property
    def busy(self) -> bool:
        """True until every source has stopped and the reverb has died away."""
        return bool(self._playing or self._stopping or self._reverb_on)

    def render(self, spots: dict[int, Spot], facing: tuple[float, float]) -> Block:
        """One block of the rows in `spots`, for a listener with that yaw and pitch.

        The next call overwrites it. Pass the same dictionary, unaltered, for as long as nothing moves.
        """
        self._reverb_blocks -= 1
        if spots is not self._playing:
            self._in_cave = any(spot[3] for spot in spots.values())
        if self._in_cave:
            self._reverb_blocks = round(REVERB_TAIL_S * RATE / BLOCK)
        reverb = self._reverb_blocks > 0
        if spots is not self._playing or facing != self._facing or reverb != self._reverb_on or self._stopping:
            with self._al.using(self._context):
                self._switch_reverb(reverb)
                self._turn(*facing)
                self._arrange(spots)
        self._al.alcRenderSamplesSOFT(self._device, self._address, BLOCK)
        return self._output

    def _switch_reverb(self, on: bool) -> None:
        # Even a silent reverb costs more than sixteen sources.
        if on != self._reverb_on:
            self._reverb_on = on
            self._al.alAuxiliaryEffectSloti(self._slot, openal.AL_EFFECTSLOT_EFFECT, self._cave if on else 0)

    def _turn(self, yaw: float, pitch: float) -> None:
        if (yaw, pitch) != self._facing:
            self._facing = yaw, pitch
            x, y = math.cos(math.radians(yaw)), math.sin(math.radians(yaw))
            level, rise = math.cos(math.radians(pitch)), math.sin(math.radians(pitch))
            ahead_and_up = (ctypes.c_float * 6)(x * level, y * level, rise, -x * rise, -y * rise, level)
            self._al.alListenerfv(self._al.AL_ORIENTATION, ahead_and_up)

    def _arrange(self, spots: dict[int, Spot]) -> None:
        al = self._al
        for row in self._stopping - spots.keys():
            al.alSourceStop(self._sources[row])
        # A source that stops fades out what it has read ahead, so it first reads a block of silence.
        self._stopping = self._playing.keys() - spots.keys()
        for row in self._stopping:
            self._rows[row] = 0
        for row, spot in spots.items():
            before = self._playing.get(row)
            if spot == before:
                continue
            while row >= len(self._sources):
                self._add_source()
            source = self._sources[row]
            x, y, z, reverb = spot
            al.alSource3f(source, al.AL_POSITION, x, y, z)
            if before is None or reverb != before[3]:
                # A send has no gain but that of its filter. The source copies it, so one filter serves all.
                al.alFilterf(self._filter, openal.AL_LOWPASS_GAIN, reverb)
                al.alSource3i(source, openal.AL_AUXILIARY_SEND_FILTER, self._slot if reverb else 0, 0, self._filter)
            if before is None:
                al.alSourcePlay(source)
        self._playing = spots

    def _add_source(self) -> None:
        al = self._al
        row = self._rows[len(self._sources)]
        buffer, source = al.generate(al.alGenBuffers), al.generate(al.alGenSources)
        al.alBufferDataStatic(buffer, openal.AL_FORMAT_MONO_FLOAT32, row.ctypes.data, row.nbytes, RATE)
        al.alSourcei(source, al.AL_BUFFER, buffer)
        al.alSourcei(source, al.AL_LOOPING, al.AL_TRUE)
        al.alSourcef(source, openal.AL_SOURCE_RADIUS, _SOURCE_RADIUS_M)
        self._sources.append(source)


@cache
def preload_hrtf() -> Stage:
    """Loading the HRTF takes longer than a block lasts. While this stage lives, others share its copy."""
    return Stage(np.zeros((1, BLOCK), np.float32), headphones=True)


def _destroy(al: openal.OpenAL, device: int, context: int) -> None:
    al.alcDestroyContext(context)
    al.alcCloseDevice(device)
