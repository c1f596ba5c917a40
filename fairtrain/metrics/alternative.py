"""Is one model fairer than another, and as good? From paired draws on the same rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from fairtrain.metrics.bootstrap import compute_interval, suppress_nan_warnings
from fairtrain.metrics.choice import Budget, compute_points_lost
from fairtrain.metrics.gain import (
    TRUE_NEGATIVE_DISTANCE,
    average_defined,
    average_over_methods,
    compute_ratio,
)
from fairtrain.metrics.measurement import Draws, pair_draws

Verdict = Literal["fairer alternative", "none found", "too few rows"]
NEGLIGIBLE = 0.9  # a net gap left above this is no gain worth a change of model
MOST_MORE_APPROVED = 1.0  # points; beyond it, a smaller gap may come of accepting more people


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: np.ndarray) -> Self:
        return cls(float(draws[0]), *map(float, compute_interval(draws)))


def compute_mean_gap(draws: Draws, methods: Sequence[str], attributes: Sequence[str]) -> np.ndarray:
    """The mean NAWB gap over the methods, and over the attributes that have one."""
    return average_defined([draws[m, a, "nawb_gap"] for m in methods for a in attributes])


def compute_worst_nawb(
    draws: Draws, methods: Sequence[str], attributes: Sequence[str]
) -> np.ndarray:
    """The worst-off group's NAWB, as a mean over the methods and the attributes."""
    return average_defined([draws[m, a, "nawb_worst"] for m in methods for a in attributes])


def compute_gains(
    draws: Draws, reference: Draws, methods: Sequence[str], attributes: Sequence[str]
) -> dict[str, np.ndarray]:
    """Gap left, resistance and net gap left."""
    after, before = (
        [compute_mean_gap(d, [m], attributes) for m in methods] for d in (draws, reference)
    )
    resistances = [
        compute_ratio(*(d[method, "", TRUE_NEGATIVE_DISTANCE] for d in (draws, reference)))
        for method in methods
    ]
    return average_over_methods(*map(np.array, (after, before, resistances)))


def compute_losses(draws: Draws, reference: Draws, metrics: Budget) -> dict[str, np.ndarray]:
    """By metric: draws of the points by which it got worse."""
    return {m: compute_points_lost(m, reference["", "", m], draws["", "", m]) for m in metrics}


class Growth(NamedTuple):
    """Of an attribute's ``gap`` or ``worst`` group. ``cost`` is blank for the chosen one."""

    figure: str
    attribute: str
    method: str
    cost: str


def _find_growths(
    draws: Draws, reference: Draws, methods: Sequence[str], attributes: Sequence[str]
) -> Iterator[Growth]:
    """By the test of the report's detailed tables, under each search and each cost."""
    for (method, attribute, metric), (old, new) in pair_draws(reference, draws).items():
        found = re.fullmatch("net_nawb_(gap)_?(.*)|nawb_(worst)", metric)
        if (
            found
            and method in methods
            and attribute in attributes
            and compute_interval(new - old)[0] > 0
        ):
            yield Growth(found[1] or found[3], attribute, method, found[2] or "")


@dataclass(frozen=True)
class Judgement:
    """``left`` is the net gap left, over all attributes and by each.

    ``worst`` is the worst-off groups' NAWB over what it was. ``levels_down`` if the best-off
    groups' rose by more than that fell, and ``is_discounted`` if lost resistance shows in ``left``.
    ``contrary`` lists the measures that grew beyond noise. The rest are in points.
    """

    left: Estimate
    left_by_attribute: dict[str, Estimate]
    worst: Estimate
    lost: dict[str, Estimate]
    more_approved: Estimate
    budget: Budget
    levels_down: bool = False
    is_discounted: bool = False
    contrary: tuple[Growth, ...] = ()

    @classmethod
    @suppress_nan_warnings()
    def of(
        cls,
        draws: Draws,
        reference: Draws,
        methods: Sequence[str],
        attributes: Sequence[str],
        budget: Budget,
    ) -> Self:
        def left(names: Sequence[str]) -> Estimate:
            return Estimate.of(compute_gains(draws, reference, methods, names)["net_gap_left"])

        rate = "", "", "approval_rate"
        worst = [compute_worst_nawb(own, methods, attributes) for own in (draws, reference)]
        overall = compute_gains(draws, reference, methods, attributes)
        narrowed = compute_mean_gap(reference, methods, attributes) - compute_mean_gap(
            draws, methods, attributes
        )
        return cls(
            Estimate.of(overall["net_gap_left"]),
            {name: left([name]) for name in attributes},
            Estimate.of(compute_ratio(*worst)),
            {
                metric: Estimate.of(own)
                for metric, own in compute_losses(draws, reference, budget).items()
            },
            Estimate.of(100 * (draws[rate] - reference[rate])),
            budget,
            bool(narrowed[0] > 2 * max(worst[1][0] - worst[0][0], 0)),
            bool(overall["net_gap_left"][0] - overall["gap_left"][0] > 0.01),
            tuple(_find_growths(draws, reference, methods, attributes)),
        )

    @property
    def over_budget(self) -> list[str]:
        """The metrics in which it is shown to lose more than the margin."""
        return [metric for metric, lost in self.lost.items() if lost.low > self.budget[metric]]

    @property
    def unsettled(self) -> list[str]:
        """The metrics in which it is not shown to lose less."""
        return [m for m, lost in self.lost.items() if not lost.high <= self.budget[m] + 1e-9]

    @property
    def grown(self) -> list[str]:
        return [name for name, left in self.left_by_attribute.items() if left.low > 1]

    @property
    def accepts_more(self) -> bool:
        return self.more_approved.low > MOST_MORE_APPROVED

    @property
    def verdict(self) -> Verdict:
        has_grown = self.grown or self.contrary or self.worst.low > 1
        if self.over_budget or self.accepts_more or has_grown:
            return "none found"
        if self.left.high < 1 and self.left.value > NEGLIGIBLE:
            return "none found"
        if self.left.high < 1 and self.worst.value < 1 and not self.unsettled:
            return "fairer alternative"
        return "none found" if self.left.low > NEGLIGIBLE else "too few rows"
