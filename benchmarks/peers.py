"""The environment of the libraries that train fair models."""

import subprocess
import sys
from pathlib import Path

from benchmarks.environments import python_with

REQUIREMENTS = ("torch==2.16.0", "fairlearn==0.16.0", "fairret==0.1.3")


def peer_python() -> Path:
    return python_with("training", REQUIREMENTS, version=sys.executable)


def add_peers_to_path() -> None:
    """After our own libraries, so that only the peers themselves come from their environment."""
    program = "import sysconfig; print(sysconfig.get_path('purelib'))"
    sys.path.append(subprocess.check_output([peer_python(), "-c", program], text=True).strip())
