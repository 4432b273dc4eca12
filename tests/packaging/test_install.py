"""The product as a user gets it: installed somewhere else, with nothing from this checkout."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import soundfile

from tests.support.process import Program, wait_until
from tests.support.speech import clip_path, rms
from tests.support.system import ROOT, need_module, need_program

pytestmark = pytest.mark.system


def run(*command, **options):
    environment = os.environ | {"UV_PYTHON_DOWNLOADS": "never", "MACOSX_DEPLOYMENT_TARGET": "14.0"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments, **options):
    return run(need_module("uv").find_uv_bin(), *arguments, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder, git = tmp_path_factory.mktemp("repository"), need_program("git")
    for name in run(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for command in ("init", "add -A", "-c user.name=test -c user.email=test@localhost commit -m test"):
        run(git, *command.split(), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    uv("build", "--python", sys.executable, "--out-dir", folder, repository)  # By way of the source archive.
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_types_and_licence_and_no_tests(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {"engine_voip/py.typed", "engine_voip/__init__.pyi", "cvars/py.typed"} <= set(names)
    assert any(name.endswith("/LICENSE") for name in names)
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {"cvars", "demo_game", "engine_voip"}


@pytest.mark.realtime
@pytest.mark.timeout(400)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo_and_the_relay_on_its_own_libraries(source, wheel, repository, tmp_path):
    python = sys.executable if source == "wheel" else need_program(os.environ.get("PYTHON_3_13", "python3.13"))
    place = wheel.as_uri() if source == "wheel" else f"git+{repository.as_uri()}"
    home = tmp_path / "venv"
    uv("venv", "--python", python, home)
    uv("pip", "install", "--python", home, "--compile-bytecode", f"engine_voip[demo] @ {place}")

    def start(command, arguments):
        # The system's PulseAudio client would bring in an Opus of its own, which has nothing to do with ours.
        environment = os.environ | {"ALSOFT_DRIVERS": "null"}
        return Program(home / "bin" / command, *arguments.split(), cwd=tmp_path, env=environment)

    def hears(name):
        return (tmp_path / name).exists() and rms(soundfile.read(tmp_path / name)[0]) > 0.003

    shutil.copy(clip_path(), tmp_path / "in.wav")
    (tmp_path / "pos.txt").write_text("1 1 0")
    game = "+set dedicated 1 +set fs_homepath server +set net_ip 127.0.0.1 +set net_port 0 +set sv_voipDistance 0"
    with (
        start("demo-game", game) as server,
        start("engine-voip", "relay --listen 127.0.0.1:0 --state-dir relay --password pw") as relay,
    ):
        game_address, relay_address = (p.expect(r"listening.*?(127\.0\.0\.1:\d+)")[1] for p in (server, relay))
        player = "+set r_headless 1 +set fs_homepath me +set s_gameVolume 0 +set s_alCapture 0"
        companion = f"connect {relay_address} --password pw --position-file pos.txt --no-hud --open-mic --input in.wav"
        with (
            start("demo-game", f"{player} +set s_recordFile game.wav +connect {game_address}") as client,
            start("engine-voip", f"{companion} --state-dir ann --name ann --output ann.wav"),
            start("engine-voip", f"{companion} --state-dir bob --name bob --output bob.wav") as bob,
        ):
            client.expect("connected")
            bob.expect("connected")
            wait_until(lambda: hears("game.wav") and hears("bob.wav"), "the bots and Ann to be heard", step=0.5)
            workers = [need_module("psutil").Process(p.process.pid).children()[0] for p in (client, bob)]
            files = {part.path for worker in workers for part in worker.memory_maps()}
    for library in ("libspeex", "libopus", "libopenal"):
        loaded = [file for file in files if library in file.lower()]
        assert loaded, library
        assert all(file.startswith(str(home)) for file in loaded), loaded


@pytest.mark.parametrize("platform", ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-apple-darwin"])
@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_dependencies_need_no_compiler_on_windows_and_macos(platform, version):
    wanted = [r for r in importlib.metadata.requires("engine_voip") if "extra" not in r or "companion" in r]
    lines = "\n".join(line.replace('extra == "companion"', 'os_name != ""') for line in wanted)
    # PyOpenAL is pure Python, but has a wheel only for Windows.
    options = f"--python-platform {platform} --python-version {version} --only-binary :all: --no-binary pyopenal"
    resolved = uv("pip", "compile", "-", "--python", sys.executable, *options.split(), input=lines)
    assert "av==" in resolved
    assert ("cyal==" if version == "3.11" else "pyalsoft==") in resolved
