"""COMPAS: who is charged again within two years (Angwin et al. 2016, ProPublica)."""

from io import BytesIO

import pandas as pd

from fairtrain.data.builtin.recoding import label_condition


def build(scores: bytes) -> pd.DataFrame:
    raw = pd.read_csv(BytesIO(scores))
    # ProPublica's filter: a screening far from the arrest may belong to another offence.
    same_offence = raw["days_b_screening_arrest"].between(-30, 30)
    raw = raw[same_offence & raw["race"].isin(["African-American", "Caucasian"])]
    return pd.DataFrame(
        {
            "race": raw["race"],
            "sex": raw["sex"],
            "age": raw["age"],
            "priors_count": raw["priors_count"],
            "juvenile_felonies": raw["juv_fel_count"],
            "juvenile_misdemeanors": raw["juv_misd_count"],
            "juvenile_other": raw["juv_other_count"],
            "charge_degree": label_condition(
                raw["c_charge_degree"] == "F", "felony", "misdemeanor"
            ),
            "two_year_outcome": label_condition(
                raw["two_year_recid"] == 1, "recidivism", "no recidivism"
            ),
        }
    ).reset_index(drop=True)
