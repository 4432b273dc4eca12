"""Files as people save and type them, through the real commands. Each part's own tests cover its faulty files."""

import json
import socket
import unicodedata

import numpy as np
import pytest
import soundfile

from demo_game.main import load
from engine_voip import Relay, Voice
from engine_voip.cli.main import main
from engine_voip.companion.pose import Axes
from engine_voip.companion.position_file import PATIENCE_S, FileSource
from engine_voip.companion.settings import load_settings
from engine_voip.compat.simple_voice_chat import SimpleVoiceChatRelay
from engine_voip.net import Identity, KnownServers, Refused
from engine_voip.relay.admin import ask
from engine_voip.testing import World
from tests.support.process import Program, wait_until
from tests.support.relay import SimulatedRelay
from tests.support.signals import amplitude_at, tone
from tests.support.wire import EVERYTHING, Wire

SAVED = {
    "notepad": lambda text: f"\ufeff{text}".replace("\n", "\r\n"),
    "padded": lambda text: "\n" + text.replace("\n", " \t\n\n"),
    "no last newline": str.rstrip,
}


def two_characters(text):
    """Accents as macOS writes them in the names of files."""
    return unicodedata.normalize("NFD", text)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "Zoë's 声").mkdir()
    return tmp_path / "Zoë's 声"


@pytest.fixture(params=SAVED)
def save(request, folder):
    def write(name, content):
        text = content if isinstance(content, str) else json.dumps(content, indent=2, ensure_ascii=False) + "\n"
        (folder / name).write_bytes(SAVED[request.param](text).encode())
        return folder / name

    return write


@pytest.mark.realtime
@pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="needs Unix sockets")
def test_a_relay_whose_files_were_all_edited_in_notepad(folder):
    files = {
        "relay.toml": 'Max-Players = 1\nLISTEN = "127.0.0.1:0"\nmetrics = "off"\nlobby = "Café"\n',
        "password": "sésame ouvre-toi\n",
        "secret.txt": "é" * 16 + "\n",
        "bans.json": '{"format": 1,\n"bans": [{"player": "zoë", "name": "Zoë"}]}\n',
        "mutes.json": '{"format": 1,\n"mutes": [{"player": 17, "name": "Noël"}]}\n',
    }
    for name, text in files.items():
        (folder / name).write_bytes(SAVED["notepad"](text).encode())
    options = "--state-dir", folder, "--ticket-secret-file", folder / "secret.txt"
    with Program.module("engine_voip", "relay", *options) as relay:
        address = relay.expect(r"listening on (127\S+),")[1]
        password = two_characters("sésame ouvre-toi")
        with Voice.connect(address, password=password, state_dir=folder / "ann", in_process=True) as voice:
            assert wait_until(lambda: voice.update() or voice.standing.room) == "Café"
        assert [mute["name"] for mute in ask(folder, ["mutes"])] == ["Noël"]
        assert [ban["player"] for ban in ask(folder, ["unban", two_characters("ZOË")])] == ["zoë"]


@pytest.mark.realtime
def test_the_companion_with_a_position_file_from_notepad_and_a_studios_wav(folder):
    place, sound = folder / "Où.TXT", folder / "Première Prise.WAV"
    place.write_bytes(SAVED["notepad"]("x=12.5 Y=-3 z=2 Room=Château\n").encode())
    soundfile.write(sound, np.tile(tone(440, 1, 0.3, 96000)[:, None], 2), 96000, "PCM_24", format="WAV")
    options = "--no-hud", "--open-mic", "--output-device", "none", "--position-file", place, "--input", sound
    with Relay(0, host="127.0.0.1", password="sésame", client_positions=True, state_dir=folder / "relay") as relay:
        login = relay.address, "--password", "sésame", "--name", "Zoë", "--state-dir", folder
        with Program.module("engine_voip", "connect", *login, *options) as companion:
            (client,) = wait_until(relay.clients, lambda: companion.output)
            wait_until(lambda: relay.describe(client.player).talking, lambda: companion.output)
            wait_until(lambda: relay.describe(client.player).room, lambda: companion.output)
            zoe = relay.describe(client.player)
            assert (zoe.name, zoe.position, zoe.room) == ("Zoë", (12.5, -3, 2), "Château")


def test_the_demos_config(save, folder, capsys):
    save("config.cfg", '// mine\nSETA Name "Zoë Müller"\nseta CL_VOIPPROFILE Modern\nBind T "+voiprecord team"\n')
    console = load(["+set", "fs_homepath", str(folder)]).console
    assert (console["name"], console["cl_voipProfile"]) == ("Zoë Müller", "modern")
    assert (console.binds["t"], capsys.readouterr().out) == ("+voiprecord team", "")


def test_a_players_preferences(save, folder):
    save("voice.json", {"settings": {"profile": "Classic"}, "ignored": ["zoë", 17], "volumes": [["noël", 2]]})
    with Voice(state_dir=folder, in_process=True) as voice:
        assert (voice.settings.profile, voice.ignored, voice.volume("noël")) == ("classic", {"zoë", 17}, 2)


def test_simple_voice_chats_config(save):
    with SimpleVoiceChatRelay(save("voicechat-server.json", {"Port": 24455.0, "DISTANCE": 32})) as relay:
        assert (relay.settings.port, relay.settings.distance) == (24455, 32)


