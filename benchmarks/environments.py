"""Peers pin versions that clash with ours, so each runs in a virtual environment of its own."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

WORK = Path(__file__).resolve().parent / ".work"


def python_with(name: str, requirements: Sequence[str], version: str = "3.11") -> Path:
    """The interpreter of the environment ``name``, built anew only if ``requirements`` changed.

    Most peers' pins need an older Python ``version`` than ours.
    """
    directory = WORK / "envs" / name
    python = directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    # Written last, so that an interrupted installation is never taken for a finished one.
    receipt, wanted = directory / "requirements.txt", "\n".join(requirements)
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        if not (python.exists() and receipt.exists() and receipt.read_text() == wanted):
            print(f"Building the {name} environment", file=sys.stderr)
            uv = [sys.executable, "-m", "uv", "--quiet"]
            create = ["venv", "--clear", "--no-project", "--python", version, directory]
            subprocess.run([*uv, *create], check=True)
            subprocess.run([*uv, "pip", "install", "--python", python, *requirements], check=True)
            receipt.write_text(wanted)
    return python
