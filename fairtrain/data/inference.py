"""Check a declaration against a table, and infer what it leaves unsaid."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pandas as pd
from pandas.api import types

from fairtrain.data import limits
from fairtrain.data.declaration import COLUMN_TABLES, DIRECTIONS, NAME_LISTS, Declaration, as_tuple
from fairtrain.data.dummies import find_dummies
from fairtrain.data.formula import is_condition, list_formula_columns
from fairtrain.data.levels import (
    UNSEEN,
    as_level,
    list_levels,
    mask_missing_codes,
    match,
    normalise_level,
    parse_numbers,
)
from fairtrain.data.links import add_implied_directions, add_links
from fairtrain.data.schema import Change, Direction, Feature, Kind, Schema
from fairtrain.errors import FairtrainError, build_unknown_name_error, format_values, warn

MOST_NUMERIC_GROUPS = 10
FEWEST_ROWS_OF_AN_IDENTIFIER = 30
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"(\d{{4}}[./-]\d\d?[./-]\d\d?|\d\d?[./-] ?\d\d?[./-] ?\d{{4}}"
    rf"|(\d\d?[ -]{_MONTH}|{_MONTH} \d\d?,?)[ -]\d{{4}})([T ]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
UNNAMED = re.compile(r"Unnamed: 0(\.\d+)?|column_1")
IDENTIFIER_NAME = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")


def infer_schema(
    table: pd.DataFrame,
    declared: Declaration,
    use_sensitive: bool,
    need_groups: bool = True,
    relate: bool = True,
) -> Schema:
    """Every column but the target, the weight and the dropped ones is a feature or sensitive.

    To ``relate`` them is to join dummy columns, and to link derived ones to their parts.
    """
    _check_size(table)
    declared = replace(declared, drop=(*declared.drop, *find_row_numbers(table, declared)))
    sets = _resolve_dummy_sets(table, declared) if relate else {}
    _check_names(table, replace(declared, dummies=sets))
    sensitive = {f.name: f for f in infer_sensitive_features(table, declared, need_groups)}
    left_out = {declared.target, declared.weight, *declared.drop}
    left_out |= set() if use_sensitive else set(sensitive)
    categories = {}
    for name, members in sets.items():
        others = [member for member in members if member not in sensitive]
        if len(others) == len(members):
            categories[members[0]] = constrain(
                Feature(name, "categorical", dummies=members), declared
            )
            left_out |= set(members[1:])
        elif use_sensitive:
            declared = replace(declared, fixed=(*declared.fixed, *others))
        elif others:
            warn(
                f"{format_values(others)} would give away a sensitive column, and is left out with "
                "it."
            )
            left_out |= set(others)
    features = tuple(
        sensitive.get(name) or categories.get(name) or _infer_feature(table[name], declared)
        for name in table.columns
        if name not in left_out
    )
    features += tuple(f for f in sensitive.values() if f.is_rule and use_sensitive)
    if relate:
        features = add_implied_directions(add_links(features, table, declared), table, declared)
    if not features:
        raise FairtrainError(
            "No feature is left: every column is dropped, sensitive or the target."
        )
    return Schema(features, tuple(sensitive.values()))


def find_row_numbers(table: pd.DataFrame, declared: Declaration) -> list[str]:
    """The undeclared columns in which pandas or R saved a table's index."""
    unnamed = [n for n in table if UNNAMED.fullmatch(n) and n not in declared.columns]
    found = [n for n in unnamed if table[n].dtype.kind in "iu" and table[n].is_unique]
    # Our reader's name for an unnamed column is polars' too, for a file without a header.
    found = [n for n in found if n != "column_1" or "column_2" not in table]
    if found:
        warn(f"Column {format_values(found)} has no name and holds row numbers, so it is dropped.")
    return found


def _resolve_dummy_sets(table: pd.DataFrame, declared: Declaration) -> dict[str, tuple[str, ...]]:
    members = [name for names in declared.dummies.values() for name in names]
    require_columns(table, members)
    for name, own in declared.dummies.items():
        if name in table or len(own) < 2 or any(members.count(each) > 1 for each in own):
            raise FairtrainError(
                f"dummies takes a new name for the category, not {name!r} if that is a column's, "
                "and two or more columns that are in no other."
            )
    apart = {declared.target, declared.weight, *declared.drop, *members}
    apart |= {*declared.real, *declared.count, *declared.ordinal, *declared.missing}
    found = find_dummies(table, [name for name in table if name not in apart])
    return {**found, **declared.dummies}


