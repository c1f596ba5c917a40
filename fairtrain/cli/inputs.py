"""Reading a file for a saved model."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from fairtrain.data.encoding import Encoder
from fairtrain.data.tables import ReadOptions, read_chunks
from fairtrain.deploy.model import Model
from fairtrain.deploy.storage import load_model
from fairtrain.errors import build_unknown_name_error


def read_options(arguments: Namespace) -> ReadOptions:
    return ReadOptions(**{item.name: getattr(arguments, item.name) for item in fields(ReadOptions)})


def read_labelled(
    path: Path,
    encoder: Encoder,
    target: str,
    arguments: Namespace,
) -> tuple[pd.DataFrame, pd.Series]:
    """The model's columns, and the target."""
    expect, numbers = [target, *encoder.inputs], encoder.number_columns
    options = read_options(arguments)
    table = pd.concat(
        values
        for _, values in read_chunks(
            path,
            expect=expect,
            numbers=numbers,
            options=options,
            missing=encoder.blank_codes,
            fractions=encoder.fraction_columns,
        )
    )
    return table.drop(columns=target), table[target]


def iterate_chunks(
    encoder: Encoder, arguments: Namespace
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The columns to copy, as they were written, and the model's columns."""
    options = read_options(arguments)
    for cells, values in read_chunks(
        arguments.data,
        expect=encoder.inputs,
        numbers=encoder.number_columns,
        options=options,
        missing=encoder.blank_codes,
        fractions=encoder.fraction_columns,
    ):
        keep = arguments.keep
        if keep is None:
            keep = [name for name in cells if name not in encoder.inputs]
        for name in keep:
            if name not in cells:
                raise build_unknown_name_error("column", name, cells)
        yield cells[list(dict.fromkeys(keep))], values


def resolve_component(key: str, given: str | None) -> Any:
    """A flag's value: a built-in name as it is, or the user's own object."""
    if given is None or ("." not in given and key != "network"):
        return given
    from fairtrain.cli.components import build_from_flag  # Hydra is slow to import

    return build_from_flag(key, given)


def open_model(path: Path, arguments: Namespace) -> Model:
    return load_model(path, resolve_component("network", arguments.network))
