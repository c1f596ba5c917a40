"""The penalty's constants. ``docs/method.md`` has the formulas in which they stand."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from fairtrain.checks import Amount, Count, Flag, Positive, Share, Whole, validate_fields
from fairtrain.errors import FairtrainError


@validate_fields
class PenaltyConfig:
    """Pass it, or a dict of its fields, as ``penalty=``. As an override: ``penalty.steps=600``.

    Attributes:
        steps: Optimiser steps of each member, which starts as a copy of the trained reference.
        search_interval: Steps between searches. In between, their points are only scored again.
        scored_rows: Rows in each step's sample, on which scores are matched and accuracy is judged.
        searched_rows: Rows in each search's sample, most of them rejected.
        momentum: The share of the running group statistics that each search keeps.
        label_share: Of a row's weight in a group: the rest is its estimated probability.
        prior_rows: Average rows that are added to each group, so that a tiny one counts less.
        softness: The scale of the threshold's noise, in standard deviations of the scores.
        temperature: Of the decisions that the accuracy loss compares, in the same unit.
        distillation_weight: On the cross-entropy with the reference's probabilities.
        calibration_weight: On any change in the distribution of the scores.
        harm_weight: On any rise of an attribute's gap, or of its worst group's statistic.
        resistance_weight: On any fall in the log distance of the true negatives.
        hide_unclear: Whether features with no clear direction are hidden from the gradient.
        reversal_weight: On the reward for a worse value, in a network that is not our MLP.

    >>> PenaltyConfig(steps=600).steps
    600
    """

    steps: Annotated[Count, Field(le=1_000_000)] = 300
    search_interval: Annotated[Count, Field(le=1000)] = 5
    scored_rows: Annotated[Whole, Field(ge=256, le=16_384, multiple_of=64)] = 512
    searched_rows: Annotated[Whole, Field(ge=32, le=2048)] = 192  # shared by up to 32 processes
    momentum: Share = 0.5
    label_share: Annotated[Amount, Field(le=1)] = 0.4
    prior_rows: Amount = 200.0
    softness: Positive = 0.05
    temperature: Positive = 0.35
    distillation_weight: Amount = 0.1
    calibration_weight: Amount = 100.0
    harm_weight: Amount = 2.0
    resistance_weight: Amount = 2.0
    hide_unclear: Flag = True
    reversal_weight: Amount = 2.0


def as_config(value: Any) -> PenaltyConfig:
    if isinstance(value, PenaltyConfig):
        return value
    if not isinstance(value, Mapping | None):
        raise FairtrainError(f"penalty must be a PenaltyConfig or a dict, not {value!r}.")
    return PenaltyConfig(**(value or {}))
