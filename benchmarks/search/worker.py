"""Time one contender on one number of rows. A process of its own, in that library's environment."""

import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import numpy as np

from benchmarks.search.problem import Problem

WARM_SECONDS = 0.4  # repeat for this long, and at least once
LONG_SECONDS = 3.0  # a first call this long counts as warm too, except in ReLax, which compiles

T = TypeVar("T")


def timed(function: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def main(
    output: Path, directory: str, library: str, method: str, settings: dict[str, Any], rows: int
) -> None:
    problem = Problem.load(Path(directory))
    adapter, imports = timed(import_module, f"benchmarks.search.adapters.{library}")
    search = adapter.build(problem, method, **settings)
    points, cold = timed(search, problem.people(rows))
    repeats = [cold] if cold > LONG_SECONDS and library != "relax" else []
    while sum(repeats) < WARM_SECONDS:
        # Other rows each time, or the figure for one row would be that of one person.
        repeats.append(timed(search, problem.people(rows, start=len(repeats) * rows))[1])
    np.savez(output, points=points, imports=imports, cold=cold, warm=median(repeats))


if __name__ == "__main__":
    main(Path(sys.argv[1]), **json.loads(sys.argv[2]))
