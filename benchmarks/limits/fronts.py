"""The Simple Voice Chat relay and the ioquake3 client."""

import itertools
from contextlib import closing

import numpy as np

from benchmarks.limits.trial import scratch, sustains, trial, unless_counted
from engine_voip.compat import ioquake3
from engine_voip.compat.ioquake3 import bits, connection, handshake, messages, recorder
from engine_voip.compat.ioquake3.match import Match
from engine_voip.compat.ioquake3.netchan import Netchan
from engine_voip.compat.simple_voice_chat import messages as m
from engine_voip.compat.simple_voice_chat import packets as p
from engine_voip.compat.simple_voice_chat import roster, seat, server, settings
from tests.support import ioquake3_wire as wire
from tests.support.process import wait_until
from tests.support.simple_voice_chat import Game


def _svc(action):
    def offer(load):
        with closing(Game(keep_alive_ms=600_000)) as game:
            return action(game, game.join(), load)

    return offer


def _rate(reason, packet):
    """Datagrams go straight to the server, under the address that the client has proved."""

    def action(game, ann, per_s):
        ann.send(p.KeepAlive())
        ((_, address),) = wait_until(game.udp.receive)
        sealed = (ann.seal(packet(number)) for number in itertools.count())
        send = unless_counted(
            game.server.dropped, reason, lambda: game.server.receive(next(sealed), address, game.clock())
        )
        return sustains(per_s, game.clock, send)

    return _svc(action)


def _keep_alives(game, ann, count):
    game.clock.advance(60)
    game.run()
    for _ in range(count):
        ann.send(p.KeepAlive())
        game.run()
    return not game.server.dropped["control_rate"]


def _frame(game, ann, size):
    bob = game.join()
    return bob in game.hear(ann, p.Mic(bytes(size), 1, False))


def _mod_message(game, ann, size):
    game.server.message(str(ann.id), "voicechat:leave_group", bytes(size), game.clock())
    return not game.server.dropped["oversized"]


def _group_password(game, ann, length):
    ann.request(m.CreateGroup("crew", "é" * length, 0))
    return bool(game.server.router.groups)


def _changes(game, ann, per_s):
    names = map(str, itertools.count())

    def granted_at_once():
        game.server.tick(game.clock())
        ann.request(m.CreateGroup(name := next(names), None, 0))
        return any(group.name == name for group in game.server.router.groups.values())

    return sustains(per_s, game.clock, granted_at_once)


def _waiting(game, ann, count):
    game.clock.advance(60)
    for _ in range(seat.CHANGE_BURST + count):
        ann.request(m.LeaveGroup())
    return not game.server.dropped["too_many_requests"]


trial(settings, "MAX_OPUS_BYTES", 100, _svc(_frame))
trial(server, "MAX_MESSAGE_BYTES", 40, _svc(_mod_message))
trial(roster, "MAX_PASSWORD", 6, _svc(_group_password))
trial(seat, "VOICE_RATE", 50, _rate("voice_rate", lambda number: p.Mic(b"opus", number, False)))
trial(seat, "CONTROL_RATE", 1, _rate("control_rate", lambda number: p.KeepAlive()))
trial(seat, "CONTROL_BURST", 2, _svc(_keep_alives))
trial(seat, "CHANGE_RATE", 1, _svc(_changes))
trial(seat, "MAX_WAITING", 1, _svc(_waiting))


def _command(*texts):
    link = connection.Connection(handshake.Identity("me"), Match(), 0.0, None)
    for text in texts:
        link.command(text)


trial(handshake, "MAX_NAME", 8, lambda n: handshake.Identity("x" * n))
trial(handshake, "MAX_PASSWORD", 12, lambda n: handshake.Identity("me", "x" * n))
trial(connection, "MAX_COMMAND", 20, lambda n: _command("x" * n))
trial(connection, "MAX_WAITING_COMMANDS", 1, lambda n: _command(*["score"] * n))
trial(bits, "MAX_STRING", 500, lambda n: len(bits.BitReader(bits.BitWriter().string("x" * n).finish()).string()) == n)


@trial(messages, "MAX_MESSAGE", 300)
def _message(size):
    netchan = Netchan(wire.CHALLENGE, 1)
    return [netchan.unpack(piece) for piece in wire.datagrams(1, bytes(size))][-1] == bytes(size)


@trial(recorder, "MAX_FILES", 8)
def _speakers(count):
    """Whether each name that one slot has had gets a file."""
    (packet,) = wire.packets(np.zeros(960, np.float32), sender=3)
    demo = [wire.Message().gamestate({3: wire.seat("first")}).end()]
    for n in range(1, count + 1):
        renamed = wire.Message().command(n, f'cs 547 "{wire.seat(f"n{n}")}"')
        demo.append(renamed.snapshot(100 * n).voice(packet._replace(generation=n)).end())
    with scratch() as folder:
        (folder / "a.dm_71").write_bytes(wire.demo_bytes(demo))
        ioquake3.extract(folder / "a.dm_71", folder / "out")
        return len(list(folder.glob("out/3-n*.wav"))) == count
