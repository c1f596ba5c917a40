"""Where the table lies in a grid of cells: its header, its columns and its rows of data."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fairtrain.data import limits
from fairtrain.data.tables.cells import match_pattern, strip_cells
from fairtrain.errors import FairtrainError, build_unknown_name_error, format_values

HEAD_ROWS = 200  # how far down a header is looked for
_TOTAL = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|totaal|totale", re.IGNORECASE)

Rows = Sequence[Sequence[str]]


class Source(NamedTuple):
    """A file's data rows, which can be gone through more than once."""

    names: list[str]
    batches: Callable[[], Iterator[pa.RecordBatch]]
    separator: str | None = None


class Header(NamedTuple):
    """A row that may be the header. The greater of two is the likelier."""

    expected: int  # how many of the expected names it holds
    words: int  # how many of its cells are not numbers
    height: int  # minus the row's position, so that the first of equals wins

    @property
    def row(self) -> int:
        return -self.height


def find_header(head: Rows, expect: Sequence[str]) -> Header:
    wanted = {name.casefold() for name in expect}
    candidates = [Header(-1, 0, 0)]
    for position, row in enumerate(head):
        if cells := {cell.strip().casefold() for cell in row} - {""}:
            words = sum(not cell.lstrip("+-")[:1].isdigit() for cell in cells)
            candidates.append(Header(len(cells & wanted), words, -position))
    return max(candidates)


def name_columns(header: Sequence[str], below: Rows, expect: Sequence[str]) -> dict[int, str]:
    """The columns' names by position. One with neither a name nor data is left out.

    An expected column that is written in another letter case takes the expected spelling.
    """
    written = {cell.strip() for cell in header}
    respelt = {name.casefold(): name for name in expect if name not in written}
    names = {}
    for position, cell in enumerate(header):
        if name := cell.strip():
            names[position] = name if name in expect else respelt.get(name.casefold(), name)
        elif any(row[position].strip() for row in below if position < len(row)):
            names[position] = f"column_{position + 1}"
    if not names:
        raise FairtrainError("The file is empty.")
    if len(names) > limits.MAX_COLUMNS:
        raise FairtrainError(
            f"There are {len(names):,} columns; the limit is {limits.MAX_COLUMNS:,}."
        )
    counts = Counter(names.values())
    if absent := [name for name in expect if name not in counts]:
        raise build_unknown_name_error("column", absent[0], counts)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise FairtrainError(
            f"Several columns are named {format_values(repeated)}. Rename all but one."
        )
    return names


def iterate_data_rows(
    batches: Iterable[pa.RecordBatch], names: dict[int, str]
) -> Iterator[pa.RecordBatch]:
    """Name the columns, drop blank rows, and refuse what is not a row of data."""
    last = None
    for batch in batches:
        for position, cells in enumerate(batch.columns):
            if position not in names and (found := strip_cells(cells).drop_null()):
                raise FairtrainError(
                    f"Column {position + 1} holds {found[0].as_py()!r} but has no name. "
                    "Name it in the header, or delete it."
                )
        batch = _drop_blank_rows(batch.select(list(names)).rename_columns(list(names.values())))
        if batch.num_rows:
            last = batch
            yield batch
    if last is not None:
        _refuse_totals(last)


def _drop_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Drop rows that hold nothing, or only the dashes that underline a header."""
    blank = pa.scalar(True)
    for cells in batch.columns:
        blank = pc.and_(blank, match_pattern(strip_cells(cells), "-+").fill_null(True))
        if not blank.true_count:
            return batch
    return batch.filter(pc.invert(blank))


def _refuse_totals(batch: pa.RecordBatch) -> None:
    """Look for a row near the end whose only word is Total, where that is not a category."""
    for row in batch.slice(max(batch.num_rows - 5, 0)).to_pylist():
        words = [(k, x) for k, x in row.items() if isinstance(x, str) and x.strip()[:1].isalpha()]
        if len(words) == 1:
            name, cell = words[0]
            if _TOTAL.fullmatch(cell.strip(" :")) and pc.equal(batch[name], cell).true_count == 1:
                raise FairtrainError(
                    f"The table ends with a totals row ({cell!r} in column {name!r}). Delete it."
                )
