"""Diabetes: who stays out of hospital for 30 days (Clore, Cios, DeShazo and Strack 2014)."""

from io import BytesIO

import pandas as pd

from fairtrain.data.builtin.recoding import label_bands, label_condition
from fairtrain.data.builtin.sources import Source

SOURCE = Source(
    directory="diabetes",
    url="https://archive.ics.uci.edu/static/public/296/diabetes+130-us+hospitals+for+years+1999-2008.zip",
    archives=("diabetes+130-us+hospitals+for+years+1999-2008.zip",),
    checksums={
        "diabetic_data.csv": "0689e7ec031237dc63031b938805c48377748761a3b26acab621567afa24df97"
    },
)
DRUGS = ("metformin", "chlorpropamide", "glipizide", "rosiglitazone", "acarbose", "miglitol")
DOSES = {"No": "not prescribed", "Down": "lowered", "Steady": "steady", "Up": "raised"}
A1C_RESULTS = {"None": "not measured", "Norm": "normal", ">7": ">7%", ">8": ">8%"}
AGE_GROUPS = {"0-19": 0, "20-39": 20, "40-59": 40, "60-79": 60, "80-99": 80}
DIED_OR_HOSPICE = (11, 13, 14, 19, 20, 21)  # codes of discharge


def build(encounters: bytes, corrected: bool = True) -> pd.DataFrame:
    # "None" is a test result here, not a missing value.
    raw = pd.read_csv(BytesIO(encounters), keep_default_na=False, engine="pyarrow")
    if corrected:  # as Strack et al. 2014: one row a patient, and only those who could come back
        raw = raw.sort_values("encounter_id").drop_duplicates("patient_nbr").sort_index()
        raw = raw[~raw["discharge_disposition_id"].isin(DIED_OR_HOSPICE)]
    # The paper also drops everyone who was never readmitted, which is the best outcome there is.
    raw = raw[(raw["race"] != "?") & (raw["gender"] != "Unknown/Invalid")]
    decade = raw["age"].str[1].astype("int64") * 10  # Written as "[70-80)".
    return pd.DataFrame(
        {
            "sex": raw["gender"],
            "race": raw["race"].replace("AfricanAmerican", "African-American"),
            "age_group": label_bands(decade, AGE_GROUPS),
            "a1c_result": raw["A1Cresult"].map(A1C_RESULTS),
            **{drug: raw[drug].map(DOSES) for drug in DRUGS},
            "diabetes_medication": raw["diabetesMed"].str.lower(),
            "days_in_hospital": raw["time_in_hospital"],
            "procedures": raw["num_procedures"],
            "medications": raw["num_medications"],
            "emergency_visits": raw["number_emergency"],
            "within_30_days": label_condition(
                raw["readmitted"] == "<30", "readmitted", "not readmitted"
            ),
        }
    ).reset_index(drop=True)
