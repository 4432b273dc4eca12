"""Sets everything up in .venv, on a machine that has only Python, and then runs the demo or the tests.

python3 run.py demo [+set ...]    the demo game
python3 run.py test [ARGS]        the portable tests; ARGS go to pytest
python3 run.py setup [EXTRA]      only the set-up: demo, companion, test or dev (the default)
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# Only a wheel of these holds the native library that we need, so pip must prefer an older wheel to a newer source.
WHEELS_ONLY = "av,cryptography,cyal,pyalsoft,pywebrtc-audio"


def set_up(extra: str) -> None:
    """Install the project with `extra`, unless that has been done for this setup.cfg in this folder."""
    stamp = VENV / f"installed-{extra}"
    wanted = hashlib.sha256((ROOT / "setup.cfg").read_bytes() + bytes(ROOT)).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {VENV}. This takes a minute, the first time only.", flush=True)
    if not PYTHON.exists():
        venv.create(VENV, symlinks=os.name != "nt")
    pip = [str(PYTHON), "-m", "pip", "--disable-pip-version-check"]
    has_pip = not subprocess.run([*pip, "--version"], capture_output=True).returncode
    if not has_pip and subprocess.run([PYTHON, "-m", "ensurepip"], stdout=subprocess.DEVNULL).returncode:
        sys.exit("This Python cannot set up pip. On Debian or Ubuntu: apt install python3-venv")
    install = ["install", "--quiet", "--prefer-binary", "--only-binary", WHEELS_ONLY, "--editable", f".[{extra}]"]
    if subprocess.run(pip + install, cwd=ROOT).returncode:
        sys.exit("The installation failed; pip's message is above.")
    stamp.write_text(wanted)


def run(*arguments: str, cwd: "Path | None" = None) -> int:
    process = subprocess.Popen([PYTHON, *arguments], cwd=cwd)
    while True:
        try:
            return process.wait()
        except KeyboardInterrupt:
            continue  # It got the same Ctrl-C, and is closing its files.


def main() -> int:
    if not (3, 11) <= sys.version_info[:2] <= (3, 14):
        sys.exit(f"engine_voip needs Python 3.11 to 3.14, and this is {sys.version.split()[0]}.")
    task, *rest = sys.argv[1:] or [""]
    if task == "demo":
        set_up("demo")
        if os.name != "nt":
            os.execv(PYTHON, [str(PYTHON), "-m", "demo_game", *rest])  # So that signals reach the game itself.
        return run("-m", "demo_game", *rest)
    if task == "test":
        set_up("test")
        return run("-m", "pytest", "-q", "-m", "not system", *rest, cwd=ROOT)
    if task == "setup":
        set_up(*rest[:1] or ["dev"])
        return 0
    sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(main())
