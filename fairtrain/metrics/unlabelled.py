"""What can be said of rows whose true outcomes are not all known."""

import numpy as np

from fairtrain.metrics.classification import Cohort, Summaries
from fairtrain.metrics.measurement import Metrics
from fairtrain.metrics.outcomes import Outcomes

KEPT = (
    "count", "small_group", "approval_rate", "demographic_parity_difference",
    "demographic_parity_ratio", "found_share", "no_recourse_share", "reversal_share",
    "proven_share", "excess_lower_bound", "excess_upper_bound",
)  # fmt: skip
RENAMED = {
    "false_negatives": "rejected",
    "burden": "rejected_burden",
    "burden_gap": "rejected_burden_gap",
}


class UnlabelledCohort(Cohort):
    """Takes everyone as ``desired``, so that all the rejected are searched.

    Every figure that needs outcomes is NaN, even if most are known. The unknown ones are seldom a
    fair sample: a lender never learns whether those it rejected would have repaid.
    """

    is_labelled = False

    def measure(
        self, outcomes: Outcomes, n_features: int, summaries: Summaries | None = None
    ) -> Metrics:
        measured, result = super().measure(outcomes, n_features, summaries), Metrics()
        for method, attribute, group, metric, *values in measured.records:
            for name, is_defined in _map_metric_names(metric):
                value, low, high = values if is_defined else [np.nan] * 3
                result.records.append((method, attribute, group, name, value, low, high))
        for (method, attribute, metric), draws in measured.draws.items():
            for name, is_defined in _map_metric_names(metric):
                result.draws[method, attribute, name] = draws if is_defined else draws * np.nan
        return result


def _map_metric_names(metric: str) -> list[tuple[str, bool]]:
    return [(metric, metric in KEPT), *([(RENAMED[metric], True)] if metric in RENAMED else [])]
