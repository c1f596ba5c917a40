"""Which of a table's columns may stand in a rule, and how each is read."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from fairtrain.data import limits
from fairtrain.data.groups import UNKNOWN, Attribute
from fairtrain.data.inference import FEWEST_ROWS_OF_AN_IDENTIFIER, IDENTIFIER_NAME
from fairtrain.data.levels import normalise_level
from fairtrain.data.schema import Feature
from fairtrain.data.weighting import is_weighted
from fairtrain.metrics.subgroups.conditions import NUMBERS, Condition, can_be_named, list_conditions

PLAIN = ("string", "boolean", "categorical", *NUMBERS)


def iterate_conditions(
    table: pd.DataFrame,
    features: Sequence[Feature],
    attributes: Sequence[Attribute],
    weights: np.ndarray,
) -> Iterator[Condition]:
    """On the model's ``features``, the sensitive ``attributes`` and what else describes people."""
    read = {name: feature for feature in features for name in feature.columns}
    sensitive = {attribute.name: attribute for attribute in attributes}
    for name in table.columns.drop_duplicates(keep=False):
        cells = table[name]
        if not can_be_named(name) or _is_weight_column(cells, weights):
            continue
        if name in sensitive:
            # Its groups show which values are codes for a blank, and whether numbers are levels.
            groups = np.array([*map(normalise_level, sensitive[name].groups)])[
                sensitive[name].codes
            ]
            known = groups != UNKNOWN
            codes = cells[~known].dropna().unique().tolist()
            yield from list_conditions(
                cells, cells[known].nunique() == len({*groups[known]}), codes
            )
        elif name in read:
            yield from list_conditions(cells, read[name].kind == "categorical", read[name].missing)
        elif _is_descriptive(cells):
            yield from list_conditions(cells)


def _is_weight_column(cells: pd.Series, weights: np.ndarray) -> bool:
    if not is_weighted(weights) or pd.api.types.infer_dtype(cells) not in PLAIN:
        return False
    parts = (slice(1), slice(None))  # the first cell settles it for most columns
    return all(
        np.array_equal(pd.to_numeric(cells.iloc[p], errors="coerce").astype(float), weights[p])
        for p in parts
    )


def _is_descriptive(cells: pd.Series) -> bool:
    """It is no identifier, free text or date."""
    kind = pd.api.types.infer_dtype(cells)
    if kind not in PLAIN or IDENTIFIER_NAME.search(str(cells.name)):
        return False
    distinct = cells.nunique()
    if kind in NUMBERS:
        values = cells.dropna().to_numpy(float)
        return distinct < len(values) or bool((values != values.round()).any())
    most = max(cells.count() / 2, FEWEST_ROWS_OF_AN_IDENTIFIER)
    return distinct <= min(most, limits.MAX_CATEGORIES)
