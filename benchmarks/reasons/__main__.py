"""``python -m benchmarks.reasons``: one LightGBM model on raw Credit, and one thread each.

The cost is ``range``, because treecf takes one scale for each feature and so has no percentiles.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import pandas as pd
import torch

import fairtrain
from benchmarks import raw_credit
from benchmarks.environments import python_with
from benchmarks.markdown import markdown
from benchmarks.search.processes import ONE_THREAD, PINS, pin_to_one_core
from fairtrain.auditing.explain import explain_prepared
from fairtrain.auditing.preparation import prepare_audit
from fairtrain.auditing.request import AuditedModel
from fairtrain.data.declaration import as_tuple
from fairtrain.deploy.explain import MAX_CHANGES
from fairtrain.recourse.reasons.action_set import PER_CHANGE

LIGHTGBM = f"lightgbm=={lightgbm.__version__}"
PEERS = {
    **dict.fromkeys(["treecf", "treecf-sparse"], ("treecf", ("treecf==0.3.2", LIGHTGBM))),
    "dice": ("dice-trees", (*PINS["dice"], LIGHTGBM)),
}
FIXED = (*raw_credit.HISTORY, "LIMIT_BAL")
DICE_ROWS = 20
Problem = dict[str, np.ndarray]
Result = tuple[np.ndarray, np.ndarray]  # the points, and the CPU seconds to set up and to search


def fit_booster(
    name: str, approval_rate: float | None = None
) -> tuple[lightgbm.Booster, float, pd.DataFrame, pd.Series, pd.DataFrame]:
    """The model, its threshold, the training rows and their labels, and the rejected test rows.

    Categories become codes, since treecf takes only numbers.
    """
    X, y, columns = raw_credit.load() if name == "raw_credit" else fairtrain.load_dataset(name)
    data = fairtrain.FairDataModule(X, y, **columns, monotone=False)
    table = X.drop(columns=[*columns["sensitive"], *(columns.get("derived") or ())])
    table = table.apply(lambda cells: cells if cells.dtype.kind in "if" else cells.factorize()[0])
    train, test = (table.loc[data.split(split)[0].index] for split in ("train", "test"))
    repaid = y[train.index].isin(as_tuple(columns["desired"])).astype(int)
    parameters = {"objective": "binary", "learning_rate": 0.05, "num_threads": 1, "verbose": -1}
    booster = lightgbm.train(parameters, lightgbm.Dataset(train, repaid), 200)
    threshold = np.quantile(booster.predict(train), 1 - approval_rate) if approval_rate else 0.5
    return booster, float(threshold), train, repaid, test[booster.predict(test) <= threshold]


def build_problem(
    train: pd.DataFrame, people: pd.DataFrame, subject: AuditedModel, threshold: float
) -> Problem:
    features = [column.feature for column in subject.finder.space.encoder.features]
    return {
        "names": train.columns.to_numpy(str),
        "train": train.to_numpy(float),
        "people": people.to_numpy(float),
        "low": train.min().to_numpy(float),
        "high": train.max().to_numpy(float),
        "free": np.array([feature.moves for feature in features]),
        "signs": np.array([feature.sign for feature in features]),
        "fee": np.array(PER_CHANGE),
        "threshold": np.array(threshold),
    }


def run_peer(name: str, booster: lightgbm.Booster, problem: Problem, row_count: int) -> Result:
    with TemporaryDirectory() as directory:
        np.savez(Path(directory, "problem.npz"), **problem)
        booster.save_model(Path(directory, "model.txt"))
        program = Path(__file__).with_name("peers.py")
        subprocess.run(
            [python_with(*PEERS[name]), program, name, directory, str(row_count)],
            env=os.environ | ONE_THREAD | {"RAYON_NUM_THREADS": "1"}, check=True,
            stdout=subprocess.DEVNULL,
        )  # fmt: skip
        with np.load(Path(directory, f"{name}.npz")) as stored:
            return stored["points"], stored["seconds"]


def compared(
    booster: lightgbm.Booster, problem: Problem, results: dict[str, Result]
) -> pd.DataFrame:
    """The model judges all alike. Means are over the rows that each of them solved."""
    rows = min(len(points) for points, _ in results.values())
    people, moves, solved = problem["people"][:rows], {}, {}
    for name, (points, _) in results.items():
        move = moves[name] = (points[:rows] - people) / (problem["high"] - problem["low"])
        is_within = points[:rows] == points[:rows].clip(problem["low"], problem["high"])
        is_legal = (move == 0) | (problem["free"] & is_within & (move * problem["signs"] >= 0))
        solved[name] = is_legal.all(1) & (booster.predict(points[:rows]) >= problem["threshold"])
    shared = np.all(list(solved.values()), 0)
    return pd.DataFrame(
        {
            name: {
                "Rows a second": len(points) / seconds[1],
                "Set-up, s": seconds[0],
                "Solved, %": 100 * solved[name].mean(),
                "Features changed": (moves[name][shared] != 0).sum(1).mean(),
                "Mean L2": np.linalg.norm(moves[name][shared], axis=1).mean(),
                "Mean L1": np.abs(moves[name][shared]).sum(1).mean(),
            }
            for name, (points, seconds) in results.items()
        }
    ).T


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reasons")
    parser.add_argument("--rows", type=int, default=116, help="rejected people")
    parser.add_argument("--approval-rate", type=float, help="default: accept above one half")
    parser.add_argument("--directions", action="store_true", help="infer them, for all alike")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    arguments = parser.parse_args()
    pin_to_one_core()
    torch.set_num_threads(1)
    booster, threshold, train, repaid, rejected = fit_booster("raw_credit", arguments.approval_rate)
    people = rejected.sample(min(arguments.rows, len(rejected)), random_state=0)

    bounds = {name: (train[name].min(), train[name].max()) for name in train.columns.drop([*FIXED])}
    start = time.process_time()
    subject, request = prepare_audit(
        booster, people, X_train=train, y_train=repaid, desired=1, fixed=FIXED, cost="range",
        bounds=bounds,
        threshold=threshold, monotone=arguments.directions, methods=["spheres"],
    )  # fmt: skip
    ready = time.process_time()
    found = explain_prepared(subject, request, MAX_CHANGES)
    seconds = np.array([ready - start, time.process_time() - ready])
    ours = found[train.columns].to_numpy(float), seconds

    problem = build_problem(train, people, subject, threshold)
    for name in arguments.peers:
        theirs = run_peer(name, booster, problem, DICE_ROWS if name == "dice" else len(people))
        table = compared(booster, problem, {"fairtrain": ours, name: theirs})
        print(f"\n{len(theirs[0])} people\n\n{markdown(table)}")


if __name__ == "__main__":
    main()