def open_to_inference(
    features: Sequence[Feature], table: pd.DataFrame, declared: Declaration
) -> list[Feature]:
    """The features, with ``unclear`` for each direction that could be declared and was not."""

    def is_open(feature: Feature) -> bool:
        if (
            feature.sign
            or feature.formula
            or feature.is_in((*declared.either_way, *declared.sensitive))
        ):
            return False
        cells = feature.cells(table)
        return feature.kind != "categorical" or len(list_levels(feature.blanked(cells))) == 2

    return [replace(f, direction="unclear") if is_open(f) else f for f in features]


def build_declaration(schema: Schema) -> Declaration:
    """What to declare to get ``schema`` again. Two-valued numbers are left to inference."""
    columns = [f for f in schema.features + schema.context if not (f.dummies or f.is_rule)]
    spread = [feature for feature in schema.features if feature.dummies]

    def names(attribute: str, value: str) -> tuple[str, ...]:
        return tuple(f.name for f in columns if getattr(f, attribute) == value)

    sensitive = tuple(feature.name for feature in schema.sensitive)
    derived: dict[str, tuple[str | None]] = {f.name: (f.formula,) for f in columns if f.formula}
    ordered = {f.name for f in schema.features if f.kind != "categorical"} - {*sensitive, *derived}
    fixed = [*names("change", "fixed"), *(f.name for f in spread if f.change == "fixed")]
    return Declaration(
        sensitive=sensitive,
        fixed=tuple(name for name in fixed if name not in sensitive),
        increase_only=names("change", "increase"),
        decrease_only=names("change", "decrease"),
        higher_is_better=tuple(n for n in names("direction", "higher") if n not in derived),
        lower_is_better=tuple(n for n in names("direction", "lower") if n not in derived),
        either_way=tuple(name for name in names("direction", "either") if name in ordered),
        real=names("kind", "real"),
        count=names("kind", "count"),
        categorical=names("kind", "categorical"),
        ordinal={f.name: f.order for f in columns if f.order and not f.cuts},
        bounds={f.name: (f.low, f.high) for f in columns if (f.low, f.high) != (None, None)},
        edges={f.name: f.edges for f in columns if f.edges},
        missing={f.name: f.missing for f in columns if f.missing},
        dummies={f.name: f.dummies for f in spread},
        derived=derived,
        step_size={f.name: (f.step_size,) for f in columns if f.step_size},
        largest_change={f.name: (f.largest_change,) for f in columns if f.largest_change},
    )


def constrain(feature: Feature, declared: Declaration) -> Feature:
    """``feature`` under the declared limits and direction, on top of any that it has."""
    name = feature.name
    for role in ("increase_only", "decrease_only", "higher_is_better", "lower_is_better", "bounds"):
        if feature.dummies and feature.is_in(getattr(declared, role)):
            raise FairtrainError(
                f"The columns {format_values(feature.dummies, 5)} are one category, so {role} does "
                "not apply. Make them one ordinal column, or list them under count to part them."
            )
    for role in ("increase_only", "decrease_only", "higher_is_better", "lower_is_better"):
        if feature.kind == "categorical" and name in getattr(declared, role):
            what = "may move one way only" if role.endswith("only") else "has a direction"
            raise FairtrainError(
                f"Column {name!r} {what}, but its levels have no order. "
                "List them under ordinal, lowest first."
            )
    for role, direction in DIRECTIONS.items():
        if feature.is_in(getattr(declared, role)):
            feature = replace(feature, direction=cast(Direction, direction))
    if feature.is_in((*declared.fixed, *declared.sensitive)):
        feature = replace(feature, change="fixed")
    elif name in declared.increase_only or name in declared.decrease_only:
        way: Change = "increase" if name in declared.increase_only else "decrease"
        feature = replace(feature, change=way if feature.change in ("free", way) else "fixed")
    if not feature.is_number and (name in declared.bounds or name in declared.edges):
        raise FairtrainError(f"Column {name!r} is {feature.kind}; bounds and edges need numbers.")
    if name in declared.bounds:
        low, high = _parse_bounds(name, declared.bounds[name])
        low = max((bound for bound in (low, feature.low) if bound is not None), default=None)
        high = min((bound for bound in (high, feature.high) if bound is not None), default=None)
        low, high = _parse_bounds(name, (low, high))
        feature = replace(feature, low=low, high=high)
    if feature.is_in(declared.step_size):
        size = _parse_amount(feature, "step_size", declared.step_size)
        if (feature.kind != "real" and size % 1) or size / (feature.step_size or size) % 1:
            own = feature.step_size or 1
            raise FairtrainError(f"The step_size of {name!r} must be a multiple of {own:g}.")
        feature = replace(feature, step_size=size)
    if feature.is_in(declared.largest_change):
        size = _parse_amount(feature, "largest_change", declared.largest_change)
        feature = replace(feature, largest_change=min(size, feature.largest_change or size))
    return feature


