"""The plain sentences that a report and the terminal lead with."""

import math

import pandas as pd

from fairtrain.metrics import views
from fairtrain.report.data import ReportData

# Only the first may say "fell": a gap that shrinks with everyone's distance has helped nobody.
OUTCOMES = {
    "fell": "fell beyond noise",
    "grew": "GREW beyond noise",
    "easier for all": "is smaller only because the way in is easier for everyone",
    "within noise": "changed only within noise",
    "undefined": "is undefined",
}


def describe_findings(report_data: ReportData) -> list[str]:
    change = report_data.change
    if not report_data.methods:
        return [] if change is None else _describe_regression(report_data, change)
    if not report_data.is_labelled:
        return [
            *(_describe_farthest_group(report_data, name) for name in report_data.attributes),
            *_describe_guards(report_data),
        ]
    if change is None:
        return [
            *(_describe_worst_group(report_data, name) for name in report_data.attributes),
            *_describe_guards(report_data),
        ]
    gaps = tabulate_gap_changes(report_data)
    sentences = [
        _describe_gap(report_data, *part) for part in gaps.groupby("attribute", sort=False)
    ]
    return [
        *sentences,
        _describe_resistance(gaps),
        *_describe_guards(report_data),
        *_describe_price(report_data, change),
    ]


def tabulate_gap_changes(report_data: ReportData) -> pd.DataFrame:
    """Each attribute's gap under each cost and method, before and after, with the outcome in words.

    The change and its interval are net of any loss of resistance.
    """
    assert report_data.change is not None
    change = report_data.change

    def rows(metric: str) -> pd.DataFrame:
        own = change[
            (change.metric == metric) & change.attribute.isin([*report_data.attributes, ""])
        ]
        return own.set_index(["attribute", "method"])

    if not report_data.methods:
        gaps = rows("mean_prediction_gap").reset_index()
        return gaps.assign(
            gap_left=_compute_gap_left(gaps), outcome=[*map(_classify_outcome, gaps.itertuples())]
        )
    parts, first = [], next(iter(report_data.by_attribute.values())).swaplevel()
    for cost, suffix in report_data.costs.items():
        raw, net = rows(f"nawb_gap{suffix}"), rows(f"net_nawb_gap{suffix}")
        resistance = rows(f"resistance{suffix}").droplevel(0).reindex(raw.index, level="method")
        outcome = pd.Series([*map(_classify_outcome, net.itertuples())], net.index, dtype=object)
        is_easier = (raw.ci_high < 0) & (resistance.ci_high < 0) & (outcome != "fell")
        figures = {
            "cost": cost,
            "after": raw.after,
            "gap_left": _compute_gap_left(raw),
            "is_clear": first.reindex(raw.index, columns=[f"nawb_gap{suffix}_low"]).iloc[:, 0] > 0,
            "resistance": resistance.after,
            "is_less_resistant": resistance.ci_high < 0,
            "net_gap_left": _compute_gap_left(net),
            "outcome": outcome.mask(is_easier, "easier for all"),
        }
        parts.append(net.assign(**figures))
    return pd.concat(parts).reset_index()


def _compute_gap_left(gaps: pd.DataFrame) -> pd.Series:
    return gaps.after / gaps.before.where(gaps.before > 0)


def _classify_outcome(row: pd.Series) -> str:
    if math.isnan(row.change):
        return "undefined"
    if not row.beyond_noise:
        return "within noise"
    return "fell" if row.change < 0 else "grew"


def _describe_gap(report_data: ReportData, attribute: str, gaps: pd.DataFrame) -> str:
    def outcomes(cost: str) -> str:
        own = gaps[gaps.cost == cost]
        left = own.net_gap_left.map(" ({:.0%} left, net)".format).where(
            own.net_gap_left.notna() & own.is_clear, ""
        )
        methods = (own.method + left).groupby(own.outcome).agg(", ".join)
        parts = [
            f"{words} under {methods[key]}" for key, words in OUTCOMES.items() if key in methods
        ]
        return "; it ".join(parts)

    cost = report_data.cost
    text = f"The NAWB gap by {attribute}, at the {cost} cost, {outcomes(cost)}."
    if report_data.other_cost:
        text += f" At the {report_data.other_cost} cost it {outcomes(report_data.other_cost)}."
        if (gaps.groupby("method").outcome.nunique() > 1).any():
            text += " The two costs disagree."
    return text


def _describe_resistance(gaps: pd.DataFrame) -> str:
    known = gaps.dropna(subset="resistance").drop_duplicates(["cost", "method"])
    if known.empty:
        return "Resistance is undefined, as one of the models rightly rejects nobody."
    figures = known.resistance.map("{:.2f}".format) + " under " + known.method
    by_cost = figures.groupby(known.cost, sort=False).agg(", ".join)
    text = "Resistance, the distance of the rightly rejected over what it was, is "
    text += "; ".join(f"{values} ({cost} cost)" for cost, values in by_cost.items())
    eased = known.cost[known.is_less_resistant].unique()
    return text + (f". It is below 1 beyond noise ({' and '.join(eased)})." if len(eased) else ".")


