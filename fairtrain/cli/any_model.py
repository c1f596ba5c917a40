"""The flags that describe a model of any library, and its files."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from fairtrain.adapters.loading import open_foreign
from fairtrain.auditing.files import read_for
from fairtrain.cli.inputs import open_model, read_options
from fairtrain.data.declaration import Declaration
from fairtrain.errors import FairtrainError


def read_files(
    paths: list[Path], model: Any, declared: Declaration, arguments: Namespace
) -> list[pd.DataFrame]:
    options = read_options(arguments)
    return read_for(paths, model, declared, options, arguments.inputs, bool(arguments.target))


def open_any(path: Path, arguments: Namespace) -> Any:
    foreign = open_foreign(path, arguments.trust)
    return open_model(path, arguments) if foreign is None else foreign


def build_declaration(arguments: Namespace) -> Declaration:
    numbers = {
        key: parse_number_rows(key, arguments)
        for key in ("bounds", "edges", "step_size", "largest_change")
    }
    return Declaration.from_mapping(vars(arguments) | numbers)


def parse_number_rows(key: str, arguments: Namespace) -> list[list[Any]]:
    try:
        return [[name, *map(float, numbers)] for name, *numbers in getattr(arguments, key) or ()]
    except ValueError:
        raise FairtrainError(
            f"--{key.replace('_', '-')} takes a column and then numbers."
        ) from None
