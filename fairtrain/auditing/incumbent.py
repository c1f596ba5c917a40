"""The model in use, or a column of its scores, bound to the table that a run trains on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairtrain.adapters.base import Adapter
from fairtrain.adapters.external import ExternalModel
from fairtrain.adapters.rule import Rule
from fairtrain.adapters.scores import Side, infer_desired_side
from fairtrain.auditing.external_model import find_inferred
from fairtrain.auditing.preparation import copy_directions, prepare_audit, resolve_model
from fairtrain.auditing.request import AuditedModel
from fairtrain.checks import check, check_operating_point
from fairtrain.components import STAND_IN, check_name
from fairtrain.data.dataset import LabelledTable
from fairtrain.data.declaration import Declaration, as_tuple
from fairtrain.data.frames import as_table, build_frame_converter
from fairtrain.data.levels import parse_numbers
from fairtrain.deploy.model import Model
from fairtrain.errors import (
    FairtrainError,
    build_unknown_name_error,
    format_rows,
    format_values,
    warn,
)
from fairtrain.evaluation.effects import Scorer
from fairtrain.evaluation.incumbent import Incumbent
from fairtrain.metrics.approval import find_cut
from fairtrain.metrics.outcomes import Outcomes
from fairtrain.training.settings import Settings

WORSE_THAN_CHANCE = 0.45  # balanced accuracy
ROWS_TRIED, MAX_BASELINE_ROWS = 5000, 20_000
MIN_SAVED_ERROR = 0.02  # beyond noise, for an incumbent to be implausibly accurate


@dataclass(frozen=True)
class IncumbentSpec:
    """A model, its file, or a column's name; and the arguments that an audit of it would take."""

    model: Any
    threshold: float | None = None
    accept: Any = None
    inputs: Any = None

    def column_of(self, table: pd.DataFrame) -> str | None:
        return self.model if isinstance(self.model, str) and self.model in table else None

    def bound(
        self, dataset: LabelledTable, X: Any, declared: Declaration, settings: Settings
    ) -> Incumbent:
        """``X`` has the dataset's rows, as the model's owner has them."""
        check_operating_point(settings.approval_rate, self.threshold, any_scale=True)
        if isinstance(self.model, str) and STAND_IN.fullmatch(self.model):
            check_name("incumbent", self.model, ())
        if dataset.labels is None:
            raise FairtrainError("A regression rejects nobody, so it takes no incumbent.")
        check("incumbent_accept", self.accept, Side | None)
        try:
            if column := self.column_of(dataset.table):
                incumbent = self._of_column(column, dataset, settings.approval_rate)
            elif isinstance(self.model, str) and not Path(self.model).expanduser().exists():
                raise build_unknown_name_error("file or column", self.model, dataset.columns)
            else:
                incumbent = self._of_model(dataset, X, declared, settings)
        except FairtrainError as error:
            text = str(error).replace("set accept", "set incumbent_accept")
            text = text.replace("under inputs", "under incumbent_inputs")
            raise FairtrainError(f"The incumbent: {text}") from error
        _require_sense(incumbent, dataset)
        _require_unseen_test_rows(incumbent, dataset)
        own = incumbent.outcomes
        if any(s is not None and len(np.unique(s)) <= 2 for s in (own.score, own.ranking)):
            return replace(incumbent, outcomes=Outcomes(own.accepted))  # decisions have no AUC
        return incumbent

    def _of_model(
        self, dataset: LabelledTable, X: Any, declared: Declaration, settings: Settings
    ) -> Incumbent:
        assert dataset.labels is not None
        model, train = resolve_model(self.model), dataset.rows["train"]
        declared = replace(declared, target=None, desired=dataset.labels.desired)
        declared = replace(
            declared, missing={k: v for k, v in declared.missing.items() if k != dataset.target}
        )
        # Both are searched under the same directions, or their distances would differ by that.
        features = dataset.schema.features
        ordered = [
            f.name for f in features if f.kind != "categorical" and f.name not in declared.sensitive
        ]
        stated = (*declared.higher_is_better, *declared.lower_is_better)
        declared = copy_directions(features, ordered, model, declared)

        def audited(kept: Sequence[str]) -> AuditedModel:
            dropped = tuple(name for name in declared.drop if name not in kept)
            return prepare_audit(
                model, X, X_train=build_frame_converter(X)(as_table(X).iloc[train]),
                y_train=_get_training_labels(dataset),
                sample_weight_train=dataset.weights_in("train"), methods=settings.methods,
                cost=settings.cost, cost_weights=dict(settings.cost_weights),
                monotone=None if settings.monotone or isinstance(model, Model) else False,
                threshold=self.threshold, approval_rate=settings.approval_rate, accept=self.accept,
                inputs=as_tuple(self.inputs), random_state=settings.seed,
                **replace(declared, drop=dropped).to_keywords(),
            )[0]  # fmt: skip

        # Denied a column that it reads, it would seem to ask more of people than it does.
        if isinstance(model, Model):
            subject = audited(read := [n for n in declared.drop if n in model.encoder.inputs])
        elif read := _read_by((subject := audited(())).scorer, declared.drop):
            subject = audited(read)
        if free := [name for name in read if name not in declared.fixed]:
            warn(
                f"The incumbent reads {format_values(free)}, which the new model does not. Its "
                "burden lets people change that; if they cannot, list it under fixed too."
            )
        finder = subject.finder
        if not isinstance(model, Model):
            finder = replace(finder, inferred=find_inferred(finder.space.encoder, stated))
        return Incumbent(subject.outcomes, subject.rule, subject.rows, finder, subject.scorer)

    def _of_column(self, name: str, dataset: LabelledTable, rate: float | None) -> Incumbent:
        assert dataset.labels is not None
        cells = dataset.table[name]
        if cells.hasnans:
            raise FairtrainError(
                f"{name!r} is empty in {format_rows(cells.index[cells.isna()])}. Every row needs a "
                "score; leave the others out."
            )
        if cells.nunique() == 2 and not (rate or self.accept):
            return _build_from_decisions(cells, dataset)
        table = cells.to_frame()
        if cells.dtype.kind not in "biuf" and not cells.isin(dataset.labels.classes).all():
            table[name] = parse_numbers(cells)
        adapter = Adapter(lambda rows: rows[name])
        adapter.scored_class = "unknown"  # a column may as well hold the chance of a default
        train = dataset.rows["train"]
        rule = Rule.infer(
            ExternalModel(adapter, table, Declaration()), dataset.labels, table.iloc[train],
            _get_training_labels(dataset), threshold=self.threshold, accept=self.accept,
            has_cut=self.threshold is not None or rate is not None,
        )  # fmt: skip
        if rate:
            cut = find_cut(rule.merits(table.iloc[train]), rate, dataset.weights_in("train"))
            rule = replace(rule, cut=cut)
        elif self.threshold is not None and rule.reading:  # in the column's own terms
            rule = replace(rule, cut=rule.reading.cut_at(self.threshold))
        return Incumbent(rule.outcomes(table), str(rule).replace("the model's output", repr(name)))


