"""Dividing rows into training, validation and test rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairtrain.data.frames import as_table, as_target
from fairtrain.data.inference import require_columns
from fairtrain.data.levels import normalise_level
from fairtrain.errors import FairtrainError, format_rows

MAX_REPEATED_SHARE = 0.2  # of a held-out table's rows, beyond those that repeat by chance


def split_stratified(strata: np.ndarray, shares: Sequence[float], seed: int) -> list[np.ndarray]:
    """One set of rows for each share, each with even the smallest strata in proportion."""
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(len(strata))
    # Numbered by first appearance, so that the split does not depend on how strata are spelt.
    stratum = pd.Series(pd.factorize(strata)[0][shuffled])
    sizes = np.bincount(stratum)
    rank = stratum.groupby(stratum).cumcount().to_numpy()
    position = np.empty(len(strata))
    position[shuffled] = (rank + rng.random(len(sizes))[stratum]) / sizes[stratum]
    return _split_positions(position, shares)


def split_by_date(dates: pd.Series, shares: Sequence[float]) -> list[np.ndarray]:
    """The earliest rows first. Rows of one date stay together."""
    return _split_positions(_factorize_column(dates, sort=True), shares)


def split_by_person(people: pd.Series, shares: Sequence[float], seed: int) -> list[np.ndarray]:
    """People in random order. Rows of one person stay together."""
    codes = encode_people(people)
    return _split_positions(np.random.default_rng(seed).permutation(codes.max() + 1)[codes], shares)


def encode_people(people: pd.Series) -> np.ndarray:
    return _factorize_column(people.map(normalise_level, na_action="ignore"), sort=False)


def _factorize_column(column: pd.Series, sort: bool) -> np.ndarray:
    codes = pd.factorize(column, sort=sort)[0]
    if (codes < 0).any():
        raise FairtrainError(
            f"Cannot group the rows by {column.name!r}: it is empty in "
            f"{format_rows(column.index[codes < 0])}."
        )
    return codes


def _split_positions(position: np.ndarray, shares: Sequence[float]) -> list[np.ndarray]:
    last_rows = np.rint(np.cumsum(shares)[:-1] / sum(shares) * len(position)).astype(int) - 1
    part = np.searchsorted(np.sort(position)[last_rows.clip(0)], position)
    return [np.flatnonzero(part == index) for index in range(len(shares))]


def build_splitter(
    val_size: float, test_size: float, seed: int
) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    """From each row's stratum to its split. A split of size 0 is left out."""
    if val_size + test_size >= 1:
        raise FairtrainError("The validation and test rows would leave none for training.")
    sizes = {"train": 1 - sum([val_size, test_size]), "val": val_size, "test": test_size}
    shares = {split: size for split, size in sizes.items() if size}
    return lambda strata: dict(
        zip(shares, split_stratified(strata, list(shares.values()), seed), strict=True)
    )


def require_apart(tables: Sequence[pd.DataFrame], name: str) -> None:
    """Of the last table. Rows can be alike by chance, as often as the other tables' own are."""
    hashes = pd.util.hash_pandas_object(pd.concat(tables), index=False)
    others, own = hashes.iloc[: -len(tables[-1])], hashes.iloc[-len(tables[-1]) :]
    if not (len(others) and len(own)):
        return
    chance, share = others.duplicated(keep=False).mean(), own.isin(others).mean()
    error = np.sqrt(chance * (1 - chance) * (1 / len(own) + 2 / len(others)))
    if share - chance > max(MAX_REPEATED_SHARE * (1 - chance), 4 * error):
        raise FairtrainError(
            f"{share:.0%} of the rows of {name} are in another of the tables too, where chance "
            f"explains {chance:.0%}. Training, validation and test rows must be different people."
        )


def join_tables(
    X: Any, y: Any, apart: Mapping[str, tuple[Any, Any]], sizes: Mapping[str, float], seed: int
) -> tuple[pd.DataFrame, pd.Series, Callable[[np.ndarray], dict[str, np.ndarray]] | None]:
    """One table, its target and its split, in which the rows that came ``apart`` stay so.

    The other splits are drawn from ``X``, at their ``sizes``.
    """
    tables, targets, given = [as_table(X)], [as_target(y, X)], {}
    for name, (own_X, own_y) in apart.items():
        if own_X is None or own_y is None:
            raise FairtrainError(f"Give both X_{name} and y_{name}.")
        require_columns(table := as_table(own_X), list(tables[0]))
        given[name] = sum(map(len, tables)) + np.arange(len(table))
        tables.append(table[list(tables[0])])
        require_apart(tables, f"X_{name}")
        targets.append(as_target(own_y, own_X).rename(targets[0].name))
    if not sizes:
        return tables[0], targets[0], None
    val_size, test_size = (0 if s in given else sizes.get(s, 0) for s in ("val", "test"))
    draw = build_splitter(val_size, test_size, seed)

    def split(strata: np.ndarray) -> dict[str, np.ndarray]:
        found = draw(strata[: len(tables[0])]) | given
        return {name: found[name] for name in ("train", *sizes)}

    table = pd.concat(tables)
    for name in (
        tables[0]
        .select_dtypes("category")
        .columns.difference(table.select_dtypes("category").columns)
    ):
        table[name] = table[name].astype("category")  # the tables' levels differed
    return table, pd.concat(targets), split
