"""Reading a table whole, or in chunks."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, PasswordError

from fairtrain.data import limits
from fairtrain.data.tables.cells import match_pattern, strip_cells
from fairtrain.data.tables.delimited import open_delimited
from fairtrain.data.tables.layout import Source
from fairtrain.data.tables.numbers import Codes, NumberParser, is_mostly_numbers
from fairtrain.data.tables.options import ReadOptions
from fairtrain.data.tables.parquet import open_parquet
from fairtrain.data.tables.workbook import open_workbook
from fairtrain.errors import FairtrainError

_DEFAULTS = ReadOptions()
_NO_ROWS = "There is a header but no rows."
PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_KINDS = "fairtrain reads delimited text such as CSV (plain or .gz), Parquet, Excel and .ods files."


def read_table(
    path: str | Path,
    *,
    expect: Sequence[str],
    text: Collection[str] = (),
    numbers: Collection[str] = (),
    options: ReadOptions = _DEFAULTS,
    keep_codes: bool = False,
    missing: Codes | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet or Excel file as columns of numbers and of text.

    ``expect`` names columns that must be there; they locate the header. Columns in ``text``
    stay text, those in ``numbers`` must be numbers, and the rest are what their cells are.
    With ``keep_codes``, a column that opens with zero-padded numbers such as 01 is text too.
    Among numbers, the words in ``missing`` are empty cells.
    """
    with _open_source(path, expect, options) as source:
        stored = _gather_columns(source)
        if keep_codes:
            heads = {name: strip_cells(pieces[0][:1000]) for name, pieces in stored.items()}
            codes = [name for name in heads if match_pattern(heads[name], r"0\d+").true_count]
            text = {*text, *codes}.difference(numbers)
        parser = NumberParser(source, options.decimal, text, missing)
        columns = {}
        for name in source.names:
            pa.default_memory_pool().release_unused()
            pieces = stored.pop(name)
            parsed = None if name in text else parser.parse_column(name, pieces, name in numbers)
            if parsed is not None:
                columns[name] = parsed
                continue
            cells = pa.concat_arrays(map(strip_cells, pieces))
            if name in numbers:
                raise FairtrainError(f"{parser.stray(name, cells)}. Correct or empty that cell.")
            if name not in text and is_mostly_numbers(cells):
                raise FairtrainError(
                    f"{parser.stray(name, cells)}, though the column looks like numbers. "
                    "Write plain numbers there, or declare the column categorical, or drop it."
                )
            columns[name] = cells.to_pandas()
        table = pd.DataFrame(columns, copy=False)
        table.attrs["units"] = {name.casefold(): unit for name, unit in parser.units.items()}
        return table


def require_same_units(tables: Sequence[pd.DataFrame]) -> None:
    """Of tables from :func:`read_table`. Beside 0.5 in another file, 50% may be 0.5 or 50."""
    first, *others = (table.attrs.get("units", {}) for table in tables)
    for name, unit in (item for units in others for item in units.items()):
        both = {unit, first.get(name, unit)}
        if len(both) > 1 and ("%" in both or "" not in both):  # a bare amount is no other scale
            raise FairtrainError(
                f"Column {name!r} is in {unit or first[name]} in one file, and not in another. "
                "Write it alike in both."
            )


