"""A fairtrain model, made ready for an audit under the caller's own constraints."""

from dataclasses import replace

import pandas as pd

from fairtrain.auditing.request import AuditedModel, Request
from fairtrain.checks import Share, check
from fairtrain.data.column import Column
from fairtrain.data.declaration import DIRECTIONS, Declaration
from fairtrain.data.encoding import Encoder
from fairtrain.data.inference import constrain, require_columns
from fairtrain.data.labels import Labels
from fairtrain.data.levels import normalise_level
from fairtrain.data.links import add_links
from fairtrain.data.schema import Feature
from fairtrain.deploy.model import Model
from fairtrain.errors import FairtrainError, build_unknown_name_error, format_values, warn
from fairtrain.evaluation.effects import Scorer
from fairtrain.log_odds import to_log_odds
from fairtrain.metrics.outcomes import Outcomes
from fairtrain.recourse.cchvae import CCHVAE

LIMITS = ("derived", "step_size", "largest_change")


def prepare_fairtrain_model(model: Model, request: Request) -> AuditedModel:
    labels, audited, training = (
        _check_labels(model, request.declared),
        request.audited,
        request.training,
    )
    model = replace(
        model.with_encoder(adapt_encoder(model.encoder, request, labels)), cost=request.cost
    )
    if training and training.known.any():
        model = model.with_training_rows(
            training.table, training.target, request.seed, training.weights
        )
    if request.needs_vae and model.pool and not model.vae:  # other features are fixed now
        model = replace(model, vae=CCHVAE.fit(model.space, model.pool.rows, request.seed))
    if request.approval_rate:
        cut = request.cut_for_rate(lambda rows: model.decisive_scores(rows.encoded(model.encoder)))
        model = replace(model, cut=cut)
    elif request.threshold is not None:
        model = replace(model, cut=to_log_odds(check("threshold", request.threshold, Share)))
    prediction = model.predict(rows := audited.encoded(model.encoder, quietly=False))
    outcomes = Outcomes(prediction.accepted, prediction.score)
    if audited.known.all():
        outcomes = prediction.outcomes(labels.codes(audited.target))
    rule = f"the chance of {labels.desired_in_words} is above {model.threshold:.4g}"
    rule += ", give or take the reject option's band" * bool(model.reject)
    finder = model.finder(request.device, seed=request.seed)
    scorer = Scorer(audited.table[model.encoder.inputs], model.outcomes)
    return AuditedModel(rows, labels, outcomes, finder, scorer, rule, model.legal_notice)


def _check_labels(model: Model, declared: Declaration) -> Labels:
    if model.labels is None:
        raise FairtrainError("A regression model rejects nobody, so it has no burden to audit.")
    if declared.desired and set(map(normalise_level, declared.desired)) != set(
        map(normalise_level, model.labels.desired)
    ):
        raise FairtrainError(
            f"The model was trained with {format_values(model.labels.desired)} as desired, "
            f"not {format_values(declared.desired)}."
        )
    return model.labels


def merge_model_groups(model: Model, declared: Declaration) -> Declaration:
    """The model's sensitive columns, edges and orders, wherever the caller gave none."""
    sensitive = declared.sensitive or tuple(feature.name for feature in model.sensitive)
    own = [feature for feature in model.sensitive if feature.name in sensitive]
    return replace(
        declared,
        sensitive=sensitive,
        missing={f.name: f.missing for f in own if f.missing} | dict(declared.missing),
        edges={f.name: f.edges for f in own if f.edges} | dict(declared.edges),
        ordinal={f.name: f.order for f in own if f.order} | dict(declared.ordinal),
    )


