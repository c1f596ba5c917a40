"""What the caller of an audit gave, and what any model is reduced to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fairtrain.data.column import ImputationLog
from fairtrain.data.declaration import Declaration
from fairtrain.data.directions import infer_directions
from fairtrain.data.encoding import Encoder
from fairtrain.data.inference import open_to_inference, require_columns
from fairtrain.data.labels import Labels, has_outcome
from fairtrain.data.schema import Feature
from fairtrain.errors import FairtrainError
from fairtrain.evaluation.effects import Scorer
from fairtrain.metrics.approval import find_cut
from fairtrain.metrics.outcomes import Outcomes
from fairtrain.recourse.cost import Cost
from fairtrain.recourse.finder import CounterfactualFinder
from fairtrain.recourse.searches import Search


@dataclass(frozen=True)
class Rows:
    """``target`` is blank where an outcome is not known."""

    table: pd.DataFrame
    target: pd.Series
    weights: np.ndarray

    @property
    def known(self) -> np.ndarray:
        return has_outcome(self.target)

    def encoded(self, encoder: Encoder, quietly: bool = True) -> Tensor:
        return torch.from_numpy(encoder.encode(self.table, ImputationLog() if quietly else None))


@dataclass(frozen=True)
class Request:
    audited: Rows
    training: Rows | None
    declared: Declaration
    methods: tuple[Search, ...]
    cost: Cost
    monotone: bool | None
    threshold: float | None
    approval_rate: float | None
    device: torch.device
    seed: int

    @property
    def needs_vae(self) -> bool:
        return any("vae" in method.needs for method in self.methods)

    def training_rows(self, why: str) -> Rows:
        if self.training is None:
            raise FairtrainError(f"Give X_train (on the command line, --train): {why}.")
        return self.training

    def with_directions(self, features: Sequence[Feature], labels: Labels) -> tuple[Feature, ...]:
        """Inferred from the training rows, or from the audited ones if only those have labels."""
        rows = self.training if self.training and self.training.known.any() else self.audited
        require_columns(rows.table, [name for feature in features for name in feature.columns])
        undecided = open_to_inference(features, rows.table, self.declared)
        known = np.flatnonzero(rows.known & (rows.weights > 0))
        desired = labels.wanted(rows.target.iloc[known])
        return infer_directions(undecided, rows.table, known, desired, rows.weights[known])

    def cut_for_rate(self, scores: Callable[[Rows], np.ndarray]) -> float:
        assert self.approval_rate is not None
        rows = self.training_rows("the threshold for an approval rate is set on training rows")
        return find_cut(scores(rows), self.approval_rate, rows.weights)


@dataclass(frozen=True)
class AuditedModel:
    """``rule`` says in words where it accepts, and ``notice`` what its user must know."""

    rows: Tensor
    labels: Labels
    outcomes: Outcomes
    finder: CounterfactualFinder
    scorer: Scorer
    rule: str
    notice: str | None = None
