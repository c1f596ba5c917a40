"""Who gains and who loses when one model replaces another, and each group's adverse impact."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairtrain.data.declaration import parse_column_table
from fairtrain.data.groups import Attribute
from fairtrain.data.levels import normalise_level
from fairtrain.errors import FairtrainError, build_unknown_name_error
from fairtrain.metrics.bootstrap import compute_interval, suppress_nan_warnings
from fairtrain.metrics.classification import SMALL_GROUP, Cohort

INDEX = ["attribute", "group"]


def resolve_named_groups(given: Any, attributes: Sequence[Attribute]) -> dict[str, int]:
    """From ``{attribute: group}`` or ``[[attribute, group], ...]`` to each group's position."""
    known, indices = {attribute.name: attribute.groups for attribute in attributes}, {}
    for name, groups in parse_column_table("impact_against", given, "[[sex,Male]]").items():
        if name not in known:
            raise build_unknown_name_error("attribute, for impact_against,", name, known)
        if len(groups) != 1:
            raise FairtrainError(f"impact_against takes one group of {name!r}, not {groups}.")
        if normalise_level(groups[0]) not in (
            keys := [normalise_level(group) for group in known[name]]
        ):
            raise build_unknown_name_error(
                f"group of {name!r}, for impact_against,", str(groups[0]), known[name]
            )
        indices[name] = keys.index(normalise_level(groups[0]))
    return indices


@suppress_nan_warnings()
def compute_adverse_impact(
    cohort: Cohort, decisions: Mapping[str, np.ndarray], against: Any = None
) -> pd.DataFrame:
    """By model, attribute and group: its approval rate over that of the group ``against``.

    Where none is named, that is the one that the first model approves most, of those large enough.
    """
    named, parts = resolve_named_groups(against, cohort.attributes), {}
    for model, accepted in decisions.items():
        for attribute in cohort.attributes:
            tp, _, fp, _ = counts = cohort.confusion(accepted, attribute)
            sizes = np.bincount(attribute.codes, cohort.weights > 0, len(attribute.groups))
            rates = np.where(sizes > 0, (tp + fp) / counts.sum(0), np.nan)
            highest = np.nan_to_num(rates[0] + 2 * (sizes >= SMALL_GROUP), nan=-1).argmax()
            base = named.setdefault(attribute.name, int(highest))
            ratios = rates / np.where(rates[0, base] > 0, rates[:, [base]], np.nan)
            low, high = compute_interval(ratios)
            columns = {"against": attribute.groups[base], "approval_rate": rates[0]}
            columns |= {"impact_ratio": ratios[0], "impact_ratio_low": low}
            table = pd.DataFrame(columns | {"impact_ratio_high": high}, attribute.groups)
            parts[model, attribute.name] = table
    return pd.concat(parts, names=["model", *INDEX])


def count_gains_and_losses(cohort: Cohort, before: np.ndarray, after: np.ndarray) -> pd.DataFrame:
    """By attribute and group: the rows that are newly accepted or rejected, by true outcome."""
    changed = {"gain": after & ~before, "lose": before & ~after}
    outcomes = {"desired": cohort.desired, "other": ~cohort.desired}
    marks = {"count": np.ones(len(before))} | changed
    marks |= {f"{c}_{o}": changed[c] & outcomes[o] for c in changed for o in outcomes}
    parts = {
        attribute.name: pd.DataFrame(
            {
                name: np.bincount(attribute.codes, own * cohort.weights, len(attribute.groups))
                for name, own in marks.items()
            },
            attribute.groups,
        )
        for attribute in cohort.attributes
    }
    table = pd.concat(parts, names=INDEX)
    table = table.astype(int) if (table % 1 == 0).all(axis=None) else table
    if not cohort.is_labelled:
        table[list(marks)[3:]] = np.nan
    return table
