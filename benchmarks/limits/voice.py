"""What a game may ask of a `Voice`."""

import numpy as np

from benchmarks.limits.trial import trial
from engine_voip import Notice, Voice
from engine_voip.base.players import Player
from engine_voip.base.targets import Placement
from engine_voip.client import commands, hearing, membership, mirror
from engine_voip.client.settings import VoiceSettings
from engine_voip.codec.packet import Codec, Packet
from engine_voip.protocol import control
from engine_voip.protocol.voice import Delivery
from engine_voip.testing import Clock
from tests.support.wire import frame


def _voice(action):
    def offer(load):
        with Voice(in_process=True, clock=Clock()) as voice:
            return action(voice, load)

    return offer


def _uncollected(voice, count):
    """Each press of the key with nobody in the crosshair and no server makes two notices."""
    for _ in range(count // 2):
        voice.update(True, target="crosshair")
        voice.update(False, target="crosshair")
    return sum(isinstance(event, Notice) for event in voice.events()) == count


trial(control, "MAX_IGNORED", 10, _voice(lambda voice, n: [voice.ignore(player) for player in range(n)]))
trial(commands, "MAX_CLIP_S", 5, _voice(lambda voice, n: voice.say(np.zeros(n * 8000, np.float32), 8000)))
trial(mirror, "MAX_EVENTS", 100, _voice(_uncollected), step=2)


@trial(hearing, "MAX_VOICES", 3)
def _voices(count):
    ears = hearing.Hearing(commands.Choices(VoiceSettings()))
    ears.meet({handle: Player(handle, "", handle) for handle in range(count)}, 0.0)
    for handle in range(count):
        ears.receive(Delivery(handle, Placement(), Packet(Codec.OPUS, 1, 0, (frame(0),))), 0.0)
    return not ears.dropped["too_many_voices"]


@trial(membership, "MAX_WAITING", 1)
def _group_requests(count):
    member, sent = membership.Membership(), 0
    for number in range(count):
        member.ask(control.EnterGroup(str(number)), 0.0)
    member.stand(control.Standing())
    while member.due(0.0):
        sent += 1
        member.refuse("no_such_group")
    return sent == count
