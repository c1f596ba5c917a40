"""A report's data as tables of text, for the terminal and the pages alike."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from fairtrain.metrics import views
from fairtrain.report.data import ReportData
from fairtrain.report.numbers import (
    UNDEFINED,
    Unit,
    format_number,
    format_percent,
    format_points,
    format_ratio,
)
from fairtrain.report.verdict import tabulate_gap_changes

TITLES = {
    "auc": "AUC", "fnr": "FNR", "fpr": "FPR", "awb": "AWB", "nawb": "NAWB", "rmse": "RMSE",
    "mae": "MAE", "r2": "R2", "count": "rows", "desired_count": "desired", "found_share": "found",
    "nawb_share": "share of NAWB", "nawb_found_only": "NAWB, found only", "nawb_gap": "NAWB gap",
    "nawb_ratio": "NAWB ratio", "fnr_gap": "FNR gap", "fpr_gap": "FPR gap",
    "no_recourse_share": "no recourse", "reversal_share": "reversals",
    "rejected_burden": "burden of the rejected", "rejected_burden_gap": "its gap",
}  # fmt: skip
SHARES = ("accuracy", "rate", "share", "fnr", "fpr", "fnr_gap", "difference", "calibration_error")
TOP_CHANGES = 4
NO_CLEAR_GAP = "†"
NO_CLEAR_GAP_MEANS = "† The gap that this would be a share of cannot be told from zero."
Format = Callable[[float], str]


def get_title(metric: str) -> str:
    return TITLES.get(metric, metric.replace("_", " "))


def get_style(metric: str, *values: Any) -> tuple[str, Format]:
    """A metric's heading and format. Small ones get a unit that suits these ``values``."""
    if metric.endswith(SHARES):
        return get_title(metric), format_percent
    if metric.endswith("ratio"):
        return get_title(metric), format_ratio
    if "burden" in metric or "nawb" in metric or "load" in metric:
        unit = Unit.of(pd.concat(values))
        return get_title(metric) + unit.suffix, unit
    return get_title(metric), format_number


def format_with_interval(
    table: pd.DataFrame, metric: str, shown: Format = format_number
) -> pd.Series:
    values = table[metric].map(shown).astype(str)
    if f"{metric}_low" not in table:
        return values
    low, high = (table[f"{metric}_{end}"].map(shown).astype(str) for end in ("low", "high"))
    return values + (" (" + low + " to " + high + ")").where((low != UNDEFINED) & (low != high), "")


def build_overall_table(report_data: ReportData) -> pd.DataFrame:
    columns = {name: views.pivot_overall(m).value for name, m in report_data.metrics.items()}
    table = pd.DataFrame(columns)
    table = table if report_data.is_labelled else table.dropna(how="all")
    rows = {get_title(metric): row.map(get_style(metric)[1]) for metric, row in table.iterrows()}
    return pd.DataFrame(rows).T


def _join_models(
    report_data: ReportData,
    tables: dict[str, pd.DataFrame],
    metrics: tuple[str, ...],
    intervals: tuple[str, ...],
) -> pd.DataFrame:
    columns = {}
    for metric in metrics:
        own = {name: table for name, table in tables.items() if metric in table}
        heading, shown = (
            get_style(metric, *(t[metric] for t in own.values())) if own else ("", format_number)
        )
        if metric.startswith("nawb") and isinstance(shown, Unit):
            heading, shown = get_title(metric) + report_data.unit.suffix, report_data.unit
        for name, table in own.items():
            table = table if metric in intervals else table[[metric]]
            columns[heading, name] = format_with_interval(table, metric, shown)
    joined = pd.DataFrame(columns, index=tables[report_data.subject].index).fillna("")
    return joined.droplevel(1, axis=1) if len(tables) == 1 else joined


def build_group_table(
    report_data: ReportData, *metrics: str, intervals: tuple[str, ...] = ()
) -> pd.DataFrame:
    """By method, attribute and group. A star marks the groups that are too small to judge."""
    table = _join_models(report_data, report_data.by_group, metrics, intervals)
    subject = report_data.by_group[report_data.subject]
    rows = subject["count"].map(format_number) + subject.small_group.map({True: "*", False: ""})
    table.insert(0, ("rows", "") if table.columns.nlevels > 1 else "rows", rows)
    return table


def build_attribute_table(
    report_data: ReportData, *metrics: str, intervals: tuple[str, ...] = ()
) -> pd.DataFrame:
    return _join_models(report_data, report_data.by_attribute, metrics, intervals)


