"""One person whom the first model turns down, to show what the figures are made of."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from fairtrain.data.column import BLANK
from fairtrain.data.groups import Attribute
from fairtrain.data.levels import format_level
from fairtrain.metrics.bootstrap import suppress_nan_warnings
from fairtrain.metrics.changes import describe
from fairtrain.metrics.classification import SMALL_GROUP, Cohort
from fairtrain.report.numbers import format_number

if TYPE_CHECKING:
    from fairtrain.evaluation.group_audit import GroupAudit

NEAREST = ("gradient", "spheres")  # they seldom miss, and a miss is charged a long distance
TYPICAL = 9  # people around the median distance, of whom the one with fewest changes is shown
MOST_TRAITS = 8


def select_lead_method(methods: list[str]) -> str:
    return next(name for name in (*NEAREST, *methods) if name in methods)


@dataclass(frozen=True)
class Example:
    """``changes`` has an entry for each model: what they must change, or None if accepted."""

    row: str
    attribute: str
    group: str
    traits: dict[str, str]
    changes: dict[str, str | None]

    @classmethod
    def of(cls, audits: dict[str, GroupAudit], table: pd.DataFrame) -> Self | None:
        """From the group with most to do under the first model, whatever the others make of it."""
        first = next(iter(audits.values()))
        shared = [
            m for m in first.counterfactuals if all(m in a.counterfactuals for a in audits.values())
        ]
        if not (shared and len(first.rows)):
            return None
        method, cohort = select_lead_method(shared), first.cohort
        distances = first.counterfactuals[method].distance.numpy()
        attribute, group = _find_worst_group(cohort, first.rows, distances)
        codes, weights = attribute.codes[first.rows], cohort.weights[first.rows]
        if not len(members := np.flatnonzero((codes == group) & (weights > 0))):
            return None
        middle = np.abs(distances[members] - np.median(distances[members]))
        typical = members[np.argsort(middle, kind="stable")[: min(TYPICAL, len(members) // 3 + 1)]]
        moved = first.counterfactuals[method].points[typical] != first.people[typical]
        row = first.rows[typical[int(moved.sum(1).argmin())]]
        person = table.iloc[[row]]
        changes = {
            name: _describe_changes(audit, method, row, person) for name, audit in audits.items()
        }
        traits = {
            column.name: _format_cell(column.feature.blanked(column.feature.cells(person)).iloc[0])
            for column in first.encoder.features[:MOST_TRAITS]
        }
        return cls(str(person.index[0]), attribute.name, attribute.groups[group], traits, changes)


@suppress_nan_warnings()
def _find_worst_group(
    cohort: Cohort, rows: np.ndarray, distances: np.ndarray
) -> tuple[Attribute, int]:
    """By AWB, over all single attributes. A small group comes last, as its figure is noise."""
    ranked = []
    for attribute in cohort.single_attributes:
        codes, count = attribute.codes, len(attribute.groups)
        totals = np.bincount(codes[rows], distances * cohort.weights[rows], count)
        awb = np.nan_to_num(totals / np.bincount(codes, cohort.weights * cohort.desired, count))
        is_large = cohort.bootstrap.effective_rows(cohort.desired, codes, count) >= SMALL_GROUP
        ranked += [((is_large[g] and awb[g] > 0, awb[g]), attribute, g) for g in range(count)]
    return max(ranked, key=lambda entry: entry[0])[1:]


def _describe_changes(audit: GroupAudit, method: str, row: int, person: pd.DataFrame) -> str | None:
    if not len(index := np.flatnonzero(audit.rows == row)):
        return None
    found = (
        audit.counterfactuals[method]
        .take(index)
        .table(audit.encoder, person, audit.people[index.tolist()])
    )
    return describe(audit.encoder, person, found)[0]


def _format_cell(cell: object) -> str:
    if pd.isna(cell):
        return BLANK
    if isinstance(cell, float | np.floating) and not float(cell).is_integer():
        return format_number(float(cell))
    is_whole = isinstance(cell, int | float | np.number) and not isinstance(cell, bool)
    return f"{int(cell):,}" if is_whole else format_level(cell)  # type: ignore[call-overload, arg-type]
