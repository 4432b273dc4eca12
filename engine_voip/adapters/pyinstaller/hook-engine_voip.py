"""What PyInstaller's search of imports cannot see."""

import re
from pathlib import Path

import engine_voip
from engine_voip.adapters.pyinstaller import native_libraries

binaries = native_libraries()
datas = []
hiddenimports = ["engine_voip.client.worker"]

# These packages load their public names on first use, from the modules that their stubs name.
for _package in ("engine_voip", "engine_voip.net"):
    _folder = _package.replace(".", "/")
    _stub = Path(engine_voip.__file__).parents[1] / _folder / "__init__.pyi"
    datas.append((str(_stub), _folder))
    _modules = re.findall(r"^from (\.\S+) import", _stub.read_text(encoding="utf-8"), re.MULTILINE)
    hiddenimports += [_package + module for module in _modules]
