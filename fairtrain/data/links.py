"""Derived columns, which follow their parts: declared ones are checked, and others are found.

A feature's ``formula`` is arithmetic on other features. With ``cuts``, it is the name of the one
feature that it is a banding of.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from fairtrain.data import link_finding
from fairtrain.data.declaration import DIRECTIONS, Declaration
from fairtrain.data.formula import calculate, list_formula_columns, quote_name
from fairtrain.data.levels import list_levels, match, parse_numbers
from fairtrain.data.limits import MIN_STORED_ROWS
from fairtrain.data.link_finding import MOST_MISFITS
from fairtrain.data.schema import Feature
from fairtrain.errors import (
    FairtrainError,
    build_unknown_name_error,
    format_rows,
    format_values,
    warn,
)

TRIAL_ROWS = 2000
Values = dict[str, np.ndarray]


def read_values(feature: Feature, table: pd.DataFrame) -> np.ndarray:
    """Its numbers, or an ordinal's positions; NaN for a blank."""
    cells = feature.blanked(feature.cells(table))
    if feature.is_number:
        return parse_numbers(cells)
    codes = match(cells, feature.order or list_levels(cells))
    return np.where(codes < 0, np.nan, codes)


def sort_derived(features: Sequence[Feature]) -> list[Feature]:
    """The derived features, each after its parts."""
    derived = {feature.name: feature for feature in features if feature.formula}
    try:
        order = TopologicalSorter({name: f.parts for name, f in derived.items()}).static_order()
        return [derived[name] for name in order if name in derived]
    except CycleError as error:
        raise FairtrainError(
            f"derived goes round in a circle: {format_values(error.args[1])}."
        ) from None


def compute_derived(feature: Feature, values: Mapping[str, np.ndarray]) -> np.ndarray:
    """A derived feature's values, from those of its parts."""
    if feature.cuts:
        source = values[feature.parts[0]]
        return np.where(
            np.isnan(source), np.nan, np.take(feature.bands, np.digitize(source, feature.cuts))
        )
    with np.errstate(all="ignore"):
        own = calculate(feature.formula, values)
    return own if feature.decimals is None else np.round(own, feature.decimals)


def add_links(
    features: Sequence[Feature], table: pd.DataFrame, declared: Declaration, find: bool = True
) -> tuple[Feature, ...]:
    """With the declared formulas; and, to ``find`` them, with those that the table shows."""
    by_name = {feature.name: feature for feature in features}
    for name, (formula,) in declared.derived.items():
        if formula and name in by_name:
            by_name[name] = _apply_declared_formula(by_name[name], str(formula), by_name, table)
    sort_derived(list(by_name.values()))
    if find and declared.finds_links:
        _detect_links(by_name, table, declared)
    return tuple(by_name.values())


def _apply_declared_formula(
    feature: Feature, formula: str, features: Mapping[str, Feature], table: pd.DataFrame
) -> Feature:
    name, names = feature.name, (formula,) if formula in features else list_formula_columns(formula)
    for part in names:
        if part not in features:
            raise build_unknown_name_error(f"feature, for the formula of {name!r},", part, features)
    is_alone = len(names) == 1 and formula in (names[0], quote_name(names[0]))
    if is_alone and features[names[0]].kind != "categorical":
        source = features[names[0]]
        if banded := _as_banding(feature, source, read_values(source, table), table):
            return banded
    if not (names and all(features[each].is_number for each in (name, *names))):
        raise FairtrainError(
            f"{name!r} is derived as {formula!r}, so it must be arithmetic on numbers, or a "
            "banding in which each level takes one stretch of a number or an ordinal."
        )
    formula = quote_name(names[0]) if is_alone else formula
    values, parts = read_values(feature, table), {n: read_values(features[n], table) for n in names}
    wrong = link_finding.find_misfits(values, formula, parts) == 1
    if wrong.mean() > MOST_MISFITS:
        raise FairtrainError(
            f"{name!r} differs from {formula} in {wrong.sum():,} of {len(wrong):,} rows, first in "
            f"{format_rows(table.index[wrong])}. Correct the formula or the column."
        )
    return _as_formula(feature, formula, values, parts)


