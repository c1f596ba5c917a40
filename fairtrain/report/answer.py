"""The first page's words, for a reader who has never heard of NAWB.

That page calls a group's AWB its *extra effort*, and gives it in *steps* of 0.01.
"""

import math

import pandas as pd

from fairtrain.metrics import views
from fairtrain.metrics.alternative import Estimate, Judgement
from fairtrain.report.data import ReportData
from fairtrain.report.numbers import format_fixed, format_percent, format_points

HEADLINES = {
    "fairer alternative": "Yes: one is fairer, and loses no more than the margin.",
    "none found": "None was found.",
    "too few rows": "There are too few rows to tell.",
}
# By the name of the model that a report starts from.
FIRST_MODELS = {
    "incumbent": "the model in use",
    "reference": "the ordinary model",
    "plain": "the ordinary model",
    "baseline": "the baseline",
    "copy": "our copy of the model in use",
}
METRICS = {
    "accuracy": "accuracy",
    "auc": "AUC",
    "bad_rate": "the bad rate",
}
MEANINGS = {
    "approval_rate": "People accepted",
    "accuracy": "Accuracy: decisions that were right",
    "bad_rate": "Bad rate: the accepted who turned out badly",
    "auc": "AUC: pairs of a good and a bad case ranked rightly",
}
ONLY_A_COPY = "No candidate did better within the margin, so the new model is only a copy."
STEPS = {
    "hybrid": "A step is a move past 1 in 100 people and across 1% of a feature's usual range",
    "percentile": "A step is a move past 1 in 100 people on one feature",
    "range": "A step is a move across 1% of one feature's range",
}


def get_model_names(report_data: ReportData) -> dict[str, str]:
    """What the first page calls the first model and the last."""
    first, *others = report_data.metrics
    if not others:
        return {
            first: FIRST_MODELS.get(first, "the model") if report_data.judgement else "the model"
        }
    return {first: FIRST_MODELS[first], others[-1]: "the new model"}


def get_baseline_name(report_data: ReportData) -> str:
    """Of the model that the frontier's ratios are of."""
    names = {"incumbent": "the model in use", "copy": "the copy", "plain": "the plain model"}
    return names.get(next(iter(report_data.metrics)), "the reference")


def get_decider_names(report_data: ReportData) -> dict[str, str]:
    """Likewise for figures of decisions alone, which a column of past scores has for itself."""
    return get_model_names(report_data) | {"incumbent": FIRST_MODELS["incumbent"]}


def get_question(report_data: ReportData) -> str:
    if not report_data.methods:
        return "How do the predictions differ between groups?"
    if report_data.judgement:
        return "Is there a fairer model that is as good?"
    return "Who must do most to be accepted?"


def describe_step(report_data: ReportData) -> str:
    return STEPS.get(report_data.cost, f"A step is 0.01 under the cost “{report_data.cost}”")


def get_headline(report_data: ReportData) -> str:
    if report_data.judgement:
        return HEADLINES[report_data.judgement.verdict]
    clear = [name for name in report_data.attributes if report_data.has_clear_gap(name)]
    if not clear:
        return "No difference between groups can be told from chance in these rows."
    return f"It differs by {' and by '.join(clear)}."


def describe_answer(report_data: ReportData) -> list[str]:
    if (judgement := report_data.judgement) is None:
        return [_describe_groups(report_data, name) for name in report_data.attributes]
    first, *others = get_model_names(report_data).values()
    if not others:
        return [f"No candidate had a smaller gap within the margin, so {first} was kept."]
    said = [ONLY_A_COPY] * report_data.keeps_copy
    if not (
        report_data.keeps_copy and "copy" in report_data.metrics
    ):  # else it stands beside itself
        said.append(_describe_gap(report_data, judgement, first))
        if len(report_data.attributes) > 1:
            said.append(
                " ".join(
                    _describe_attribute(report_data, judgement, name)
                    for name in report_data.attributes
                )
            )
        said += [*_describe_worst_off(judgement), *_describe_contrary(judgement)]
    return [*said, *_describe_margins(report_data, judgement)]


def _describe_worst_off(judgement: Judgement) -> list[str]:
    """A gap also closes if the best-off are made worse off, which helps nobody."""
    worst = judgement.worst
    if math.isnan(worst.value):
        return []
    text = f"The effort of the worst off is {_format_size(worst.value)}"
    text += ", which could be chance." if worst.low <= 1 <= worst.high else "."
    return [
        text + " The gap narrows mainly because the best off must do more." * judgement.levels_down
    ]


def _describe_contrary(judgement: Judgement) -> list[str]:
    """What grew under one way of measuring, where the mean over the ways does not show it."""
    ways: dict[str, list[str]] = {}
    for figure, attribute, method, cost in judgement.contrary:
        if attribute not in judgement.grown:
            what = "the gap" if figure == "gap" else "the effort of the worst off"
            way = f"the {method} search" + f" at the {cost} cost" * bool(cost)
            ways.setdefault(f"{what} by {attribute}", []).append(way)
    return [f"Against that, {what} grew under {' and '.join(own)}." for what, own in ways.items()]


