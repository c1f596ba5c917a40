"""What being monotone costs the reference: its test accuracy beside a free network's."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.cache import measure_all
from benchmarks.markdown import markdown
from benchmarks.splits import split_dataset
from fairtrain.data.builtin import NAMES
from fairtrain.training.pipeline import train
from fairtrain.training.settings import Settings
from fairtrain.training.stacks import RunContext

SEEDS = 5


def measure_accuracy(name: str, seed: int, monotone: bool) -> float:
    settings = Settings(lambda_nawb=(0.0,), seed=seed, monotone=monotone)
    table = split_dataset(name, settings)
    run = train(table, settings, RunContext())
    accepted = run.candidates.model.predict(run.data.rows["test"]).accepted
    return (accepted == run.data.dataset.desired_in("test")).mean()


def measure(name: str) -> dict[str, float]:
    free, monotone = (
        100 * np.array([measure_accuracy(name, seed, flag) for seed in range(SEEDS)])
        for flag in (False, True)
    )
    change = monotone - free
    error = change.std(ddof=1) / SEEDS**0.5
    return {"free, %": free.mean(), "monotone, change": change.mean(), "standard error": error}


if __name__ == "__main__":
    table = pd.DataFrame(measure_all("reference", {name: partial(measure, name) for name in NAMES}))
    print(markdown(table, "{:.2f}"))
    print(f"\nMean change: {table.loc['monotone, change'].mean():+.2f} points")
