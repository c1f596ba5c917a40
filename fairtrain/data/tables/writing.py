"""Writing a table whole, or in chunks, so that text stays text and floats stay exact."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from fairtrain.data.tables.cells import (
    as_text,
    decode_dictionary,
    escape_formulas,
    is_numeric,
    match_pattern,
)
from fairtrain.errors import FairtrainError
from fairtrain.files import stage_file

_SHEET_ROWS = 1_048_575  # Excel's limit, less the header
_GROUPED = r"-?[1-9]\d?\d?\.\d{3}"

Append = Callable[[pa.RecordBatch], None]


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write CSV, TSV, Parquet or xlsx, as the suffix says, without the index."""
    with open_table_writer(path) as write:
        write(frame)


@contextmanager
def open_table_writer(path: str | Path) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a function that appends a chunk. The file appears only if the block finishes."""
    path = Path(path).expanduser()
    open_format = _FORMATS.get(path.suffix.lower())
    if open_format is None or path.is_dir():
        raise FairtrainError(
            f"Cannot write {path}: name a file that ends in {', '.join(_FORMATS)}."
        )
    with ExitStack() as stack:
        try:
            scratch = stack.enter_context(stage_file(path))
            scratch.touch()
        except OSError as error:
            raise FairtrainError(f"Cannot write {path}: {error.strerror}.") from error
        append: Append | None = None

        def write(frame: pd.DataFrame) -> None:
            nonlocal append
            batch = pa.record_batch([_to_arrow(x) for _, x in frame.items()], list(map(str, frame)))
            append = append or stack.enter_context(open_format(scratch, batch.schema))
            append(batch)

        yield write
        if append is None:
            write(pd.DataFrame())


def _to_arrow(column: pd.Series) -> pa.Array:
    try:
        cells = pa.array(column)
    except pa.ArrowInvalid, pa.ArrowTypeError:  # objects of several types
        cells = pa.array(column.astype("str"))
    cells = decode_dictionary(
        cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    )
    return cells.cast(pa.string()) if pa.types.is_null(cells.type) else cells


@contextmanager
def _open_delimited_writer(path: Path, schema: pa.Schema, separator: str) -> Iterator[Append]:
    def spell(cells: pa.Array) -> pa.Array:
        if pa.types.is_floating(cells.type):
            cells = cells.cast(pa.float64())
            # Away from commas, 1.234 could be grouped thousands, so it is written 1.2340.
            if separator != "," and match_pattern(text := as_text(cells), _GROUPED).true_count:
                return pc.replace_substring_regex(text, f"^{_GROUPED}$", r"\00")
        return cells if is_numeric(cells) else escape_formulas(as_text(cells))

    def append(batch: pa.RecordBatch) -> None:
        options = pyarrow.csv.WriteOptions(include_header=not file.tell(), delimiter=separator)
        pyarrow.csv.write_csv(
            pa.record_batch(list(map(spell, batch.columns)), names), file, options
        )

    names = escape_formulas(pa.array(schema.names, pa.string())).to_pylist()
    with path.open("wb") as file:
        yield append


@contextmanager
def _open_parquet_writer(path: Path, schema: pa.Schema) -> Iterator[Append]:
    with pq.ParquetWriter(path, schema) as writer:
        yield lambda batch: writer.write_batch(batch.cast(schema))


@contextmanager
def _open_workbook_writer(path: Path, schema: pa.Schema) -> Iterator[Append]:
    # Imported here, since it is slow to load and only this format needs it.
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    height = 0

    def to_cell(value: str | float | None) -> Cell | None:
        if value is None:
            return None
        # Left to itself, openpyxl rounds floats to 16 digits and takes =1+1 for a formula.
        escaped = ILLEGAL_CHARACTERS_RE.sub(lambda found: f"_x{ord(found[0]):04X}_", str(value))
        cell = WriteOnlyCell(sheet, escaped)
        fits = math.isfinite(value) if isinstance(value, float) else len(escaped) <= 15
        cell.data_type = "n" if fits and not isinstance(value, str) else "s"
        return cell

    def append(batch: pa.RecordBatch) -> None:
        nonlocal height
        height += batch.num_rows
        if height > _SHEET_ROWS:
            raise FairtrainError(
                f"A sheet holds {_SHEET_ROWS:,} rows. Write CSV or Parquet instead."
            )
        columns = [(x if is_numeric(x) else as_text(x)).to_pylist() for x in batch.columns]
        for row in zip(*columns, strict=True):
            sheet.append([to_cell(value) for value in row])

    sheet.append([to_cell(name) for name in schema.names])
    try:
        yield append
    finally:
        book.save(path)  # also what removes openpyxl's own scratch file


_FORMATS: dict[str, Callable[[Path, pa.Schema], AbstractContextManager[Append]]] = {
    ".csv": partial(_open_delimited_writer, separator=","),
    ".tsv": partial(_open_delimited_writer, separator="\t"),
    ".parquet": _open_parquet_writer,
    ".xlsx": _open_workbook_writer,
}
