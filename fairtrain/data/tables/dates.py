"""Dates in any form that leaves no doubt which number is the month."""

import pandas as pd

from fairtrain.errors import FairtrainError

_YEAR_LAST = r"^(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4})\b"
_MONTH_NAME = r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"


def parse_dates(column: pd.Series) -> pd.Series:
    """Parse a column of dates. Empty cells stay missing, and times with a zone become UTC."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return pd.to_datetime(column, utc=True).dt.tz_localize(None)
    text = column.astype("str").str.strip().str.removesuffix(".0")  # 20240131 may be a float
    spellings = pd.Series(text[text != ""].dropna().unique(), dtype="str")
    readings = [_parse_spellings(spellings, order) for order in (r"\3-\2-\1", r"\3-\1-\2")]
    dates, other = sorted(readings, key=lambda reading: reading.isna().sum())
    if dates.isna().any():
        value = spellings[dates.isna()].iloc[0]
        raise FairtrainError(
            f"Column {column.name!r} holds {value!r} in data row {(text == value).argmax() + 1:,}, "
            "which is not a date, or not in the others' form. Write dates as 2024-01-31."
        )
    if other.notna().all() and (dates != other).any():
        raise FairtrainError(
            f"Column {column.name!r} holds {spellings[dates != other].iloc[0]!r}, and no date in "
            "it shows whether the day or the month comes first. Write dates as 2024-01-31."
        )
    return pd.Series(dates.set_axis(spellings).reindex(text).array, column.index, name=column.name)


def _parse_spellings(spellings: pd.Series, order: str) -> pd.Series:
    """Parse with the day and month of forms such as 01/02/2024 taken in the given order."""
    text = spellings.str.replace(_YEAR_LAST, order, regex=True)
    iso = text.where(text.str.match(r"\d{4}($|\D|\d{4})"))
    dates = pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    # Month names and 12-hour clocks need the slower parser, which guesses unless held back.
    named = text.str.contains(_MONTH_NAME) & text.str.contains(r"\b\d{4}\b")
    rest = text.where(dates.isna() & (named | text.str.match(r"\d{4}-(0?\d|1[0-2])-\d\d?\b")))
    others = pd.to_datetime(rest, format="mixed", errors="coerce", utc=True).dt.as_unit("us")
    return dates.fillna(others).dt.tz_localize(None)