def _parse_amount(feature: Feature, role: str, given: Mapping[str, tuple[Any, ...]]) -> float:
    if feature.kind in ("categorical", "binary") or feature.dummies:
        raise FairtrainError(
            f"{role} needs a number or an ordinal; {feature.name!r} is {feature.kind}."
        )
    if len(own := given[feature.name]) != 1 or not _is_finite_number(own[0]) or own[0] <= 0:
        raise FairtrainError(f"The {role} of {feature.name!r} must be one number above 0.")
    return float(own[0])


def infer_sensitive_features(
    table: pd.DataFrame, declared: Declaration, need_groups: bool = True
) -> tuple[Feature, ...]:
    features = []
    for name in declared.sensitive:
        if name not in table and is_condition(name):
            require_columns(table, list(list_formula_columns(name)))
            features.append(Feature(name, "categorical", "fixed", is_rule=True))
            continue
        require_columns(table, [name])
        feature = _infer_feature(table[name], declared)
        if feature.kind in ("real", "count") and not feature.edges:
            if table[name].nunique() <= MOST_NUMERIC_GROUPS and name not in declared.real:
                feature = replace(feature, kind="categorical")  # the numbers are codes
            elif need_groups:
                raise _build_missing_edges_error(table[name])
        features.append(feature)
    return tuple(features)


def require_columns(table: pd.DataFrame, names: list[str]) -> None:
    """Refuse a table in which one of ``names`` is absent or stands twice."""
    repeated = set(table.columns[table.columns.duplicated()])
    for name in names:
        if name in repeated:
            raise FairtrainError(f"Duplicate column name {name!r}: rename or remove one of them.")
        if name not in table.columns:
            raise build_unknown_name_error("column", name, table.columns)


def _check_size(table: pd.DataFrame) -> None:
    rows, columns = table.shape
    if rows > limits.MAX_ROWS or columns > limits.MAX_COLUMNS:
        raise FairtrainError(
            f"The table has {rows:,} rows and {columns:,} columns; the limits are "
            f"{limits.MAX_ROWS:,} and {limits.MAX_COLUMNS:,}."
        )
    require_columns(table, list(table.columns))


def _check_names(table: pd.DataFrame, declared: Declaration) -> None:
    require_columns(table, declared.columns)
    for role in ("drop", "real", "count", "ordinal", "edges", "missing"):
        require_columns(table, list(getattr(declared, role)))  # not a whole set of dummies
    named = {
        role: as_tuple(getattr(declared, role))
        for role in (*NAME_LISTS, *COLUMN_TABLES, "target", "weight")
    }
    named["derived"] = tuple(name for name, (formula,) in declared.derived.items() if formula)
    for exclusive in (
        ("real", "count", "categorical"),
        ("real", "count", "ordinal"),
        ("fixed", "increase_only", "decrease_only"),
        ("target", "weight", "sensitive", "increase_only", "decrease_only"),
        ("target", *DIRECTIONS),
        ("derived", "step_size"),
    ):
        roles: dict[str, str] = {}
        for role, name in ((each, name) for each in exclusive for name in named[each]):
            if roles.setdefault(name, role) != role:
                raise FairtrainError(
                    f"Column {name!r} is listed under {roles[name]} and {role}. Remove one."
                )
    if stray := set(declared.edges) - set(declared.sensitive):
        raise FairtrainError(
            f"edges group sensitive columns only, not {format_values(sorted(stray))}."
        )


def _infer_feature(column: pd.Series, declared: Declaration) -> Feature:
    name = str(column.name)
    order, edges = declared.ordinal.get(name, ()), _parse_edges(name, declared.edges.get(name, ()))
    missing = declared.missing.get(name, ())
    column = mask_missing_codes(column, missing)
    feature = Feature(
        name, _infer_kind(column, declared), order=order, edges=edges, missing=missing
    )
    if feature.kind == "ordinal":
        _check_order(column, feature)
        # As the table spells them, since a counterfactual's row goes back to its owner's model.
        levels = list_levels(column)
        indices = zip(match(pd.Series(order, dtype=object), levels), order, strict=True)
        order = tuple(levels[i] if i >= 0 else as_level(level) for i, level in indices)
        feature = replace(feature, order=order)
    return constrain(feature, declared)


