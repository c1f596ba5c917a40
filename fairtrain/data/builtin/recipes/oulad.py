"""OULAD: who passes an Open University module (Kuzilek, Hlosta and Zdrahal 2017)."""

from io import BytesIO

import pandas as pd

from fairtrain.data.builtin.recoding import label_bands, label_condition
from fairtrain.data.builtin.sources import Source

SOURCE = Source(
    directory="oulad",
    url="https://ndownloader.figshare.com/files/8606371",
    archives=("the downloaded .zip",),
    checksums={
        "studentInfo.csv": "7e6f3e474a5eee00639d2a414a6c7e928745823c2d2c2563ca1780145f99b0d6"
    },
)
DEPRIVATION_BANDS = {f"{start}-{start + 20}%": start for start in range(0, 100, 20)}


def build(students: bytes) -> pd.DataFrame:
    raw = pd.read_csv(BytesIO(students)).dropna(subset="imd_band", ignore_index=True)
    deprivation = raw["imd_band"].str[0].astype("int64") * 10  # Written as "20-30%".
    return pd.DataFrame(
        {
            "sex": label_condition(raw["gender"] == "M", "Male", "Female"),
            "age_group": raw["age_band"].replace("55<=", ">=55"),
            "disability": label_condition(raw["disability"] == "Y"),
            "region": raw["region"],
            "deprivation_band": label_bands(deprivation, DEPRIVATION_BANDS),
            "highest_education": raw["highest_education"],
            "module": raw["code_module"],
            "presentation": raw["code_presentation"],
            "previous_attempts": raw["num_of_prev_attempts"],
            "studied_credits": raw["studied_credits"],
            "result": label_condition(
                raw["final_result"].isin(["Pass", "Distinction"]), "pass", "fail or withdrawn"
            ),
        }
    )
