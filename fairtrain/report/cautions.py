"""What a reader must know before trusting the figures."""

import numpy as np

from fairtrain.errors import format_values
from fairtrain.metrics import views
from fairtrain.metrics.approval import is_one_sided
from fairtrain.metrics.classification import SMALL_GROUP
from fairtrain.report.data import ReportData
from fairtrain.report.verdict import tabulate_gap_changes


def list_cautions(report_data: ReportData) -> list[str]:
    notes = [report_data.notice] if report_data.notice else []
    if not report_data.attributes:
        return notes
    overall = views.pivot_overall(report_data.metrics[report_data.subject])
    if not report_data.is_labelled:
        notes.append(
            "Not every true outcome is known, so nobody can be called wrongly rejected, and NAWB "
            "is undefined. If outcomes are missing at random, audit the rows that have one."
        )
    if report_data.is_weighted:
        notes.append("The rows are weighted, so a count of rows is the sum of their weights.")
    if report_data.methods and is_one_sided(rate := overall.value["approval_rate"]):
        whom = "nearly " * bool(0 < rate < 1) + "everyone"
        notes.append(f"The model decides the same for {whom}, so its gaps say little.")
    elif (
        report_data.methods
        and overall.ci_low["balanced_accuracy"] <= 0.5
        and not overall.value.get("auc", 0) > 0.6
    ):
        notes.append("The model cannot be told from chance, so its gaps say little about the data.")
    if not report_data.methods and overall.value["r2"] <= 0:
        notes.append("The model does no better than predicting the mean.")
    groups = report_data.by_group[report_data.subject].reset_index()
    small = groups[groups.small_group].drop_duplicates(["attribute", "group"])
    if len(small):
        rows = "desired-label rows" if report_data.methods and report_data.is_labelled else "rows"
        names = format_values(small.attribute + ": " + small.group, 8)
        notes.append(f"Too small to judge (under {SMALL_GROUP} {rows}): {names}.")
    for name, table in report_data.by_attribute.items() if report_data.methods else ():
        table = table.reset_index()
        flipped = table[table.verdict_flips & table.attribute.isin(report_data.attributes)]
        for row in flipped.itertuples():
            notes.append(
                f"{name}, {row.method}: who is worst off by {row.attribute} depends on the "
                "people for whom no counterfactual was found. See the found-only NAWB."
            )
    return notes + _describe_miss_dependence(report_data)


def _describe_miss_dependence(report_data: ReportData) -> list[str]:
    if report_data.change is None or not (report_data.methods and report_data.is_labelled):
        return []
    gaps = (
        tabulate_gap_changes(report_data)
        .query("cost == @report_data.cost")
        .merge(
            report_data.change.query("metric == 'nawb_found_only_gap'"),
            on=["method", "attribute"],
            suffixes=("", "_found"),
        )
    )
    agrees = (gaps.change * gaps.change_found > 0) & gaps.beyond_noise_found
    return [
        f"{row.method}: the gap by {row.attribute} {row.outcome} only if people with no "
        "counterfactual are charged the cost of no recourse. See the found-only NAWB."
        for row in gaps[
            gaps.outcome.isin(["fell", "grew"])
            & ~agrees
            & ~np.isclose(gaps.after - gaps.before, gaps.change_found)
        ].itertuples()
    ]
