"""The time to prove distances within 1%: for the default networks, and for trees beside treecf."""

import os
import subprocess
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

import fairtrain
from benchmarks.cache import measure_all
from benchmarks.environments import python_with
from benchmarks.markdown import markdown
from benchmarks.reasons.__main__ import FIXED, PEERS, fit_booster
from benchmarks.search.processes import ONE_THREAD, pin_to_one_core
from fairtrain.auditing.preparation import prepare_audit
from fairtrain.recourse.searches import Exact

PEOPLE, TIME_LIMIT, TOLERANCE = 12, 10.0, 0.01


def network(name: str) -> dict[str, float]:
    """The default model's false negatives among the test rows, on all cores."""
    X, y, columns = fairtrain.load_dataset(name)
    data = fairtrain.FairDataModule(X, y, **columns)
    model = fairtrain.FairClassifier(**columns).fit(*data.split("train")).model_
    X_test, y_test = data.split("test")
    rows = torch.from_numpy(model.encoder.encode(X_test))
    people = rows[~model.predict(rows).accepted & model.labels.wanted(y_test)]
    start = time.perf_counter()
    proven = model.finder().find("exact", people)
    seconds, quick = time.perf_counter() - start, model.finder().find("gradient", people)
    return {
        "People": len(people),
        "Seconds": seconds,
        "Settled, %": 100 * float((proven.status != 1).float().mean()),
        "Mean distance over its bound": float(proven.distance.mean() / proven.lower_bound.mean()),
        "`gradient` over `exact`": float(quick.distance.mean() / proven.distance.mean()),
    }


def trees() -> dict[str, float]:
    """One core each. treecf proves the least L1 distance, and we the least L2."""
    pin_to_one_core()
    torch.set_num_threads(1)
    booster, _, train, repaid, rejected = fit_booster("raw_credit")
    people, free = rejected.sample(PEOPLE, random_state=1), train.columns.drop([*FIXED])
    subject, _ = prepare_audit(
        booster, people, X_train=train, y_train=repaid, desired=1, fixed=FIXED, cost="range",
        bounds={name: (train[name].min(), train[name].max()) for name in free},
        monotone=False, methods=["spheres"],
    )  # fmt: skip
    start = time.process_time()
    proven = subject.finder.find(Exact(TIME_LIMIT, TOLERANCE), subject.rows)
    ours = time.process_time() - start
    with TemporaryDirectory() as scratch:
        booster.save_model(Path(scratch, "model.txt"))
        np.savez(
            Path(scratch, "problem.npz"), names=train.columns.to_numpy(str),
            train=train.to_numpy(float), people=people.to_numpy(float),
            free=train.columns.isin(free),
        )  # fmt: skip
        program, limits = Path(__file__).with_name("exact_peer.py"), (TIME_LIMIT, TOLERANCE)
        printed = subprocess.run(
            [python_with(*PEERS["treecf"]), "-P", program, scratch, *map(str, limits)],
            env=os.environ | ONE_THREAD | {"RAYON_NUM_THREADS": "1"},
            check=True, stdout=subprocess.PIPE, text=True,
        ).stdout  # fmt: skip
    seconds, settled = map(float, printed.split())
    return {
        "People": PEOPLE,
        "Seconds": ours,
        "Settled, %": 100 * float((proven.status != 1).float().mean()),
        "treecf: seconds": seconds,
        "treecf: settled, %": 100 * settled,
    }


if __name__ == "__main__":
    cases = {name: partial(network, name) for name in ("compas", "adult")} | {"trees": trees}
    print(markdown(pd.DataFrame(measure_all("exact", cases)), "{:.3f}"))
