"""What there is to show of one model, or of a few on the same rows. The last is the subject."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from fairtrain.data.groups import JOINER
from fairtrain.data.labels import Labels
from fairtrain.data.levels import format_level
from fairtrain.data.schema import Feature
from fairtrain.data.weighting import is_weighted
from fairtrain.evaluation.effects import Scorer, compute_effects
from fairtrain.metrics import views
from fairtrain.metrics.alternative import Estimate, Judgement
from fairtrain.metrics.changes import describe
from fairtrain.metrics.choice import Budget, compute_accuracy_budget
from fairtrain.metrics.classification import assign_calibration_bins
from fairtrain.metrics.measurement import Draws, Metrics, compute_paired_change
from fairtrain.metrics.switch import compute_adverse_impact, count_gains_and_losses
from fairtrain.report.example import Example
from fairtrain.report.numbers import Unit

if TYPE_CHECKING:
    from fairtrain.evaluation.group_audit import GroupAudit

EXAMPLES_EACH = 3  # for each method
FEWEST_IN_A_BIN = 10


@dataclass(frozen=True)
class ReportData:
    """``change`` is from the first model to the last. A regression has no counterfactual parts."""

    metrics: dict[str, pd.DataFrame]
    attributes: list[str]  # without the intersection
    change: pd.DataFrame | None
    notice: str | None
    desired: str = ""
    n_features: int = 0
    calibration: pd.DataFrame | None = None
    changes: pd.DataFrame | None = None
    examples: pd.DataFrame | None = None
    features: tuple[Feature, ...] = ()
    cost: str = ""
    other_cost: str = ""  # blank unless every model was measured under it
    reversals: Mapping[str, float] = field(default_factory=dict)
    budget: Budget = field(default_factory=dict)  # what the first model allows the last to lose
    rule: str = ""  # whom the subject accepts, in an audit
    is_labelled: bool = True
    is_weighted: bool = False
    example: Example | None = None
    effects: pd.DataFrame | None = None
    impact: pd.DataFrame = field(default_factory=pd.DataFrame)
    # These set the last model beside the first; or beside a column of past scores, where the first
    # is a copy that stands in for it. ``copy_lost`` is what an incumbent's copy loses beside it.
    judgement: Judgement | None = None
    switch: pd.DataFrame | None = None
    decision_change: pd.DataFrame | None = None
    copy_lost: Mapping[str, Estimate] = field(default_factory=dict)
    keeps_copy: bool = False

    @classmethod
    def of(
        cls,
        group_audits: Mapping[str, GroupAudit],
        table: pd.DataFrame,
        labels: Labels,
        notice: str | None,
        *,
        budget: Budget | None = None,
        against: Any = None,
        past: tuple[np.ndarray, Metrics] | None = None,
        rule: str = "",
    ) -> Self:
        """``past`` has the decisions and the figures of a column of past scores."""
        (first_name, first), *_ = group_audits.items()
        *_, (last_name, subject) = group_audits.items()
        cohort, ends = subject.cohort, {first_name: first, last_name: subject}
        if budget is None:
            accepted, desired = first.outcomes.accepted, cohort.desired
            marks = [accepted == desired, accepted, desired]
            budget = {"accuracy": compute_accuracy_budget(*np.average(marks, 1, cohort.weights))}
        decisions = {name: own.outcomes.accepted for name, own in ends.items()}
        if past:
            decisions = {"incumbent": past[0], last_name: subject.outcomes.accepted}
        measurements = {name: e.measurement for name, e in group_audits.items()}
        scored = {
            name: _compute_calibration(e)
            for name, e in group_audits.items()
            if e.outcomes.score is not None and e.cohort.is_labelled
        }
        found = cls(
            *_tabulate_measurements(measurements),
            notice=notice,
            desired=" or ".join(map(format_level, labels.desired)),
            n_features=len(subject.encoder.features),
            calibration=pd.concat(scored, names=["model"]).reset_index() if scored else None,
            changes=subject.changes(),
            examples=_select_examples(subject, table),
            features=tuple(column.feature for column in subject.encoder.features),
            cost=subject.space.cost.name,
            other_cost=first.outcomes.other_cost and subject.outcomes.other_cost,
            reversals=subject.reversals,
            budget=budget,
            rule=rule,
            is_labelled=subject.cohort.is_labelled,
            is_weighted=is_weighted(subject.cohort.weights),
            example=Example.of(ends, table),
            impact=compute_adverse_impact(cohort, decisions, against),
        )
        if len(decisions) == 1:
            return found
        before, after = past[1] if past else first.measurement, subject.measurement
        found = replace(
            found,
            switch=count_gains_and_losses(cohort, *decisions.values()),
            decision_change=compute_paired_change(before, after),
        )
        return found.judged(first.measurement.draws | before.draws, after.draws)

    def with_effects(
        self, scorers: Mapping[str, Scorer], subject: GroupAudit, table: pd.DataFrame
    ) -> Self:
        """These ask the models again, so they wait until a page needs them."""
        accepted, weights = subject.outcomes.accepted, subject.cohort.weights
        return replace(
            self, effects=compute_effects(scorers, subject.encoder, table, accepted, weights)
        )

    def judged(self, before: Draws, after: Draws) -> Self:
        if not (self.is_labelled and self.methods):
            return self
        judgement = Judgement.of(after, before, self.methods, self.attributes, self.budget)
        return replace(self, judgement=judgement)

    @classmethod
    def of_regression(cls, measurements: Mapping[str, Metrics], notice: str | None) -> Self:
        return cls(*_tabulate_measurements(measurements), notice=notice)

    @property
    def subject(self) -> str:
        return list(self.metrics)[-1]

    @cached_property
    def by_group(self) -> dict[str, pd.DataFrame]:
        """Each model's :func:`views.pivot_by_group`, which many tables and figures draw on."""
        return {name: views.pivot_by_group(metrics) for name, metrics in self.metrics.items()}

    @cached_property
    def by_attribute(self) -> dict[str, pd.DataFrame]:
        return {
            name: views.pivot_by_attribute(m, self.by_group[name])
            for name, m in self.metrics.items()
        }

    @cached_property
    def unit(self) -> Unit:
        """Of NAWB and its gaps, at the chosen cost."""
        return Unit.of(pd.concat(groups.nawb for groups in self.by_group.values()))

    @cached_property
    def efforts(self) -> dict[str, pd.DataFrame]:
        """By model, attribute and group: AWB and its interval's ends, as means over the methods.

        Without outcomes, it is the burden of all the rejected.
        """
        metric = "awb" if self.is_labelled else "rejected_burden"
        names = {metric: "value", f"{metric}_low": "low", f"{metric}_high": "high"}
        names |= {"count": "rows", "small_group": "is_small"}
        return {
            name: groups.loc[self.methods]
            .reindex(columns=list(names))
            .groupby(views.GROUP_INDEX[1:], sort=False)
            .mean()
            .loc[self.attributes]
            .rename(columns=names)
            .astype({"is_small": bool})
            for name, groups in self.by_group.items()
        }

    def has_clear_gap(self, attribute: str) -> bool:
        """Whether the first model's gap can be told from zero."""
        metric = "nawb_gap" if self.is_labelled else "rejected_burden_gap"
        return views.has_clear_gap(next(iter(self.metrics.values())), [attribute], metric)

    @cached_property
    def agreement(self) -> pd.DataFrame:
        return views.compute_agreement(self.by_attribute[self.subject])

    @property
    def costs(self) -> dict[str, str]:
        """Each cost's name, the chosen one first, and the suffix of its metrics."""
        return {self.cost: ""} | (
            {self.other_cost: f"_{self.other_cost}"} if self.other_cost else {}
        )

    @property
    def methods(self) -> list[str]:
        """Those under which every model was measured."""
        shared = set.intersection(*(set(metrics.method) for metrics in self.metrics.values()))
        return [
            method
            for method in self.metrics[self.subject].method.unique()
            if method and method in shared
        ]


