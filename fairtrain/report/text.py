"""A report's data as plain text."""

import textwrap
from collections.abc import Sequence

import pandas as pd

from fairtrain.data.schema import Feature, Schema
from fairtrain.errors import format_values
from fairtrain.report import answer, tables, verdict
from fairtrain.report.cautions import list_cautions
from fairtrain.report.data import ReportData

WIDTH = 100
MOST_NAMED = 50


def format_summary(report_data: ReportData) -> str:
    parts = [as_text(tables.build_overall_table(report_data))]
    if not report_data.is_labelled:
        parts.append(as_text(tables.build_unlabelled_table(report_data)))
    elif report_data.methods:
        parts.append(
            as_text(tables.drop_intersection(report_data, tables.build_burden_table(report_data)))
        )
    elif report_data.attributes:
        groups = tables.build_group_table(report_data, "mean_prediction", "mean_error", "rmse")
        parts.append(as_text(tables.drop_method(groups).loc[report_data.attributes]))
    has_nawb = report_data.methods and report_data.is_labelled
    if report_data.change is not None and has_nawb:
        parts.append(f"NAWB gap\n{as_text(tables.build_gap_table(report_data, intervals=False))}")
    elif has_nawb:
        parts.append(
            f"NAWB gap (95% interval)\n{as_text(tables.build_gap_by_cost_table(report_data))}"
        )
    sentences = [
        *verdict.describe_findings(report_data),
        *(f"Note: {c}" for c in list_cautions(report_data)),
    ]
    return "\n\n".join(part for part in [*parts, wrap_sentences(sentences)] if part)


def format_decision(report_data: ReportData, with_answer: bool = True) -> str:
    """The first page's answer, and who gains and loses. Blank if there is nothing to decide."""
    if report_data.judgement is None:
        return ""
    parts = [] if report_data.switch is None else [as_text(tables.build_switch_table(report_data))]
    if len(report_data.metrics) > 1:
        parts.append(
            as_text(tables.build_impact_table(report_data, answer.get_decider_names(report_data)))
        )
    if with_answer:
        lead = f"{answer.get_question(report_data)} {answer.get_headline(report_data)}"
        parts.append(wrap_sentences([lead, *answer.describe_answer(report_data)]))
    return "\n\n".join(parts)


def wrap_sentences(sentences: Sequence[str]) -> str:
    return "\n".join(textwrap.fill(sentence, WIDTH) for sentence in sentences)


def as_text(table: pd.DataFrame, index_names: bool = False) -> str:
    lines = table.to_string(index_names=index_names).splitlines()
    if (table == tables.NO_CLEAR_GAP).any(axis=None):
        lines.append(tables.NO_CLEAR_GAP_MEANS)
    return "\n".join(line.rstrip() for line in lines)


def format_directions(features: Sequence[Feature]) -> str:
    """Which way each feature helps, in a line for each way."""
    leads = {
        "higher": "Higher is better",
        "lower": "Lower is better",
        "unclear": "No clear direction",
    }
    lines = []
    for direction, lead in leads.items():
        names = [
            f"{f.name} ({f.best})" if f.sign and f.order else f.name
            for f in features
            if f.direction == direction
        ]
        if names:
            more = f" and {len(names) - MOST_NAMED:,} more" * (len(names) > MOST_NAMED)
            lines.append(textwrap.fill(f"{lead}: {', '.join(names[:MOST_NAMED])}{more}.", WIDTH))
    lines = lines or ["No feature has a direction."]
    if links := [
        f"{f.name} = {'a banding of ' * bool(f.cuts)}{f.formula}" for f in features if f.formula
    ]:
        lines.append(
            textwrap.fill(f"These follow their parts: {'; '.join(links[:MOST_NAMED])}.", WIDTH)
        )
    return "\n".join(lines)


def format_schema(schema: Schema) -> str:
    """What each column was taken for."""
    rows = {}
    for feature in schema.features + schema.context:
        role = {"free": "", "fixed": "fixed"}.get(feature.change, f"{feature.change} only")
        role = "derived" if feature.formula else role
        if feature in schema.sensitive:
            role = "sensitive" if feature in schema.features else "sensitive, not an input"
        limits = format_values(feature.order, 6)
        if feature.dummies:
            limits = f"from {format_values(feature.dummies, 4)}"
        if feature.edges or (feature.low, feature.high) != (None, None):
            values = feature.edges or (feature.low, feature.high)
            limits = f"{'edges' if feature.edges else 'bounds'} {format_values(values)}"
        rows[feature.name] = (feature.kind, role, limits)
    width = max(map(len, rows))
    return "\n".join(
        f"  {n:{width}}  {k:11}  {r:23}  {x}".rstrip() for n, (k, r, x) in rows.items()
    )