def _as_formula(feature: Feature, formula: str, values: np.ndarray, parts: Values) -> Feature:
    exact = replace(feature, formula=formula, cuts=(), bands=(), decimals=None)
    own = compute_derived(exact, parts)
    is_rounded = np.abs(own - values) > 1e-5 * (np.abs(values) + np.nanmedian(np.abs(values)))
    return (
        replace(exact, decimals=link_finding.count_decimals(values))
        if is_rounded.mean() > MOST_MISFITS
        else exact
    )


def _as_banding(
    feature: Feature, source: Feature, values: np.ndarray, table: pd.DataFrame
) -> Feature | None:
    cells = feature.blanked(feature.cells(table))
    if cells.nunique() > link_finding.MOST_BANDS:
        return None
    levels = feature.order or list_levels(cells)
    codes = match(cells, levels)
    # The name and the edges of a rare band would be saved, and give its people away.
    is_rare = np.bincount(codes[codes >= 0], minlength=1)[codes.clip(0)] < MIN_STORED_ROWS
    if not (found := link_finding.find_bands(np.where(is_rare, -1, codes), values)):
        return None
    cuts, order = found
    if feature.is_number:
        bands = [float(levels[code]) for code in order]
    elif feature.order:
        bands = [float(code) for code in order]
    else:  # its levels take their order from the source
        feature = replace(feature, kind="ordinal", order=tuple(levels[code] for code in order))
        bands = [float(code) for code in range(len(order))]
    return replace(feature, formula=quote_name(source.name), cuts=tuple(cuts), bands=tuple(bands))


def _detect_links(features: dict[str, Feature], table: pd.DataFrame, declared: Declaration) -> None:
    """Of several columns that give each other, the derived one is that which most looks it."""
    values = {n: read_values(f, table) for n, f in features.items() if f.kind != "categorical"}
    amounts = {n: own for n, own in values.items() if features[n].kind in ("real", "count")}
    described = {*declared.increase_only, *declared.decrease_only, *declared.bounds}
    described |= {*declared.step_size, *declared.largest_change}

    def likelihood(feature: Feature) -> tuple[float | str, ...]:
        """A ratio has decimals; a difference can be negative; a total is largest."""
        own = values.get(feature.name, np.zeros(1))
        decimals, sizes = link_finding.count_decimals(own), np.abs(np.nan_to_num(own))
        return (
            feature.change != "fixed",
            feature.name not in described,
            not feature.is_number,
            decimals is None or decimals > 0,
            feature.kind == "real" and np.median(sizes) < 1,
            decimals is None,
            bool((own < 0).any()),
            float(np.sort(sizes).sum()),
            feature.name,  # so that the order of the columns decides nothing
        )

    def adopt(feature: Feature) -> bool:
        if feature.name in {
            root for part in feature.parts for root in _find_ancestors(part, features)
        }:
            return False
        features[feature.name] = feature
        how = f"a banding of {feature.parts[0]!r}" if feature.cuts else feature.formula
        if any(features[root].change != "fixed" for root in find_roots(feature, features)):
            warn(
                f"Column {feature.name!r} is {how}, so it follows in counterfactuals, "
                "and costs nothing itself. List it under derived to confirm that, or as null if "
                "it moves alone."
            )
        return True

    for feature in sorted(features.values(), key=likelihood, reverse=True):
        name = feature.name
        if feature.formula or feature.dummies or name in (*declared.derived, *declared.sensitive):
            continue
        formulas = link_finding.find_formulas(name, amounts) if name in amounts else ()
        if any(
            adopt(_as_formula(feature, formula, values[name], {n: values[n] for n in parts}))
            for formula, *parts in formulas
        ):
            continue
        sources = [features[other] for other in sorted(values) if other != name]
        cells = feature.blanked(feature.cells(table))
        if sources and cells.iloc[:TRIAL_ROWS].nunique() <= link_finding.MOST_BANDS:
            codes = pd.factorize(cells)[0]
            for index in link_finding.find_banding_candidates(
                codes, [values[f.name] for f in sources]
            ):
                source = sources[index]
                banded = _as_banding(feature, source, values[source.name], table)
                if banded and adopt(banded):
                    break


