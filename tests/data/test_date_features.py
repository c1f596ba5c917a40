import datetime

import pandas as pd
import pytest

from fairtrain.data.declaration import Declaration
from fairtrain.data.inference import infer_schema
from fairtrain.data.tables import read_table, write_table
from fairtrain.errors import FairtrainError


def kinds(cells, **declared):
    table = pd.DataFrame({"opened": cells, "amount": 1.5})
    schema = infer_schema(table, Declaration(**declared), use_sensitive=False)
    return {feature.name: feature.kind for feature in schema.features}


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
@pytest.mark.parametrize("days", [3, 100])
def test_a_files_dates_are_no_feature(tmp_path, suffix, days):
    path = tmp_path / f"table{suffix}"
    write_table(pd.DataFrame({"opened": pd.date_range("2024-01-01", periods=days)}), path)
    with pytest.raises(FairtrainError, match=r"'opened' holds dates.*drop"):
        kinds(read_table(path, expect=["opened"]).opened)


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T09:30:00Z",
        "2024/1/31",
        "31.01.2024",
        "1/31/2024 9:30 AM",
        "31-Jan-2024",
        "January 31, 2024",
        datetime.date(2024, 1, 31),
    ],
)
def test_dates_in_other_forms_and_among_gaps(cell):
    with pytest.raises(FairtrainError, match="'opened' holds dates"):
        kinds([cell, cell, "n/a", None])


@pytest.mark.parametrize("cell", ["2023-24", "10-19", "1.2.3", "May", "2024-Q1", None])
def test_what_only_resembles_a_date_is_a_category(cell):
    assert kinds([cell, cell, "other"])["opened"] == "categorical"


def test_dates_may_be_declared():
    days = ["2024-01-31", "2024-02-01"]
    assert kinds(days, categorical=["opened"])["opened"] == "categorical"
    assert kinds(days, ordinal={"opened": days})["opened"] == "ordinal"
    assert "opened" not in kinds(days, drop=["opened"])
    assert "opened" not in kinds(days, sensitive=["opened"])


def test_an_empty_column_is_not_dates():
    assert kinds(pd.Series([None, None], dtype="str"))["opened"] == "categorical"
