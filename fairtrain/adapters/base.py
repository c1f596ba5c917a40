"""What an adapter is. This one serves a plain function of a table."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from fairtrain.data.declaration import Declaration
from fairtrain.data.inference import find_row_numbers, require_columns
from fairtrain.data.levels import TRUTHS, UNSEEN, Level, match, respell_levels
from fairtrain.errors import FairtrainError, build_unknown_name_error, format_values

# By column: the levels that a model knows, or None if it keeps no list of them.
Categories = dict[str, Sequence[Level] | None]
PLACEHOLDER = re.compile(r"(Column_|f|x)?(\d+)")  # what libraries call an array's columns
READ_AS_BLANK = (
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "NaN",
    "nan",
    "None",
    "null",
    "NULL",
    "<NA>",
)  # by pandas


class Adapter:
    """How one kind of model is asked.

    Attributes:
        names: The model's own names for its inputs, in order, if it keeps any.
        may_be_unnamed: Whether those look like a library's names for an array's columns.
        checks_names: Whether it refuses a frame whose names differ from those.
        width: The number of its inputs, if it says.
        decides: Whether :meth:`predict` gives class labels. Otherwise its answers show.
        classes: Its classes, in the order of its scores, if it says.
        scores: A second way to ask it, for numbers beside its labels.
        scored_class: Whose score a single number is: ``second`` of its classes, ``desired``,
            ``usual`` (class 1 of labels 0 and 1, else the desired one) or ``unknown``.
        takes_any_frame: Whether it is handed the caller's own kind of frame, rather than pandas'.
        clearance: How far past the threshold a counterfactual must be, to outlast rounding.
    """

    names: Sequence[str] | None = None
    may_be_unnamed = False
    checks_names = True
    width: int | None = None
    decides = False
    classes: Sequence[Level] | None = None
    scores: Callable[[Any], Any] | None = None
    scored_class = "usual"
    gives_logits = False
    takes_any_frame = True
    clearance = 0.0

    def __init__(self, model: Any) -> None:
        self.model = model

    def predict(self, inputs: Any) -> Any:
        return self.model(inputs)

    def categories(self, table: pd.DataFrame) -> Categories:
        """Which of ``table``'s columns, which are its inputs, it takes for categories."""
        return {}

    def refuse_ambiguous(
        self, table: pd.DataFrame, categories: Categories, declared: Declaration
    ) -> None:
        """Raise an error if its owner may give it ``table`` in two ways that it tells apart."""

    def inputs(self, table: pd.DataFrame, categories: Categories) -> Any:
        """What it is handed for ``table``. A frame may yet be turned into the caller's kind."""
        return table.to_numpy(copy=True) if self.is_positional else table

    @property
    def is_positional(self) -> bool:
        """Whether it knows its inputs by their order alone."""
        return self.names is None and self.width is not None

    def learn_names(self, names: Sequence[Any] | None, width: int | None = None) -> None:
        given = [] if names is None else list(map(str, names))
        indices = [found and int(found[2]) for found in map(PLACEHOLDER.fullmatch, given)]
        self.width = len(given) or width or None
        self.names = given or None
        self.may_be_unnamed = indices == list(range(len(given)))

    def columns(self, table: pd.DataFrame, declared: Declaration) -> list[str]:
        """The columns that it reads, in its own order."""
        if self.may_be_unnamed and not set(self.names or ()) <= set(table):
            self.names = None
        if self.names is not None:
            return [_find_column(name, table, not self.checks_names) for name in self.names]
        if self.width is None:
            return list(table)
        names = [name for name in table if name != declared.weight]
        others = [name for name in names if name not in declared.sensitive]
        if self.width not in (len(names), len(others)):
            dropped = (*declared.drop, *find_row_numbers(table, declared))
            names, others = ([n for n in own if n not in dropped] for own in (names, others))
        if self.width not in (len(names), len(others)):
            raise FairtrainError(
                f"The model takes {self.width} columns, but X has {len(names)}, or {len(others)} "
                "without the sensitive ones. List those that it reads, in order, under inputs."
            )
        return others if self.width == len(others) else names

    def typed(self, table: pd.DataFrame, written: pd.DataFrame) -> pd.DataFrame:
        """Its inputs from a file, which has no dtypes. ``written`` has the cells as text.

        Categories are spelt as the model knows them, and the rest is as pandas would read it.
        """
        plain = table.apply(_as_pandas_would)
        known = {name: levels for name, levels in self.categories(plain).items() if levels}
        for name, levels in known.items():
            cells = written[name].where(match(written[name], levels) != UNSEEN, table[name])
            is_blank = cells.isin(READ_AS_BLANK) & (match(cells, levels) == UNSEEN)
            plain[name] = respell_levels(cells.mask(is_blank), levels)
        return plain


def _find_column(name: str, table: pd.DataFrame, may_differ_in_case: bool) -> str:
    """LightGBM and ONNX converters put ``_`` for a name's spaces and marks."""
    alike = [own for own in table if re.sub(r"\W", "_", own) == re.sub(r"\W", "_", name)]
    folded = re.sub(r"\W", "_", name).casefold()
    if not alike and may_differ_in_case:
        alike = [own for own in table if re.sub(r"\W", "_", own).casefold() == folded]
    if name not in table and len(alike) > 1:
        raise FairtrainError(
            f"The model reads {name!r}, which may be {format_values(alike)}. Rename one."
        )
    if not alike:
        raise build_unknown_name_error("column", name, table.columns)
    require_columns(table, [found := name if name in table else alike[0]])
    return found


def _as_pandas_would(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "iufb":
        return cells
    present = cells[~cells.isin(READ_AS_BLANK)].dropna()
    if present.str.lower().isin(TRUTHS).all():
        truths = present.str.lower() == "true"
        return truths if len(present) == len(cells) else truths.astype(float).reindex(cells.index)
    if present.str.fullmatch(r"\d+").all():  # codes such as 01
        return pd.to_numeric(present).reindex(cells.index)
    return cells
