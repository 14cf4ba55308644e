"""The peers' own environment. It sees Scotopic's packages, so both sides run on the same NumPy and torch."""

import importlib
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from types import ModuleType

FOLDER = Path(__file__).resolve().parents[2] / ".venv-peers"
REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def peers_python() -> Path:
    """Made on first use, and brought up to date when the requirements change."""
    paths = sysconfig.get_paths("venv", {"base": FOLDER, "platbase": FOLDER})
    python, installed = Path(paths["scripts"]) / "python", FOLDER / REQUIREMENTS.name
    if not installed.exists() or installed.read_bytes() != REQUIREMENTS.read_bytes():
        print(f"installing the peers into {FOLDER}", file=sys.stderr)
        venv.create(FOLDER, with_pip=True, symlinks=sys.platform != "win32")
        ours = sysconfig.get_path("purelib")
        Path(paths["purelib"], "main.pth").write_text(f"import site; site.addsitedir({ours!r})\n")
        subprocess.run([python, "-m", "pip", "install", "-q", "--no-deps", "-r", REQUIREMENTS], check=True)
        shutil.copyfile(REQUIREMENTS, installed)
    return python


def import_torch_peer(name: str) -> ModuleType:
    """deepinv and spyrit import torchvision, whose compiled operators load only beside a CUDA build of torch.

    Neither calls one here, so the module that would fail on their absence is left out.
    """
    sys.modules["torchvision._meta_registrations"] = ModuleType("unused")
    return importlib.import_module(name)
