"""An audit's subgroups: as figures for Python, and as text for the page."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from fairtrain.data.groups import Attribute
from fairtrain.errors import build_unknown_name_error
from fairtrain.metrics.changes import NOT_FOUND
from fairtrain.metrics.subgroups.columns import iterate_conditions
from fairtrain.metrics.subgroups.discovery import discover, split
from fairtrain.report import tables
from fairtrain.report.example import select_lead_method
from fairtrain.report.numbers import format_percent

if TYPE_CHECKING:
    from fairtrain.evaluation.group_audit import GroupAudit

# With no outcomes these figures are of all the rejected, rightly or not, so they are not NAWB.
UNLABELLED = {"fnr": "rejection_rate", "burden": "rejected_burden"} | {
    f"{side}nawb{end}": f"{side}rejected_load{end}"
    for side in ("", "rest_")
    for end in ("", "_low", "_high")
}


@dataclass(frozen=True)
class Subgroups:
    """The rules that ``held_rows`` rows confirmed, under the search ``method``."""

    table: pd.DataFrame
    method: str
    held_rows: int
    is_labelled: bool

    @classmethod
    def of(cls, audit: GroupAudit, table: pd.DataFrame, method: str | None = None) -> Self:
        """``table`` has the cohort's rows, and the columns that rules may use."""
        cohort, methods = audit.cohort, list(audit.counterfactuals)
        if method is None:
            method = select_lead_method(methods)
        elif method not in methods:
            raise build_unknown_name_error("audited method", method, methods)
        features, own = (
            [c.feature for c in audit.encoder.features],
            audit.outcomes.distances[method],
        )
        inputs = {name for f in features for name in f.columns}
        inputs -= {attribute.name for attribute in cohort.attributes}
        conditions = list(iterate_conditions(table, features, cohort.attributes, cohort.weights))
        distance = np.full(len(table), np.nan)
        distance[audit.rows] = own.distance
        rules, inside = discover(table, cohort, distance, conditions, len(features), inputs)
        held = split(cohort)[1]
        inside &= np.isin(np.arange(len(table)), held)
        missed = (inside * cohort.weights)[:, audit.rows]
        rules["found_share"] = missed @ own.found / missed.sum(1)
        rules["most_common_change"] = pd.Series(_describe_changes(audit, method, inside), dtype=str)
        if not cohort.is_labelled:
            rules = rules.assign(**{new: rules[old] for old, new in UNLABELLED.items()})
            rules[["desired_count", *UNLABELLED]] = np.nan
        return cls(rules, method, len(held), cohort.is_labelled)

    def shown(self, uses_inputs: bool) -> pd.DataFrame:
        """One kind of rule, as text."""
        rows = self.table[self.table.uses_inputs == uses_inputs].reset_index(drop=True)
        if rows.empty:
            return rows
        fnr, burden, nawb, rest = (
            name if self.is_labelled else UNLABELLED[name]
            for name in ("fnr", "burden", "nawb", "rest_nawb")
        )
        changes = rows.most_common_change + rows.found_share.map(
            lambda share: f"; {1 - share:.1%} have no counterfactual" if 0 < share < 1 else ""
        )
        burden_heading, as_burden = tables.get_style(burden, rows[burden])
        heading, as_nawb = tables.get_style(nawb, rows[nawb])
        columns = {
            "rule": rows.rule,
            "share of rows": rows.share.map("{:.1%}".format),
            tables.get_title(fnr): rows[fnr].map(format_percent),
            burden_heading: rows[burden].map(as_burden),
            heading: tables.format_with_interval(rows, nawb, as_nawb),
            "that of the rest": rows[rest].map(as_nawb),
            "most common change": changes,
        }
        return pd.DataFrame(columns)


def _describe_changes(audit: GroupAudit, method: str, inside: np.ndarray) -> Sequence[str]:
    """For each rule's rows ``[rules, n]``: the feature that most of them must change, in words."""
    cohort = copy(audit.cohort)
    cohort.attributes = [
        Attribute(str(index), ("rest", "rule"), own.astype(int)) for index, own in enumerate(inside)
    ]
    alone = replace(audit, cohort=cohort, counterfactuals={method: audit.counterfactuals[method]})
    changes = alone.changes().reset_index()
    changes = changes[(changes.group == "rule") & (changes.share_changed > 0)]
    ranked = changes.sort_values(["share_changed", "share_of_distance"])
    commonest = {row.attribute: row for row in ranked.itertuples()}
    return [
        tables.describe_change(commonest[each.name]) if each.name in commonest else NOT_FOUND
        for each in cohort.attributes
    ]