def _find_ancestors(name: str, features: Mapping[str, Feature]) -> set[str]:
    return {name}.union(*(_find_ancestors(part, features) for part in features[name].parts))


def find_roots(feature: Feature, features: Mapping[str, Feature]) -> list[str]:
    """The features that it rests on in the end, which are not derived themselves."""
    ancestry = _find_ancestors(feature.name, features)
    return [name for name, own in features.items() if name in ancestry and not own.formula]


def compute_effect_signs(
    features: Sequence[Feature], table: pd.DataFrame
) -> dict[str, dict[str, int | None]]:
    """By derived feature and root: 1 if it rises with the root, -1 if it falls, None if both."""
    by_name, random = {f.name: f for f in features}, np.random.default_rng(0)
    derived = sort_derived(features)
    roots = {f.name: find_roots(f, by_name) for f in derived}
    names = dict.fromkeys(name for own in roots.values() for name in own)

    def drawn(name: str) -> np.ndarray:
        """Apart from the other columns, since a counterfactual may have any mix."""
        feature, seen = by_name[name], read_values(by_name[name], table)
        ends = [
            np.nanmin(seen),
            np.nanmax(seen),
            *(b for b in (feature.low, feature.high) if b is not None),
        ]
        return random.permutation(np.r_[random.choice(seen, TRIAL_ROWS), np.resize(ends, 40)])

    def chained(values: Values) -> Values:
        for feature in derived:
            values = values | {
                feature.name: compute_derived(replace(feature, decimals=None), values)
            }
        return values

    before = chained({name: drawn(name) for name in names})
    found: dict[str, dict[str, int | None]] = {name: {} for name in roots}
    for root in names:
        after = chained(before | {root: drawn(root)})
        for name in (name for name in roots if root in roots[name]):
            with np.errstate(all="ignore"):
                slopes = (after[name] - before[name]) * np.sign(after[root] - before[root])
            signs = set(np.sign(slopes[np.isfinite(slopes)]).astype(int).tolist()) - {0}
            found[name][root] = None if len(signs) > 1 else next(iter(signs), 0)
    return found


def add_implied_directions(
    features: Sequence[Feature], table: pd.DataFrame, declared: Declaration
) -> tuple[Feature, ...]:
    """A direction that is declared for a derived feature holds for its parts."""
    by_name = {feature.name: feature for feature in features}
    stated = {name for role in DIRECTIONS for name in getattr(declared, role)}
    directed = [f for f in features if f.formula and f.sign and f.name in stated]
    for name, slopes in compute_effect_signs(features, table).items() if directed else ():
        for root, slope in slopes.items() if by_name[name] in directed else ():
            sign, own = by_name[name].sign * (slope or 0), by_name[root]
            if sign and root not in (*stated, *declared.sensitive):
                by_name[root] = replace(own, direction="higher" if sign > 0 else "lower")
                stated.add(root)
            elif sign * own.sign < 0:
                raise FairtrainError(
                    f"{name!r} follows {root!r}, so the directions that they are given contradict "
                    "each other. Remove one."
                )
    return tuple(by_name.values())


def propagate_directions(features: Sequence[Feature], table: pd.DataFrame) -> tuple[Feature, ...]:
    """Each derived feature with the direction that keeps its parts' true through it as well.

    One that cannot have such a direction is kept from the network.
    """
    by_name = {feature.name: feature for feature in features}
    for name, slopes in compute_effect_signs(features, table).items():
        roots = [
            (by_name[root].sign, slope) for root, slope in slopes.items() if by_name[root].sign
        ]
        signs = {sign * slope if slope is not None else None for sign, slope in roots} - {0}
        if signs in ({1}, {-1}):
            by_name[name] = replace(by_name[name], direction="higher" if signs == {1} else "lower")
        elif signs:
            by_name[name] = replace(by_name[name], direction="either", is_read=False)
            warn(
                f"The network does not read {name!r}: through it, a worse value of one of its "
                "parts could help. To have it read, list such a part under either_way."
            )
    return tuple(by_name.values())
