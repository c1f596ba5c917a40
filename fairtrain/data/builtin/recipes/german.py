"""German Credit: who is a good credit risk (Hofmann 1994).

The rows are Statlog's. Its code book is wrong, so the names are those of South German Credit
(Grömping 2019).
"""

from io import BytesIO

import pandas as pd

from fairtrain.data.builtin.recoding import label_condition

# One code covers women and men, so sex cannot be recovered.
PERSONAL_STATUS = {
    "A91": "divorced or separated man",
    "A92": "non-single woman or single man",
    "A93": "married or widowed man",
    "A94": "single woman",
}
# From here on, each code has its meaning and then its name in the paper's coding.
PURPOSES = {
    "A40": ("other", "new car"),
    "A41": ("new car", "used car"),
    "A42": ("used car", "furniture or equipment"),
    "A43": ("furniture or equipment", "radio or television"),
    "A44": ("radio or television", "domestic appliances"),
    "A45": ("domestic appliances", "repairs"),
    "A46": ("repairs", "education"),
    "A48": ("vacation", "retraining"),
    "A49": ("retraining", "business"),
    "A410": ("business", "other"),
}
INSTALLMENT_RATES = {
    1: ("35% or more", "band 1"),
    2: ("25% to <35%", "band 2"),
    3: ("20% to <25%", "band 3"),
    4: ("under 20%", "band 4"),
}
HOUSING = {"A151": ("free", "rent"), "A152": ("rent", "own"), "A153": ("own", "free")}

# The keys of ``conf/dataset/german.yaml`` that differ for the uncorrected table.
UNCORRECTED_CONFIG = {
    "sensitive": ["sex"],
    "edges": None,
    "fixed": ["age", "single"],
    "higher_is_better": ["age"],
    "either_way": ["single"],
    "categorical": ["sex", "single", "purpose", "installment_rate", "housing"],
}


def build(applications: bytes) -> pd.DataFrame:
    # Numbered from 1, as the dataset's documentation numbers them.
    attribute = pd.read_csv(BytesIO(applications), sep=" ", names=range(1, 22))
    return pd.DataFrame(
        {
            "personal_status": attribute[9].map(PERSONAL_STATUS),
            "unemployed": label_condition(attribute[7] == "A71"),
            "age": attribute[13],
            "credit_amount": attribute[5],
            "duration_months": attribute[2],
            "purpose": attribute[4].map(lambda code: PURPOSES[code][0]),
            "installment_rate": attribute[8].map(lambda code: INSTALLMENT_RATES[code][0]),
            "housing": attribute[15].map(lambda code: HOUSING[code][0]),
            "credit_risk": label_condition(attribute[21] == 1, "good", "bad"),
        }
    )


def apply_statlog_codes(table: pd.DataFrame) -> pd.DataFrame:
    """The built table under Statlog's code book, as the paper reads it."""
    status = table["personal_status"]
    derived = {
        "sex": label_condition(status == PERSONAL_STATUS["A92"], "Female", "Male"),
        "single": label_condition(status == PERSONAL_STATUS["A93"]),
    }
    rest = table.drop(columns="personal_status").assign(
        purpose=table["purpose"].map(dict(PURPOSES.values())),
        installment_rate=table["installment_rate"].map(dict(INSTALLMENT_RATES.values())),
        housing=table["housing"].map(dict(HOUSING.values())),
    )
    return pd.DataFrame(derived).join(rest)
