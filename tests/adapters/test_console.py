import sys

import numpy as np
import pytest

from cvars import Console
from engine_voip import Path, ServerSettings, Voice, VoiceServer, VoiceSettings
from engine_voip.adapters.console import register
from engine_voip.testing import World
from tests.support.process import Program, wait_until
from tests.support.pulse import Pulse
from tests.support.speech import clip_path


class Host:
    """Ann hosts, with a console and a microphone. Bob is near, Cy is her distant teammate, and Di is 15 m away."""

    def __init__(self):
        self.said = []
        self.console = Console(self.said.append)
        self.world = World(allow="spatial team radio direct groups")
        microphone = {"input_file": clip_path(), "echo_cancellation": False}
        self.ann = self.world.join("ann", position=(0, 0), team="red", settings=microphone)
        self.world.join("bob", name="Bob Lee", position=(3, 0))
        self.world.join("cy", position=(100, 0), team="red")
        self.world.join("di", position=(15, 0))
        self.controls = register(self.console, self.ann.voice, self.world.server)
        self.world.settle()

    def type(self, line):
        self.said.clear()
        assert self.console.execute(line), self.said
        return [" ".join(line.split()) for line in self.said]

    def hearers(self, seconds=0.4):
        """Who has heard Ann, and how, during the next frames."""
        controls = self.controls
        for player in self.world.players.values():
            player.heard.clear()
        self.ann.controls = {"talking": controls.talking, "target": controls.target, "range": controls.range}
        self.world.run(seconds)
        return {name: player.heard["ann"] for name, player in self.world.players.items() if "ann" in player.heard}


@pytest.fixture
def host():
    return Host()


def test_every_declared_setting_is_a_cvar():
    console, dedicated = Console(), Console()
    register(console)
    register(dedicated, client=False)
    for declaration in VoiceSettings, ServerSettings:
        for declared in filter(lambda declared: declared.cvar, declaration.declared().values()):
            assert console[declared.cvar] == declared.default
            assert (declared.cvar in dedicated) == (declaration is ServerSettings)
    assert dedicated.execute("exec modern")


@pytest.mark.parametrize(
    ("bound", "setting", "hearers"),
    [
        ("+voiprecord", "", {"bob": {Path.SPATIAL}, "di": {Path.SPATIAL}}),
        ("+voiprecord", "cl_voipSendTarget 3", {"di": {Path.DIRECT}}),
        ("+voiprecord", "voip range whisper", {"bob": {Path.SPATIAL}}),
        ("+voiprecord Whisper", "cl_voipSendTarget team", {"bob": {Path.SPATIAL}}),
        ("+voiprecord team", "", {"cy": {Path.TEAM}}),
        ("+voiprecord radio ops", "voip tune ops", {"cy": {Path.RADIO}}),
        ("+voiprecord crosshair", "", {}),
        ("+voiprecord", "voip 0", {}),
        ("+voiprecord", "sv_voip 0", {}),
        ("+voiprecord", "sv_voipDistance 5; exec classic", {"bob": {Path.SPATIAL}}),
    ],
)
def test_a_talk_key_reaches_its_target_and_its_tail_reaches_nobody_else(host, bound, setting, hearers):
    host.world.players["cy"].voice.tune("ops")
    host.type(f'bind q "{bound}"; {setting}')
    assert host.hearers(0.1) == {}
    host.console.key("q", True)
    assert host.hearers(0.8) == hearers
    host.console.key("q", False)
    assert host.hearers(1.5).keys() <= hearers.keys()
    assert host.hearers(0.1) == {}


def test_a_plain_talk_key_never_makes_team_talk_public(host):
    host.type('bind q +voiprecord; bind t "+voiprecord team"')
    host.console.key("t", True)
    host.console.key("q", True)
    assert host.hearers().keys() == {"cy"}


def test_a_mistyped_target_sends_nothing(host):
    assert not host.console.execute("+voiprecord taem")
    assert "'taem' is no target" in host.said[-1]
    assert not host.controls.talking


def test_cl_voipsend_follows_and_ends_the_talk_key_and_is_never_saved(host, tmp_path):
    host.console.load(tmp_path / "config.cfg")
    host.type("+voiprecord team")
    assert host.console["cl_voipSend"]
    host.type("cl_voipSend 0")
    assert (host.controls.talking, host.controls.target) == (False, None)
    host.type("seta cl_voipSend 1; seta cl_voipSendTarget team; cl_voipShowMeter 0; writeconfig")
    assert host.hearers().keys() == {"cy"}
    assert (tmp_path / "config.cfg").read_text().splitlines()[1:] == ['seta cl_voipShowMeter "0"']