def _describe_guards(report_data: ReportData) -> list[str]:
    """The shares with a reversal and with no recourse, beside the first model's."""
    overall = {
        name: views.pivot_overall(metrics).value for name, metrics in report_data.metrics.items()
    }
    first, last = next(iter(overall)), list(overall)[-1]

    def share(metric: str, of_whom: str) -> str:
        own, other = (overall[name].get(metric, math.nan) for name in (last, first))
        beside = "" if first == last or math.isnan(other) else f" ({first}: {other:.1%})"
        return "" if math.isnan(own) else f"{own:.1%} of {of_whom}{beside}"

    sentences = []
    if reversed_share := share("reversal_share", "the rejected"):
        worst = sorted(report_data.reversals.items(), key=lambda item: -item[1])[:3]
        where = ", ".join(f"{name} ({value:.1%})" for name, value in worst if value)
        sentences.append(
            f"Reversals: making one feature worse gets {reversed_share} accepted"
            + (f", most of all by {where}." if where else ".")
        )
    elif not any(feature.sign and feature.moves for feature in report_data.features):
        sentences.append("Reversals cannot be counted: no feature that may change has a direction.")
    if stuck := share("no_recourse_share", f"the {'wrongly ' * report_data.is_labelled}rejected"):
        sentences.append(f"No recourse: no search found a way in for {stuck}.")
    return sentences + _describe_proofs(report_data)


def _describe_proofs(report_data: ReportData) -> list[str]:
    methods = views.pivot_by_method(report_data.metrics[report_data.subject])
    if "proven_share" not in methods or (proven := methods.proven_share.dropna()).empty:
        return []
    text = f"Proof: {proven.index[0]} settled {proven.iloc[0]:.1%} of the people searched."
    excesses = [
        f"{row.Index} {row.excess_lower_bound:.1%} to {row.excess_upper_bound:.1%}"
        for row in methods.dropna(subset="excess_upper_bound").itertuples()
    ]
    return [
        text
        + f" Mean distances are over the least possible by: {', '.join(excesses)}." * bool(excesses)
    ]


def _describe_price(report_data: ReportData, change: pd.DataFrame) -> list[str]:
    overall = change[(change.attribute == "") & (change.method == "")].set_index("metric")
    accuracy, approval = overall.loc["accuracy"], overall.loc["approval_rate"]
    sentences = [_describe_change("Accuracy", accuracy, in_points=True)]
    if -100 * accuracy.change > (budget := report_data.budget.get("accuracy", math.inf)) + 1e-9:
        sentences[0] += f" That is over the accuracy budget of {budget:.2g} point(s)."
    if "auc" in overall.index:
        sentences.append(_describe_change("AUC", overall.loc["auc"]))
    sentences.append(_describe_change("The approval rate", approval, in_points=True))
    if approval.ci_low > 0:
        sentences[-1] += " Accepting more people shrinks every gap by itself."
    return sentences


def _describe_regression(report_data: ReportData, change: pd.DataFrame) -> list[str]:
    sentences = [
        _describe_change(f"The gap in mean prediction by {row.attribute}", row)
        for _, row in tabulate_gap_changes(report_data).iterrows()
    ]
    return [*sentences, _describe_change("RMSE", change[change.metric == "rmse"].iloc[0])]


def _describe_change(what: str, row: pd.Series, in_points: bool = False) -> str:
    level, step, scale = (
        (".1%", "+.1f", 100)
        if in_points
        else (".3f", "+.3f", 1)
        if what == "AUC"
        else (".3g", "+.2g", 1)
    )
    change, low, high = (f"{scale * row[name]:{step}}" for name in ("change", "ci_low", "ci_high"))
    return (
        f"{what} went from {row.before:{level}} to {row.after:{level}} "
        f"({change}{' points' if in_points else ''}, 95% interval {low} to {high}), "
        f"which is {'beyond' if row.beyond_noise else 'within'} noise."
    )


def _describe_worst_group(report_data: ReportData, attribute: str) -> str:
    row = report_data.agreement.loc[attribute]
    worst, methods = row[report_data.methods], len(report_data.methods)
    if worst.isna().all():
        return f"By {attribute}, no group can be called worst off."
    under = worst.fillna("nobody").groupby(worst.fillna("nobody"), sort=False).groups
    who = "; ".join(f"{group} under {', '.join(names)}" for group, names in under.items())
    lead = "the worst off is" if row.methods_agree else "the methods disagree on who is worst off:"
    text = (
        f"By {attribute}, {lead} {who}. "
        f"The gap is beyond noise under {row.methods_beyond_noise} of {methods}."
    )
    if other_cost := report_data.other_cost:
        groups = report_data.by_group[report_data.subject]
        other = (
            views.find_worst_groups(groups, f"nawb_{other_cost}").xs(attribute, level=1).dropna()
        )
        if differ := [f"{who} under {m}" for m, who in other.items() if who != worst[m]]:
            text += f" The two costs disagree: at the {other_cost} cost it is {', '.join(differ)}."
    return text


def _describe_farthest_group(report_data: ReportData, attribute: str) -> str:
    worst = views.find_worst_groups(report_data.by_group[report_data.subject], "rejected_burden")
    worst = worst.xs(attribute, level=1).dropna()
    if worst.empty:
        return f"By {attribute}, no group's rejected can be called farthest from acceptance."
    under = worst.groupby(worst, sort=False).groups
    who = "; ".join(f"{group} under {', '.join(names)}" for group, names in under.items())
    gaps = report_data.by_attribute[report_data.subject].xs(attribute, level=1)
    return (
        f"By {attribute}, the rejected who are farthest from acceptance are {who}. The gap is "
        f"beyond noise under {(gaps.rejected_burden_gap_low > 0).sum()} of {len(gaps)}."
    )
