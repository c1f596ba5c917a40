"""Error rates, burden and NAWB by group.

For a group, with ``L`` the number of the model's features (Kuratomi et al. 2022)::

    FNR    = false negatives / rows whose true outcome is desired
    burden = mean distance from a false negative to its counterfactual
    AWB    = FNR * burden
    NAWB   = AWB / L
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fairtrain.data.groups import Attribute, add_intersection
from fairtrain.data.weighting import compute_mid_ranks
from fairtrain.metrics.bootstrap import (
    RESAMPLES,
    Bootstrap,
    compute_gap_interval,
    compute_interval,
    select_defined_groups,
    suppress_nan_warnings,
)
from fairtrain.metrics.gain import SHORTEST, TRUE_NEGATIVE_DISTANCE
from fairtrain.metrics.measurement import Metrics
from fairtrain.metrics.outcomes import Distances, Outcomes

# By name: from draws [draws, groups] of an attribute's NAWB to draws of one figure.
Summaries = Mapping[str, Callable[[np.ndarray], np.ndarray]]
SMALL_GROUP = 30  # desired-label rows
CALIBRATION_BINS = 10


class Cohort:
    """Rows with their true outcomes and groups, on which any number of models are measured."""

    is_labelled = True
    keeps_outcomes = False  # in each result, which then takes memory for every row

    def __init__(
        self,
        desired: np.ndarray,
        attributes: Sequence[Attribute],
        seed: int,
        resamples: int = RESAMPLES,
        weights: np.ndarray | None = None,
        people: np.ndarray | None = None,
    ) -> None:
        self.desired, self.weights = desired, np.ones(len(desired)) if weights is None else weights
        self.single_attributes, self.attributes = attributes, add_intersection(attributes)
        self.bootstrap = Bootstrap(self.weights, seed, resamples, people)
        self.everyone = Attribute("", ("",), np.zeros(len(desired), int))
        self._priority = np.random.default_rng([seed, 1]).permutation(len(desired))

    def sample(self, among: np.ndarray, most: int) -> np.ndarray:
        """Positions of random rows ``among`` those marked, much the same ones for every model."""
        return np.sort(self._priority[(among & (self.weights > 0))[self._priority]][:most])

    @suppress_nan_warnings()
    def measure(
        self, outcomes: Outcomes, n_features: int, summaries: Summaries | None = None
    ) -> Metrics:
        result = Metrics(outcomes=outcomes if self.keeps_outcomes else None)
        self._overall(result, outcomes)
        for attribute in self.attributes:
            counts = self.confusion(outcomes.accepted, attribute)
            self._rates(result, outcomes, attribute, counts)
            for method, distances in outcomes.distances.items():
                nawb = self._burden(
                    result, method, outcomes, distances, attribute, counts, n_features
                )
                if distances.lower_bound is not None:
                    totals = self._over_false_negatives(distances.lower_bound, outcomes, attribute)
                    _add_proven_bounds(
                        result,
                        method,
                        attribute,
                        totals[0] / counts[:2, 0].sum(0) / n_features,
                        nawb[0],
                    )
                for name, summary in (summaries or {}).items():
                    result.add((method, attribute.name, name), summary(select_defined_groups(nawb)))
            for method, distances in outcomes.other_distances.items():
                totals = self._over_false_negatives(distances.distance, outcomes, attribute)
                nawb, cost = totals / counts[:2].sum(0) / n_features, outcomes.other_cost
                totals = self._sum_for_interval(distances.distance, outcomes, attribute)
                by_group = {f"nawb_{cost}": totals / counts[:2].sum(0) / n_features}
                result.add_groups(method, attribute, **by_group)
                result.add_gap((method, attribute.name, f"nawb_gap_{cost}"), nawb)
        self._recourse(result, outcomes)
        self._proofs(result, outcomes)
        return result

    def _proofs(self, result: Metrics, outcomes: Outcomes) -> None:
        """How far each search's mean distance is above the least: at least, and at most."""
        weights = self.weights[self.desired & ~outcomes.accepted]
        for name, proven in outcomes.distances.items():
            if proven.lower_bound is None or proven.settled is None:
                continue
            result.add(
                (name, "", "proven_share"), np.array([weights @ proven.settled / weights.sum()])
            )
            least = np.min([distances.distance for distances in outcomes.distances.values()], 0)
            for method, distances in outcomes.distances.items():
                for end, optimum in (("lower", least), ("upper", proven.lower_bound)):
                    excess = weights @ distances.distance / (weights @ optimum or np.nan) - 1
                    result.add((method, "", f"excess_{end}_bound"), np.array([excess]))

    def _mean(self, values: np.ndarray) -> np.ndarray:
        """Draws of the mean over the rows whose value is not NaN."""
        known = ~np.isnan(values)
        sums = (
            self._sums(part, self.everyone)[:, 0] for part in (np.where(known, values, 0), known)
        )
        return np.divide(*sums)

    def _recourse(self, result: Metrics, outcomes: Outcomes) -> None:
        costs = {"": outcomes.distances, f"_{outcomes.other_cost}": outcomes.other_distances}
        for suffix, by_method in costs.items():
            for method, distances in by_method.items():
                if distances.true_negatives is not None:
                    logs = np.log(distances.true_negatives.clip(SHORTEST))
                    result.add(
                        (method, "", TRUE_NEGATIVE_DISTANCE + suffix), np.exp(self._mean(logs))
                    )
        if outcomes.distances:
            found = np.any([distances.found for distances in outcomes.distances.values()], 0)
            weights = self.weights[self.desired & ~outcomes.accepted]
            result.add(("", "", "no_recourse_share"), np.array([weights @ ~found / weights.sum()]))
        if outcomes.reversed is not None:
            result.add(("", "", "reversal_share"), self._mean(outcomes.reversed)[:1])

    def _sums(self, values: np.ndarray, attribute: Attribute) -> np.ndarray:
        return self.bootstrap.sums(values, attribute.codes, len(attribute.groups))

    def confusion(self, accepted: np.ndarray, attribute: Attribute) -> np.ndarray:
        """Draws of true positives, false negatives, false positives and true negatives."""
        desired = self.desired
        cells = (desired & accepted, desired & ~accepted, ~desired & accepted, ~desired & ~accepted)
        sums = np.stack([self._sums(cell, attribute) for cell in cells])
        return sums + self.bootstrap.half_rows(attribute.codes, len(attribute.groups), accepted)

    def _overall(self, result: Metrics, outcomes: Outcomes) -> None:
        everyone = self.everyone
        tp, fn, fp, tn = self.confusion(outcomes.accepted, everyone)[..., 0]
        total = tp + fn + fp + tn
        result.add(("", "", "accuracy"), (tp + tn) / total)
        result.add(("", "", "balanced_accuracy"), (tp / (tp + fn) + tn / (tn + fp)) / 2)
        result.add(("", "", "approval_rate"), (tp + fp) / total)
        result.add(("", "", "bad_rate"), fp / (tp + fp))
        if (ranking := outcomes.ranking if outcomes.score is None else outcomes.score) is not None:
            result.add(("", "", "auc"), self._auc(ranking))
        if outcomes.class_is_right is not None:
            right, wrong = (
                self._sums(outcomes.class_is_right == side, everyone) for side in (1, 0)
            )
            result.add(("", "", "class_accuracy"), (right / (right + wrong))[:, 0])

    def _auc(self, score: np.ndarray) -> np.ndarray:
        """The chance that a desired-label row outscores another; ties count half.

        It is the mean of either class's placements, which give its draws, as in DeLong's test.
        """
        desired, placement = self.desired, np.empty(len(score))
        for side in (desired, ~desired):
            others = self.weights * ~side
            placement[side] = compute_mid_ranks(score, others)[side] / others.sum()
        placement = np.where(desired, placement, 1 - placement)
        first, second = (
            self._mean(np.where(side, placement, np.nan)) for side in (desired, ~desired)
        )
        return first + second - second[0]

    def _over_false_negatives(
        self, values: np.ndarray, outcomes: Outcomes, attribute: Attribute
    ) -> np.ndarray:
        """Sums, in which each group's imagined half of a false negative is a typical one."""
        by_row = np.zeros(len(self.desired))
        by_row[missed := self.desired & ~outcomes.accepted] = values
        sums = self._sums(by_row, attribute)
        imagined = self.bootstrap.half_rows(
            attribute.codes, len(attribute.groups), outcomes.accepted
        )[1]
        sums[1:] += self.weights @ by_row / (self.weights @ missed) * imagined[1:]
        return sums

    def _sum_for_interval(
        self, distances: np.ndarray, outcomes: Outcomes, attribute: Attribute
    ) -> np.ndarray:
        """Sums whose upper end allows for one more false negative, drawn in proportion to distance.

        A few skewed distances usually lack the long ones. Fay and Feuer (1997) treat weighted
        Poisson sums likewise.
        """
        by_row = np.zeros(len(self.desired))
        by_row[self.desired & ~outcomes.accepted] = distances
        sums, codes = self._sums(by_row, attribute), attribute.codes
        imagined = self.bootstrap.half_rows(codes, len(attribute.groups), outcomes.accepted)[1:3]
        size = self.weights @ by_row**2 / (self.weights @ by_row)
        sums[1:] += (size * imagined.sum(0) * (sums >= sums[0]))[1:]
        return sums

    def _rates(
        self, result: Metrics, outcomes: Outcomes, attribute: Attribute, counts: np.ndarray
    ) -> None:
        tp, fn, fp, tn = counts
        total = counts.sum(0)
        approval, fnr, fpr = (tp + fp) / total, fn / (tp + fn), fp / (fp + tn)
        rows = self.bootstrap.effective_rows(self.desired, attribute.codes, len(attribute.groups))
        result.add_groups(
            "",
            attribute,
            count=total[:1],
            desired_count=(tp + fn)[:1],
            false_negatives=fn[:1],
            small_group=rows[None] < SMALL_GROUP,
            approval_rate=approval,
            fnr=fnr,
            fpr=fpr,
        )
        if outcomes.score is not None:
            error = compute_calibration_error(
                outcomes.score - self.desired, outcomes.score, self.weights, attribute
            )
            result.add_groups("", attribute, calibration_error=error[None])
        name = attribute.name
        result.add_gap(("", name, "demographic_parity_difference"), approval)
        result.add(("", name, "demographic_parity_ratio"), *_compute_min_max_ratio(approval))
        result.add_gap(("", name, "fnr_gap"), fnr)
        result.add_gap(("", name, "fpr_gap"), fpr)
        odds = np.maximum(result.draws["", name, "fnr_gap"], result.draws["", name, "fpr_gap"])
        low, high = np.maximum(compute_gap_interval(fnr), compute_gap_interval(fpr))
        result.add(("", name, "equalized_odds_difference"), odds, (low, high))

    def _burden(
        self,
        result: Metrics,
        method: str,
        outcomes: Outcomes,
        distances: Distances,
        attribute: Attribute,
        counts: np.ndarray,
        n_features: int,
    ) -> np.ndarray:
        """Returns the draws of each group's NAWB."""
        distance, found = distances.distance, distances.found
        tp, fn = counts[:2]
        total, n_found, total_found = (
            self._over_false_negatives(values, outcomes, attribute)
            for values in (distance, found, distance * found)
        )
        awb = self._sum_for_interval(distance, outcomes, attribute) / (tp + fn)
        nawb = total / (tp + fn) / n_features
        found_only = np.where(fn > 0, total_found / n_found, 0) * fn / (tp + fn) / n_features
        result.add_groups(
            method,
            attribute,
            burden=total / fn,
            awb=awb,
            nawb=awb / n_features,
            nawb_share=nawb / nawb[:, ~np.isnan(nawb[0])].sum(1, keepdims=True),
            found_share=(n_found / fn)[:1],
            nawb_found_only=found_only,
        )
        name = attribute.name
        result.add_gap((method, name, "nawb_gap"), nawb)
        result.add((method, name, "nawb_ratio"), *_compute_min_max_ratio(nawb))
        result.add((method, name, "nawb_worst"), select_defined_groups(nawb).max(1))
        result.add_gap((method, name, "nawb_found_only_gap"), found_only)
        result.add_gap((method, name, "burden_gap"), total / fn)
        return nawb


