"""Whom a foreign model accepts: by its own labels, or by its scores and a cut-off."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from torch import Tensor

from fairtrain.adapters.external import ExternalModel
from fairtrain.adapters.scores import (
    Scale,
    ScoreReading,
    Side,
    are_probabilities,
    infer_desired_side,
    measure_agreement,
)
from fairtrain.checks import Share, check
from fairtrain.data.labels import Labels, has_outcome
from fairtrain.data.levels import match, normalise_level
from fairtrain.errors import FairtrainError
from fairtrain.log_odds import to_log_odds
from fairtrain.metrics.outcomes import Outcomes

TIE = 1e-9  # a merit this near the cut is on it, but for rounding
MIN_AGREEMENT = 0.6  # AUC; below it, a model's scores are not what its labels rest on


@dataclass(frozen=True)
class Rule:
    """Without a ``cut``, the model's labels decide if it gives any, and else its likeliest class.

    ``scores`` is the way to ask it for the numbers that ``reading`` reads.
    """

    model: ExternalModel
    labels: Labels
    gives_labels: bool
    scores: Callable[[Any], Any] | None
    reading: ScoreReading | None = None
    cut: float | None = None
    is_inclusive: bool = False

    @classmethod
    def infer(
        cls,
        model: ExternalModel,
        labels: Labels,
        table: pd.DataFrame,
        target: pd.Series,
        *,
        threshold: float | None,
        has_cut: bool,
        accept: Side | None,
    ) -> Self:
        """From the model's answers for ``table``. ``has_cut`` says that a cut-off is to come."""
        adapter = model.adapter
        answer = model.ask(adapter.predict, model.inputs(table))
        gives_labels = adapter.decides or _are_labels(answer, labels, has_cut, accept)
        rule = cls(model, labels, gives_labels, adapter.scores if gives_labels else adapter.predict)
        is_boolean = answer.dtypes.iloc[0].kind == "b" and not adapter.decides
        if gives_labels and is_boolean:
            rule._require_right_side(rule._read_decisions(answer) * 1.0, target)
        if rule.scores is None:
            return rule._without_scores(has_cut or bool(accept), "gives labels")
        prediction = answer
        answer = model.ask(rule.scores, model.inputs(table)) if gives_labels else answer
        reading = _infer_reading(answer, rule, target, threshold, accept)
        merits = reading.merit(torch.tensor(answer.to_numpy(np.float64))).numpy()
        if gives_labels:
            agreement = measure_agreement(merits, rule._read_decisions(prediction))
            if agreement < 1 - MIN_AGREEMENT and accept:
                raise FairtrainError(
                    f"accept={accept!r} is the side that the model's own labels reject."
                )
            if agreement < 1 - MIN_AGREEMENT and len(reading.wanted) <= 2:
                reading = reading.invert()
            elif agreement < MIN_AGREEMENT:
                return rule._without_scores(has_cut, "has scores that its labels do not follow")
        elif not accept:
            is_named = not ({*map(normalise_level, labels.classes)} <= {"0", "1"} or reading.wanted)
            if is_named and adapter.scored_class == "usual" and not has_outcome(target).any():
                raise FairtrainError(
                    f"Nothing shows whether the model's output is the chance of "
                    f"{labels.desired_in_words}. Give y_train (on the command line, --target), or "
                    "set accept to above, at_least, below or at_most."
                )
            rule._require_right_side(merits, target, is_single=not reading.wanted)
        if reading.scale == "points" and not (has_cut or gives_labels):
            low, high = answer.iloc[:, 0].agg(["min", "max"])
            raise FairtrainError(
                f"The model's answers run from {low:g} to {high:g}, so they are neither class "
                "labels nor probabilities. Give its cut-off as threshold; for logits that is 0."
            )
        if accept and gives_labels and not has_cut:
            raise FairtrainError("The model's own labels decide, so accept needs a threshold.")
        is_inclusive = reading.scale == "points" and reading.sign > 0  # as a scorecard's cut-off is
        rule = replace(
            rule, reading=reading, is_inclusive=accept[:2] == "at" if accept else is_inclusive
        )
        if threshold is None:
            return rule
        if reading.scale == "points":
            return replace(rule, cut=reading.cut_at(threshold))
        check("threshold, for a model that gives probabilities,", threshold, Share)
        return replace(rule, cut=reading.cut_at(threshold) if accept else to_log_odds(threshold))

    def _without_scores(self, needs_scores: bool, reason: str) -> Self:
        if needs_scores:
            raise FairtrainError(
                "threshold, approval_rate and accept need a model that gives probabilities "
                f"or scores, and this one {reason}."
            )
        return replace(self, scores=None)

    def _require_right_side(
        self, merits: np.ndarray, target: pd.Series, is_single: bool = True
    ) -> None:
        """A model without labels of its own is read by convention, which outcomes can refute."""
        known = has_outcome(target)
        if infer_desired_side(merits[known], self.labels.wanted(target[known])) < 0:
            remedy = (
                "Say which side is accepted: set accept to above, at_least, below or at_most."
                if is_single
                else "Name its columns by class, or return one column and set accept."
            )
            raise FairtrainError(
                f"The model's output was read as the score of {self.labels.desired_in_words}, "
                f"but the rows with that outcome score lower. {remedy}"
            )

    @property
    def goes_by_labels(self) -> bool:
        return self.gives_labels and self.cut is None

    def answers(self, inputs: Any) -> np.ndarray:
        """``[n, k]``: the scores that decide, or else 1 for a desired label and 0 for another."""
        if not self.goes_by_labels:
            return self._scores(inputs).numpy()
        prediction = self.model.ask(self.model.adapter.predict, inputs)
        return self._read_decisions(prediction)[:, None] * 1.0

    def _read_decisions(self, prediction: pd.DataFrame) -> np.ndarray:
        """``[n]``: whether each predicted label is a desired one."""
        labels = prediction.iloc[:, 0]
        if labels.dtype == bool and not self.model.adapter.decides:
            return labels.to_numpy() == (self.labels.single_score_sign > 0)
        return self.labels.wanted(labels.rename("The prediction"))

    def _scores(self, inputs: Any) -> Tensor:
        assert self.scores is not None
        return torch.tensor(self.model.ask(self.scores, inputs).to_numpy(np.float64))

    def margin(self, answers: Tensor) -> Tensor:
        """Positive for the accepted."""
        if self.reading is None or self.goes_by_labels:
            return answers[:, 0] - 0.5
        beyond = (
            self.reading.lead(answers)
            if self.cut is None
            else self.reading.merit(answers) - self.cut
        )
        return beyond + (TIE if self.is_inclusive else -TIE)

    def margins(self, table: pd.DataFrame) -> np.ndarray:
        return self.margin(torch.from_numpy(self.answers(self.model.inputs(table)))).numpy()

    def merits(self, table: pd.DataFrame) -> np.ndarray:
        assert self.reading is not None
        return self.reading.merit(self._scores(self.model.inputs(table))).numpy()

    def outcomes(self, table: pd.DataFrame, margins: np.ndarray | None = None) -> Outcomes:
        """Its decisions, from any ``margins`` that are known, and its scores if it has any."""
        accepted = (self.margins(table) if margins is None else margins) > 0
        if self.reading is None:
            return Outcomes(accepted)
        if self.reading.scale == "points":
            return Outcomes(accepted, ranking=self.merits(table))
        return Outcomes(accepted, expit(self.merits(table)))

    def __str__(self) -> str:
        """Where the model accepts, in words."""
        desired, reading = self.labels.desired_in_words, self.reading
        if reading is None or self.goes_by_labels:
            return f"the model predicts {desired}"
        if reading.wanted and self.cut is None:
            return f"the likeliest class is {desired}"
        if reading.wanted:
            return f"the chance of {desired} is above {reading.output_at(self.cut or 0):.4g}"
        sides = ("above", "at least") if reading.sign > 0 else ("below", "at most")
        output = "the model's output" + ", as a probability," * (reading.scale == "logit")
        return f"{output} is {sides[self.is_inclusive]} {reading.output_at(self.cut or 0):.6g}"


