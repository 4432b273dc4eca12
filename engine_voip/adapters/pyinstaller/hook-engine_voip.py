"""What PyInstaller's search of imports cannot see."""

import re
from pathlib import Path

import engine_voip
from engine_voip.adapters.pyinstaller import native_libraries

# The package loads its public names on first use, from the modules that its stub names.
_stub = Path(engine_voip.__file__).with_suffix(".pyi")
_public = re.findall(r"^from (\.\S+) import", _stub.read_text(encoding="utf-8"), re.MULTILINE)

binaries = native_libraries()
datas = [(str(_stub), "engine_voip")]
hiddenimports = [f"engine_voip{module}" for module in (*_public, ".client.worker")]
