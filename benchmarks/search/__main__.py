"""Time our counterfactual searches against ReLax's and DiCE's. Finished cells are kept."""

import argparse
import pickle
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from benchmarks.cache import cache_directory
from benchmarks.search.contests import CONTESTS, DATASETS
from benchmarks.search.measurement import measure
from benchmarks.search.preparation import prepare
from benchmarks.search.processes import pin_to_one_core
from benchmarks.search.report import report
from fairtrain.files import stage_file


def cached[T](file: Path, compute: Callable[[], T], redo: bool = False) -> T:
    if redo or not file.exists():
        print(f"{file.parent.name}: {file.stem}", file=sys.stderr)
        result = compute()
        with stage_file(file) as scratch:
            scratch.write_bytes(pickle.dumps(result))
    return pickle.loads(file.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument(
        "--fresh", action="store_true", help="forget all results, and fit networks and VAEs again"
    )
    parser.add_argument(
        "--only", nargs="+", choices=CONTESTS, help="run these contests again, and no others"
    )
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=DATASETS)
    options = parser.parse_args()
    pin_to_one_core()
    torch.set_num_threads(1)
    for dataset in options.datasets:
        directory = cache_directory("search") / dataset
        if options.fresh and directory.exists():
            shutil.rmtree(directory)
        preparation = cached(directory / "preparation.pickle", partial(prepare, dataset, directory))
        cells = {
            name: cached(
                directory / f"{name}.pickle",
                partial(measure, CONTESTS[name], preparation),
                redo=bool(options.only),
            )
            for name in options.only or CONTESTS
        }
        print(report(dataset, preparation, cells), flush=True)


if __name__ == "__main__":
    main()