def _read_by(scorer: Scorer, names: Sequence[str]) -> list[str]:
    """Those of the columns on which the model's answers depend."""
    table = scorer.table.iloc[:: -(-len(scorer.table) // ROWS_TRIED)]

    def answers(rows: pd.DataFrame) -> np.ndarray:
        own = scorer.ask(rows)
        return next(v for v in (own.score, own.ranking, own.accepted) if v is not None)

    order, usual = np.random.default_rng(0).permutation(len(table)), answers(table)
    shuffled = {n: table.assign(**{n: table[n].array.take(order)}) for n in names if n in table}
    return [name for name, rows in shuffled.items() if not np.allclose(answers(rows), usual)]


def _build_from_decisions(cells: pd.Series, dataset: LabelledTable) -> Incumbent:
    """Of a column's two values, the one that goes with the desired outcome accepts."""
    codes, values = cells.factorize()
    if not (side := infer_desired_side(codes[dataset.rows["train"]], dataset.desired_in("train"))):
        raise FairtrainError(
            f"The outcomes do not show which of {format_values(values)} in {cells.name!r} accepts. "
            "Write 1 for accepted and 0 for rejected, and set accept to above."
        )
    accepts = int(side > 0)
    return Incumbent(
        Outcomes(codes == accepts), f"{cells.name!r} is {format_values([values[accepts]])}"
    )


def _get_training_labels(dataset: LabelledTable) -> pd.Series:
    """Of the training rows: no other may settle how the incumbent is read."""
    assert dataset.labels is not None
    train = dataset.rows["train"]
    classes = pd.Series(dataset.labels.classes, name=dataset.target)
    return classes.iloc[dataset.y[train]].set_axis(dataset.table.index[train])


def _require_sense(incumbent: Incumbent, dataset: LabelledTable) -> None:
    accepted = incumbent.outcomes.accepted[dataset.rows["train"]]
    desired = dataset.desired_in("train")
    if accepted.all() or not accepted.any():
        raise FairtrainError(
            f"The incumbent accepts {'everyone' if accepted.all() else 'nobody'}, taken as "
            f"accepting where {incumbent.rule}. Give its cut-off as threshold."
        )
    if np.mean([accepted[desired].mean(), 1 - accepted[~desired].mean()]) < WORSE_THAN_CHANCE:
        raise FairtrainError(
            f"The incumbent does worse than chance, taken as accepting where {incumbent.rule}. "
            "If that is the wrong side, set incumbent_accept."
        )


def _require_unseen_test_rows(incumbent: Incumbent, dataset: LabelledTable) -> None:
    """A model that was fitted on the test rows sets a bar that no honest model reaches.

    Boosted trees on its columns, fitted on the training rows, stand for what is possible.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    test = dataset.rows.get("test", dataset.rows["train"][:0])[:ROWS_TRIED]
    if incumbent.rows is None or not len(test):  # a column's inputs are not known
        return
    rows, desired = incumbent.rows.numpy(), dataset.desired
    others = np.random.default_rng(0).permutation(dataset.rows["train"])[:MAX_BASELINE_ROWS]
    baseline = HistGradientBoostingClassifier(random_state=0).fit(rows[others], desired[others])
    errors = incumbent.outcomes.accepted[test] != desired[test]
    baseline_errors = baseline.predict(rows[test]) != desired[test]
    saved = baseline_errors.astype(float) - errors
    is_clear = saved.mean() > MIN_SAVED_ERROR + 3 * saved.std() / len(saved) ** 0.5
    if is_clear and errors.mean() < baseline_errors.mean() / 2:
        raise FairtrainError(
            f"The incumbent is right about {1 - errors.mean():.1%} of the test rows, and boosted "
            f"trees that have not seen them about {1 - baseline_errors.mean():.1%}. It was "
            "probably fitted on those rows. Give rows that it has not seen, as X_test and X_val "
            "(on the command line, dataset.test_path and dataset.val_path)."
        )
