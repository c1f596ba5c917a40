"""Look up a built-in dataset by name."""

from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from fairtrain.data.builtin.recipes import german
from fairtrain.data.builtin.sources import fetch
from fairtrain.data.declaration import DIRECTIONS, Declaration
from fairtrain.errors import build_unknown_name_error
from fairtrain.files import CONF

NAMES = (
    "adult",
    "kdd_census",
    "german",
    "dutch",
    "bank",
    "credit",
    "compas",
    "diabetes",
    "student",
    "oulad",
    "law",
)
EXTRACTS = {
    name: Path(__file__).parent / "extracts" / f"{name}.csv.gz"
    for name in ("adult", "compas", "german")
}


def load_table(name: str, *, corrected: bool = True) -> pd.DataFrame:
    """Features in natural units, and the target as text.

    ``corrected=False`` gives German under Statlog's wrong code book, and every stay in Diabetes.
    The paper's study and run directories of format version 1 need those.
    """
    _check_name(name)
    if name in EXTRACTS:
        table = pd.read_csv(EXTRACTS[name])
        return german.apply_statlog_codes(table) if name == "german" and not corrected else table
    recipe = import_module(f"fairtrain.data.builtin.recipes.{name}")
    options = {"corrected": corrected} if name == "diabetes" else {}
    return recipe.build(*fetch(recipe.SOURCE), **options)


def load_config(name: str, *, corrected: bool = True) -> dict[str, Any]:
    """The dataset's YAML: its name, and the keys of a ``Declaration`` that it needs."""
    _check_name(name)
    config = yaml.safe_load((CONF / "dataset" / f"{name}.yaml").read_text(encoding="utf-8"))
    return config | german.UNCORRECTED_CONFIG if name == "german" and not corrected else config


def load_dataset(
    name: str, *, monotone: bool = True, corrected: bool = True
) -> tuple[pd.DataFrame, pd.Series, dict[str, Any]]:
    """``X``, ``y``, and the arguments that describe them to ``FairClassifier`` or ``audit``.

    With ``monotone=False`` those declare no direction, and say to infer none.
    With ``corrected=False``, German and Diabetes are as in the paper's study.
    """
    table = load_table(name, corrected=corrected)
    declared = Declaration.from_mapping(load_config(name, corrected=corrected))
    described = {key: value for key, value in declared.to_keywords().items() if value}
    if not monotone:
        described = {k: v for k, v in described.items() if k not in DIRECTIONS} | {
            "monotone": False
        }
    return table.drop(columns=declared.target), table[declared.target], described


def _check_name(name: str) -> None:
    if name not in NAMES:
        raise build_unknown_name_error("built-in dataset", name, NAMES)
