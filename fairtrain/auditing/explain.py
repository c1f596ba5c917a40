"""Reasons that a person can act on, for any model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fairtrain.adapters.decision import TableDecision
from fairtrain.adapters.scores import Side
from fairtrain.auditing.preparation import prepare_audit
from fairtrain.auditing.request import AuditedModel, Request
from fairtrain.data.declaration import Columns
from fairtrain.data.encoding import Encoder
from fairtrain.deploy.explain import MAX_CHANGES, build_reasons_table, restore_index
from fairtrain.errors import format_values, warn
from fairtrain.precision import use_plain_torch
from fairtrain.recourse.cost import Cost
from fairtrain.recourse.reasons.rounding import as_printed
from fairtrain.recourse.reasons.scored_decision import ScoredDecision
from fairtrain.recourse.space import Space


def explain(
    model: Any,
    X: Any,
    *,
    X_train: Any = None,
    y_train: Any = None,
    max_changes: int = MAX_CHANGES,
    alternatives: int = 1,
    in_words: bool = False,
    sample_weight_train: Any = None,
    cost: Cost | str | None = None,
    cost_weights: Mapping[str, float] | None = None,
    monotone: bool | None = None,
    threshold: float | None = None,
    approval_rate: float | None = None,
    accept: Side | None = None,
    inputs: Sequence[str] | None = None,
    encoder: Encoder | None = None,
    random_state: int = 0,
    **columns: Unpack[Columns],
) -> pd.DataFrame:
    """A few changes, in round numbers, that get each rejected row of ``X`` accepted.

    Args:
        X: ``[n, columns]``. It needs no sensitive column, unless the model reads one.
        X_train, y_train: They set costs, bounds and directions. A fairtrain model needs neither.
        max_changes: A person for whom so few are not enough gets the fewest found, with a warning.
        alternatives: Up to this many rows for each person, which change different features.
        in_words: Add ``cf_changes``, in which the change that matters most is first. For a person
            with no recourse, it names the fixed features that decide it.

    The model and the other arguments are those of :func:`~fairtrain.audit`. List under ``fixed``
    or ``sensitive`` whatever a person cannot be asked to change.

    Returns:
        The rejected rows, under ``X``'s index: the features, ``cf_found`` and ``cf_distance``.

    >>> people = pd.DataFrame({"income": range(10_250, 90_000, 500), "age": [17, 30, 45, 60] * 40})
    >>> def lender(rows):
    ...     return (rows.income >= 33_800) & (rows.age >= 18)
    >>> columns = {"desired": 1, "fixed": ["age"], "higher_is_better": ["income"]}
    >>> found = explain(lender, people[:2], X_train=people, in_words=True, **columns)
    >>> print(*found.cf_changes, sep="\\n")
    no legal change was found; decided by what cannot change: age
    income 10,750 -> 34,000
    """
    subject, request = prepare_audit(
        model, X, X_train=X_train, y_train=y_train, sample_weight_train=sample_weight_train,
        methods=["spheres"], cost=cost, cost_weights=cost_weights, monotone=monotone,
        threshold=threshold, approval_rate=approval_rate, accept=accept, inputs=inputs,
        encoder=encoder, random_state=random_state, **columns,
    )  # fmt: skip
    found = explain_prepared(subject, request, max_changes, alternatives)
    return restore_index(found, request.audited.table, in_words)


@use_plain_torch()
def explain_prepared(
    subject: AuditedModel, request: Request, max_changes: int, alternatives: int = 1
) -> pd.DataFrame:
    """As :func:`~fairtrain.deploy.explain.build_reasons_table`."""
    finder, accepted, table = subject.finder, subject.outcomes.accepted, request.audited.table
    judge = ScoredDecision(finder.decision.margin)
    if isinstance(finder.decision, TableDecision):
        judge = _ScoredTableDecision(finder.decision, accepted)
        _warn_of_unknown_directions(finder.space.encoder, request)

    def find(space: Space, skipped: np.ndarray) -> pd.DataFrame:
        return build_reasons_table(
            space, judge, table, subject.rows, skipped, max_changes, alternatives, finder.seed
        )

    found = find(finder.space, accepted)
    if finder.inferred and len(unsolved := found.index[~found.cf_found]):
        skipped = ~np.isin(np.arange(len(table)), unsolved)
        second = find(finder.space.without_directions(finder.inferred), skipped)
        if len(second := second[second.cf_found]):
            found = pd.concat([found.drop(second.index), second]).sort_index(kind="stable")
    return found


def _warn_of_unknown_directions(encoder: Encoder, request: Request) -> None:
    if request.monotone is False or (request.training and request.training.known.any()):
        return
    free = [c.name for c in encoder.scalars if not c.feature.sign and c.feature.change == "free"]
    if names := [name for name in free if name not in request.declared.either_way]:
        warn(
            f"A reason may ask for a worse value of {format_values(names, 8)}. Give y_train (on "
            "the command line, --target), or declare which way each helps."
        )


class _ScoredTableDecision(ScoredDecision):
    """Asks another library's model about the very numbers that will be printed."""

    def __init__(self, decision: TableDecision, accepted: np.ndarray) -> None:
        super().__init__(decision.margin)
        self.rule, (self.table, self.rows) = decision.rule, decision.audited
        self.encoder = as_printed(decision.encoder, self.table)
        self.has_scores = self.rule.reading is not None
        self.scoring = replace(self.rule, gives_labels=not self.has_scores)
        # Where labels decide, scores are a second question. Below this one the first is spared.
        self.hopeless = -np.inf
        if self.has_scores and self.rule.goes_by_labels:
            scores = self.scoring.margins(self.table)
            highest = scores[~accepted].max(initial=-np.inf)
            if highest <= 0 and (scores[accepted] > highest).all():
                self.hopeless = highest

    def _decode(self, points: Tensor, ids: Tensor) -> pd.DataFrame:
        return self.encoder.decode(points.numpy(), self.rows[ids].numpy(), self.table, ids.numpy())

    def _accepts(self, table: pd.DataFrame) -> np.ndarray:
        return self.rule.margins(table) > self.rule.model.adapter.clearance

    def accepts(self, points: Tensor, ids: Tensor) -> Tensor:
        return torch.from_numpy(self._accepts(self._decode(points, ids)))

    def assess(self, points: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.scoring.margins(table := self._decode(points, ids))
        accepted = scores > self.rule.model.adapter.clearance
        if self.has_scores and self.rule.goes_by_labels:
            accepted = scores > self.hopeless
            if accepted.any():
                accepted[accepted] = self._accepts(table[accepted].reset_index(drop=True))
        return torch.from_numpy(accepted), torch.from_numpy(scores)
