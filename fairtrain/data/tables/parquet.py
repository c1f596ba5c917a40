"""Parquet files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fairtrain.data.tables.cells import decode_dictionary
from fairtrain.data.tables.layout import Source, name_columns


def open_parquet(path: Path, expect: Sequence[str]) -> Source:
    stored = pq.read_schema(path).names
    # pandas stores an unnamed index as a column.
    header = ["" if name.startswith("__index_level_") else name for name in stored]
    names = name_columns(header, [], expect)

    def batches() -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches():
                columns = [decode_dictionary(batch.column(position)) for position in names]
                yield pa.record_batch(columns, list(names.values()))

    return Source(list(names.values()), batches)
