"""One transmitter, one link and one playout, on a simulated clock."""

import numpy as np

from engine_voip.audio import BLOCK, BLOCK_S
from engine_voip.audio.playout import Playout
from engine_voip.audio.transmitter import Transmitter
from engine_voip.testing.network import Clock, Link

SILENCE = np.zeros(BLOCK, np.float32)


def blocks(samples):
    return samples[: len(samples) // BLOCK * BLOCK].reshape(-1, BLOCK)


def transmitter(profile="modern", packet_ms=10, frames_per_packet=12, repair=True):
    made = Transmitter()
    made.configure(profile=profile, packet_ms=packet_ms, frames_per_packet=frames_per_packet, repair=repair)
    return made


class Listener:
    def __init__(self, clock, seed=1, **conditions):
        self.clock, self.link, self.playout = clock, Link(clock, seed=seed, **conditions), Playout()
        self.blocks, self.delays_ms = [], []

    @property
    def heard(self):
        return np.concatenate(self.blocks)

    def step(self):
        for packet in self.link.receive():
            self.playout.push(packet, self.clock())
        block = self.playout.pull(self.clock() + BLOCK_S / 2)
        self.blocks.append(SILENCE if block is None else block)
        if block is not None:
            self.delays_ms.append(self.playout.delay_ms)


class Call:
    """`conditions` are the first listener's, whose reports reach the sender. `tamper` maps a packet to those sent."""

    def __init__(self, sender=None, tamper=lambda packet: [packet], **conditions):
        self.clock, self.sender, self.tamper = Clock(), sender or transmitter(), tamper
        self.listener = Listener(self.clock, **conditions)
        self.listeners, self.playout, self.sent = [self.listener], self.listener.playout, []

    def step(self, packets=()):
        self.sent += packets
        for listener in self.listeners:
            for packet in packets:
                for tampered in self.tamper(packet):
                    listener.link.send(tampered)
        for listener in self.listeners:
            listener.step()
        if len(self.listener.blocks) % 25 == 0:
            self.sender.advise(*self.playout.report(self.clock()), self.clock())
        self.clock.advance(BLOCK_S)

    def speak(self, samples):
        for block in blocks(samples):
            self.step(self.sender.feed(block, self.clock()))

    def wait(self, seconds):
        for _ in range(round(seconds / BLOCK_S)):
            self.step()

    def say(self, samples):
        """Speak a whole spurt, and return all that has been heard a second later."""
        self.speak(samples)
        self.step(self.sender.finish())
        self.wait(1)
        return self.listener.heard
