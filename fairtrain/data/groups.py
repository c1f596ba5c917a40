"""Which group of each sensitive attribute every row belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from fairtrain.data import limits
from fairtrain.data.levels import format_level, list_levels, match, normalise_level, parse_numbers
from fairtrain.data.schema import Feature
from fairtrain.errors import FairtrainError, warn

UNKNOWN = "unknown"
JOINER = " & "
NO_GROUPS = "Name at least one sensitive column: there are no groups to compare."


@dataclass(frozen=True)
class Attribute:
    """A sensitive attribute: its groups' names, and each row's position among them."""

    name: str
    groups: tuple[str, ...]
    codes: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, codes=self.codes[rows])


def build_attributes(table: pd.DataFrame, sensitive: Sequence[Feature]) -> list[Attribute]:
    return [_build_attribute(feature.cells(table), feature) for feature in sensitive]


def intersect(attributes: Sequence[Attribute]) -> Attribute:
    """The attribute whose groups are the combinations that occur."""
    codes = np.zeros_like(attributes[0].codes)
    for attribute in attributes:  # renumbering at each step keeps the codes small
        _, first, codes = np.unique(
            codes * len(attribute.groups) + attribute.codes, return_index=True, return_inverse=True
        )
    groups = tuple(JOINER.join(a.groups[a.codes[row]] for a in attributes) for row in first)
    return Attribute(JOINER.join(attribute.name for attribute in attributes), groups, codes)


def add_intersection(attributes: Sequence[Attribute]) -> list[Attribute]:
    if len(attributes) < 2:
        return list(attributes)
    joint = intersect(attributes)
    if len(joint.groups) > limits.MAX_INTERSECTIONS:
        warn(f"{joint.name} has over {limits.MAX_INTERSECTIONS} groups, so it is not reported.")
        return list(attributes)
    return [*attributes, joint]


def _build_attribute(column: pd.Series, feature: Feature) -> Attribute:
    column = feature.blanked(column)
    if feature.edges:
        values = parse_numbers(column)
        codes = np.where(np.isnan(values), -1, np.digitize(values, feature.edges))
        edges = [format_level(edge) for edge in feature.edges]
        inner = (f"{low} to <{high}" for low, high in pairwise(edges))
        groups = [f"<{edges[0]}", *inner, f">={edges[-1]}"]
    else:
        levels = feature.order or list_levels(column)
        codes, groups = match(column, levels), [format_level(level) for level in levels]
    if len(groups) > limits.MAX_GROUPS:
        raise FairtrainError(
            f"Sensitive column {feature.name!r} has {len(groups):,} groups; "
            f"the limit is {limits.MAX_GROUPS}."
        )
    if (empty := codes < 0).any():
        warn(
            f"Sensitive column {feature.name!r} is empty in {empty.sum():,} rows; "
            f"they form the group {UNKNOWN!r}."
        )
        keys = [normalise_level(group) for group in groups]
        if UNKNOWN not in keys:
            groups.append(UNKNOWN)
        codes[empty] = [*keys, UNKNOWN].index(UNKNOWN)
    return Attribute(feature.name, tuple(groups), codes)
