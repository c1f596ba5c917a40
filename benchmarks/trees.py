"""The default search on 200 LightGBM trees: its distance beside ``exact``, its speed beside treecf.

One thread each, under the ``range`` cost, since treecf has no other. No direction is imposed.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
import torch

from benchmarks.cache import measure_all
from benchmarks.markdown import markdown
from benchmarks.reasons.__main__ import FIXED, build_problem, compared, fit_booster, run_peer
from fairtrain.auditing.preparation import prepare_audit

PERSON_COUNT, PROVEN_COUNT = 400, 30
FREE_IN_ADULT = ["education_number", "capital_gain", "capital_loss", "hours_per_week"]


def measure(name: str) -> dict[str, float]:
    torch.set_num_threads(1)
    booster, threshold, train, repaid, rejected = fit_booster(name)
    people = rejected.sample(PERSON_COUNT, random_state=2)
    free = FREE_IN_ADULT if name == "adult" else train.columns.drop([*FIXED])
    subject, _ = prepare_audit(
        booster, people, X_train=train, y_train=repaid, desired=1, cost="range", monotone=False,
        fixed=train.columns.drop(free), bounds={n: (train[n].min(), train[n].max()) for n in free},
        methods=["spheres"],
    )  # fmt: skip
    finder, times = subject.finder, [time.process_time()]
    for rows in (subject.rows[:1], subject.rows):  # as for treecf, the first call is the set-up
        found = finder.find("spheres", rows)
        times.append(time.process_time())
    points = found.table(finder.space.encoder, people, subject.rows)[train.columns]
    problem = build_problem(train, people, subject, threshold)
    results = {
        "`spheres`": (points.to_numpy(float), np.diff(times)),
        "treecf": run_peer("treecf", booster, problem, PERSON_COUNT),
    }
    table = compared(booster, problem, results).drop(columns=["Features changed", "Mean L1"])
    proven = finder.find("exact", subject.rows[:PROVEN_COUNT])
    mean = found.distance[:PROVEN_COUNT].mean()
    return {f"{who}: {figure}": value for (who, figure), value in table.stack().items()} | {
        "`spheres` over `exact`": float(mean / proven.distance.mean()),
        "`spheres` over its lower bound": float(mean / proven.lower_bound.mean()),
    }


if __name__ == "__main__":
    cases = {name: partial(measure, name) for name in ("raw_credit", "adult")}
    print(markdown(pd.DataFrame(measure_all("trees", cases)).T, "{:.4g}"))