def _infer_kind(column: pd.Series, declared: Declaration) -> Kind:
    name = str(column.name)
    if name in declared.ordinal:
        return "ordinal"
    if name in declared.real:
        return "real"
    if name in declared.count:
        if (parse_numbers(column) % 1 > 0).any():
            raise FairtrainError(f"Column {name!r} is listed under count but has fractions.")
        return "count"
    holds = types.infer_dtype(column)
    numeric = holds in ("integer", "floating", "mixed-integer-float", "decimal")
    if name not in declared.categorical and holds != "categorical":
        is_typed = column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype)
        if is_typed or (not numeric and name not in declared.sensitive and _is_dates(column)):
            raise FairtrainError(
                f"Column {name!r} holds dates or times. Turn it into a number, or list it under "
                "drop, or under categorical if each date is a category."
            )
    if name in declared.categorical or not numeric:
        _refuse_free_text(column, on_purpose=name in declared.categorical)
        return "categorical"
    values = parse_numbers(column)
    present = values[~np.isnan(values)]
    distinct = pd.unique(present)
    if len(distinct) == 2 and name not in declared.bounds:
        return "binary"
    if (distinct % 1 != 0).any():
        return "real"
    if len(distinct) == len(column) >= FEWEST_ROWS_OF_AN_IDENTIFIER and (
        IDENTIFIER_NAME.search(name) or np.ptp(distinct) == len(distinct) - 1
    ):
        raise FairtrainError(
            f"Column {name!r} looks like an identifier: each row has its own number. "
            "List it under drop, or under count if it is a feature."
        )
    return "count"


def _is_dates(column: pd.Series) -> bool:
    """Whether most filled cells spell a date, as those of any file's date column do."""
    counts = column.value_counts().head(1000)
    dated = [bool(DATE.fullmatch(str(value).strip())) for value in counts.index]
    return bool(counts[dated].sum() > counts.sum() / 2)


def _refuse_free_text(column: pd.Series, on_purpose: bool) -> None:
    distinct = column.nunique()
    if distinct <= 10 * limits.MAX_CATEGORIES:  # beyond that, spelling cannot explain the excess
        distinct = len(list_levels(column))
    mostly_unique = distinct >= FEWEST_ROWS_OF_AN_IDENTIFIER and distinct > len(column) / 2
    if distinct > limits.MAX_CATEGORIES or (mostly_unique and not on_purpose):
        raise FairtrainError(
            f"Column {column.name!r} looks like an identifier or free text: {distinct:,} different "
            f"values in {len(column):,} rows (a category may have {limits.MAX_CATEGORIES}). "
            "List it under drop, or merge its rare values."
        )


def _check_order(column: pd.Series, feature: Feature) -> None:
    if len({normalise_level(level) for level in feature.order}) < max(len(feature.order), 2):
        raise FairtrainError(f"The order of {feature.name!r} needs two or more different levels.")
    unlisted = column[match(column, feature.order) == UNSEEN]
    if len(unlisted):
        raise FairtrainError(
            f"The order of {feature.name!r} leaves out {format_values(list_levels(unlisted))}."
        )


def _build_missing_edges_error(column: pd.Series) -> FairtrainError:
    first, second = (f"{edge:g}" for edge in np.nanquantile(parse_numbers(column), [1 / 3, 2 / 3]))
    return FairtrainError(
        f"Sensitive column {column.name!r} is continuous. Give the edges between its groups: "
        f"'dataset.edges=[[{column.name},{first},{second}]]' in training, "
        f"or edges={{{column.name!r}: [{first}, {second}]}} in Python."
    )


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and bool(np.isfinite(value))


def _parse_bounds(name: str, bounds: tuple[Any, ...]) -> tuple[float | None, float | None]:
    given = [bound for bound in bounds if bound is not None]
    if len(bounds) != 2 or not all(map(_is_finite_number, given)) or given != sorted(given):
        raise FairtrainError(
            f"The bounds of {name!r} must be a low and a high number, not {format_values(bounds)}."
        )
    low, high = (None if bound is None else float(bound) for bound in bounds)
    return low, high


def _parse_edges(name: str, edges: tuple[Any, ...]) -> tuple[float, ...]:
    if not all(map(_is_finite_number, edges)) or any(a >= b for a, b in pairwise(edges)):
        raise FairtrainError(
            f"The edges of {name!r} must be rising numbers, not {format_values(edges)}."
        )
    return tuple(map(float, edges))
