"""Writing a counterfactual's values into a person's row, in that row's own dtypes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fairtrain.data.column import Column
from fairtrain.data.dummies import get_dummy_levels, get_dummy_values
from fairtrain.data.levels import Level, get_value, match, parse_numbers
from fairtrain.data.schema import Feature


def write_values(
    table: pd.DataFrame, changed: np.ndarray, values: np.ndarray, column: Column
) -> dict[str, pd.Series]:
    """``column``'s part of ``table``, with ``values`` in the ``changed`` rows."""
    values = np.where(changed, values, 0) if column.levels else values  # a blank is no level
    if members := column.feature.dummies:
        chosen = match(pd.Series(column.levels), get_dummy_levels(members))[values.astype(np.intp)]
        return {
            name: _write_levels(
                table[name], changed, chosen == index, get_dummy_values(table[name])
            )
            for index, name in enumerate(members)
        }
    cells = table[column.name]
    if column.levels:
        return {column.name: _write_levels(cells, changed, values, column.levels)}
    return {column.name: _write_numbers(cells, changed, values, column)}


def _write_levels(
    cells: pd.Series, changed: np.ndarray, codes: np.ndarray, levels: Sequence[Any]
) -> pd.Series:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        # A saved model has only the text of a level of another type.
        known = list(cells.dtype.categories)
        printed = {str(value): value for value in known if not isinstance(value, Level)}
        levels = [printed.get(level, get_value(level)) for level in levels]
        new = [level for level in levels if level not in known]
        own = cells.array.add_categories(new) if new else cells.array
        indices = {value: index for index, value in enumerate(own.categories)}
        places = np.array([indices[level] for level in levels])[codes.astype(np.intp)]
        return pd.Series(
            pd.Categorical.from_codes(np.where(changed, places, own.codes), dtype=own.dtype)
        )
    options = _cast_losslessly(pd.Series(map(get_value, levels)), cells.dtype)
    positions = np.where(changed, codes.astype(np.intp), len(options) + np.arange(len(cells)))
    return pd.concat([options, cells]).take(positions).reset_index(drop=True)


def _write_numbers(
    cells: pd.Series, changed: np.ndarray, values: np.ndarray, column: Column
) -> pd.Series:
    feature = column.feature
    if not feature.formula and (feature.step_size or feature.largest_change):
        values = _apply_limits(values, column.read(cells), feature)
    if cells.dtype.kind == "f":
        precision = getattr(cells.dtype, "numpy_dtype", cells.dtype)
        if precision in (np.float32, np.float16):
            values = _round_away_from_origin(
                values,
                parse_numbers(cells),
                precision,
                (-np.inf, np.inf) if feature.formula else column.bounds,
            )
    new = _cast_losslessly(pd.Series(values[changed]), cells.dtype)
    if new.dtype != cells.dtype and not column.feature.missing:
        cells = pd.Series(parse_numbers(cells))
    elif new.dtype != cells.dtype:  # its codes for a blank may be words
        cells = cells.astype(object)
    written = cells.array.copy()
    written[changed] = new.array
    return pd.Series(written, dtype=cells.dtype)


def _apply_limits(values: np.ndarray, own: np.ndarray, feature: Feature) -> np.ndarray:
    """Without the error of a vector's seven digits."""
    change = values - own
    if step := feature.step_size:
        change = (change / step).round() * step
    if limit := feature.largest_change:
        change = change.clip(-limit, limit)
    return np.where(np.isnan(own), values, (own + change).round(12))


def _round_away_from_origin(
    values: np.ndarray, own: np.ndarray, precision: Any, bounds: tuple[float, float]
) -> np.ndarray:
    """In a lower ``precision``, without falling short of the move or going out of bounds."""
    nearest = values.astype(precision)
    is_short = (nearest - values) * (values - own) < 0
    other = np.nextafter(nearest, np.where(values > nearest, np.inf, -np.inf).astype(precision))
    is_inside = [(each.astype(float).clip(*bounds) == each) for each in (nearest, other)]
    return np.where(is_inside[1] & (is_short | ~is_inside[0]), other, nearest)


def _cast_losslessly(values: pd.Series, dtype: Any) -> pd.Series:
    """In ``dtype``, if that changes no value."""
    with suppress(TypeError, ValueError, OverflowError):
        cast = values.astype(dtype)
        if (cast.to_numpy() == values.to_numpy()).all():
            return cast
    return values