def test_cvars_follow_what_the_game_configures(host):
    host.type("cl_voipMute 1")
    host.ann.voice.configure(muted=False)
    host.type("cl_voipMute 1; +voiprecord")
    assert host.hearers() == {}
    assert host.console["s_captureFile"] == str(clip_path())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("s_captureFile absent.wav", "cannot read absent.wav"),
        ("s_captureFile notes.txt", "notes.txt is not a readable WAV"),
        ("s_captureFile out.wav", "would erase"),
        ("s_recordFile absent/out.wav", "cannot write absent/out.wav"),
        ("s_recordFile .", "cannot write ."),
        ("s_recordFile ./in.wav", "would erase"),
    ],
)
def test_a_bad_sound_file_is_refused_and_the_earlier_ones_stay(host, tmp_path, monkeypatch, line, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("no sound")
    (tmp_path / "in.wav").write_bytes(clip_path().read_bytes())
    host.type("s_captureFile in.wav; s_recordFile out.wav; +voiprecord")
    host.hearers()
    assert not host.console.execute(line) and cause in host.said[-1]
    assert "bob" in host.hearers()
    assert (host.console["s_captureFile"], host.console["s_recordFile"]) == ("in.wav", "out.wav")
    assert (host.ann.voice.status.microphone, host.ann.voice.status.output) == ("in.wav", "out.wav")
    assert (tmp_path / "in.wav").read_bytes() == clip_path().read_bytes()


def test_a_bad_capture_file_at_start_up_does_not_leave_the_real_microphone_in_its_place():
    console = Console(lambda line: None)
    controls = register(console)
    console.command_line(["+set", "s_captureFile", "absent.wav"])
    assert controls.voice_settings()["input_file"] == "absent.wav"


def test_describe_shows_lists_as_words(host):
    assert "allowed direct groups radio spatial team" in host.type("sv_voip describe ann")[0]


def test_ignores_survive_muteall_and_can_be_lifted_after_the_player_left(host):
    assert host.type("voip ignore bob lee; voip muteall")[0] == "ignoring Bob Lee"
    assert "ann" not in host.world.who_hears("di")
    host.type("voip unmuteall")
    assert "ann" in host.world.who_hears("di")
    assert "ann" not in host.world.who_hears("bob")
    host.world.leave("bob")
    host.world.settle()
    assert host.type("voip gain 3 0.5; voip players")[-2:] == ["3 di gain 0.5", "- bob ignored, not here"]
    host.type("voip unignore bob")
    assert not host.ann.voice.ignored


def test_groups_and_status(host):
    host.type("voip create squad isolated secret")
    host.world.settle()
    assert host.type("voip groups") == ["squad (isolated, password, yours)"]
    assert host.world.who_hears("ann") == set()
    host.type("voip leave")
    host.world.players["bob"].voice.say(np.full(48000, 0.1))
    host.world.run_until(lambda: host.ann.voice.speakers)
    status = host.type("voip status")
    assert status[0] == "voice: connected"
    assert status[-1].startswith("hearing: Bob Lee (spatial): delay")
    assert host.console.complete("voip ignore b")[0] == 'voip ignore "Bob Lee" '


def test_an_admin_mutes_and_asks_why(host):
    host.type('sv_voip blacklist "bob lee"; sv_voip mute di 30')
    assert host.world.who_hears("bob") == host.world.who_hears("di") == set()
    assert "admin" in host.type("sv_voip explain 1 ann")[0]
    assert "1 Bob Lee muted" in host.type("sv_voip status")
    host.world.leave("bob")
    assert host.type("sv_voip blacklist")[0] == "Bob Lee (id bob): for good"
    assert host.type("sv_voip unmute bob; sv_voip unmute di; sv_voip blacklist")[-1] == "nobody is muted"
    assert host.world.who_hears("di") == {"ann"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("voip ignore zed", "no player has the number or name 'zed'"),
        ("voip ignore ann", "ann is you"),
        ("voip gain ann 2", "ann is you"),
        ("voip gain di loud", "gain must be a number"),
        ("voip gain di 9", "from 0 to 4"),
        ("voip range far", "one of normal, whisper, shout"),
        ("cl_voipFramesPerPacket 13", "from 1 to 12"),
        ("sv_voipAllow everything", "there is no permission 'everything'"),
        ("sv_voip mute di -1", "above 0"),
    ],
)
def test_a_mistake_names_its_cause(host, line, message):
    assert not host.console.execute(line)
    assert message in host.said[-1]


def test_settings_wait_for_each_server_that_comes():
    said = []
    console = Console(said.append)
    console.command_line(["+set", "sv_voipDistance", "40"])
    controls = register(console)
    assert not console.execute("sv_voip status; voip status; voip muteall")
    assert said[:2] == ["no voice server is running here", "voice has not started yet: join a game first"]
    assert controls.voice_settings()["mute_all"]
    first = controls.server = VoiceServer(distance=5, max_voices=3)
    assert (first.settings.distance, console["sv_voipMaxVoices"]) == (40, 3)
    controls.server = None
    console.execute("sv_voip 0")
    assert first.settings.enabled
    assert controls.server_settings() == {"enabled": False, "distance": 40}


def test_a_command_line_value_does_not_come_back_from_the_voices_own_store(tmp_path):
    def run(*argv):
        console = Console()
        controls = register(console)
        console.command_line(argv)
        with Voice(in_process=True, state_dir=tmp_path, **controls.voice_settings()) as voice:
            controls.voice = voice
            console.tick()
            return voice.settings.profile

    assert (run("+exec", "classic"), run()) == ("classic", "modern")


MICROPHONE_GAME = """
import sys
from cvars import Console
from engine_voip import Voice
from engine_voip.adapters.console import register

console = Console()
controls = register(console)
console.command_line(sys.argv[1:])
voice = controls.voice = Voice(**controls.voice_settings())
while not voice.status.output:
    voice.update()
print("playing", flush=True)
for line in sys.stdin:
    console.execute(line)
    voice.update()
    print("done", flush=True)
"""


@pytest.mark.system
@pytest.mark.realtime
def test_capture_off_never_opens_the_microphone():
    with (
        Pulse() as pulse,
        Program(sys.executable, "-c", MICROPHONE_GAME, "+set", "s_alCapture", 0, env=pulse.env) as game,
    ):
        game.expect("playing")
        game.send("voip devices")
        game.expect('s_alInputDevice "Monitor of mic"')
        game.send("s_alCapture 1")
        listing = wait_until(lambda: pulse.pactl("list", "short", "source-outputs"), "the microphone")
        # PulseAudio numbers its recording streams from 0, so there was none before this.
        assert listing.split()[0] == "0"
        game.send("voip 0")
        wait_until(lambda: not pulse.capturing(), "the microphone to close")