def drop_intersection(report_data: ReportData, table: pd.DataFrame) -> pd.DataFrame:
    """Without the attributes' intersection."""
    return table[table.index.isin(report_data.attributes, level="attribute")]


def build_burden_table(report_data: ReportData, intervals: tuple[str, ...] = ()) -> pd.DataFrame:
    """Where there are no ``intervals``, there is room for FNR, and for any search that missed."""
    if intervals:
        return build_group_table(report_data, "burden", "nawb", intervals=intervals)
    found = ["found_share"] * (not build_miss_table(report_data).empty)
    return build_group_table(report_data, "fnr", "burden", "nawb", *found)


def build_miss_table(report_data: ReportData) -> pd.DataFrame:
    """The groups in which a search found nothing for someone."""
    table = build_group_table(report_data, "found_share", "nawb_found_only")
    found = pd.concat([own.found_share for own in report_data.by_group.values()], axis=1)
    return drop_intersection(report_data, table[(found.reindex(table.index) < 1).any(axis=1)])


def build_unlabelled_table(report_data: ReportData) -> pd.DataFrame:
    shown = ("approval_rate", "rejected_burden")
    return drop_intersection(
        report_data, build_group_table(report_data, *shown, "found_share", intervals=shown)
    )


def build_bounds_table(report_data: ReportData) -> pd.DataFrame | None:
    """Between what each group's NAWB, and each gap, is proven to lie."""
    groups, gaps = (
        each[report_data.subject] for each in (report_data.by_group, report_data.by_attribute)
    )
    if "nawb_lower_bound" not in groups or not report_data.is_labelled:
        return None
    gaps = gaps.assign(group="(gap)").set_index("group", append=True)
    names = [f"{end}{report_data.unit.suffix}" for end in ("at least", "at most")]
    table = pd.concat(
        part[[f"{metric}_lower_bound", f"{metric}_upper_bound"]].set_axis(names, axis=1)
        for part, metric in ((groups, "nawb"), (gaps, "nawb_gap"))
    )
    table = table.dropna().droplevel("method").map(report_data.unit)
    return pd.concat(table[table.index.isin([name], level=0)] for name in report_data.attributes)


def drop_method(table: pd.DataFrame) -> pd.DataFrame:
    """For figures that are the same under every method."""
    return table.loc[table.index[0][0]]


def build_gap_table(report_data: ReportData, intervals: bool = True) -> pd.DataFrame:
    """Each cost has its own unit."""
    rows = tabulate_gap_changes(report_data).rename(
        columns={"ci_low": "change_low", "ci_high": "change_high"}
    )
    first, *_, last = report_data.metrics
    if not report_data.methods:
        columns = {first: rows.before.map(format_number), last: rows.after.map(format_number)}
        columns["change (95% interval)"] = format_with_interval(rows, "change")
        return pd.DataFrame(columns | {"verdict": rows.outcome}).set_axis(rows.attribute)
    parts = {}
    for cost, own in rows.groupby("cost", sort=False):
        unit = report_data.unit if cost == report_data.cost else Unit.of(own[["before", "after"]])
        columns = {first: own.before.map(unit), last: own.after.map(unit)}
        columns["gap left"] = own.gap_left.map(format_ratio).where(own.is_clear, NO_CLEAR_GAP)
        columns["resistance"] = own.resistance.map(format_ratio)
        columns["net gap left"] = own.net_gap_left.map(format_ratio).where(
            own.is_clear, NO_CLEAR_GAP
        )
        if intervals:
            columns["net change (95% interval)"] = format_with_interval(own, "change", unit)
        table = pd.DataFrame(columns | {"verdict": own.outcome})
        table = table.set_axis(pd.MultiIndex.from_frame(own[["attribute", "method"]]))
        parts[cost + unit.suffix] = table.loc[report_data.attributes]
    return pd.concat(parts, names=["cost"])


def build_gap_by_cost_table(report_data: ReportData) -> pd.DataFrame:
    """The subject's gap under each cost. A blank stands where a method ran under one alone."""
    table, columns = (
        drop_intersection(report_data, report_data.by_attribute[report_data.subject]),
        {},
    )
    for cost, suffix in report_data.costs.items():
        own = table.dropna(subset=(metric := f"nawb_gap{suffix}"))
        unit = Unit.of(own[metric]) if suffix else report_data.unit
        columns[f"{cost} cost{unit.suffix}"] = format_with_interval(own, metric, unit)
    return pd.DataFrame(columns, table.index).fillna("")


