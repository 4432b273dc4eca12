"""All voice cvars and commands on a `cvars` console."""

from engine_voip.adapters.console.controls import Controls, register

__all__ = ["Controls", "register"]
