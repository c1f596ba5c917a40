"""Reading files as a model of any library needs them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fairtrain.adapters.external import resolve_input_columns
from fairtrain.adapters.loading import build_adapter
from fairtrain.data.declaration import Declaration, as_tuple
from fairtrain.data.formula import is_condition, list_formula_columns
from fairtrain.data.frames import match_header_case
from fairtrain.data.levels import mask_missing_codes
from fairtrain.data.tables import ReadOptions, read_chunks, read_table
from fairtrain.data.tables.reading import PARQUET, require_same_units
from fairtrain.deploy.model import Model


def split_target(
    table: pd.DataFrame, declared: Declaration
) -> tuple[pd.DataFrame, pd.Series | None]:
    if declared.target not in table:
        return table, None
    codes = declared.missing.get(str(declared.target), ())
    return table.drop(columns=declared.target), mask_missing_codes(table[declared.target], codes)


def read_for(
    paths: list[Path],
    model: Any,
    declared: Declaration,
    options: ReadOptions,
    inputs: Sequence[str] | None = None,
    needs_target: bool = False,
) -> list[pd.DataFrame]:
    if isinstance(model, Model):
        weight = declared.weight or model.weight
        features = [*model.encoder.names, *model.encoder.inputs]
        rules = list(filter(is_condition, declared.sensitive))
        optional = [*as_tuple(declared.target), *as_tuple(weight), *rules]
        optional += [name for rule in rules for name in list_formula_columns(rule)]
        others = [name for name in declared.columns if name not in features]
        expect = [
            *model.encoder.inputs,
            *(n for n in others if n != declared.target or needs_target),
        ]
        numbers = [*model.encoder.number_columns, *declared.edges, *as_tuple(weight)]
        return [
            pd.concat(
                values
                for _, values in read_chunks(
                    path, expect=expect, optional=optional,
                    numbers=numbers, options=options, missing=model.encoder.blank_codes,
                    fractions=model.encoder.fraction_columns,
                )
            )
            for path in paths
        ]  # fmt: skip
    # Read as one table, so that a column is taken for the same in both files.
    reading: dict[str, Any] = {"expect": declared.columns, "options": options}
    tables = [
        read_table(path, keep_codes=True, missing=declared.missing, **reading) for path in paths
    ]
    adapter = build_adapter(model)
    require_same_units(tables)
    for table in tables:
        table.attrs = {}  # pandas would copy them in every operation
    first = match_header_case(tables[0], [*declared.columns, *(adapter.names or ())])
    tables = [match_header_case(table, first.columns) for table in tables]
    features = split_target(first, declared)[0]
    names = resolve_input_columns(adapter, features, declared, inputs)
    written = [
        pd.concat(c[names] for c, _ in read_chunks(p, expect=names, options=options)) for p in paths
    ]
    if all(path.suffix.lower() in PARQUET for path in paths):  # which keeps its owner's dtypes
        stored = [
            pd.read_parquet(path).rename(columns=str).reset_index(drop=True) for path in paths
        ]
        if all(set(names) <= set(own) for own in stored):
            return [table.assign(**own[names]) for table, own in zip(tables, stored, strict=True)]
    values, cells = (
        pd.concat([table[names] for table in each], keys=range(len(paths)))
        for each in (tables, [table.astype("str") for table in written])
    )
    for name in values.select_dtypes(object, exclude=str):  # numbers in one file, text in another
        values[name] = cells[name].str.strip()
    typed = adapter.typed(values, cells)
    return [table.assign(**typed.loc[index]) for index, table in enumerate(tables)]