def _are_labels(answer: pd.DataFrame, labels: Labels, has_cut: bool, accept: Side | None) -> bool:
    cells = answer.iloc[:, 0]
    if answer.shape[1] > 1 or (accept and cells.dtype.kind in "biuf"):
        return False
    if cells.dtype.kind not in "iuf":
        return True
    if (cells % 1 != 0).any() or (has_cut and cells.dtype.kind == "f"):
        return False
    # A few whole numbers that are not the classes are labels too, of which the error will tell.
    is_few = cells.nunique() <= len(labels.classes) and not has_cut
    return is_few or bool((match(cells, labels.classes) >= 0).all())


def _infer_reading(
    answer: pd.DataFrame,
    rule: Rule,
    target: pd.Series,
    threshold: float | None,
    accept: Side | None,
) -> ScoreReading:
    adapter, labels, scores = rule.model.adapter, rule.labels, answer.to_numpy(np.float64)
    classes = pd.Series(adapter.classes or labels.classes, name="The model")
    if scores.shape[1] > 1:
        if accept:
            raise FairtrainError(
                "accept is for a model with one score a row. This one scores each class, so "
                "threshold is the chance of the desired outcome above which it accepts."
            )
        is_named = not isinstance(answer.columns, pd.RangeIndex)
        headings = [*map(normalise_level, answer.columns)] if is_named else []
        if (
            set(map(normalise_level, labels.desired)) <= set(headings)
            and not rule.model.are_classes_known
        ):
            return ScoreReading.of_classes(
                scores, tuple(np.isin(headings, [*map(normalise_level, labels.desired)]))
            )
        if set(headings) == set(map(normalise_level, labels.classes)):
            classes = pd.Series(answer.columns)
        elif not rule.model.are_classes_known:
            raise FairtrainError(
                "The model scores each class, and nothing says which column is whose. Give "
                "y_train (on the command line, --target), or audit a function of one column."
            )
        return ScoreReading.of_classes(scores, tuple(labels.wanted(classes).tolist()))

    is_share = threshold is None or 0 < threshold < 1
    scale: Scale = "logit" if adapter.gives_logits and is_share else "points"
    if are_probabilities(scores) and not (adapter.scored_class == "second" and rule.gives_labels):
        scale = "probability"
    is_zero_one = (
        sorted(map(normalise_level, labels.classes)) == ["0", "1"] and rule.model.are_classes_known
    )
    if accept:
        sign = 1 if accept in ("above", "at_least") else -1
    elif adapter.scored_class in ("second", "desired"):
        sign = 1 if adapter.scored_class == "desired" or labels.wanted(classes)[1] else -1
    elif scale != "points" and (adapter.scored_class == "usual" or is_zero_one):
        sign = labels.single_score_sign
    else:
        known = has_outcome(target)
        if not (sign := infer_desired_side(scores[known, 0], labels.wanted(target[known]))):
            raise FairtrainError(
                "The outcomes do not show whether a high or a low score is good. Say which side of "
                "the threshold is accepted: set accept to above, at_least, below or at_most."
            )
    spread = np.subtract(*np.quantile(scores, [0.9, 0.1])) / 4 if scale == "points" else 0
    return ScoreReading(scale, sign=sign, unit=float(spread) or 1.0)
