"""Credit's own 19 money and repayment columns, whose long tails invite an easy way in."""

from io import BytesIO
from typing import Any

import pandas as pd

from fairtrain.data.builtin.recipes import credit
from fairtrain.data.builtin.sources import fetch

APPROVAL_RATE = 0.7
HISTORY = ("PAY_0", "PAY_2", "PAY_3", "PAY_4", "PAY_5", "PAY_6")


def load() -> tuple[pd.DataFrame, pd.Series, dict[str, Any]]:
    """As a user would bring it: directions are left to inference."""
    (workbook,) = fetch(credit.SOURCE)
    raw = pd.read_excel(BytesIO(workbook), sheet_name="Data", header=1, engine="calamine")
    target = raw.pop("default payment next month")
    groups = {"sensitive": ("SEX", "AGE"), "edges": {"AGE": (25, 40, 60)}}
    table = raw.drop(columns=["ID", "EDUCATION", "MARRIAGE"])
    return table, target, groups | {"desired": (0,), "fixed": HISTORY}
