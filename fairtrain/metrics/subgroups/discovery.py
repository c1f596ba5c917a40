"""Split the rows, find rules on one part, and keep those that the other part confirms."""

from collections.abc import Container, Sequence

import numpy as np
import pandas as pd

from fairtrain.metrics.classification import Cohort
from fairtrain.metrics.subgroups.conditions import Condition, evaluate_rule, format_rule
from fairtrain.metrics.subgroups.confirmation import confirm
from fairtrain.metrics.subgroups.search import propose

MOST_SEARCHED = 10_000  # rows; any more are better spent on confirming


def split(cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
    """Positions of the desired-label rows that find rules, and of those that confirm them."""
    counted = np.flatnonzero(cohort.desired & (cohort.weights > 0))
    if (people := cohort.bootstrap.people) is not None:  # the test needs independent rows
        shuffled = np.random.default_rng(0).permutation(counted)
        counted = np.sort(shuffled[np.unique(people[shuffled], return_index=True)[1]])
    is_counted = np.isin(np.arange(len(cohort.desired)), counted)
    searched = cohort.sample(is_counted, min(len(counted) // 2, MOST_SEARCHED))
    return searched, np.setdiff1d(counted, searched)


def discover(
    table: pd.DataFrame,
    cohort: Cohort,
    distance: np.ndarray,
    conditions: Sequence[Condition],
    n_features: int,
    inputs: Container[str] = (),
) -> tuple[pd.DataFrame, np.ndarray]:
    """The confirmed rules, worst first, and the rows of ``table`` that each has: ``[rules, n]``.

    ``distance`` is ``[n]``, and NaN for all but the false negatives.

    >>> table = pd.DataFrame({"age": np.arange(400) % 80})
    >>> cohort, distance = Cohort(np.ones(400, bool), [], 0), np.where(table.age < 50, np.nan, 1)
    >>> discover(table, cohort, distance, [Condition("age", ((">=", 50),))], 2)[0].iloc[0, :2]
    rule     age >= 50
    count        150.0
    Name: 0, dtype: object
    """
    (searched, held), weights = split(cohort), cohort.weights
    load = np.nan_to_num(distance)
    rules = propose(table.iloc[searched], load[searched], weights[searched], conditions, inputs)
    inside = np.array([evaluate_rule(rule, table) for rule in rules], bool).reshape(-1, len(table))
    missed = ~np.isnan(distance[held])
    figures = confirm(inside[:, held], missed, load[held], weights[held], n_features)
    rules, inside = [rules[index] for index in figures.index], inside[figures.index.astype(int)]
    about = {
        "rule": pd.Series(map(format_rule, rules), dtype=str),
        "count": inside @ weights,
        "share": inside @ weights / weights.sum(),
        "uses_inputs": np.array([any(c.column in inputs for c in rule) for rule in rules], bool),
    }
    return pd.DataFrame(about).join(figures.reset_index(drop=True)), inside
