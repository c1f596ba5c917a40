"""One fold of one table: its reference, and the measures that every contender is held to."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from benchmarks.gap.setups import build_fold
from fairtrain.deploy.model import Model
from fairtrain.metrics.gain import SHORTEST
from fairtrain.nn.stack import Stack
from fairtrain.recourse.batching import find_batched
from fairtrain.recourse.cost import as_cost
from fairtrain.recourse.searches import as_search
from fairtrain.training.assembly import StackPlan, build_space
from fairtrain.training.operating_point import as_models, hold_approval_rates
from fairtrain.training.pipeline import build_data_module
from fairtrain.training.stacks import RunContext, train_members, train_references

WEIGHTS = (0.125, 0.5, 2.0, 4.0, 8.0, 32.0)
MEASURES = (
    ("gradient", "hybrid"),
    ("gradient", "percentile"),
    ("gradient", "range"),
    ("nn", "hybrid"),
)
TRUE_NEGATIVE_COUNT, MAX_TRAINING_ROWS = 300, 12_000
CPU = torch.device("cpu")


class Arena:
    def __init__(self, name: str, fold: int) -> None:
        self.dataset, settings = build_fold(name, fold)
        self.settings, self.seed = replace(settings, lambda_nawb=WEIGHTS), settings.seed
        self.data = build_data_module(self.dataset, settings)
        self.rows, self.space = self.data.rows["train"], build_space(self.data, settings)
        self.plan = StackPlan([(0.5, self.seed)]).fitted(self.data, settings, CPU)
        self._references = train_references(self.data, settings, RunContext(), self.plan)
        self.network = self._references[self.seed].network
        (self.reference,) = self.build_models([])
        self.accepted = self.reference.predict(self.rows).accepted

    def train_curve(self, **changed: object) -> list[Stack]:
        settings = replace(self.settings, **changed)
        plan = replace(self.plan, sampler=None).fitted(self.data, settings, CPU)
        trained = train_members(self.data, settings, RunContext(), plan, self._references)
        return [trained[weight, self.seed].network for weight in WEIGHTS]

    def build_models(self, networks: Sequence[Stack]) -> list[Model]:
        """The reference, and then each network at its approval rate."""
        members = {(float(i), self.seed): n for i, n in enumerate([self.network, *networks])}
        models = as_models(members, self.data, self.settings, None)
        return list(hold_approval_rates(models, self.data, {})[0].values())

    def measure(self, models: Sequence[Model], split: str) -> dict[str, np.ndarray]:
        """Each row's distance, 0 unless it is a false negative. Test rows get every measure."""
        positions = self.dataset.rows[split]
        order = np.random.default_rng(0).permutation(len(positions))
        order = order[: MAX_TRAINING_ROWS if split == "train" else None]
        rows, desired = (
            self.data.rows[split][order.tolist()],
            self.dataset.desired[positions[order]],
        )
        predictions = [model.predict(rows) for model in models]
        missed = [np.flatnonzero(desired & ~p.accepted) for p in predictions]
        negatives = [
            np.flatnonzero(~desired & ~p.accepted)[:TRUE_NEGATIVE_COUNT] for p in predictions
        ]
        people = [rows[np.r_[pair]] for pair in zip(missed, negatives, strict=True)]
        measures = MEASURES if split == "test" else MEASURES[:1]
        distances = np.zeros((len(models), len(measures), len(rows)), np.float32)
        log_distances = np.zeros(distances.shape[:2])
        for index, (method, cost) in enumerate(measures):
            finders = [model.finder().under(as_cost(cost)) for model in models]
            for number, found in enumerate(find_batched(finders, as_search(method), people)):
                own, others = np.split(found.distance.numpy(), [len(missed[number])])
                distances[number, index, missed[number]] = own
                log_distances[number, index] = np.log(others.clip(SHORTEST)).mean()
        return {
            "positions": positions[order],
            "distances": distances,
            "log_distances": log_distances,
            "scores": np.array([p.score for p in predictions], np.float32),
            "accepted": np.array([p.accepted for p in predictions]),
        }
