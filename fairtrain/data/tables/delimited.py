"""CSV, TSV and the like, plain or gzipped. Arrow splits them, once the header is found."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fairtrain.data.tables.cells import unescape_formulas
from fairtrain.data.tables.layout import (
    HEAD_ROWS,
    Source,
    find_header,
    iterate_data_rows,
    name_columns,
)
from fairtrain.data.tables.options import ReadOptions
from fairtrain.errors import FairtrainError, warn

_BLOCK = 1 << 22
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}


def open_delimited(path: Path, expect: Sequence[str], options: ReadOptions) -> Source:
    encoding = options.encoding or _detect_encoding(path)
    with io.TextIOWrapper(_open_stream(path), encoding, newline="") as file:
        lines = [line.lstrip("\ufeff") for line in islice(file, HEAD_ROWS)] or [""]
    if "\0" in lines[0]:  # an archive, or some program's own format
        raise UnicodeError
    if not options.encoding and encoding != "utf_8":
        warn(
            f"{path} is not UTF-8, and was read as {_ENCODINGS[encoding]}. If its letters look "
            "wrong, set the encoding option, for example to cp1250."
        )
    separators = options.separator or ",;\t|"
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):  # Excel's way to say it
        separators, lines[0] = options.separator or declared[1], "\n"
    grids = {separator: _read_head(lines, separator) for separator in separators}
    headers = {separator: find_header(rows, expect) for separator, rows in grids.items()}
    separator = max(headers, key=headers.__getitem__)
    rows, at = grids[separator], headers[separator].row
    below = [row for row in rows[at + 1 :] if "".join(row).strip()]
    header = unescape_formulas(pa.array([cell.strip() for cell in rows[at]]))
    names = name_columns(header.to_pylist(), below, expect)
    if not below and len(lines) < HEAD_ROWS:
        return Source(list(names.values()), lambda: iter(()))
    # Trailing separators may be on the header alone, or on the data alone.
    width = max(names) + 1
    if below and not "".join(below[0][width:]).strip():
        width = max(width, len(below[0]))
    skip = sum(len(re.split("\r\n?|\n", " ".join(row))) for row in rows[: at + 1])
    batches = partial(_read_batches, path, encoding, separator, skip, width)
    return Source(list(names.values()), lambda: iterate_data_rows(batches(), names), separator)


def _open_stream(path: Path) -> pa.NativeFile:
    file = pa.OSFile(bytes(path))  # as bytes, since a name need not be valid in the locale
    return pa.CompressedInputStream(file, "gzip") if path.suffix.lower() == ".gz" else file


def _detect_encoding(path: Path) -> str:
    with _open_stream(path) as file:
        # Ask only which encoding is valid: scored as prose, a table is often refused or misread.
        match = charset_normalizer.from_fp(
            file, steps=1, chunk_size=1, threshold=math.inf,
            cp_isolation=list(_ENCODINGS), preemptive_behaviour=False,
        ).best()  # fmt: skip
    if match is None:
        raise UnicodeError
    return match.encoding


def _read_head(lines: list[str], separator: str) -> list[list[str]]:
    """The first rows. Titles make their widths differ, which Arrow and pandas refuse."""
    rows: list[list[str]] = []
    with suppress(csv.Error):  # a cell too long for this parser is data, so the header is above it
        rows.extend(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    return [row or [""] for row in rows] or [[""]]


def _unquote(cells: pa.Array) -> pa.Array:
    """Remove the file's own marks: quotes that Arrow keeps after a space, and apostrophes."""
    if pc.starts_with(cells, ' "').true_count:
        cells = pc.replace_substring_regex(cells, '^ "([^"]*)" *$', r"\1")
    return unescape_formulas(cells)


def _read_batches(
    path: Path, encoding: str, separator: str, skip: int, width: int
) -> Iterator[pa.RecordBatch]:
    ragged = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(separator, "").strip(' \t\x1a"'):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(position) for position in range(width)]
    read = pyarrow.csv.ReadOptions(
        use_threads=False, block_size=_BLOCK, skip_rows=skip, column_names=names, encoding=encoding
    )
    parse = pyarrow.csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=on_ragged,
    )
    convert = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
    )
    last_cell = ""
    try:
        with _open_stream(path) as file, pyarrow.csv.open_csv(file, read, parse, convert) as reader:
            for batch in filter(len, reader):
                last_cell = batch.columns[-1][-1].as_py() or ""
                yield pa.record_batch(list(map(_unquote, batch.columns)), names)
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):  # Arrow's word for a row that is longer than a block
            raise FairtrainError("A quote is never closed. Close or delete it.") from error
        if "invalid UTF8" in str(error):
            raise UnicodeError from error
        if not ragged:
            raise
        row = ragged[0]
        raise FairtrainError(
            f"Near line {row.number:,}, a row has {row.actual_columns} cells where the header has "
            f"{width}: {row.text[:120]!r}. Delete it if it is a note or a total; otherwise look "
            f"for a lost cell, an unclosed quote or an unquoted {separator!r}."
        ) from None
    # The parser lets a quote that is never closed swallow every row after it.
    first, *swallowed = last_cell.strip().splitlines() or [""]
    if swallowed and all(line.count(separator) >= width - 1 for line in swallowed if line):
        raise FairtrainError(
            f"The quote before {first[:80]!r} is never closed. Close or delete it."
        )
