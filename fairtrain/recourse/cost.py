"""What a change costs a person.

A cost gives each value of an ordered feature a *position*, and moving costs the difference between
two positions. The features' costs, each times its weight, combine as a Euclidean length.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from fairtrain.components import Part, as_part
from fairtrain.data.column import Column
from fairtrain.data.distribution import estimate_quantiles
from fairtrain.errors import FairtrainError


class Cost(Part):
    """The base of all costs. Write :meth:`position`, and set the two constants if you like.

    Attributes:
        switch: The cost of changing among three or more unordered levels.
        blank: The cost of filling a blank, with any value.
        weights: By feature; ``cost_weights`` sets them.

    Here a move costs the logarithm of its ratio, so any doubling costs about the same:

    >>> class LogRatio(Cost):
    ...     def position(self, values, column):
    ...         return np.arcsinh(values)
    >>> import fairtrain
    >>> fairtrain.check_part(LogRatio())
    """

    switch: float = 0.5
    blank: float = 0.5
    weights: Mapping[str, float] = {}

    def position(self, values: np.ndarray, column: Column) -> np.ndarray:
        """``[n]`` positions, which must rise with the ``[n]`` sorted ``values`` of one feature.

        The values are in the feature's own units, and reach beyond its training range. An ordinal's
        are 0, 1, 2 and so on. ``column`` has ``name``, ``minimum``, ``maximum`` and ``levels``.
        """
        raise FairtrainError(f"{type(self).__name__} must define position(values, column).")

    def weighted(self, weights: Mapping[str, float]) -> Self:
        """A copy with these ``weights``."""
        cost = copy.copy(self)
        vars(cost)["weights"] = dict(weights)
        return cost


class Percentile(Cost):
    """A move costs its shift in mid-rank among the training rows.

    That is the same in any unit, and a long tail does not make the rest of a column cheap.
    """

    def position(self, values: np.ndarray, column: Column) -> np.ndarray:
        lowest, highest, span = column.knots[0], column.knots[-1], column.span
        knots, ranks = (lowest - span, *column.knots, highest + span), (0, *column.ranks, 1)
        # Ranks end where the rows do. If bounds allow a move beyond them, it must not be free.
        low, high = column.bounds
        beyond = values.clip(min(low, lowest), max(high, highest)) - values.clip(lowest, highest)
        return np.interp(values, knots, ranks) + beyond / span


class Hybrid(Cost):
    """The mean of a value's mid-rank, and of the value in units of its central 98% span.

    The rank keeps a long tail from making the rest of a column cheap. The second part has no
    cap, so that a long move into that tail is never cheap either.
    """

    switch = blank = 0.75  # as a two-valued feature's change costs

    def position(self, values: np.ndarray, column: Column) -> np.ndarray:
        low, high = estimate_quantiles(column.knots, column.ranks, (0.01, 0.99))
        span = high - low or column.span
        return (np.interp(values, column.knots, column.ranks) + (values - low) / span) / 2


class Range(Cost):
    """A move costs its share of the whole training range, as in Kuratomi et al. (2022)."""

    switch, blank = 2**0.5, 1.0

    def position(self, values: np.ndarray, column: Column) -> np.ndarray:
        ends = (column.minimum, column.maximum, *column.knots[:1], *column.knots[-1:])
        return (values - column.minimum) / (max(ends) - min(ends) or 1.0)


class Tabulated(Cost):
    """A user's cost as a saved model has it: for each feature, values and their positions."""

    def __init__(
        self, name: str, switch: float, blank: float, tables: Mapping[str, Sequence[Any]]
    ) -> None:
        self.name, self.switch, self.blank, self.tables = name, switch, blank, tables

    def __repr__(self) -> str:
        return f"Tabulated({self.name!r})"

    def position(self, values: np.ndarray, column: Column) -> np.ndarray:
        knots, positions = map(np.array, self.tables[column.name])
        below, above = (np.diff(positions) / np.diff(knots))[[0, -1]]
        beyond = values - values.clip(knots[0], knots[-1])
        return np.interp(values, knots, positions) + beyond * np.where(beyond < 0, below, above)


BUILT_IN: dict[str, type[Cost]] = {"hybrid": Hybrid, "percentile": Percentile, "range": Range}


def as_cost(cost: Any, weights: Any = ()) -> Cost:
    """From a name or an object. ``weights``, as a dict or as pairs, replace any that it has."""
    chosen = as_part("cost", cost, Cost, BUILT_IN)
    return chosen.weighted(weights) if weights else chosen


def get_cross_check_cost(cost: Cost) -> Cost:
    """The cost under which a result is checked a second time."""
    return (Range if isinstance(cost, Hybrid | Percentile) else Percentile)().weighted(cost.weights)
