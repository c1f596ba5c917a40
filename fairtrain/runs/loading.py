"""The dataset that a config's ``dataset`` keys describe."""

from dataclasses import fields, replace

import numpy as np
import pandas as pd

from fairtrain.checks import Share, check
from fairtrain.data import builtin, splits
from fairtrain.data.dataset import LabelledTable
from fairtrain.data.declaration import Declaration, as_tuple
from fairtrain.data.inference import build_declaration, find_row_numbers, require_columns
from fairtrain.data.tables import ReadOptions, parse_dates, read_table
from fairtrain.data.tables.reading import require_same_units
from fairtrain.errors import FairtrainError, build_unknown_name_error
from fairtrain.runs.config import HELD_OUT, Config
from fairtrain.training.settings import Settings

SPLITS = ("train", "val", "test")


def build_dataset(
    values: Config,
    settings: Settings,
    scores: str | None = None,
    fold_count: int = 1,
    fold: int = 0,
) -> LabelledTable:
    """``scores`` names the column of an incumbent's past scores, which is no feature.

    With several folds, the test rows are those of that ``fold``.
    """
    if fold_count > 1:
        _check_folds(values, settings, fold_count)
        values = values | {"test_size": 1 / fold_count}
    for key in HELD_OUT:
        check(f"dataset.{key}", values[key], Share)
    check("dataset.val_size + dataset.test_size", values["val_size"] + values["test_size"], Share)
    date, person = (str(values[key] or "") for key in ("split_by_date", "split_by_person"))
    if date and person:
        raise FairtrainError("Split by date or by person, not both.")
    drop = [*Declaration.from_mapping(values).drop, *filter(None, [date, person])]
    if settings.task == "regression" and values["regression_target"]:
        values, drop = values | {"target": values["regression_target"]}, [*drop, values["target"]]
    declared = Declaration.from_mapping(values | {"drop": drop})
    table, apart = _read_tables(values, declared, scores)
    require_columns(table, declared.columns)
    if scores:
        declared = replace(declared, drop=(*declared.drop, scores))

    def split(strata: np.ndarray) -> dict[str, np.ndarray]:
        n = len(table) - sum(map(len, apart.values()))
        drawn = {name: values[f"{name}_size"] for name in SPLITS[1:] if name not in apart}
        shares = [1 - sum(drawn.values()), *drawn.values()]

        def divide(rows: np.ndarray, shares: list[float]) -> list[np.ndarray]:
            if date:
                parts = splits.split_by_date(parse_dates(table[date].iloc[rows]), shares)
            elif person:
                parts = splits.split_by_person(table[person].iloc[rows], shares, settings.seed)
            else:
                parts = splits.split_stratified(strata[rows], shares, settings.seed)
            return [rows[part] for part in parts]

        rows = np.arange(n)
        if fold_count > 1:
            test = divide(rows, [1] * fold_count)[fold]
            parts = [*divide(np.setdiff1d(rows, test), shares[:-1]), test]
        else:
            parts = divide(rows, shares)
        found = dict(zip(["train", *drawn], parts, strict=True)) | apart
        return {name: found[name] for name in SPLITS}

    dataset = LabelledTable.build(
        table,
        table[declared.target],
        declared,
        split=split,
        task=settings.task,
        use_sensitive=settings.use_sensitive,
        monotone=settings.monotone,
    )
    if not person:
        return dataset
    # A separate file may lack the column. Each of its rows is then one person.
    is_known, people = table[person].notna().to_numpy(), len(table) + np.arange(len(table))
    people[is_known] = splits.encode_people(table[person][is_known])
    return replace(dataset, people=people)


def _check_folds(values: Config, settings: Settings, fold_count: int) -> None:
    if settings.task == "regression":
        raise FairtrainError("n_folds pools NAWB, which a regression lacks. Set n_splits instead.")
    if fixed := [key for key in ("split_by_date", "test_path") if values.get(key)]:
        raise FairtrainError(
            f"n_folds={fold_count} tests every row, but dataset.{fixed[0]} fixes the test rows."
        )


def add_inferred_kinds(values: Config, dataset: LabelledTable) -> Config:
    """The dataset's keys with every inference spelt out, for the user to edit and reuse."""
    inferred = build_declaration(dataset.schema).to_mapping()
    declared, banded = (
        Declaration.from_mapping(values),
        {f.name for f in dataset.schema.features if f.cuts},
    )
    inferred["ordinal"] += [[n, *order] for n, order in declared.ordinal.items() if n in banded]
    spelt = values | {kind: inferred[kind] for kind in ("real", "count", "categorical")}
    spelt |= {
        key: inferred[key]
        for key in ("higher_is_better", "lower_is_better", "ordinal", "dummies")
        if inferred[key]
    }
    if inferred["derived"]:
        apart = [[n, None] for n, (own,) in declared.derived.items() if not own]
        spelt["derived"] = inferred["derived"] + apart
    return {key: value for key, value in spelt.items() if value is not None}


def read_options(values: Config) -> ReadOptions:
    return ReadOptions(**{item.name: values[item.name] for item in fields(ReadOptions)})


def _read_tables(
    values: Config, declared: Declaration, scores: str | None
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """The table, and the positions of the rows from any validation or test file at its end.

    Each row is under its own file's row number.
    """
    options, kept = read_options(values), (declared.target, declared.weight, scores)
    text = {*declared.drop, *declared.categorical, *declared.ordinal} - {declared.weight, scores}
    if values["path"] is None:
        table = builtin.load_table(values["name"], corrected=values.get("corrected") is not False)
    else:
        table = read_table(
            values["path"],
            expect=declared.columns,
            text=text,
            numbers={
                *declared.real,
                *declared.count,
                *declared.bounds,
                *declared.edges,
                *as_tuple(declared.weight),
            }
            - text,
            options=options,
            keep_codes=True,
            missing=declared.missing,
        )
    if scores and scores not in table:
        raise build_unknown_name_error("file or column, for incumbent,", scores, table.columns)
    main, table = table, table.drop(columns=find_row_numbers(table, declared))
    table.attrs = {}  # pandas would copy them in every operation
    used = [name for name in table if name not in declared.drop or name in kept]
    numbers, apart = set(table[used].select_dtypes("number")), {}
    for split in SPLITS[1:]:
        if path := values.get(f"{split}_path"):
            own = read_table(
                path, expect=used, text={*table} - numbers, numbers=numbers, options=options,
                missing=declared.missing,
            )  # fmt: skip
            require_same_units([main, own])
            splits.require_apart([table[used], own[used]], f"dataset.{split}_path")
            apart[split] = len(table) + np.arange(len(own))
            table = pd.concat(
                [table, own[[n for n in own if n in (*used, values["split_by_person"])]]]
            )
    return table, apart