def test_the_companions_settings(save, folder):
    save("companion.json", {"settings": {"name": "Zoë", "preset": "Unreal"}})
    assert (load_settings(folder).name, load_settings(folder).preset) == ("Zoë", "unreal")


def read_position(path):
    source = FileSource(path, Axes.parse("x,y,z"))
    source.read(0.0)
    return source.read(PATIENCE_S)


@pytest.mark.parametrize("line", ['12.5, -3, 1200.75, 90, "Château"', "x=12.5 Y=-3 z=1200.75 Yaw=90 Room=Château"])
def test_a_position_file(save, line):
    pose, problem = read_position(save("Ma Position.txt", f"{two_characters(line)}\n"))
    assert (pose.position, pose.yaw, pose.room, problem) == ((12.5, -3, 1200.75), 90, "Château", "")


@pytest.mark.parametrize(
    "line", ['12.5,-3,"1,200.75"', "12.5, -3, 1,200.75", "1,200.75, -3, 12.5", "X=1,200.7 Y=2 Z=3"]
)
def test_a_comma_between_thousands_puts_nobody_in_the_wrong_place(folder, line):
    (folder / "position.txt").write_text(f"{line}\n")
    pose, problem = read_position(folder / "position.txt")
    assert pose is None
    assert "thousands" in problem or "must be a number" in problem


def test_a_pinned_key_still_holds(save, folder):
    trust, key = KnownServers(folder).trust("relay"), Identity().public_key
    trust(key)
    (path,) = folder.iterdir()
    save(path.name, path.read_text())
    trust(key)
    with pytest.raises(Refused, match="has changed"):
        trust(Identity().public_key)


def test_bans_that_were_typed_into_the_file_bar_and_can_be_lifted(save, folder):
    pest = Identity()
    save("bans.json", {"format": 1, "bans": [{"identity": pest.fingerprint.upper()}, {"address": " 203.0.113.7"}]})
    relay = SimulatedRelay(password="word", state_dir=folder)

    def fates():
        return {relay.join(password="word", **who).fate for who in ({"identity": pest}, {"host": "203.0.113.7"})}

    assert fates() == {"banned"}
    relay.server.unban(pest.fingerprint)
    relay.server.unban("203.0.113.7")
    assert fates() == {"connected"}
    relay.server.close()


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("bans.json", b'{"format": 1, "bans": [{"name": "ann"}]}', "'ann' needs a player, an identity or an address"),
        ("bans.json", b'{"format": 1, "bans": [{"identity": "ab12"}]}', "32 hexadecimal digits"),
        ("bans.json", b'{"format": 1,\r\n"bans": [\r\n{"player": 1,}]}', "trailing comma in object (line 3)"),
        ("mutes.json", b"\r\n", "it is empty"),
        ("password", "sésame".encode("cp1252"), "save it as UTF-8"),
        ("password", "word\r\n".encode("utf-16"), "save it as UTF-8"),
        ("relay.toml", "distance = 30\r\n".encode("utf-16"), "save it as UTF-8"),
        ("relay.toml", b"distance = 30,5\n", "distance = 30,5"),
        ("relay.toml", b"distance = " + b"[" * 100_000, "recursion"),
        ("bans.json", b'{"format": 1, "more": ' + b"[" * 100_000, "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unclear_file_stops_the_relay_with_its_name_and_the_cause(folder, capsys, name, data, cause):
    (folder / name).write_bytes(data)
    assert main(["relay", "--listen", "127.0.0.1:0", "--state-dir", str(folder)]) == 1
    said = capsys.readouterr().err
    assert name in said and cause in said
    assert (folder / name).read_bytes() == data


def test_an_accent_typed_as_two_characters_finds_the_same_player_group_and_channel():
    wire = Wire(allow=EVERYTHING)
    wire.join(1, name="Zoë")
    wire.server.create_group("Équipe", password="sésame")
    wire.enter(1, two_characters("équipe"), two_characters("sésame"))
    wire.wish(1, channels=[two_characters("réseau")])
    standing = wire[1].session.standing
    assert (wire.server.find(two_characters("ZOË")), standing.group, *standing.channels) == (1, "Équipe", "réseau")


@pytest.mark.parametrize(
    ("rate", "subtype", "channels"),
    [(8000, "PCM_U8", 1), (11025, "PCM_16", 2), (37123, "PCM_24", 2), (96000, "PCM_32", 1), (44100, "FLOAT", 2)],
)
def test_any_wav_is_heard_at_its_own_pitch(folder, rate, subtype, channels):
    path = folder / two_characters("Première Prise.WAV")
    soundfile.write(path, np.tile(tone(440, 1, 0.3, rate)[:, None], channels), rate, subtype, format="WAV")
    world = World()
    ann, bob = world.join("ann", position=(0, 0)), world.join("bob", position=(1, 0), record=True)
    world.settle()
    ann.voice.say(path)
    world.run(0.8)
    heard = bob.recording[-12000:].mean(axis=1)
    assert np.abs(np.fft.rfft(heard)).argmax() * 4 == 440
    assert amplitude_at(heard, 440) > 0.03
