"""Tables as the docs show them."""

from collections.abc import Iterable

import pandas as pd


def pipe_table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *rows])


def markdown(table: pd.DataFrame, number: str = "{:.3g}") -> str:
    cells = table.map(lambda cell: number.format(cell) if isinstance(cell, float) else str(cell))
    return pipe_table(["", *cells.columns], cells.itertuples())
