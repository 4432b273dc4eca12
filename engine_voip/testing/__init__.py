"""A simulated clock, a lossy network and headless players, for our tests and for a game's."""

from engine_voip.testing.network import Clock, Conditions, Link, Network
from engine_voip.testing.world import HeadlessPlayer, World

__all__ = ["Clock", "Conditions", "HeadlessPlayer", "Link", "Network", "World"]
