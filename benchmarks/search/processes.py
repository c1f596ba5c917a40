"""Run a module in a fresh process of a library's environment."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.environments import python_with

ROOT = Path(__file__).resolve().parents[2]
PINS = {
    "relax": (
        "jax-relax==0.2.9",
        "jax==0.4.30",
        "jaxlib==0.4.30",
        "numpy==1.26.4",
        "pandas==2.3.3",
        "optax==0.2.3",
        "chex==0.1.86",
        "jax-tqdm==0.2.2",
        "dm-haiku==0.0.12",
        "fastcore==2.3.49",
        "nbdev==3.3.26",
    ),
    "dice": ("dice-ml==0.12", "pandas==2.3.3"),
}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def pin_to_one_core() -> None:
    """XLA ignores thread settings, but child processes inherit this."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    else:
        print("Cannot pin to one core here, so ReLax may use several.", file=sys.stderr)


def run(library: str, module: str, /, **arguments: Any) -> dict[str, np.ndarray]:
    """The arrays that ``module`` saves, given a file for them and ``arguments`` as JSON."""
    python = python_with(library, PINS[library]) if library in PINS else sys.executable
    with TemporaryDirectory() as scratch:
        output = Path(scratch) / "output.npz"
        process = subprocess.run(
            [python, "-m", f"{__package__}.{module}", output, json.dumps(arguments)],
            cwd=ROOT,
            env=os.environ | ONE_THREAD,
            capture_output=True,
            text=True,
        )
        if process.returncode:
            raise RuntimeError(f"{module} failed on {arguments}:\n{process.stderr}")
        with np.load(output) as stored:
            return dict(stored)