def adapt_encoder(encoder: Encoder, request: Request, labels: Labels) -> Encoder:
    """A model's own encoder, under the caller's constraints on top of its own."""
    declared, table = request.declared, request.audited.table
    known = [*encoder.names, *encoder.inputs]
    for role in ("fixed", "increase_only", "decrease_only", "bounds", *DIRECTIONS, *LIMITS):
        for name in getattr(declared, role):
            if name not in (*known, *declared.sensitive, *declared.drop):
                raise build_unknown_name_error("feature", name, encoder.names)
    require_columns(table, [name for name in declared.columns if name not in known])
    if stray := set(declared.edges) - set(declared.sensitive):
        raise FairtrainError(
            f"edges group sensitive columns only, not {format_values(sorted(stray))}."
        )
    if new := set(declared.dummies.values()) - {c.feature.dummies for c in encoder.features}:
        raise _as_trained(f"does not read {format_values(new.pop())} as one category", "dummies")
    for column in encoder.columns:
        _refuse_another_reading(column, declared)
    features = [_constrain_column(column, declared) for column in encoder.features]
    rows = (request.training or request.audited).table
    require_columns(rows, encoder.inputs)
    features = list(_add_declared_links(features, rows, declared))
    given = (*declared.higher_is_better, *declared.lower_is_better)
    if request.monotone is False and any(f.sign and f.name not in given for f in features):
        warn("The model keeps its own directions. To lift one, list it under either_way.")
    if request.monotone and all(c.feature.direction == "either" for c in encoder.features):
        features = list(request.with_directions(features, labels))
    encoder = encoder.with_features(features).with_blanks_of(table)
    for column in encoder.scalars:
        low, high = column.bounds
        wanted = column.feature.low or low, column.feature.high or high
        if column.is_squeezed and (wanted[0] + column.step < low or wanted[1] - column.step > high):
            warn(
                f"The model took {column.name!r} beyond {low:g} to {high:g} for outliers, "
                "so no counterfactual goes there. To allow them, train with those bounds."
            )
    if request.training is None:
        return encoder
    return encoder.with_ranks(request.training.table, request.training.weights)


def _add_declared_links(
    features: list[Feature], table: pd.DataFrame, declared: Declaration
) -> tuple[Feature, ...]:
    """With the links that the caller adds. The model's own stay as they are."""
    added = {}
    for feature in features:
        (formula,) = declared.derived.get(feature.name, ("",))
        if feature.formula and formula is None:
            raise _as_trained(f"has {feature.name!r} follow its parts", "derived, as null")
        if formula and feature.kind == "categorical":
            raise _as_trained(f"reads {feature.name!r} as a category", "derived")
        if formula and not feature.formula:
            added[feature.name] = (formula,)
    return add_links(features, table, replace(declared, derived=added), find=False)


def _refuse_another_reading(column: Column, declared: Declaration) -> None:
    """How a column is encoded is part of the model, so an audit cannot change it."""
    feature, name = column.feature, column.name
    codes = declared.missing.get(name, ())
    if not set(map(normalise_level, codes)) <= set(map(normalise_level, feature.missing)):
        raise _as_trained(
            f"reads {format_values(codes)} in {name!r} as a value, not a blank", "missing"
        )
    if name in declared.sensitive:  # these describe its groups
        return
    if feature.is_in(declared.drop):
        raise FairtrainError(
            f"The model reads {name!r}, so an audit cannot drop it. To keep counterfactuals from "
            "changing it, list it under fixed."
        )
    own, order = (
        list(map(normalise_level, each)) for each in (column.levels, declared.ordinal.get(name, ()))
    )
    is_two_valued = feature.kind == "binary" or len(own) == 2
    fits = {
        "real": feature.kind == "real",
        "count": feature.kind in ("count", "binary"),
        "categorical": feature.kind == "categorical" or is_two_valued or name in declared.ordinal,
        "ordinal": is_two_valued or (feature.kind == "ordinal" and own == order),
    }
    for kind in fits:
        if feature.is_in(getattr(declared, kind)) and not fits[kind]:
            how = f"ordered {format_values(column.levels)}" if feature.order else feature.kind
            raise _as_trained(f"reads {name!r} as {how}", kind)


def _as_trained(what: str, role: str) -> FairtrainError:
    return FairtrainError(
        f"The model {what}, and an audit cannot change that. Train with it listed under {role}."
    )


def _constrain_column(column: Column, declared: Declaration) -> Feature:
    """Two levels may be given an order, even one that differs from the model's."""
    feature, order = column.feature, declared.ordinal.get(column.name, ())
    own = list(map(normalise_level, column.levels))
    if len(own) != 2 or set(map(normalise_level, order)) != set(own):
        return constrain(feature, replace(declared, edges={}))
    if list(map(normalise_level, order)) != own:
        declared = replace(
            declared,
            higher_is_better=declared.lower_is_better,
            lower_is_better=declared.higher_is_better,
            increase_only=declared.decrease_only,
            decrease_only=declared.increase_only,
        )
    return constrain(
        replace(feature, kind="ordinal", order=column.levels), replace(declared, edges={})
    )
