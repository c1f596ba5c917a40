"""Bank Marketing: who subscribes to a term deposit (Moro, Rita and Cortez 2014)."""

from io import BytesIO

import pandas as pd

from fairtrain.data.builtin.recoding import label_age_groups, label_condition
from fairtrain.data.builtin.sources import Source

SOURCE = Source(
    directory="bank",
    url="https://archive.ics.uci.edu/static/public/222/bank+marketing.zip",
    archives=("bank+marketing.zip", "bank.zip"),
    checksums={"bank-full.csv": "d1513ec63b385506f7cfce9f2c5caa9fe99e7ba4e8c3fa264b3aaf0f849ed32d"},
)


def build(clients: bytes) -> pd.DataFrame:
    raw = pd.read_csv(BytesIO(clients), sep=";")
    return pd.DataFrame(
        {
            "age_group": label_age_groups(raw["age"]),
            "marital_status": raw["marital"].str.capitalize(),
            "job": raw["job"],
            "education": raw["education"],
            "in_default": raw["default"],
            "balance": raw["balance"],
            "housing_loan": raw["housing"],
            "personal_loan": raw["loan"],
            "contact_type": raw["contact"],
            "contact_day": raw["day"],
            "contact_month": raw["month"],
            "contact_seconds": raw["duration"],
            "campaign_contacts": raw["campaign"],
            "days_since_previous_contact": raw["pdays"],
            "previous_contacts": raw["previous"],
            "previous_outcome": raw["poutcome"],
            "deposit": label_condition(raw["y"] == "yes", "subscribed", "not subscribed"),
        }
    )
