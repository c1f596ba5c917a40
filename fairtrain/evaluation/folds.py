"""Out-of-fold results as one cohort's, so that groups' sums are pooled before any gap is taken.

A gap is an absolute value, so a mean of gaps over small test splits would be mostly noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from fairtrain.metrics.outcomes import Outcomes


def concatenate_outcomes(folds: Sequence[Outcomes]) -> Outcomes:
    """For the folds' rows, one after another. What any fold lacks is left out."""
    joined: Outcomes = _concatenate_parts(folds)
    return joined if joined.other_distances else replace(joined, other_cost="")


def _concatenate_parts(parts: Sequence[Any]) -> Any:
    first = parts[0]
    if any(part is None for part in parts):
        return None
    if is_dataclass(first) and not isinstance(first, type):
        names = (field.name for field in fields(first))
        return replace(
            first, **{n: _concatenate_parts([getattr(p, n) for p in parts]) for n in names}
        )
    if isinstance(first, Mapping):
        shared = (key for key in first if all(key in part for part in parts))
        return {key: _concatenate_parts([part[key] for part in parts]) for key in shared}
    return np.concatenate(parts) if isinstance(first, np.ndarray) else first
