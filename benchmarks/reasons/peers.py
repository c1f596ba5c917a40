"""The peers, each run in its own environment: ``peers.py NAME FOLDER ROWS``.

``FOLDER`` has the model and the problem. The counterfactuals and the CPU seconds are saved there.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np

Search = Callable[[np.ndarray], np.ndarray]
DICE_SECONDS = 30


def treecf_search(
    booster: lightgbm.Booster, problem: dict[str, np.ndarray], fee: float = 0.0
) -> Search:
    """Its default, the genetic heuristic, in its batch form. Each change costs ``fee``."""
    import treecf

    constraints = []
    for name, low, high, free, sign in zip(
        *(problem[key].tolist() for key in ("names", "low", "high", "free", "signs")), strict=True
    ):
        constraints.append(treecf.Range(name, low, high) if free else treecf.Freeze(name))
        if free and sign:
            constraints.append(treecf.Monotone(name, "increase" if sign > 0 else "decrease"))
    explainer = treecf.Explainer(
        booster, problem["train"], constraints, normalizers=problem["high"] - problem["low"]
    )
    target = treecf.Target.probability(range=(float(problem["threshold"]), 1.0))

    def search(people: np.ndarray) -> np.ndarray:
        points = people.copy()
        for record in explainer.explain_batch(people, target, sparsity_weight=fee).records:
            if record.feasible:
                points[record.id] = record.x_cf
        return points

    return search


def dice_search(booster: lightgbm.Booster, problem: dict[str, np.ndarray]) -> Search:
    """Its default, random sampling. It returns the rows that it reached in its time."""
    import dice_ml
    import pandas as pd
    from raiutils.exceptions import UserConfigValidationException

    names, threshold = problem["names"].tolist(), float(problem["threshold"])

    class Classifier:
        def predict_proba(self, table: pd.DataFrame) -> np.ndarray:
            chance = booster.predict(table.to_numpy(float))
            odds = chance * (1 - threshold) / threshold  # DiCE accepts at one half
            return np.c_[1 - chance, odds] / (1 - chance + odds)[:, None]

    train = pd.DataFrame(problem["train"].astype(int), columns=names)
    outcome = Classifier().predict_proba(train).argmax(1)
    data = dice_ml.Data(
        dataframe=train.assign(ok=outcome), continuous_features=names, outcome_name="ok"
    )
    explainer = dice_ml.Dice(data, dice_ml.Model(Classifier(), backend="sklearn"))
    free = problem["names"][problem["free"]].tolist()

    def search(people: np.ndarray) -> np.ndarray:
        points, end = people.copy(), time.process_time() + DICE_SECONDS
        for index, person in enumerate(people):
            low = np.where(problem["signs"] > 0, person, problem["low"])
            high = np.where(problem["signs"] < 0, person, problem["high"])
            try:
                (example,) = explainer.generate_counterfactuals(
                    pd.DataFrame([person.astype(int)], columns=names), total_CFs=1, desired_class=1,
                    features_to_vary=free, random_seed=0,
                    permitted_range=dict(zip(names, np.c_[low, high].tolist(), strict=True)),
                ).cf_examples_list  # fmt: skip
                points[index] = example.final_cfs_df_sparse[names].to_numpy(float)[0]
            except UserConfigValidationException as error:
                if "No counterfactuals found" not in str(error):
                    raise
            if time.process_time() > end:
                return points[: index + 1]
        return points

    return search


def main(name: str, directory: Path, rows: int) -> None:
    problem = dict(np.load(directory / "problem.npz"))
    booster, start = lightgbm.Booster(model_file=directory / "model.txt"), time.process_time()
    sparse = partial(treecf_search, fee=float(problem["fee"]))
    builders = {"treecf": treecf_search, "treecf-sparse": sparse, "dice": dice_search}
    search = builders[name](booster, problem)
    search(problem["people"][:1])
    ready = time.process_time()
    points = search(problem["people"][:rows])
    seconds = [ready - start, time.process_time() - ready]
    np.savez(directory / f"{name}.npz", points=points, seconds=seconds)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
