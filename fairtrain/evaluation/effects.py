"""Each feature's effect on a model's score: its partial dependence (Friedman 2001)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from fairtrain.data.column import Column
from fairtrain.data.encoding import Encoder
from fairtrain.data.levels import format_level
from fairtrain.metrics.bootstrap import suppress_nan_warnings
from fairtrain.metrics.outcomes import Outcomes

MOST_FEATURES, MOST_VALUES, MOST_LEVELS = 40, 12, 6
MOST_ROWS, FEWEST_ROWS, CELLS = 200, 10, 3_000_000
COLUMNS = ["feature", "value", "is_number"]


@dataclass(frozen=True)
class Scorer:
    """A ``table`` as a model's owner has it, and the way to ``ask`` the model about such rows."""

    table: pd.DataFrame
    ask: Callable[[pd.DataFrame], Outcomes]

    def take(self, positions: np.ndarray) -> Self:
        return replace(self, table=self.table.iloc[positions])

    def with_cells(
        self, people: np.ndarray, swaps: Sequence[tuple[Sequence[str], int]]
    ) -> Outcomes:
        """For each of the ``swaps``: the ``people``, with those columns as that row has them."""
        columns = {
            name: cells.array.take(
                np.concatenate([0 * people + row if name in own else people for own, row in swaps])
            )
            for name, cells in self.table.items()
        }
        return self.ask(pd.DataFrame(columns).astype(self.table.dtypes))


def compute_effects(
    scorers: Mapping[str, Scorer],
    encoder: Encoder,
    table: pd.DataFrame,
    accepted: np.ndarray,
    weights: np.ndarray,
) -> pd.DataFrame:
    """A row for each feature and value, with a column for each model: its mean score, had everyone
    that value. If any model gives no chances, all give the share accepted, and ``is_score`` is
    false.
    """
    records, swaps = [], []
    for column, values in _select_features(encoder, table, accepted):
        followers = [c.name for c in encoder.derived if c.feature.parts == (column.name,)]
        for row, value in _select_values(column, values):
            records.append((column.name, value, not column.levels))
            swaps.append(([*column.feature.columns, *followers], row))
    found = pd.DataFrame(records, columns=COLUMNS)
    if not swaps:
        return found
    n = int(np.clip(CELLS // (len(swaps) * table.shape[1]), FEWEST_ROWS, MOST_ROWS))
    people = np.random.default_rng(0).permutation(np.flatnonzero(weights > 0))[:n]
    asked = {name: scorer.with_cells(people, swaps) for name, scorer in scorers.items()}
    is_score = all(outcomes.score is not None for outcomes in asked.values())
    for name, outcomes in asked.items():
        answers = np.array(outcomes.score if is_score else outcomes.accepted).reshape(
            len(swaps), -1
        )
        found[name] = np.average(answers, 1, weights[people])
    return found.assign(is_score=is_score)


@suppress_nan_warnings()
def _select_features(
    encoder: Encoder, table: pd.DataFrame, accepted: np.ndarray
) -> list[tuple[Column, np.ndarray]]:
    """Features with their values. Of very many, those that go most with the decision."""
    own = [c for c in encoder.features if len(c.feature.parts) != 1 and c.feature.is_read]
    read = [(column, column.read(column.feature.cells(table))) for column in own]
    if len(read) <= MOST_FEATURES:
        return read
    bonds = [abs(pd.Series(values).corr(pd.Series(accepted * 1.0))) for _, values in read]
    return [read[index] for index in np.argsort(-np.nan_to_num(bonds))[:MOST_FEATURES]]


def _select_values(column: Column, values: np.ndarray) -> list[tuple[int, object]]:
    """The position of a row that has each value, and that value."""
    known = np.flatnonzero(~np.isnan(values))
    distinct, first, counts = np.unique(values[known], return_index=True, return_counts=True)
    if len(distinct) < 2:
        return []
    if column.is_one_hot or column.feature.kind == "categorical":
        chosen = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    else:  # a value that most people have must not crowd out the others
        spread = np.minimum(counts, len(known) / MOST_VALUES).cumsum()
        steps = np.linspace(0.02, 0.98, MOST_LEVELS if column.levels else MOST_VALUES)
        chosen = np.unique(np.searchsorted(spread, steps * spread[-1]))
        chosen = np.arange(len(distinct)) if len(distinct) <= len(steps) else chosen
    shown = [format_level(column.levels[int(v)]) if column.levels else v for v in distinct[chosen]]
    return list(zip(known[first[chosen]], shown, strict=True))
