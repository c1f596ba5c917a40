"""What each column is, and how a counterfactual may change it."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from fairtrain.data.conditions import evaluate_condition
from fairtrain.data.dummies import join_dummies
from fairtrain.data.formula import list_formula_columns
from fairtrain.data.levels import Level, format_level, mask_missing_codes

# "binary" is a number that takes two values only; two-valued text is "categorical".
Kind = Literal["real", "count", "binary", "ordinal", "categorical"]
Change = Literal["free", "fixed", "increase", "decrease"]
# Which values help. "unclear" is either way too, but nobody has vouched for that.
Direction = Literal["higher", "lower", "either", "unclear"]


@dataclass(frozen=True)
class Feature:
    """One column. Bounds left at ``None`` become the range of the training rows.

    ``change`` is what a person can do, ``direction`` what helps them, and ``missing`` the codes
    that stand for a blank. A category with ``dummies`` is spread over those columns of the table.

    A derived feature follows its ``formula``, rounded to any ``decimals``; or it is the one of the
    ``bands`` in which the ``cuts`` put the formula's one column. Our networks ignore it unless it
    ``is_read``. A sensitive feature that ``is_rule`` is whether the rule in its name holds.
    """

    name: str
    kind: Kind
    change: Change = "free"
    order: tuple[Level, ...] = ()
    low: float | None = None
    high: float | None = None
    edges: tuple[float, ...] = ()
    direction: Direction = "either"
    missing: tuple[Level, ...] = ()
    dummies: tuple[str, ...] = ()
    step_size: float | None = None
    largest_change: float | None = None
    formula: str = ""
    decimals: int | None = None
    cuts: tuple[float, ...] = ()
    bands: tuple[float, ...] = ()
    is_read: bool = True
    is_rule: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return list_formula_columns(self.name) if self.is_rule else self.dummies or (self.name,)

    @property
    def parts(self) -> tuple[str, ...]:
        return list_formula_columns(self.formula) if self.formula else ()

    @property
    def moves(self) -> bool:
        """Whether a person changes it directly."""
        return self.change != "fixed" and not self.formula

    def cells(self, table: pd.DataFrame) -> pd.Series:
        if self.is_rule:
            return evaluate_condition(self.name, table).map({True: "yes", False: "no"})
        return join_dummies(table, self.dummies, self.name) if self.dummies else table[self.name]

    def is_in(self, names: Container[str]) -> bool:
        """By its own name, or by that of any of its dummy columns."""
        return any(name in names for name in (self.name, *self.dummies))

    @property
    def sign(self) -> int:
        """1 if higher is better, -1 if lower is, and otherwise 0."""
        return {"higher": 1, "lower": -1}.get(self.direction, 0)

    @property
    def best(self) -> str:
        """An ordinal's best level, or else ``higher`` or ``lower``. Blank without a direction."""
        if not self.sign:
            return ""
        return (
            format_level(self.order[-1 if self.sign > 0 else 0]) if self.order else self.direction
        )

    def blanked(self, cells: pd.Series) -> pd.Series:
        return mask_missing_codes(cells, self.missing)

    @property
    def is_number(self) -> bool:
        return self.kind in ("real", "count", "binary")


@dataclass(frozen=True)
class Schema:
    """The model's features, and the sensitive columns, which may or may not be among them."""

    features: tuple[Feature, ...]
    sensitive: tuple[Feature, ...]

    @property
    def context(self) -> tuple[Feature, ...]:
        """The sensitive columns that are not features."""
        return tuple(feature for feature in self.sensitive if feature not in self.features)
