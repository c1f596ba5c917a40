"""Results that outlive an interrupted benchmark."""

import argparse
import hashlib
import json
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.environments import WORK
from fairtrain.files import write_text

ROOT = Path(__file__).parents[1]


@cache
def cache_directory(benchmark: str) -> Path:
    """It is named for the code, so that no result outlives what gave it."""
    digest = hashlib.sha256()
    for pattern in (
        "fairtrain/**/*.py",
        "conf/**/*.yaml",
        "benchmarks/*.py",
        f"benchmarks/{benchmark}/**/*.py",
    ):
        for file in sorted(ROOT.glob(pattern)):
            digest.update(file.read_bytes())
    return WORK / benchmark / digest.hexdigest()[:12]


def measure_all(benchmark: str, cases: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
    """Run the cases that the command line asks for, unless their result is cached."""
    parser = argparse.ArgumentParser(f"python -m benchmarks.{benchmark}")
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--fresh", action="store_true", help="ignore cached results")
    arguments, results = parser.parse_args(), {}
    for name in arguments.only:
        file = cache_directory(benchmark) / (re.sub(r"\W+", "_", name) + ".json")
        if arguments.fresh or not file.exists():
            write_text(file, json.dumps(cases[name]()))
        results[name] = json.loads(file.read_text())
    return results
