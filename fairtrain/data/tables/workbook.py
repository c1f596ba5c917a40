"""Excel workbooks."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fairtrain.data.tables.layout import (
    HEAD_ROWS,
    Source,
    find_header,
    iterate_data_rows,
    name_columns,
)
from fairtrain.data.tables.options import ReadOptions
from fairtrain.errors import FairtrainError, build_unknown_name_error, format_values


def open_workbook(path: Path, expect: Sequence[str], options: ReadOptions) -> Source:
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        sheet = _choose_sheet(book, expect, options.sheet)
    head = _read_head(sheet)
    at = find_header(head, expect).row
    names = name_columns(head[at], head[at + 1 :], expect)
    rows = sheet.to_python()[at + 1 :]
    columns = [_convert_column(cells, options.decimal) for cells in zip(*rows, strict=True)]
    batches = [pa.record_batch(columns, [""] * len(columns))] if rows else []
    return Source(list(names.values()), lambda: iterate_data_rows(batches, names))


def _choose_sheet(book: CalamineWorkbook, expect: Sequence[str], name: str | None) -> CalamineSheet:
    if name is not None:
        if str(name) not in book.sheet_names:  # a sheet called 2024 arrives as a number
            raise build_unknown_name_error("sheet", name, book.sheet_names)
        return book.get_sheet_by_name(str(name), load_merged_cells=False)
    sheets = [
        book.get_sheet_by_name(sheet.name, load_merged_cells=False)
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    headers = {sheet: find_header(_read_head(sheet), expect) for sheet in sheets}
    if not headers:
        raise FairtrainError("The workbook shows no sheet of cells. Set the sheet option.")
    fitting = [sheet for sheet in sheets if headers[sheet].expected == len(set(expect))]
    if len(fitting) > 1:
        raise FairtrainError(
            f"The sheets {format_values(sheet.name for sheet in fitting)} could each be the table. "
            "Set the sheet option to one of them."
        )
    return max(headers, key=headers.__getitem__)


def _read_head(sheet: CalamineSheet) -> list[list[str]]:
    return [[_format_cell(cell) for cell in row] for row in sheet.to_python(nrows=HEAD_ROWS)] or [
        []
    ]


def _convert_column(cells: Sequence[object], decimal: str | None) -> pa.Array:
    """Numbers stay numbers, unless the column also holds something else."""
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        numbers = pa.array([None if cell == "" else cell for cell in cells], pa.float64())
        try:
            return numbers.cast(pa.int64())
        except pa.ArrowInvalid:
            return numbers
    return pa.array([_format_cell(cell, decimal or ".") or None for cell in cells], pa.string())


def _format_cell(cell: object, decimal: str = ".") -> str:
    if not isinstance(cell, float):
        return str(cell)
    whole, _, fraction = repr(cell).removesuffix(".0").partition(".")
    # A fourth decimal keeps a true 1.234 from being taken for grouped thousands.
    return whole + (fraction and decimal + fraction + "0" * (len(fraction) == 3))
