import pandas as pd
import pytest

from fairtrain.data.tables import parse_dates
from fairtrain.errors import FairtrainError


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2024-01-31"],
        ["2024/02/01", "2024/1/31"],
        ["01/02/2024", "31/01/2024"],
        ["2/1/2024", "1/31/2024 12:00 AM"],
        ["01.02.2024", "31.01.2024 00:00"],
        ["1 Feb 2024", "January 31, 2024"],
        ["2024-02-01T01:00:00+01:00", "2024-01-31T00:00:00Z"],
        [20240201, 20240131],
        [pd.Timestamp("2024-02-01"), pd.Timestamp("2024-01-31")],
    ],
)
def test_forms_that_leave_no_doubt(cells):
    dates = parse_dates(pd.Series([*cells, None], index=[5, 3, 1]))
    assert dates[[5, 3]].tolist() == [pd.Timestamp("2024-02-01"), pd.Timestamp("2024-01-31")]
    assert dates[1] is pd.NaT


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "'01/02/2024'.*whether the day or the month comes first"),
        (["31/01/2024", "01/31/2024"], "'01/31/2024' in data row 2"),
        (["31/01/24"], "'31/01/24' in data row 1"),
        (["2024-01-31", "2024-02-30"], "'2024-02-30' in data row 2"),
        (["2024-01-31", "today"], "'today' in data row 2"),
        ([45306], "'45306' in data row 1"),
    ],
)
def test_doubtful_dates_are_refused(cells, message):
    with pytest.raises(FairtrainError, match=f"Column 'opened' holds {message}"):
        parse_dates(pd.Series(cells, name="opened"))
