"""Measure trained models on a split, and compare them with their references."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from fairtrain.data.dataset import LabelledTable
from fairtrain.deploy.model import Model
from fairtrain.evaluation.group_audit import GroupAudit, audit_groups, to_search
from fairtrain.evaluation.incumbent import Incumbent
from fairtrain.metrics.alternative import compute_gains, compute_mean_gap
from fairtrain.metrics.choice import Budget, compute_accuracy_budget
from fairtrain.metrics.classification import Cohort
from fairtrain.metrics.measurement import Draws, Key, Metrics
from fairtrain.metrics.regression import measure_regression
from fairtrain.penalty.objectives import Objective
from fairtrain.recourse.batching import find_batched
from fairtrain.recourse.searches import Search

CELLS_TOGETHER = 20_000_000  # of the rows, times the models that are searched at once
ACCURACY: Key = ("", "", "accuracy")


class Evaluator:
    """Measures any model on the same rows, with the same resamples for all.

    ``rows`` are the encoded rows at those ``positions`` of the dataset.
    """

    def __init__(
        self,
        dataset: LabelledTable,
        positions: np.ndarray,
        rows: Tensor,
        *,
        searches: Sequence[Search],
        objective: Objective,
        budget: Budget,
        seed: int,
        device: torch.device,
        resamples: int,
    ) -> None:
        self.dataset, self.rows, self.y = dataset, rows, dataset.y[positions]
        self.attributes = [attribute.take(positions) for attribute in dataset.attributes]
        self.searches, self.methods = searches, [search.name for search in searches]
        self.objective, self.given_budget, self.positions = objective, budget, positions
        self.seed, self.device, self.weights = seed, device, dataset.weights[positions]
        self.resamples = resamples
        self.people = None if dataset.people is None else dataset.people[positions]
        if dataset.labels:
            self.cohort = Cohort(
                dataset.desired[positions],
                self.attributes,
                seed,
                resamples,
                self.weights,
                self.people,
            )

    def for_positions(self, positions: np.ndarray) -> Evaluator:
        """For other rows, on which it can measure given outcomes but run no model."""
        return Evaluator(
            self.dataset, positions, self.rows[:0], searches=self.searches,
            objective=self.objective, budget=self.given_budget, seed=self.seed, device=self.device,
            resamples=self.resamples,
        )  # fmt: skip

    def audit(self, model: Model | Incumbent, cross_check: bool = True) -> GroupAudit:
        if isinstance(model, Model):
            outcomes = model.predict(self.rows).outcomes(self.y)
            finder = model.finder(self.device, seed=self.seed)
            return audit_groups(
                self.cohort, self.rows, outcomes, finder, self.searches, self.objective, cross_check
            )
        assert model.finder is not None and model.rows is not None
        return audit_groups(
            self.cohort, model.rows[self.positions], model.outcomes_at(self.positions),
            model.finder, self.searches, self.objective, cross_check,
            known_as=self.positions, n_features=len(self.dataset.schema.features),
        )  # fmt: skip

    def measure(self, model: Model | Incumbent) -> Metrics:
        if isinstance(model, Incumbent) and model.finder is None:
            return self.cohort.measure(model.outcomes_at(self.positions), 1)
        if isinstance(model, Incumbent) or model.labels:
            return self.audit(model, cross_check=False).measurement
        prediction = model.outputs(self.rows)[:, 0].numpy()
        return measure_regression(
            self.y, prediction, self.weights, self.attributes, self.seed, self.people
        )

    def measure_all(self, models: Sequence[Model]) -> Iterator[Metrics]:
        """As :meth:`measure`, for a run's candidates, which are searched together."""
        if not (models and models[0].labels):
            yield from map(self.measure, models)
            return
        size = max(CELLS_TOGETHER // self.rows.numel(), 1)
        for start in range(0, len(models), size):
            yield from self._measure_together(models[start : start + size])

    def _measure_together(self, models: Sequence[Model]) -> Iterator[Metrics]:
        outcomes = [model.predict(self.rows).outcomes(self.y) for model in models]
        finders = [model.finder(self.device, seed=self.seed) for model in models]
        people = [self.rows[np.concatenate(to_search(self.cohort, own))] for own in outcomes]
        found = {s.name: find_batched(finders, s, people) for s in self.searches if s.runs_together}
        for index, (own, finder) in enumerate(zip(outcomes, finders, strict=True)):
            yield audit_groups(
                self.cohort, self.rows, own, finder, self.searches, self.objective, False,
                searched_already={name: each[index] for name, each in found.items()},
            ).measurement  # fmt: skip

    def gap(self, draws: Draws, method: str = "") -> np.ndarray:
        """The mean NAWB gap over the attributes that have one, under one method or all."""
        return compute_mean_gap(draws, [method] if method else self.methods, self.names)

    def gains(self, draws: Draws, reference: Draws, method: str = "") -> dict[str, np.ndarray]:
        """Gap left, resistance and net gap left, under one method or over all of them."""
        return compute_gains(draws, reference, [method] if method else self.methods, self.names)

    @property
    def names(self) -> list[str]:
        return [attribute.name for attribute in self.attributes]

    def budget(self, reference: Draws) -> Budget:
        """The points that a candidate may lose."""
        rate = reference["", "", "approval_rate"][0]
        desired_share = np.average(self.cohort.desired, weights=self.weights)
        return self.given_budget or {
            "accuracy": compute_accuracy_budget(reference[ACCURACY][0], rate, desired_share)
        }
