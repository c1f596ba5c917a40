"""Credit Card Default: who pays next month's bill (Yeh 2009).

The features summarise six months of history, as in the table from the MACE project that the paper
reads.
"""

from io import BytesIO

import pandas as pd

from fairtrain.data.builtin.recoding import label_bands, label_condition
from fairtrain.data.builtin.sources import Source

SOURCE = Source(
    directory="credit",
    url="https://archive.ics.uci.edu/static/public/350/default+of+credit+card+clients.zip",
    archives=("default+of+credit+card+clients.zip",),
    checksums={
        "default of credit card clients.xls": (
            "30c6be3abd8dcfd3e6096c828bad8c2f011238620f5369220bd60cfc82700933"
        )
    },
)
TAIWAN_DOLLARS_PER_US_DOLLAR = 32.75
EDUCATION = {1: "Graduate", 2: "University", 3: "HS"}


def build(workbook: bytes) -> pd.DataFrame:
    raw = pd.read_excel(BytesIO(workbook), sheet_name="Data", header=1, engine="calamine")
    raw = raw[raw["MARRIAGE"].isin([1, 2])].reset_index(drop=True)

    # Each of these has one column a month, the latest first.
    bills = _to_us_dollars(raw.filter(like="BILL_AMT"))
    payments = _to_us_dollars(raw.filter(like="PAY_AMT"))
    months_late = raw.filter(regex=r"^PAY_\d$").clip(lower=0)

    share_of_limit = bills.div(_to_us_dollars(raw["LIMIT_BAL"]), axis="index")
    overdue = months_late > 0
    starts_spell = overdue & ~overdue.shift(axis="columns", fill_value=False)
    return pd.DataFrame(
        {
            "sex": label_condition(raw["SEX"] == 1, "Male", "Female"),
            "marital_status": label_condition(raw["MARRIAGE"] == 1, "Married", "Not married"),
            "education": raw["EDUCATION"].map(EDUCATION).fillna("Other"),
            "age_group": label_bands(raw["AGE"], {"<25": 0, "25-39": 25, "40-59": 40, ">=60": 60}),
            "largest_bill": bills.max(axis="columns").clip(lower=0),
            "largest_payment": payments.max(axis="columns"),
            "latest_bill": bills["BILL_AMT1"].clip(lower=0),
            "latest_payment": payments["PAY_AMT1"],
            "months_paid_above_bill": (payments > bills.to_numpy()).sum(axis="columns"),
            "months_low_spending": (share_of_limit < 0.2).sum(axis="columns"),
            "months_high_spending": (share_of_limit > 0.8).sum(axis="columns"),
            "overdue_spells": starts_spell.sum(axis="columns"),
            "total_months_overdue": months_late.sum(axis="columns"),
            "ever_overdue": label_condition(overdue.any(axis="columns")),
            "next_month": label_condition(
                raw["default payment next month"] == 1, "default", "no default"
            ),
        }
    )


def _to_us_dollars(taiwan_dollars: pd.DataFrame | pd.Series) -> pd.DataFrame | pd.Series:
    return (taiwan_dollars / TAIWAN_DOLLARS_PER_US_DOLLAR).round(-1).astype("int64")
