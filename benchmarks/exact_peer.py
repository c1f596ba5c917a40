"""treecf's exact search, in its own environment: ``exact_peer.py FOLDER SECONDS GAP``.

It prints the CPU seconds, and the share of the people for whom it has a proof.
"""

import sys
import time
from pathlib import Path

import lightgbm
import numpy as np
import treecf

directory, seconds, gap = Path(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3])
problem = np.load(directory / "problem.npz")
low, high = problem["train"].min(0), problem["train"].max(0)
constraints = [
    treecf.Range(name, *limits) if free else treecf.Freeze(name)
    for name, free, *limits in zip(
        problem["names"].tolist(), problem["free"], low, high, strict=True
    )
]
booster = lightgbm.Booster(model_file=directory / "model.txt")
explainer = treecf.Explainer(booster, problem["train"], constraints, normalizers=high - low)
target, start = treecf.Target.probability(range=(0.5, 1.0)), time.process_time()
results = [
    explainer.explain(person, target, "exact", seconds, seed=0, gap=gap)
    for person in problem["people"]
]
print(time.process_time() - start, np.mean([r.solver_stats["completed"] for r in results]))
