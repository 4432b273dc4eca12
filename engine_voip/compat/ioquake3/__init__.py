"""Talk with real ioquake3: `Client` joins its servers, `query` asks about them, and `extract` reads its demos."""

from engine_voip.audio.devices import FileMicrophone
from engine_voip.compat.ioquake3.client import Client
from engine_voip.compat.ioquake3.events import Audio, Event, Joined, Lost, Notice, Player, Talking
from engine_voip.compat.ioquake3.extraction import DemoError, extract
from engine_voip.compat.ioquake3.info import ServerInfo, query
from engine_voip.compat.ioquake3.recorder import Recording, Spurt
from engine_voip.compat.ioquake3.refusals import JoinError
from engine_voip.compat.ioquake3.speaking import LiveMicrophone

__all__ = [
    "Audio",
    "Client",
    "DemoError",
    "Event",
    "FileMicrophone",
    "JoinError",
    "Joined",
    "LiveMicrophone",
    "Lost",
    "Notice",
    "Player",
    "Recording",
    "ServerInfo",
    "Spurt",
    "Talking",
    "extract",
    "query",
]
