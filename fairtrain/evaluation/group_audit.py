"""Search a model's false negatives and measure it. Audits and runs both report from here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fairtrain.data.encoding import Encoder
from fairtrain.metrics.changes import summarise_changes
from fairtrain.metrics.classification import Cohort, Summaries
from fairtrain.metrics.measurement import Metrics
from fairtrain.metrics.outcomes import Distances, Outcomes
from fairtrain.penalty.objectives import BUILT_IN, Objective
from fairtrain.recourse.cost import get_cross_check_cost
from fairtrain.recourse.counterfactuals import STATUSES, Counterfactuals
from fairtrain.recourse.finder import CounterfactualFinder
from fairtrain.recourse.reversals import (
    TRIED_FOR_REVERSALS,
    compute_reversal_shares,
    find_reversals,
)
from fairtrain.recourse.searches import Search
from fairtrain.recourse.space import Space, lacks_ranks

TRUE_NEGATIVES_SEARCHED = 300  # enough for one mean, which is not given by group


@dataclass(frozen=True)
class GroupAudit:
    """``people`` are the encoded false negatives, at positions ``rows`` of the cohort.

    ``reversals`` is the share of the rejected whom each feature lets in by getting worse.
    """

    cohort: Cohort
    space: Space
    outcomes: Outcomes
    measurement: Metrics
    rows: np.ndarray
    people: Tensor
    counterfactuals: dict[str, Counterfactuals]
    reversals: dict[str, float]

    @property
    def encoder(self) -> Encoder:
        return self.space.encoder

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Indexed by method and by the row's label in ``table``, the cohort's rows."""
        people = table.iloc[self.rows]
        parts = {
            method: found.table(self.encoder, people, self.people)
            for method, found in self.counterfactuals.items()
        }
        joined = pd.concat(parts, names=["method"])
        return joined[list(max(parts.values(), key=lambda part: part.shape[1]))]

    def changes(self) -> pd.DataFrame:
        parts, space = {}, self.space.to(torch.device("cpu"))
        for method, result in self.counterfactuals.items():
            found = result.found.numpy()
            attributes = [attribute.take(self.rows[found]) for attribute in self.cohort.attributes]
            people, points = self.people[found], result.points[found]
            squared = space.squared_costs(points, people).numpy()
            weights = self.cohort.weights[self.rows[found]]
            changes = summarise_changes(
                self.encoder, people.numpy(), points.numpy(), squared, weights, attributes
            )
            parts[method] = changes.set_index(["attribute", "group", "feature"])
        return pd.concat(parts, names=["method"])


def to_search(cohort: Cohort, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the false negatives, and of a sample of the true ones."""
    rejected = ~outcomes.accepted
    negatives = cohort.sample(~cohort.desired & rejected, TRUE_NEGATIVES_SEARCHED)
    return np.flatnonzero(cohort.desired & rejected), negatives


def audit_groups(
    cohort: Cohort,
    rows: Tensor,
    outcomes: Outcomes,
    finder: CounterfactualFinder,
    methods: Sequence[Search],
    objective: Objective | None = None,
    cross_check: bool = True,
    *,
    known_as: np.ndarray | None = None,
    n_features: int | None = None,
    searched_already: Mapping[str, Counterfactuals] = {},
) -> GroupAudit:
    """``rows`` are the cohort's rows, encoded; ``outcomes`` is what the model decided for them.

    To ``cross_check`` is to count reversals, and to search again under the other cost. The rows
    are ``known_as`` their positions to the decision, and ``n_features`` are its own, unless given.
    """
    space, rejected = finder.space, ~outcomes.accepted
    missed, negatives = to_search(cohort, outcomes)
    ids = torch.arange(len(rows)) if known_as is None else torch.from_numpy(known_as)
    searched = np.r_[missed, negatives]
    audited = rows[outcomes.accepted] if any("audited" in m.needs for m in methods) else None

    def by_row(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        spread = np.full(len(rows), np.nan)
        spread[positions] = values
        return spread

    def search(
        finder: CounterfactualFinder,
        methods: Sequence[Search],
        known: Mapping[str, Counterfactuals],
    ) -> tuple[dict[str, Counterfactuals], dict[str, Distances]]:
        results, distances = {}, {}
        for method in methods:
            found = known.get(method.name) or finder.find(
                method, rows[searched], ids=ids[searched], audited=audited
            )
            own = results[method.name] = found.take(slice(len(missed)))
            others = by_row(found.distance[len(missed) :].numpy(), negatives)
            distances[method.name] = Distances(
                own.distance.double().numpy(), own.found.numpy(), others
            )
            if own.lower_bound is not None and own.status is not None:
                settled = own.status.numpy() != STATUSES.index("bounded")
                distances[method.name] = replace(
                    distances[method.name],
                    lower_bound=own.lower_bound.double().numpy(),
                    settled=settled,
                )
        return results, distances

    results, distances = search(finder, methods, searched_already)
    measured, shares = replace(outcomes, distances=distances), {}
    other = get_cross_check_cost(space.cost)
    if cross_check and cohort.is_labelled and not lacks_ranks(space.encoder, other):
        _, distances = search(finder.under(other), select_cross_check_methods(methods), {})
        measured = replace(measured, other_cost=other.name, other_distances=distances)
    if cross_check and len(tried := cohort.sample(rejected, TRIED_FOR_REVERSALS)):
        admitted = find_reversals(space, finder.decision, rows[tried], ids[tried])
        shares = compute_reversal_shares(admitted, cohort.weights[tried])
        by_any = np.any(list(admitted.values()), 0) if admitted else np.full(len(tried), np.nan)
        measured = replace(measured, reversed=by_row(by_any, tried))
    summaries = build_summaries(objective)
    measurement = cohort.measure(measured, n_features or len(space.encoder.features), summaries)
    return GroupAudit(cohort, space, measured, measurement, missed, rows[missed], results, shares)


def build_summaries(objective: Objective | None) -> Summaries:
    """A user's own objective, as a figure to report. The built-in ones always are."""
    if objective is None or objective.name in BUILT_IN:
        return {}
    return {f"objective_{objective.name}": objective.of_draws}


def select_cross_check_methods(methods: Sequence[Search]) -> list[Search]:
    """Those of the ``methods`` that run under both costs: one nearest-point search, and ``nn``."""
    nearest = "gradient" if any(method.name == "gradient" for method in methods) else "spheres"
    return [method for method in methods if method.name in (nearest, "nn")] or list(methods[:1])