def build_switch_table(report_data: ReportData) -> pd.DataFrame:
    """Who gains and who loses. Where outcomes are known: those for whom it was right, and not."""
    assert report_data.switch is not None
    table = drop_intersection(report_data, report_data.switch).map(format_number)
    columns = {("people", ""): table["count"]}
    for change, heading in (("gain", "newly accepted"), ("lose", "newly turned down")):
        columns[heading, "all"] = table[change]
        if report_data.is_labelled:
            columns[heading, "good outcome"] = table[f"{change}_desired"]
            columns[heading, "bad outcome"] = table[f"{change}_other"]
    return pd.DataFrame(columns)


def build_impact_table(report_data: ReportData, names: dict[str, str]) -> pd.DataFrame:
    """Each group's approval rate, and its ratio to that of the group that it is set against."""
    columns = {}
    for model, rows in drop_intersection(report_data, report_data.impact).groupby(
        "model", sort=False
    ):
        rows = rows.droplevel("model")
        is_base = rows.against == rows.index.get_level_values("group")
        name = names[model].capitalize()
        columns[name, "accepted"] = rows.approval_rate.map(format_percent)
        columns[name, "impact ratio"] = format_with_interval(
            rows, "impact_ratio", format_ratio
        ).mask(is_base, "1")
    return pd.DataFrame(columns)


def describe_change(row: Any) -> str:
    """One row of an audit's ``changes``."""
    return f"{row.feature}: {row.share_changed:.0%} change it, " + (
        f"by {'+' * (row.mean_change > 0)}{format_number(row.mean_change)} on average"
        if pd.isna(row.most_common_level) and pd.notna(row.mean_change)
        else "from a blank"
        if pd.isna(row.most_common_level)
        else f"mostly to {row.most_common_level}"
    )


def select_top_changes(report_data: ReportData, method: str) -> pd.DataFrame:
    """The features that make up most of each group's distance, in words."""
    assert report_data.changes is not None
    changes = drop_intersection(report_data, report_data.changes).reset_index()
    changes = changes[(changes.method == method) & (changes.share_changed > 0)]
    phrases = {}
    for key, rows in changes.groupby(views.GROUP_INDEX[1:], sort=False):
        largest = rows.nlargest(TOP_CHANGES, "share_of_distance")
        phrases[key] = "; ".join(map(describe_change, largest.itertuples()))
    index = pd.MultiIndex.from_tuples(phrases, names=views.GROUP_INDEX[1:])
    return pd.DataFrame({"changes": list(phrases.values())}, index)


CURVES = ("trained", "group_aware", "fnr_penalty")  # the kinds of model that have a lambda_nawb
KIND_ORDER = {
    kind: index
    for index, kind in enumerate(
        ("incumbent", "plain", "trained", "chosen", *CURVES[1:], "control")
    )
}


def get_candidate_names(frontier: pd.DataFrame) -> pd.Series:
    first = "copy" if (frontier.model == "incumbent").any() else "reference"
    names = frontier.lambda_nawb.map("lambda={:g}".format).mask(frontier.lambda_nawb == 0, first)
    others = frontier.model.replace({"control": "threshold moved", "chosen": "as chosen"})
    others = others.mask(frontier.model.isin(CURVES), others + " " + names)
    return names.where(frontier.model == "trained", others)


def get_candidate_notes(rows: pd.DataFrame) -> pd.Series:
    marks = {"saved": rows.chosen, "Pareto front": rows.pareto}
    marked = pd.DataFrame(marks | {"approval rate missed": ~rows.rate_held})
    return pd.Series([", ".join(marked.columns[own]) for own in marked.to_numpy()], rows.index)


def build_candidate_table(frontier: pd.DataFrame) -> pd.DataFrame:
    """One split's rows of the frontier, over all methods."""
    rows = frontier[frontier.method == ""]
    unit, changes = Unit.of(rows.gap), rows.filter(like="accuracy_change") * 100
    columns = {
        "accepted": rows.approval_rate.map(format_percent),
        "accuracy": rows.accuracy.map(format_percent),
        "change, points": changes.accuracy_change.map(format_points),
        "AUC": rows.auc.map(format_number),
        "bad rate": rows.bad_rate.map(format_percent),
        f"NAWB gap{unit.suffix}": rows.gap.map(unit),
        "resistance": rows.resistance.map(format_ratio),
        "net gap left": format_with_interval(rows, "net_gap_left", format_ratio).where(
            rows.reference_gap_is_clear, NO_CLEAR_GAP
        ),
        "worst NAWB": rows.worst_nawb_ratio.map(format_ratio),
        "": get_candidate_notes(rows),
    }
    return pd.DataFrame(columns).set_axis(get_candidate_names(rows).to_numpy())
