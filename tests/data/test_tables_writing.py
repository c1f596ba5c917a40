import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fairtrain.data.tables import open_table_writer, read_table, write_table
from fairtrain.errors import FairtrainError

TABLE = pd.DataFrame(
    {
        "=name": ["=1+1", "@x", "+cmd", "'=quoted", 'a,"b"\nc', None],
        "count": [-3, 0, 1, 2, 3, 2**60 + 1],
        "score": [0.1 + 0.2, 1e-300, -1 / 3, np.nan, np.inf, 1e22],
        "rate": [1.234] * 6,
        "city": ["Zürich", "NA", "北京", "-3", "#N/A", "bell\x07rung"],
    }
)


@pytest.fixture(params=[".csv", ".tsv", ".parquet", ".xlsx"])
def path(request, tmp_path):
    return tmp_path / f"out{request.param}"


def test_chunks_read_back_exactly(path):
    with open_table_writer(path) as write:
        write(TABLE[:2])
        write(TABLE[2:].astype({"city": "category"}))
    assert_frame_equal(read_table(path, expect=["=name"]), TABLE, check_exact=True)


def test_three_decimals_read_back_with_nothing_else_to_settle_them(path):
    write_table(TABLE[["rate"]], path)
    assert read_table(path, expect=["rate"]).rate.tolist() == [1.234] * 6


def test_other_types_read_back_alike_from_every_format(path):
    single = np.float32([0.1, 0.7])
    days = pd.to_datetime(["2024-02-01", "2024-02-01 09:30"], format="ISO8601")
    write_table(pd.DataFrame({"f": single, "b": [True, False], "d": days, "o": ["a", 1]}), path)
    assert read_table(path, expect=["f"]).to_dict("list") == {
        "f": single.tolist(),
        "b": ["True", "False"],
        "d": ["2024-02-01", "2024-02-01 09:30:00"],
        "o": ["a", "1"],
    }


def test_a_failure_leaves_the_old_file_and_nothing_else(path):
    path.write_text("old")
    with pytest.raises(KeyError), open_table_writer(path) as write:
        write(TABLE)
        raise KeyError
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "old"


def test_csv_holds_no_formula_but_keeps_negative_numbers(tmp_path):
    write_table(TABLE[["=name", "count", "city"]][:4], tmp_path / "out.csv")
    assert list(csv.reader((tmp_path / "out.csv").read_text("utf-8").splitlines())) == [
        ["'=name", "count", "city"],
        ["'=1+1", "-3", "Zürich"],
        ["'@x", "0", "NA"],
        ["'+cmd", "1", "北京"],
        ["''=quoted", "2", "-3"],
    ]


def test_workbook_holds_no_formula(tmp_path):
    write_table(TABLE, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    cells = [(sheet[at].value, sheet[at].data_type) for at in ("A1", "A2", "B2")]
    assert cells == [("=name", "s"), ("=1+1", "s"), (-3, "n")]


def test_a_path_that_cannot_be_written_is_refused_before_any_work(tmp_path):
    (tmp_path / "file").touch()
    for name, message in [("out.json", r"ends in \.csv"), ("file/out.csv", "Cannot write")]:
        with pytest.raises(FairtrainError, match=message), open_table_writer(tmp_path / name):
            pytest.fail("the writer opened")
