"""Python callers' ``X`` and ``y`` as a pandas table and a column that line up.

Every data frame comes in through here, whichever library it is from, and is read by name.
"""

from collections.abc import Callable, Collection
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from fairtrain.errors import FairtrainError


def as_table(X: Any) -> pd.DataFrame:
    """``X`` with text for column names. An array's columns are named ``"0"``, ``"1"`` and so on.

    >>> as_table(pa.table({"income": [1, 2]})).columns.tolist()
    ['income']
    """
    if isinstance(X, pd.Series) or type(X) is dict:
        raise FairtrainError("X must be a table. For one person, pass pd.DataFrame([row]).")
    if not isinstance(X, pd.DataFrame):
        X = _convert_array(X) if (frame := _wrap_native_frame(X)) is None else frame.to_pandas()
    return X.rename(columns=str)


def match_header_case(table: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """With each of the ``names`` that ``table`` has only in another letter case spelt as given."""
    absent = {name.casefold(): name for name in names if name not in table}
    others = (name for name in table if name.casefold() in absent and name not in names)
    return table.rename(columns={n: absent[n.casefold()] for n in others}) if absent else table


def has_names(X: Any) -> bool:
    """Whether ``X`` names its columns, as any data frame does."""
    if isinstance(X, pd.DataFrame):
        return True
    frame = nw.from_native(X, pass_through=True)
    is_frame = isinstance(frame, nw.DataFrame | nw.LazyFrame) or isinstance(X, pa.RecordBatch)
    return is_frame or _is_structured(X)


def build_frame_converter(X: Any) -> Callable[[pd.DataFrame], Any]:
    """The way back from :func:`as_table`, for any rows and any of the columns."""
    if isinstance(X, pd.DataFrame):
        headings = {str(heading): heading for heading in X.columns}
        is_text = all(isinstance(heading, str) for heading in X.columns)
        return lambda table: table if is_text else table.rename(columns=headings)
    if _is_structured(X):
        return lambda table: table.to_records(index=False)
    if (frame := _wrap_native_frame(X)) is None:
        return lambda table: table.to_numpy(copy=True)
    backend, schema = frame.implementation, frame.schema

    def convert(table: pd.DataFrame) -> Any:
        # pandas holds integers with blanks as floats. Real fractions must not be cut off.
        dtypes = {
            name: schema[name]
            for name, cells in table.items()
            if not (schema[name].is_integer() and (cells % 1 > 0).any())
        }
        made = nw.from_arrow(pa.Table.from_pandas(table, preserve_index=False), backend=backend)
        casts = [nw.col(n).cast(dtype) for n, dtype in dtypes.items() if made.schema[n] != dtype]
        return (made.with_columns(casts) if casts else made).to_native()

    return convert


def select_native_columns(X: Any, names: list[str]) -> Any:
    """Those columns of another library's frame, in its own type; None for any other ``X``."""
    frame = None if isinstance(X, pd.DataFrame) else _wrap_native_frame(X)
    return (
        None if frame is None else frame.select(*(frame.get_column(n) for n in names)).to_native()
    )


def _wrap_native_frame(X: Any) -> nw.DataFrame[Any] | None:
    frame = nw.from_native(pa.table(X) if isinstance(X, pa.RecordBatch) else X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, nw.DataFrame) else None


def _is_structured(X: Any) -> bool:
    return isinstance(X, np.ndarray) and bool(X.dtype.names)


def _convert_array(X: Any) -> pd.DataFrame:
    from sklearn.utils.validation import check_array  # slow to import, and frames need none of it

    try:
        return pd.DataFrame(
            X if _is_structured(X) else check_array(X, ensure_all_finite="allow-nan")
        )
    except ValueError as error:
        raise FairtrainError(f"X must be a data frame, or an array of numbers: {error}") from None


def as_column(values: Any, X: Any, what: str) -> pd.Series:
    """One value for each row, under the index of ``X``. If both are labelled, they must agree."""
    if isinstance(values, str):
        raise FairtrainError(
            f"{what} must be the values themselves, as in table[{values!r}], not their name."
        )
    if has_names(values) and (frame := as_table(values)).shape[1] == 1:
        is_labelled, values = isinstance(values, pd.DataFrame), frame.iloc[:, 0]
    elif not (is_labelled := isinstance(values, pd.Series)):
        series = nw.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            values = series.to_pandas().rename(series.name or None)
        else:
            from sklearn.utils.validation import column_or_1d

            values = pd.Series(column_or_1d(values, warn=True))
    index = X.index if isinstance(X, pd.DataFrame) else as_table(X).index
    if len(values) != len(index):
        raise FairtrainError(f"X has {len(index):,} rows but {what} has {len(values):,}.")
    if is_labelled and isinstance(X, pd.DataFrame) and not values.index.equals(index):
        raise FairtrainError(
            f"The index of {what} differs from that of X, so its values may be other rows'. "
            f"Pass {what}.loc[X.index], or {what}.to_numpy() to pair them by position."
        )
    return values.set_axis(index)


def as_target(y: Any, X: Any) -> pd.Series:
    if y is None:
        raise FairtrainError("This requires y to be passed, but the target y is None.")
    target = as_column(y, X, "y")
    if target.name is None:
        return target.rename("y")
    name = str(target.name)
    if (
        has_names(X)
        and name in (table := as_table(X))
        and (target.astype(object).equals(table[name].astype(object)))
    ):
        raise FairtrainError(f"X still holds the target {name!r}. Drop it from X.")
    return target.rename(name)
