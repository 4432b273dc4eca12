"""Mumble Link, datagrams and the relay's feed as position sources, and the choice among all four."""

import math
import socket
from contextlib import suppress
from pathlib import Path

import msgspec

from engine_voip.adapters.mumble_link import VERSIONS, Frame, LinkError, LinkReader
from engine_voip.base.errors import InputError
from engine_voip.companion.pose import (
    PRESETS,
    STOPPED_AFTER_S,
    TALK_LEASE_S,
    Axes,
    Pose,
    Reading,
    Report,
    Source,
    label,
)
from engine_voip.companion.position_file import FileSource
from engine_voip.companion.settings import CompanionSettings

MAX_DATAGRAM_BYTES = 4096
_MAX_DATAGRAMS_A_READ = 256


def open_source(settings: CompanionSettings, now: float) -> Source:
    names, scale = PRESETS[settings.preset or ("link" if settings.source == "link" else "metres")]
    axes = Axes.parse(settings.axes or names, settings.scale or scale)
    match settings.source:
        case "link":
            return LinkSource(axes, now, settings.max_age_s or STOPPED_AFTER_S, settings.link_name or None)
        case "file":
            return FileSource(Path(settings.position_file), axes, settings.max_age_s)
        case "udp":
            return DatagramSource(settings.position_port, axes, settings.max_age_s or STOPPED_AFTER_S)
    return RelayFeed()


class LinkSource:
    name = "Mumble Link"

    def __init__(self, axes: Axes, now: float, max_age_s: float = STOPPED_AFTER_S, block: str | None = None) -> None:
        self._axes, self._max_age_s = axes, max_age_s
        self._reader = LinkReader(now, block)
        # A game that has quit leaves its last pose behind, so only a change of tick shows a live one.
        self._tick = self._reader.read(now).tick
        self._ticked_at = -math.inf
        self._reading = Reading(None, "no game is writing to Mumble Link")

    def read(self, now: float) -> Reading:
        try:
            frame = self._reader.read(now)
        except LinkError as error:
            self._reading = Reading(None, str(error))
            return self._reading
        if frame.tick != self._tick:
            self._tick, self._ticked_at = frame.tick, now
            self._reading = self._interpret(frame)
        elif self._reading.pose and now - self._ticked_at > self._max_age_s:
            self._reading = Reading(None, "the game has stopped writing to Mumble Link")
        return self._reading

    def close(self) -> None:
        self._reader.close()

    def _interpret(self, frame: Frame) -> Reading:
        if not frame.version:
            return Reading(None, "the game has left Mumble Link")
        if frame.version not in VERSIONS:
            return Reading(None, f"the game writes Mumble Link version {frame.version}, and only 1 and 2 are known")
        if not any(frame.avatar.position):
            return Reading(None, "the game gives Mumble Link no position")
        try:
            position = self._axes.position(frame.avatar.position)
        except InputError:
            return Reading(None, "the position in Mumble Link is not finite, or is too far out")
        yaw = self._axes.heading(frame.camera.front if any(frame.camera.front) else frame.avatar.front)
        room = label(frame.context.decode(errors="surrogateescape"))
        return Reading(Pose(position, yaw, room, label(frame.identity)))


class DatagramSource:
    """One JSON `Report` in each datagram. Only this machine can reach the port."""

    def __init__(self, port: int, axes: Axes, max_age_s: float = STOPPED_AFTER_S) -> None:
        self._axes, self._max_age_s = axes, max_age_s
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.bind(("127.0.0.1", port))
        except OSError as error:
            self._socket.close()
            raise InputError(f"cannot take positions on UDP port {port}: {error.strerror}") from error
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        self.name = f"UDP port {self.port}"
        self._pose: Pose | None = None
        self._good_at = self._bad_at = -math.inf
        self._fault = ""

    def read(self, now: float) -> Reading:
        with suppress(BlockingIOError):
            for _ in range(_MAX_DATAGRAMS_A_READ):
                self._take(self._socket.recv(1 << 16), now)
        fault = self._fault if now - self._bad_at <= self._max_age_s else ""
        if not self._pose or now - self._good_at > self._max_age_s:
            return Reading(None, fault or f"no positions are arriving on {self.name}")
        return Reading(self._pose._replace(talking=self._pose.talking and now - self._good_at <= TALK_LEASE_S), fault)

    def close(self) -> None:
        self._socket.close()

    def _take(self, datagram: bytes, now: float) -> None:
        try:
            if len(datagram) > MAX_DATAGRAM_BYTES:
                raise InputError(f"it is larger than {MAX_DATAGRAM_BYTES} bytes")
            self._pose = msgspec.json.decode(datagram.decode("utf-8-sig"), type=Report, strict=False).pose(self._axes)
            self._good_at = now
        except (msgspec.DecodeError, UnicodeError, InputError) as error:
            if now - self._bad_at > self._max_age_s:  # The first of a run speaks for them all.
                self._fault = f"cannot read a datagram on {self.name}: {error}"
            self._bad_at = now


class RelayFeed:
    """The game's server tells the relay where everyone is, so there is nothing to read here."""

    name = "the game's server"

    def read(self, now: float) -> Reading:
        return Reading(None, "the game's server has not told the relay where you are")

    def close(self) -> None:
        """Nothing is open."""
