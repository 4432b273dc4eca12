"""A player's voice settings."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from engine_voip.base.errors import InputError
from engine_voip.base.settings import Settings, setting
from engine_voip.base.targets import Range
from engine_voip.client.aim import parse_target

DEFAULT_DEVICE = "default"
NO_DEVICE = "none"


@dataclass(frozen=True)
class VoiceSettings(Settings):
    """The keyword arguments of `Voice` and `Voice.configure`. Every change applies at once."""

    enabled: bool = setting(True, "Use voice chat. Off closes the microphone, and nobody is heard.", cvar="voip")
    muted: bool = setting(False, "Send nothing, whatever key is held.", cvar="cl_voipMute")
    deafened: bool = setting(False, "Hear nobody and send nothing.", cvar="cl_voipDeafen")
    mute_all: bool = setting(False, "Hear nobody, but still speak. Ignores are kept.", saved=False)

    target: str = setting(
        "spatial",
        "Whom you speak to: spatial, team, all, global, crosshair, attacker, radio NAME, none, or player numbers.",
        cvar="cl_voipSendTarget",
        saved=False,
        check=parse_target,
    )
    range: str = setting(
        "normal", "How far spatial speech carries.", choices=tuple(map(str, Range)), cvar="cl_voipRange", saved=False
    )
    voice_activation: bool = setting(False, "Send when you speak, with no key.", cvar="cl_voipUseVAD")
    activation_threshold: float = setting(
        0.6, "How sure voice activation must be that it hears speech.", within=(0.05, 0.99), cvar="cl_voipVADThreshold"
    )
    release_tail_ms: int = setting(
        120, "Keep sending this long after the key goes up.", within=(0, 1000), cvar="cl_voipReleaseTail"
    )

    profile: str = setting(
        "modern", "modern is Opus, classic is Speex narrowband.", choices=("modern", "classic"), cvar="cl_voipProfile"
    )
    packet_ms: int = setting(10, "Speech in each modern packet.", choices=(10, 20), cvar="cl_voipPacketMs")
    frames_per_packet: int = setting(
        12, "20 ms frames in each classic packet.", within=(1, 12), cvar="cl_voipFramesPerPacket"
    )
    loss_repair: bool = setting(True, "Add repair data while listeners report loss.", cvar="cl_voipRepair")

    use_devices: bool = setting(True, "Open sound devices. Files still work when off.", cvar="s_useOpenAL")
    capture: bool = setting(True, "Open the microphone. Off is listen-only.", cvar="s_alCapture")
    input_device: str = setting(DEFAULT_DEVICE, "The microphone: default, none or a name.", cvar="s_alInputDevice")
    output_device: str = setting(DEFAULT_DEVICE, "The speakers: default, none or a name.", cvar="s_alDevice")
    input_file: str = setting("", "A WAV to loop in place of the microphone.", cvar="s_captureFile", saved=False)
    output_file: str = setting("", "A WAV to write in place of the speakers.", cvar="s_recordFile", saved=False)

    capture_gain: float = setting(1.0, "Microphone gain.", within=(0, 8), cvar="cl_voipCaptureMult")
    echo_cancellation: bool = setting(True, "Remove the speakers' sound from the microphone.", cvar="cl_voipEchoCancel")
    noise_suppression: bool = setting(True, "Remove steady noise from the microphone.", cvar="cl_voipDenoise")
    gain_control: bool = setting(True, "Bring your speech to a steady level.", cvar="cl_voipAutoGain")

    volume: float = setting(1.0, "Volume of all voices.", within=(0, 4), cvar="cl_voipVolume")
    game_volume: float = setting(1.0, "Volume of the game's own sound.", within=(0, 4), cvar="s_gameVolume")
    gain_during_capture: float = setting(
        0.2, "Volume of the game's sound while the talk key is held.", within=(0, 1), cvar="cl_voipGainDuringCapture"
    )
    duck_gain: float = setting(0.5, "Volume of the game's sound under speech.", within=(0, 1), cvar="cl_voipDuck")
    headphones: bool = setting(False, "Place voices with HRTF instead of panning.", cvar="s_hrtf")
    levelling: bool = setting(True, "Bring loud and quiet players to one level.", cvar="cl_voipLevelling")

    decoded_audio: bool = setting(False, "Report each speaker's samples as `Audio` events.", saved=False)
    simulate_loss: float = setting(
        0.0,
        "Percent of incoming voice to drop, to hear its effect.",
        within=(0, 100),
        cvar="cl_voipSimLoss",
        saved=False,
    )
    simulate_jitter_ms: float = setting(
        0.0, "Delay incoming voice by up to this much.", within=(0, 1000), cvar="cl_voipSimJitter", saved=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        with suppress(OSError):  # A file that is not there has nothing to lose.
            if self.input_file and self.output_file and Path(self.input_file).samefile(self.output_file):
                raise InputError(f"{self.input_file} cannot be both input and output: the recording would erase it")