def read_chunks(
    path: str | Path,
    *,
    expect: Sequence[str],
    optional: Sequence[str] = (),
    numbers: Collection[str] = (),
    options: ReadOptions = _DEFAULTS,
    missing: Codes | None = None,
    fractions: Collection[str] = (),
    rows: int = 100_000,
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield ``(cells, values)`` for ``rows`` rows at a time, under a running index.

    ``cells`` has every column as written. ``values`` has the ``expect`` columns, and the
    ``optional`` ones that are there: those in ``numbers`` as floats, the others as text.
    A model knows the ``fractions`` as numbers up to 1, so percentages there are ambiguous.
    """
    with _open_source(path, expect, options) as source:
        parser = NumberParser(source, options.decimal, missing=missing)
        start, header = 0, {name.casefold(): name for name in source.names}
        present = {
            n: n if n in source.names else header.get(n.casefold()) for n in (*expect, *optional)
        }
        for chunk in _regroup_batches(source.batches(), rows):
            values = {}
            for name in filter(present.get, present):
                column = chunk[present[name]].combine_chunks()
                if name not in numbers:
                    values[name] = pd.array(strip_cells(column), "str")
                elif (parsed := parser.parse(name, column)) is not None:
                    values[name] = parsed.cast(pa.float64(), safe=False).to_numpy(
                        zero_copy_only=False
                    )
                    if (
                        name in fractions
                        and parser.units.get(name) == "%"
                        and (values[name] > 1).any()
                    ):
                        raise FairtrainError(
                            f"Column {name!r} holds percentages, but the model was trained on "
                            "values up to 1. Write them as plain numbers, on the model's scale."
                        )
                else:
                    problem = parser.stray(name, column, start)
                    raise FairtrainError(f"{problem}. Correct or empty that cell.")
            index = pd.RangeIndex(start, start + len(chunk))
            yield (
                chunk.to_pandas(types_mapper=_get_exact_dtype).set_axis(index),
                pd.DataFrame(values, index),
            )
            start = index.stop
        if not start:
            raise FairtrainError(_NO_ROWS)


@contextmanager
def _open_source(path: str | Path, expect: Sequence[str], options: ReadOptions) -> Iterator[Source]:
    """Open a file by its suffix, and put its name on whatever goes wrong while it is read."""
    path = Path(path).expanduser()
    if not path.exists():
        raise FairtrainError(f"There is no file {path.absolute()}.")
    if not path.is_file():
        raise FairtrainError(f"{path} is a directory or a pipe. Give the path of one file.")
    suffix = path.suffix.lower()
    source = None
    try:
        if suffix in PARQUET:
            source = open_parquet(path, expect)
        elif suffix in _WORKBOOKS:
            source = open_workbook(path, expect, options)
        else:
            source = open_delimited(path, expect, options)
        yield source
    except FairtrainError as error:
        is_foreign = not source and suffix not in (".csv", ".tsv", *PARQUET, *_WORKBOOKS)
        raise FairtrainError(f"{path}: {error}" + f" {_KINDS}" * is_foreign) from None
    except UnicodeError as error:
        raise FairtrainError(
            f"{path} is not text in {options.encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
            f"Set the encoding option, or save it as CSV UTF-8. {_KINDS}"
        ) from error
    except PermissionError as error:
        raise FairtrainError(f"{path} cannot be opened: permission denied.") from error
    except PasswordError as error:
        raise FairtrainError(f"{path} has a password. Save a copy without one.") from error
    except (OSError, pa.ArrowInvalid, CalamineError) as error:
        raise FairtrainError(
            f"{path} is damaged, or is not what its name says ({error}). {_KINDS}"
        ) from error


def _gather_columns(source: Source) -> dict[str, list[pa.Array]]:
    """Each column's cells, in the pieces in which they were read."""
    batches, height = [], 0
    for batch in source.batches():
        batches.append(batch)
        if (height := height + len(batch)) > limits.MAX_ROWS:
            raise FairtrainError(f"There are over {limits.MAX_ROWS:,} rows, which is the limit.")
    if not height:
        raise FairtrainError(_NO_ROWS)
    return {name: [batch[name] for batch in batches] for name in source.names}


def _regroup_batches(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        table = pa.Table.from_batches([*waiting, batch])
        while len(table) >= rows:
            yield table[:rows]
            table = table[rows:]
        waiting = table.to_batches()
    if any(map(len, waiting)):
        yield pa.Table.from_batches(waiting)


def _get_exact_dtype(kind: pa.DataType) -> pd.ArrowDtype | None:
    """NumPy would turn integers into floats in just the chunks that have an empty cell."""
    return None if kind in (pa.string(), pa.large_string()) else pd.ArrowDtype(kind)
