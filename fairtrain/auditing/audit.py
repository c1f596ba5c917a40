"""Who bears a classifier's burden, and how sure is the answer?"""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import torch

from fairtrain.adapters.scores import Side
from fairtrain.auditing.preparation import prepare_audit
from fairtrain.auditing.request import AuditedModel, Rows
from fairtrain.auditing.result import AuditResult
from fairtrain.components import QUICK_METHODS
from fairtrain.data.declaration import Columns, as_tuple
from fairtrain.data.encoding import Encoder
from fairtrain.data.frames import as_table
from fairtrain.data.groups import build_attributes
from fairtrain.data.inference import infer_sensitive_features, require_columns
from fairtrain.data.splits import encode_people
from fairtrain.errors import FairtrainError, warn
from fairtrain.evaluation.group_audit import audit_groups
from fairtrain.metrics.classification import Cohort
from fairtrain.metrics.unlabelled import UnlabelledCohort
from fairtrain.penalty.objectives import Objective, as_objective
from fairtrain.precision import use_plain_torch
from fairtrain.recourse.cost import Cost
from fairtrain.recourse.searches import Search

WORSE_THAN_CHANCE = 0.4  # balanced accuracy


def audit(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    X_train: Any = None,
    y_train: Any = None,
    sample_weight: Any = None,
    sample_weight_train: Any = None,
    person: str | None = None,
    methods: Sequence[Search | str] | None = None,
    objective: Objective | None = None,
    cost: Cost | str | None = None,
    cost_weights: Mapping[str, float] | None = None,
    monotone: bool | None = None,
    threshold: float | None = None,
    approval_rate: float | None = None,
    accept: Side | None = None,
    inputs: Sequence[str] | None = None,
    encoder: Encoder | None = None,
    device: torch.device | str = "cpu",
    random_state: int = 0,
    **columns: Unpack[Columns],
) -> AuditResult:
    """Measure ``model`` on held-out rows ``X`` ``[n, columns]`` and their labels ``y`` ``[n]``.

    Args:
        model: A fairtrain estimator or module; a fitted scikit-learn estimator or pipeline; an
            XGBoost, LightGBM, CatBoost, ONNX or torch model; the path of a model's file; or a
            function from a table to labels, probabilities or scores.
        y: If any is blank, or it is left out, all the rejected are searched and NAWB is NaN.
        X_train, y_train: The training rows. They scale distances and supply neighbours and the
            CCHVAE. A fairtrain model needs them only for a pool that it no longer has.
        sample_weight, sample_weight_train: The weights of the rows of ``X`` and ``X_train``.
        sensitive, desired: The columns of ``X`` that define groups, and the outcome (or list of
            outcomes) that people want. A fairtrain model knows its own.
        person: The column that identifies people who have several rows. Intervals then resample
            people, and the column is dropped.
        methods: Names or searches. By default, all that the model and the given rows allow.
        objective: One of your own, to report for each method and attribute.
        drop: Columns that the model is handed but ignores. They never change or count as features.
        cost, cost_weights: By default a fairtrain model's own, and otherwise ``hybrid``.
        monotone: Whether to infer the directions that are not declared. By default they are,
            unless a fairtrain model or ``encoder`` has settled them already.
        threshold, approval_rate: An operating point in place of the model's own. The threshold is
            a chance of the desired outcome, or the cut-off of a score on any other scale.
        accept: For a model with one score: the side of ``threshold`` that is accepted, which is
            then in the score's own terms. ``above``, ``at_least``, ``below`` or ``at_most``.
        inputs: The columns that the model reads, in order, if it keeps no names.
        encoder: For a torch module that reads ``NAWBLoss.inputs``, that loss's encoder.

    The other arguments describe columns, as for :class:`~fairtrain.FairClassifier`.

    >>> import fairtrain
    >>> X, y, columns = fairtrain.load_dataset("compas")
    >>> def rule(rows):
    ...     return rows.priors_count < 3
    >>> result = audit(rule, X[:500], y[:500], X_train=X[500:], methods=["spheres"], **columns)
    >>> result.by_attribute.worst_group["spheres", "race"]
    'African-American'
    """
    objective = None if objective is None else as_objective(objective)
    people = None
    if person is not None:
        if not isinstance(person, str | int):
            raise FairtrainError(f"person names one column; it is not a {type(person).__name__}.")
        require_columns(table := as_table(X), [person := str(person)])
        people, columns["drop"] = (
            encode_people(table[person]),
            (*as_tuple(columns.get("drop")), person),
        )
    subject, request = prepare_audit(
        model, X, y, X_train=X_train, y_train=y_train, sample_weight=sample_weight,
        sample_weight_train=sample_weight_train,
        methods=QUICK_METHODS if methods is None else methods,
        cost=cost, cost_weights=cost_weights, monotone=monotone, threshold=threshold,
        approval_rate=approval_rate, accept=accept, inputs=inputs, encoder=encoder, device=device,
        random_state=random_state, needs_groups=True, **columns,
    )  # fmt: skip
    audited, finder = request.audited, subject.finder
    attributes = build_attributes(
        audited.table, infer_sensitive_features(audited.table, request.declared)
    )
    with use_plain_torch():
        chosen = [m for m in request.methods if methods is not None or not finder.lack(m)]
        for method in chosen:
            finder.check(method)
        desired = subject.labels.known_wanted(audited.target)
        is_labelled = audited.known[audited.weights > 0].all()
        cohort = (Cohort if is_labelled else UnlabelledCohort)(
            desired | ~is_labelled, attributes, request.seed, weights=audited.weights, people=people
        )
        group_audit = audit_groups(
            cohort, subject.rows, subject.outcomes, finder, chosen, objective
        )
    if group_audit.measurement.draws["", "", "balanced_accuracy"][0] < WORSE_THAN_CHANCE:
        warn("The model does worse than chance. Check desired, and any accept.")
    rule = _describe_acceptance(subject, audited)
    return AuditResult(
        group_audit, audited.table, subject.labels, subject.scorer, subject.notice, rule
    )


def _describe_acceptance(subject: AuditedModel, audited: Rows) -> str:
    share = np.average(subject.outcomes.accepted, weights=audited.weights)
    return f"Accepted: {share:.1%} of the {len(audited.table):,} rows, where {subject.rule}."
