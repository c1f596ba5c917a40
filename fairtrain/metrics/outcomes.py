"""What a model did with some rows: its decisions, its scores and its searches' distances."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Distances:
    """One method's result for each false negative, in row order.

    ``true_negatives`` has an entry for each row: its distance if it was searched, else NaN. A
    search that proves has a ``lower_bound`` for each distance, and says which it has ``settled``.
    """

    distance: np.ndarray
    found: np.ndarray
    true_negatives: np.ndarray | None = None
    lower_bound: np.ndarray | None = None
    settled: np.ndarray | None = None


@dataclass(frozen=True)
class Outcomes:
    """What a model did with a cohort. ``score`` is its probability of a desired outcome.

    A model without probabilities may still have a ``ranking``, which rises toward acceptance.
    ``other_distances`` are under a second cost, named ``other_cost``. ``reversed`` is 1 for a
    rejected row that a worse value lets in, 0 for one that it does not, and NaN if not tried.
    """

    accepted: np.ndarray
    score: np.ndarray | None = None
    distances: Mapping[str, Distances] = field(default_factory=dict)
    class_is_right: np.ndarray | None = None
    other_cost: str = ""
    other_distances: Mapping[str, Distances] = field(default_factory=dict)
    reversed: np.ndarray | None = None
    ranking: np.ndarray | None = None
