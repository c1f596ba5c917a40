"""Someone else's model, made ready for an audit."""

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fairtrain.adapters.decision import TableDecision
from fairtrain.adapters.external import ExternalModel
from fairtrain.adapters.modules import EncodedModule
from fairtrain.adapters.rule import Rule
from fairtrain.adapters.scores import Side
from fairtrain.auditing.fairtrain_model import adapt_encoder
from fairtrain.auditing.request import AuditedModel, Request
from fairtrain.data.ambiguity import require_unambiguous_levels
from fairtrain.data.encoding import Encoder
from fairtrain.data.inference import infer_schema, require_columns
from fairtrain.data.labels import Labels
from fairtrain.data.levels import UNSEEN, list_levels, match, normalise_level
from fairtrain.errors import FairtrainError, format_values
from fairtrain.evaluation.effects import Scorer
from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.recourse.finder import CounterfactualFinder
from fairtrain.recourse.pool import Pool
from fairtrain.recourse.space import Space

TRAINING_ROWS_READ = 5000  # beside the audited ones, to learn what the model's answers are


def prepare_external_model(
    model: ExternalModel, request: Request, accept: Side | None, inputs: Sequence[str] | None
) -> AuditedModel:
    adapter, audited, training = model.adapter, request.audited, request.training
    if training:
        require_columns(training.table, model.columns)
    is_guessed = adapter.is_positional and not inputs
    if training and is_guessed:
        _require_one_order(model.columns, training.table)
    labels = _fit_labels(model, request)
    if isinstance(adapter, EncodedModule):
        labels = labels.as_targets()
        encoder = adapt_encoder(adapter.encoder, request, labels)
    else:
        labels = labels.in_order(labels.numpy_order)
        encoder = _fit_encoder(model, request, labels)
    adapter.classes = adapter.classes or labels.classes
    rule = _infer_rule(model, request, labels, accept)

    space, pool, vae = Space(encoder, request.cost, request.device), None, None
    rows = audited.encoded(encoder, quietly=False)
    both = (training.table, training.encoded(encoder)) if training else None
    decision = TableDecision(rule, encoder, (audited.table, rows), both)
    outcomes = rule.outcomes(audited.table, decision.checked_margins(space))
    if training and both:
        others = both[1]
        if training.known.any():
            pool = Pool.of(others, labels.known_wanted(training.target), request.seed)
            pool = replace(pool, ids=pool.ids + len(rows)).to(request.device)
        if request.needs_vae:
            vae = CCHVAE.fit(space, others.to(request.device), request.seed, training.weights)
    stated = (*request.declared.higher_is_better, *request.declared.lower_is_better)
    inferred = () if isinstance(adapter, EncodedModule) else find_inferred(encoder, stated)
    finder = CounterfactualFinder(space, decision, pool, vae, request.seed, inferred)
    order = (
        f"The model names no inputs. It was handed, in this order: {format_values(model.columns)}."
    )
    scorer, notice = (
        Scorer(audited.table[model.columns], rule.outcomes),
        order if is_guessed else None,
    )
    return AuditedModel(rows, labels, outcomes, finder, scorer, str(rule), notice)


def find_inferred(encoder: Encoder, stated: Container[str]) -> tuple[str, ...]:
    """The movable features with a direction that is not ``stated``, even for a derived column."""
    parts = [name for c in encoder.derived if c.name in stated for name in c.feature.parts]
    directed = [c.feature for c in encoder.scalars if c.feature.sign and c.name not in parts]
    return tuple(feature.name for feature in directed if not feature.is_in(stated))


def _require_one_order(columns: list[str], training: pd.DataFrame) -> None:
    if (own := [name for name in training if name in columns]) != columns:
        raise FairtrainError(
            f"The model knows its columns by their order, but X has {format_values(columns, 8)} "
            f"and X_train has {format_values(own, 8)}. List them, in the model's order, under "
            "inputs."
        )


def _fit_labels(model: ExternalModel, request: Request) -> Labels:
    """From every label at hand, since the audited rows may lack a class, or have none."""
    rows, desired = filter(None, [request.audited, request.training]), request.declared.desired
    known = pd.concat([each.target[each.known] for each in rows]).drop_duplicates()
    more = list(model.adapter.classes or ())
    if more and len(known) and (match(known, more) == UNSEEN).all():
        raise FairtrainError(
            f"The model predicts {format_values(more)}, but y holds "
            f"{format_values(list_levels(known))}. Recode the outcomes, and desired, as the model "
            "was trained on them."
        )
    if not more and len(list_levels(known)) < 2 and desired:
        answer = model.ask(model.adapter.predict, model.inputs(request.audited.table)).iloc[:, 0]
        is_label = model.adapter.decides or answer.dtype.kind not in "biuf"
        more = [*desired, *(answer.unique() if is_label else ())]
        if len(list_levels(pd.Series([*known, *more], dtype=object))) < 2:
            model.are_classes_known = False
            more += [0, 1] if normalise_level(desired[0]) in ("0", "1") else [f"not {desired[0]}"]
    if not (more or len(known)):
        raise FairtrainError("Say which outcome people want: set desired.")
    classes = pd.Series([*known, *more], dtype=object, name=request.audited.target.name)
    return Labels.fit(classes, desired)


def _infer_rule(
    model: ExternalModel, request: Request, labels: Labels, accept: Side | None
) -> Rule:
    table, target = request.audited.table[model.columns], request.audited.target
    if training := request.training:
        apart = -(-len(training.table) // TRAINING_ROWS_READ)
        both = pd.concat([table, training.table[model.columns].iloc[::apart]], ignore_index=True)
        if both.dtypes.equals(table.dtypes):
            others = training.target.to_numpy(object)[::apart]
            table, target = both, pd.Series(np.r_[target.to_numpy(object), others])
    has_cut = request.threshold is not None or request.approval_rate is not None
    rule = Rule.infer(
        model, labels, table, target, threshold=request.threshold, has_cut=has_cut, accept=accept
    )
    if request.approval_rate:
        return replace(rule, cut=request.cut_for_rate(lambda rows: rule.merits(rows.table)))
    return rule


def _fit_encoder(model: ExternalModel, request: Request, labels: Labels) -> Encoder:
    """An encoder of the columns that the model reads, less the dropped ones."""
    training, names = (
        request.training_rows("distances are scaled by the training rows"),
        model.columns,
    )
    declared = model.with_categories(request.declared, training.table)
    unread = tuple(name for name in training.table if name not in names)
    declared = replace(
        declared,
        sensitive=tuple(name for name in declared.sensitive if name in names),
        edges={name: edges for name, edges in declared.edges.items() if name in names},
        drop=declared.drop + unread,
        weight=declared.weight if declared.weight in unread or declared.weight in names else None,
    )
    # The audited rows may hold columns that are declared, and that the training rows lack.
    absent = [name for name in request.audited.table if name not in training.table]
    table = training.table[[*names, *unread]].assign(**dict.fromkeys(absent, np.nan))
    schema = infer_schema(table, replace(declared, drop=(*declared.drop, *absent)), True)
    if (known := training.known).any():
        outcomes = labels.wanted(training.target[known])
        require_unambiguous_levels(schema.features, table[known], outcomes)
    if request.monotone is not False:
        schema = replace(schema, features=request.with_directions(schema.features, labels))
    encoder = Encoder.fit(table, schema, weights=training.weights)
    return encoder.with_blanks_of(request.audited.table)