def _add_proven_bounds(
    result: Metrics, method: str, attribute: Attribute, lower: np.ndarray, upper: np.ndarray
) -> None:
    """What is proven of these very rows' NAWB, and of its gap. It says nothing of sampling."""
    result.add_groups(method, attribute, nawb_lower_bound=lower[None], nawb_upper_bound=upper[None])
    low, high = (select_defined_groups(values[None])[0] for values in (lower, upper))
    others = ~np.eye(len(low), dtype=bool)
    least, most = (np.subtract.outer(*pair)[others].max() for pair in ((low, high), (high, low)))
    result.add((method, attribute.name, "nawb_gap_lower_bound"), np.array([np.maximum(least, 0)]))
    result.add((method, attribute.name, "nawb_gap_upper_bound"), np.array([most]))


def _compute_min_max_ratio(
    by_group: np.ndarray,
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """The smallest over the largest. Its interval reaches 1 where the gap's reaches 0."""
    known = select_defined_groups(by_group)
    draws = known.min(1) / known.max(1)
    low, high = compute_interval(draws)
    return draws, (low, np.maximum(high, compute_gap_interval(by_group)[0] == 0))


def assign_calibration_bins(score: np.ndarray) -> np.ndarray:
    return np.minimum((score * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)


def compute_calibration_error(
    errors: np.ndarray, score: np.ndarray, weights: np.ndarray, attribute: Attribute
) -> np.ndarray:
    """Each group's expected calibration error, over bins of ``score`` of equal width."""
    n_groups = len(attribute.groups)
    cells = attribute.codes * CALIBRATION_BINS + assign_calibration_bins(score)
    excess = np.bincount(cells, errors * weights, n_groups * CALIBRATION_BINS).reshape(n_groups, -1)
    return np.abs(excess).sum(1) / np.bincount(attribute.codes, weights, n_groups)
