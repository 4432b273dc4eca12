"""Players, places, and what one player may send a `VoiceServer`."""

import itertools

from benchmarks.limits.trial import scratch, sustains, trial, unless_counted
from engine_voip import VoiceServer, protocol
from engine_voip.base import players, storage, targets
from engine_voip.base.players import player_tag
from engine_voip.base.targets import Range, Target
from engine_voip.codec import packet
from engine_voip.codec.packet import Codec, Packet
from engine_voip.protocol import signals
from engine_voip.protocol.voice import write_aim, write_packet
from engine_voip.routing import groups, zones
from engine_voip.routing import settings as routing
from engine_voip.server import events, places, seat, sessions, settings, speech
from tests.support.wire import EVERYTHING, Wire, frame

_SIXTY_MS = b"\x18\0\0"


def _pair(**options):
    wire = Wire(**options)
    for player in "ab":
        wire.join(player, position=(0, 0))
    return wire


def _record(frames, generation=1, last=False):
    return write_aim(Target(), Range.NORMAL) + write_packet(Packet(Codec.OPUS, generation, 0, tuple(frames), 0, last))


def _each(action):
    """An offer that does `action` to one server, so many times."""

    def offer(count):
        server = VoiceServer()
        for number in range(count):
            action(server, number)

    return offer


def _rate(reason, message, unit=1):
    """An offer of so many `unit`s a second, each a `message(wire)`."""

    def offer(per_s):
        wire = _pair()
        send = unless_counted(wire.server.dropped, reason, lambda: wire.server.receive("a", message(wire)))
        return sustains(per_s / unit, wire.clock, send)

    return offer


def _ending(wire, generations=itertools.count()):  # noqa: B008
    """A packet with no speech, so that only its number counts."""
    return _record([], next(generations), last=True)


trial(players, "MAX_NAME", 12, lambda n: VoiceServer().add(1, name="é" * n))
trial(players, "MAX_ID", 36, lambda n: VoiceServer().add("x" * n))
trial(players, "MAX_COORDINATE_M", 10_000, lambda n: VoiceServer().add(1, position=(n, 0)))
trial(targets, "MAX_DIRECT", 1, lambda n: Target.direct(*range(n)))
trial(targets, "MAX_CHANNEL_NAME", 5, lambda n: VoiceServer().add(1, channels=["x" * n]))
trial(targets, "MAX_CHANNELS", 1, lambda n: VoiceServer().add(1, channels=list(map(str, range(n)))))
trial(routing, "MAX_RANGE_M", 25, lambda n: VoiceServer(distance=n))
trial(speech, "MAX_PLAYERS", 100, _each(lambda server, n: server.add(n, position=(n, 0))))
trial(zones, "MAX_ZONES", 20, _each(lambda server, n: server.set_zone(str(n), (n, 0, 0), (n + 1, 1, 1))))
trial(groups, "MAX_GROUPS", 10, _each(lambda server, n: server.create_group(str(n))))
trial(targets, "MAX_GROUP_NAME", 8, lambda n: VoiceServer().create_group("é" * n))
trial(targets, "MAX_GROUP_PASSWORD", 6, lambda n: VoiceServer().create_group("crew", password="é" * n))

trial(packet, "MAX_FRAMES", 1, lambda n: "b" in _pair().send("a", _record(map(frame, range(n)))))
trial(speech, "MAX_PACKET_MS", 60, lambda n: "b" in _pair().send("a", _record([_SIXTY_MS] * (n // 60))), step=60)
trial(settings, "max_packets_per_s", 50, _rate("packet_rate", _ending))
trial(settings, "max_bytes_per_s", 5_000, _rate("byte_rate", lambda wire: bytes(1000), unit=1000), step=1000)
trial(seat, "MAX_SPEECH_RATE", 1, _rate("speech_rate", lambda wire: wire.record("a"), unit=0.02), step=0.02)
trial(
    seat,
    "MAX_SIGNALS_PER_S",
    25,
    _rate("signal_rate", lambda wire: signals.write_signal(signals.Ping(wire["a"].session.id))),
)


@trial(protocol, "MAX_MESSAGE", 100)
def _message(size):
    server = _pair().server
    server.receive("a", bytes(size))
    return not server.dropped["oversized"]


@trial(signals, "MAX_REPORTS", 3)
def _reports(count):
    wire = _pair()
    wire.signal("a", signals.Report, [(0, 5, False)] * count)
    return wire.server.dropped["stray_report"] == count  # Each was read, and found to be about no talker.


@trial(places, "MAX_CHARACTER", 20)
def _character(length):
    wire = Wire(client_positions=True)
    wire.join("a")
    wire.signal("a", signals.Position, 1, player_tag("a"), "x" * length, (1.0, 2.0, 0.0), 0.0, "", Range.NORMAL, False)
    return wire.server.describe("a").position is not None


@trial(settings, "max_requests_per_s", 1)
def _requests(per_s):
    wire, channels = _pair(allow=EVERYTHING), map(str, itertools.count())

    def granted_at_once():
        wire.wish("a", channels=[channel := next(channels)])
        return channel in wire["a"].session.standing.channels

    return sustains(per_s, wire.clock, granted_at_once)


@trial(routing, "max_voices", 3)
def _voices(count):
    wire = Wire()
    for player in range(count + 1):
        wire.join(player, position=(player / 2, 0))
    return all(0 in wire.hearers(talker) for _ in range(2) for talker in range(1, count + 1))


@trial(sessions, "MAX_KNOWN", 20)
def _roster(size):
    wire = Wire()
    for player in range(size):
        wire.add(player, position=(100 * player, 0))
    wire.pump()
    for talker in range(1, size):
        wire.server.update(0, position=(100 * talker, 0))
        wire.speak(talker, last=True)
        if talker % 20 == 0:
            wire.wait(0.1)  # For the listener to confirm its introductions.
    wire.wait(1, step_s=0.5)
    return len(wire[0].session.roster) == size


@trial(events, "MAX_EVENTS", 100)
def _events(count):
    server = VoiceServer()
    server.add(1)
    server.events()
    for change in itertools.islice(itertools.cycle([server.mute, server.unmute]), count):
        change(1)
    return len(server.events()) == count


@trial(storage, "MAX_FILE_BYTES", 100_000)
def _stored_file(size):
    with scratch() as folder:
        (folder / "mutes.json").write_bytes(b'{"format": 1, "mutes": [{"player": 1}]}'.ljust(size))
        return bool(VoiceServer(state_dir=folder).mutes())
