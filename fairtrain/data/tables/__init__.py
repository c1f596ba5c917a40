"""Users' files as DataFrames, and back. Where a file is ambiguous, the error says why."""

from fairtrain.data.tables.dates import parse_dates
from fairtrain.data.tables.options import ReadOptions
from fairtrain.data.tables.reading import read_chunks, read_table
from fairtrain.data.tables.writing import open_table_writer, write_table

__all__ = [
    "ReadOptions",
    "open_table_writer",
    "parse_dates",
    "read_chunks",
    "read_table",
    "write_table",
]