def _describe_groups(report_data: ReportData, attribute: str) -> str:
    efforts = report_data.efforts[report_data.subject].loc[attribute].value.dropna()
    if len(efforts) < 2:
        return f"By {attribute}, there are no two groups to compare."
    if not report_data.has_clear_gap(attribute):
        return f"By {attribute}, the differences could be chance."
    return f"By {attribute}, “{efforts.idxmax()}” must do most, and “{efforts.idxmin()}” least."


def _format_size(left: float) -> str:
    return f"{1 - left:.0%} smaller" if left <= 1 else f"{left - 1:.0%} larger"


def _format_change(left: Estimate) -> str:
    if not math.isfinite(left.high):
        return _format_size(left.value)
    least, most = (left.low, left.high) if left.value > 1 else (left.high, left.low)
    return f"{_format_size(left.value)} (between {_format_size(least)} and {_format_size(most)})"


def _describe_gap(report_data: ReportData, judgement: Judgement, first: str) -> str:
    left = judgement.left
    if math.isnan(left.value):
        return "The two models' gaps cannot be compared: too few of these people are turned down."
    if not any(map(report_data.has_clear_gap, report_data.attributes)):
        grew = " Under the new model it is larger." * (left.low > 1)
        return f"Under {first}, no gap between groups can be told from chance.{grew}"
    text = f"The gap between groups is {_format_change(left)} than under {first}."
    text += " That could be chance." * (not (left.high < 1 or left.low > 1))
    return text + " This gives no credit for easing everyone's way in." * judgement.is_discounted


def _describe_attribute(report_data: ReportData, judgement: Judgement, attribute: str) -> str:
    left = judgement.left_by_attribute[attribute]
    if attribute in judgement.grown:
        size = f": {_format_size(left.value)}" * report_data.has_clear_gap(attribute)
        return f"By {attribute} it grew{size}."
    if not report_data.has_clear_gap(attribute) or math.isnan(left.value):
        return f"By {attribute} there was no clear gap."
    if left.high < 1:
        return f"By {attribute} it is {_format_size(left.value)}."
    return f"By {attribute} the change could be chance."


def _describe_margins(report_data: ReportData, judgement: Judgement) -> list[str]:
    said = []
    for metric, lost in judgement.lost.items():
        name, margin = METRICS[metric], f"{judgement.budget[metric]:.2g}"
        if math.isnan(lost.value):
            said.append(f"The change in {name} is unknown.")
            continue
        way = f"{abs(lost.value):.2f} points {'worse' if lost.value > 0 else 'better'}"
        text = f"In {name} the new model is {way if round(lost.value, 2) else 'the same'}"
        if metric in judgement.over_budget:
            said.append(f"{text}, which is clearly beyond the margin of {margin}.")
        elif metric in judgement.unsettled:
            said.append(f"{text}, but may be {lost.high:.2f} worse; the margin is {margin}.")
        else:
            said.append(f"{text}, and clearly within the margin of {margin}.")
    for metric, lost in report_data.copy_lost.items():
        if lost.value > judgement.budget[metric]:
            said.append(
                f"The model in use {'is' if lost.low > judgement.budget[metric] else 'may be'} out "
                f"of reach: even with no regard to fairness, our copy of it is {lost.value:.2f} "
                f"points worse in {METRICS[metric]}."
            )
    if judgement.accepts_more:
        said.append("It accepts more people, which shrinks every gap by itself.")
    return said


def build_cost_table(report_data: ReportData) -> pd.DataFrame:
    """What a committee watches besides fairness, and how the last model changes it."""
    names, change = get_model_names(report_data), report_data.decision_change
    if change is None:
        own = views.pivot_overall(report_data.metrics[report_data.subject]).value.dropna()
        shown = {title: format_percent(own[m]) for m, title in MEANINGS.items() if m in own}
        return pd.DataFrame({"The model": shown})
    rows = change[(change.method == "") & (change.attribute == "")].set_index("metric")
    rows = rows.reindex(list(MEANINGS)).dropna(subset="change")
    low, high = ((100 * rows[end]).map(format_points) for end in ("ci_low", "ci_high"))
    first = FIRST_MODELS["incumbent"] if "copy" in names else next(iter(names.values()))
    columns = {
        first.capitalize(): rows.before.map(format_percent),
        "The new model": rows.after.map(format_percent),
        "Change, in points": (100 * rows.change).map(format_points)
        + " ("
        + low
        + " to "
        + high
        + ")",
        "Margin": [
            format_fixed(report_data.budget[m], ".2g") if m in report_data.budget else ""
            for m in rows.index
        ],
    }
    return pd.DataFrame(columns).rename(index=MEANINGS).rename_axis(None)
