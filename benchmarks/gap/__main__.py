"""python -m benchmarks.gap: train and measure whatever is not cached yet, then print the tables."""

import argparse
import os
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pandas as pd

from benchmarks.gap.arena import WEIGHTS
from benchmarks.gap.contenders import CONTENDERS, OURS, get_result_file, run_fold
from benchmarks.gap.scoring import choose_point, compute_curve
from benchmarks.gap.setups import COMPARED, FOLD_COUNT, WITHOUT_PEERS, build_fold
from benchmarks.markdown import markdown
from benchmarks.peers import peer_python


def load_curves(name: str, contender: str) -> dict[str, pd.DataFrame]:
    files = (get_result_file(name, fold, contender) for fold in range(FOLD_COUNT))
    folds, dataset = [pickle.loads(file.read_bytes()) for file in files], build_fold(name, 0)[0]
    return {split: compute_curve(dataset, [fold[split] for fold in folds]) for split in folds[0]}


def print_table(title: str, table: pd.DataFrame) -> None:
    print(f"{title}\n\n{markdown(table.rename(index=str, columns=str), '{:.2f}')}\n")


def print_tables(jobs: dict[str, list[str]], show_curves: bool) -> None:
    curves = {
        (name, c): load_curves(name, c) for name, contenders in jobs.items() for c in contenders
    }
    indices = {key: choose_point(own["val"]) for key, own in curves.items()}
    chosen = pd.DataFrame({key: curves[key]["test"].loc[i] for key, i in indices.items()}).T
    chosen = chosen.infer_objects().rename_axis(["table", "contender"])
    if len(compared := chosen.query("table in @COMPARED")):
        means = compared.groupby("contender", sort=False).mean(numeric_only=True)
        print_table("Chosen on validation rows: means over the tables", means)
        for column in ("net gap left", "worst group"):
            print_table(f"{column}, by table", compared[column].unstack(0, sort=False))
    weights, ours = (0, *WEIGHTS), [name for name in jobs if OURS in jobs[name]]
    chosen_weights = [f"{weights[indices[name, OURS]]:g}" for name in ours]
    print_table(OURS, chosen.xs(OURS, level=1).assign(lambda_nawb=chosen_weights))
    for split in ("test", "train"):
        left = {name: curves[name, OURS][split]["gradient hybrid"] for name in ours}
        print_table(f"{OURS}: {split} rows", pd.DataFrame(left).set_axis(weights).T.drop(columns=0))
    for (name, contender), own in curves.items() if show_curves else ():
        print_table(f"{name}, {contender}", own["test"])


def main() -> None:
    parser, names = argparse.ArgumentParser(description=__doc__), [*COMPARED, *WITHOUT_PEERS]
    parser.add_argument("--tables", nargs="+", choices=names, default=names)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--curves", action="store_true", help="print every contender's whole curve")
    parser.add_argument("--processes", type=int, default=os.process_cpu_count())
    arguments = parser.parse_args()
    contenders = list(dict.fromkeys([OURS, *arguments.contenders]))
    jobs = {name: contenders if name in COMPARED else [OURS] for name in arguments.tables}
    peer_python()
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(arguments.processes, get_context("spawn")) as pool:
        folds = [(name, fold, jobs[name]) for name in jobs for fold in range(FOLD_COUNT)]
        list(pool.map(run_fold, *zip(*folds, strict=True)))
    print_tables(jobs, arguments.curves)


if __name__ == "__main__":
    main()
