"""The tables of the benchmark, each divided into folds."""

from typing import Any

import numpy as np
import pandas as pd

from benchmarks import raw_credit
from benchmarks.splits import split_dataset
from fairtrain.data.dataset import LabelledTable
from fairtrain.data.declaration import Declaration
from fairtrain.data.splits import split_stratified
from fairtrain.training.settings import Settings

FOLD_COUNT = 5
# With "+s", every model but the reference reads the sensitive columns.
COMPARED = ("compas", "compas+s", "law", "adult", "dutch", "credit")
WITHOUT_PEERS = ("raw_credit", "numeric_20", "numeric_50")
# At its own threshold Law rejects 1%, and any near-random model wins.
APPROVAL_RATES = {"law": 0.9, "raw_credit": raw_credit.APPROVAL_RATE}


def build_fold(name: str, fold: int) -> tuple[LabelledTable, Settings]:
    settings = Settings(use_sensitive=name.endswith("+s"), approval_rate=APPROVAL_RATES.get(name))
    if name in COMPARED:
        return split_dataset(name.removesuffix("+s"), settings, FOLD_COUNT, fold), settings

    def split(strata: np.ndarray) -> dict[str, np.ndarray]:
        parts = split_stratified(strata, [1] * FOLD_COUNT, settings.seed)
        test, validation, *others = parts[fold:] + parts[:fold]
        return {"train": np.sort(np.concatenate(others)), "val": validation, "test": test}

    X, y, columns = raw_credit.load() if name == "raw_credit" else generate_table(int(name[-2:]))
    return LabelledTable.build(X, y, Declaration.from_mapping(columns), split=split), settings


def generate_table(
    column_count: int, row_count: int = 20_000
) -> tuple[pd.DataFrame, pd.Series, dict[str, Any]]:
    """Log-normal columns, each of which helps, and is lower in one group by its own amount."""
    rng = np.random.default_rng(column_count)
    minority, scale = rng.random(row_count) < 0.35, column_count**-0.5
    logs = rng.normal(size=(row_count, column_count))
    logs -= 2 * scale * minority[:, None] * rng.random(column_count)
    desired = 3 * scale * logs @ rng.random(column_count) + 0.5 > rng.logistic(size=row_count)
    X = pd.DataFrame(np.exp(logs)).add_prefix("x").assign(group=np.where(minority, "b", "a"))
    return X, pd.Series(desired * 1, name="y"), {"sensitive": ["group"], "desired": 1}
