"""One model's long table of metrics, turned into the tables that people read."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

GROUP_INDEX = ["method", "attribute", "group"]


def pivot_overall(metrics: pd.DataFrame) -> pd.DataFrame:
    """A row for each metric of the whole model."""
    return metrics[(metrics.attribute == "") & (metrics.method == "")].set_index("metric")[
        ["value", "ci_low", "ci_high"]
    ]


def pivot_by_method(metrics: pd.DataFrame) -> pd.DataFrame:
    """A row for each method, with what is said of it over all groups."""
    own = metrics[(metrics.attribute == "") & (metrics.method != "")]
    table = own.pivot(index="method", columns="metric", values="value")
    return table.loc[own.method.unique(), own.metric.unique()].rename_axis(columns=None)


def pivot_by_group(metrics: pd.DataFrame) -> pd.DataFrame:
    """A row for each method, attribute and group; intervals are ``<metric>_low`` and ``_high``."""
    table = _pivot_metrics(metrics[metrics.group != ""], GROUP_INDEX)
    counts = table.filter(["count", "desired_count", "false_negatives", "rejected"])
    whole = counts.columns[(counts % 1 == 0).all()]  # sums of weights need not be
    return table.astype(dict.fromkeys(whole, int) | {"small_group": bool})


def pivot_by_attribute(metrics: pd.DataFrame, groups: pd.DataFrame) -> pd.DataFrame:
    """A row for each method and attribute, with its worst-off group. ``groups`` is by group.

    ``verdict_flips`` says that another group is worst off once the rows without a counterfactual
    are charged their group's mean distance in place of the largest one.
    """
    table = _pivot_metrics(
        metrics[(metrics.attribute != "") & (metrics.group == "")], GROUP_INDEX[:2]
    )
    table["has_small_group"] = groups.small_group.groupby(GROUP_INDEX[:2]).any()
    if "nawb" in groups:
        worst, worst_found = (
            find_worst_groups(groups, name) for name in ("nawb", "nawb_found_only")
        )
        table["worst_group"] = worst
        table["verdict_flips"] = (worst != worst_found) & worst.notna()
    return table


def compute_agreement(table: pd.DataFrame) -> pd.DataFrame:
    """From the ``table`` by attribute: who is worst off under each method, and if they agree."""
    attributes, methods = (table.index.unique(level) for level in ("attribute", "method"))
    worst = table.worst_group.unstack("method").loc[attributes, methods]
    sure = (table.nawb_gap_low > 0).groupby("attribute").sum()
    agree = (worst.nunique(axis=1) == 1) & worst.notna().all(axis=1)
    return worst.assign(methods_agree=agree, methods_beyond_noise=sure).rename_axis(columns=None)


def has_clear_gap(
    metrics: pd.DataFrame, attributes: Sequence[str], metric: str = "nawb_gap", method: str = ""
) -> bool:
    """Whether some attribute's gap is beyond noise: under that ``method``, or else half of them."""
    gaps = metrics[(metrics.metric == metric) & metrics.attribute.isin(attributes)]
    gaps = gaps[gaps.method == method] if method else gaps
    return bool(((gaps.ci_low > 0).groupby(gaps.attribute).mean() >= 0.5).any())


def find_worst_groups(groups: pd.DataFrame, metric: str) -> pd.Series:
    """By method and attribute, from :func:`pivot_by_group`. NaN where no group stands out."""
    return groups[metric].groupby(GROUP_INDEX[:2]).agg(_find_worst_group)


def _find_worst_group(values: pd.Series) -> str | float:
    known = values.dropna()
    return known.idxmax()[-1] if known.nunique() > 1 else np.nan


def _pivot_metrics(metrics: pd.DataFrame, index: list[str]) -> pd.DataFrame:
    """Metrics as columns. Those that need no method are repeated under each method."""
    shared, specific = metrics[metrics.method == ""], metrics[metrics.method != ""]
    repeated = [shared.assign(method=method) for method in specific.method.unique()] or [shared]
    rows = pd.concat([*repeated, specific])
    columns = {}
    for metric, part in rows.set_index(index).groupby("metric", sort=False):
        columns[metric] = part.value
        if part.ci_low.notna().any() or metric in ("fnr", "burden", "awb", "nawb", "nawb_gap"):
            columns[f"{metric}_low"], columns[f"{metric}_high"] = part.ci_low, part.ci_high
    # Levels in their own order keep the index sorted for pandas, without sorting it by name.
    codes, levels = zip(
        *(rows[index].drop_duplicates()[name].factorize() for name in index), strict=True
    )
    order = pd.MultiIndex(levels, codes, names=index)
    return pd.DataFrame(columns).reindex(order).set_axis(order)
