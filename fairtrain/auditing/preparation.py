"""From any model and a caller's arguments to one form, which searches can work on."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch

from fairtrain.adapters.external import ExternalModel
from fairtrain.adapters.loading import build_adapter, open_foreign
from fairtrain.adapters.scores import Side
from fairtrain.auditing.external_model import prepare_external_model
from fairtrain.auditing.fairtrain_model import merge_model_groups, prepare_fairtrain_model
from fairtrain.auditing.request import AuditedModel, Request, Rows
from fairtrain.checks import Flag, Seed, check, check_operating_point
from fairtrain.data.declaration import Columns, Declaration, as_tuple
from fairtrain.data.encoding import Encoder
from fairtrain.data.frames import as_table, as_target, has_names
from fairtrain.data.groups import NO_GROUPS
from fairtrain.data.inference import infer_sensitive_features
from fairtrain.data.schema import Feature
from fairtrain.data.weighting import resolve_row_weights
from fairtrain.deploy.model import Deployable, Model
from fairtrain.deploy.storage import load_model
from fairtrain.errors import FairtrainError, warn
from fairtrain.precision import use_plain_torch
from fairtrain.recourse.cost import Cost, Hybrid, as_cost
from fairtrain.recourse.searches import Search, as_searches
from fairtrain.recourse.weights import as_weights


def prepare_audit(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    X_train: Any = None,
    y_train: Any = None,
    sample_weight: Any = None,
    sample_weight_train: Any = None,
    methods: Sequence[Search | str],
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
    needs_groups: bool = False,
    **columns: Unpack[Columns],
) -> tuple[AuditedModel, Request]:
    """The arguments are those of :func:`~fairtrain.audit`."""
    declared, model = Declaration.from_keywords(columns), resolve_model(model)
    check_operating_point(approval_rate, threshold, any_scale=True)
    is_own = isinstance(model, Model)
    if is_own:
        if accept or inputs or encoder:
            raise FairtrainError("accept, inputs and encoder are not for a fairtrain model.")
        X, X_train = (each if each is None else model.table(each) for each in (X, X_train))
        if needs_groups:
            declared = _merge_model_weight(
                model, merge_model_groups(model, declared), X, sample_weight
            )
    audited = _build_rows(X, y, resolve_row_weights(X, declared.weight, sample_weight))
    if audited.table.empty:
        raise FairtrainError("There are no rows to audit.")
    if needs_groups and not infer_sensitive_features(audited.table, declared):
        raise FairtrainError(NO_GROUPS)
    request = Request(
        audited,
        _build_training_rows(X_train, y_train, sample_weight_train, declared, X),
        declared,
        as_searches(methods),
        _resolve_cost(model.cost if is_own else Hybrid(), cost, cost_weights),
        check("monotone", monotone, Flag | None),
        threshold,
        approval_rate,
        torch.device(device),
        check("random_state", random_state, Seed),
    )
    if not is_own:  # under the caller's own default dtype
        model = ExternalModel(build_adapter(model, encoder), X, declared, as_tuple(inputs))
    with use_plain_torch():
        if is_own:
            return prepare_fairtrain_model(model, request), request
        return prepare_external_model(
            model, request, check("accept", accept, Side | None), inputs
        ), request


def resolve_model(model: Any) -> Any:
    """Ours as a ``Model``, and any other as it is."""
    if isinstance(model, str | Path):
        foreign = open_foreign(Path(model).expanduser())
        return load_model(model) if foreign is None else foreign
    return model.deployed() if isinstance(model, Deployable) else model


def copy_directions(
    features: Sequence[Feature], ordered: Container[str], model: Any, declared: Declaration
) -> Declaration:
    """``declared``, with the directions of those ``ordered`` features that ``model`` reads too."""
    shared = [f for f in features if f.name in ordered and not (f.dummies or f.formula)]
    if isinstance(model, Model):
        shared = [feature for feature in shared if feature.name in model.encoder.directions]
    higher, lower, either = (tuple(f.name for f in shared if f.sign == s) for s in (1, -1, 0))
    ordinal = {feature.name: feature.order for feature in shared if feature.order}
    return replace(
        declared,
        higher_is_better=higher,
        lower_is_better=lower,
        either_way=either,
        ordinal={**declared.ordinal, **ordinal},
    )


def _merge_model_weight(model: Model, declared: Declaration, X: Any, given: Any) -> Declaration:
    if model.weight is None or declared.weight or given is not None:
        return declared
    if model.weight not in X:
        warn(
            f"The model's rows were weighted by {model.weight!r}. X lacks it, and is not weighted."
        )
        return declared
    return replace(declared, weight=model.weight)


def _build_rows(X: Any, y: Any, weights: np.ndarray) -> Rows:
    table = as_table(X)
    unknown = pd.Series(None, table.index, object, "y")
    return Rows(table, unknown if y is None else as_target(y, X), weights)


def _build_training_rows(
    X: Any, y: Any, given: Any, declared: Declaration, audited: Any
) -> Rows | None:
    if X is None:
        return None
    if has_names(X) != has_names(audited):
        raise FairtrainError("X and X_train must both be data frames, or both arrays.")
    column = declared.weight if given is None and declared.weight in as_table(X) else None
    rows = _build_rows(X, y, resolve_row_weights(X, column, given, "sample_weight_train"))
    if rows.table.empty:
        raise FairtrainError("X_train has no rows.")
    kept = rows.weights > 0
    return rows if kept.all() else Rows(rows.table[kept], rows.target[kept], rows.weights[kept])


def _resolve_cost(own: Cost, cost: Cost | str | None, weights: Mapping[str, float] | None) -> Cost:
    charged = as_cost(own if cost is None else cost)
    if weights is not None:
        return charged.weighted(dict(as_weights(weights)))
    return charged if charged.weights else charged.weighted(own.weights)
