"""Adult: who earns over $50,000 a year (Becker and Kohavi 1996)."""

from io import BytesIO

import pandas as pd

from fairtrain.data.builtin.recoding import label_age_groups, label_bands, label_condition

COLUMNS = (
    "age",
    "work_class",
    "sampling_weight",
    "education",
    "education_number",
    "marital_status",
    "occupation",
    "relationship",
    "race",
    "sex",
    "capital_gain",
    "capital_loss",
    "hours_per_week",
    "native_country",
    "income",
)
# The paper's ten levels, each with the first education number that it covers.
EDUCATION_LEVELS = {
    "Up to 8th grade": 1,
    "9th-12th grade": 5,
    "HS-grad": 9,
    "Some-college": 10,
    "Assoc-voc": 11,
    "Assoc-acdm": 12,
    "Bachelors": 13,
    "Masters": 14,
    "Prof-school": 15,
    "Doctorate": 16,
}


def build(train: bytes, test: bytes) -> pd.DataFrame:
    # The test file opens with a "|" comment, and ends each label with a full stop.
    raw = pd.read_csv(
        BytesIO(train + test), names=COLUMNS, skipinitialspace=True, comment="|", na_values="?"
    ).dropna(ignore_index=True)
    return pd.DataFrame(
        {
            "sex": raw["sex"],
            "race": label_condition(raw["race"] == "White", "White", "Non-white"),
            "age_group": label_age_groups(raw["age"]),
            "native_country": label_condition(
                raw["native_country"] == "United-States", "US", "Non-US"
            ),
            "work_class": raw["work_class"],
            "education_number": raw["education_number"],
            "education_level": label_bands(raw["education_number"], EDUCATION_LEVELS),
            "marital_status": raw["marital_status"],
            "occupation": raw["occupation"],
            "relationship": raw["relationship"],
            "capital_gain": raw["capital_gain"],
            "capital_loss": raw["capital_loss"],
            "hours_per_week": raw["hours_per_week"],
            "income": raw["income"].str.removesuffix("."),
        }
    )