def _tabulate_measurements(
    measurements: Mapping[str, Metrics],
) -> tuple[dict[str, pd.DataFrame], list[str], pd.DataFrame | None]:
    ordered = list(measurements.values())
    attributes = list(
        dict.fromkeys(attribute for _, attribute, _ in ordered[-1].draws if attribute)
    )
    if attributes and attributes[-1] == JOINER.join(attributes[:-1]):
        attributes.pop()
    change = compute_paired_change(ordered[0], ordered[-1]) if len(ordered) > 1 else None
    return {name: m.table() for name, m in measurements.items()}, attributes, change


def _compute_calibration(group_audit: GroupAudit) -> pd.DataFrame:
    score, cohort = group_audit.outcomes.score, group_audit.cohort
    assert score is not None
    rows = pd.DataFrame({"score": score, "observed": cohort.desired, "weight": 1})
    rows = rows.mul(cohort.weights, axis=0)
    parts = {}
    for attribute in cohort.attributes:
        bins = rows.groupby([attribute.codes, assign_calibration_bins(score)])
        sums = bins.sum()[bins.size() >= FEWEST_IN_A_BIN].droplevel(1)
        means = sums[["score", "observed"]].div(sums.weight, axis=0)
        parts[attribute.name] = means.rename(index=dict(enumerate(attribute.groups)))
    return pd.concat(parts, names=["attribute", "group"])


def _select_examples(group_audit: GroupAudit, table: pd.DataFrame) -> pd.DataFrame:
    """For each method: a near, a middling and a distant counterfactual."""
    people, records = table.iloc[group_audit.rows], []
    counterfactuals = group_audit.table(table)
    for method in group_audit.counterfactuals if len(people) else ():
        own = counterfactuals.loc[method]
        ranks = np.linspace(0, len(own) - 1, 2 * EXAMPLES_EACH + 1)[1::2].round().astype(int)
        picked = np.argsort(own.cf_distance.to_numpy(), kind="stable")[np.unique(ranks)]
        words = describe(group_audit.encoder, people.iloc[picked], own.iloc[picked])
        everyone = group_audit.cohort.attributes[-1]
        for index, changes in zip(picked, words, strict=True):
            group = everyone.groups[everyone.codes[group_audit.rows[index]]]
            records.append(
                (method, str(own.index[index]), group, own.cf_distance.iloc[index], changes)
            )
    return pd.DataFrame(records, columns=["method", "row", "group", "distance", "changes"])


def join_columns(ours: pd.DataFrame, theirs: pd.DataFrame, ours_first: bool = True) -> pd.DataFrame:
    """Our columns beside the user's, whose name gets a trailing ``_`` if we use it too."""
    names = {}
    for name in theirs.columns.intersection(ours.columns):
        names[name] = f"{name}_"
        while names[name] in theirs.columns:
            names[name] += "_"
    parts = [ours.reset_index(drop=True), theirs.rename(columns=names).reset_index(drop=True)]
    return pd.concat(parts if ours_first else parts[::-1], axis=1)


def flatten_counterfactuals(counterfactuals: pd.DataFrame, **leading: object) -> pd.DataFrame:
    """A group audit's table, with ``leading``, the method and the row as its first columns."""
    index = counterfactuals.index
    keys = {"method": index.get_level_values(0), "row": index.droplevel(0).to_flat_index()}
    return join_columns(pd.DataFrame(leading | keys), counterfactuals)
