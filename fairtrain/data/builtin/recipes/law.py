"""Law School: who passes the bar exam (Wightman 1998)."""

from io import BytesIO

import pandas as pd

from fairtrain.data.builtin.recoding import label_condition
from fairtrain.data.builtin.sources import Source, compute_sha256

USED_COLUMNS = [
    "male",
    "race",
    "decile1b",
    "decile3",
    "lsat",
    "ugpa",
    "zfygpa",
    "zgpa",
    "fulltime",
    "fam_inc",
    "tier",
    "pass_bar",
]


def _select_complete_rows(students: bytes) -> pd.DataFrame:
    # The paper drops a row with a gap in any column, used or not.
    raw = pd.read_csv(BytesIO(students), low_memory=False).dropna(ignore_index=True)
    return raw.reindex(columns=USED_COLUMNS).astype("float64")


def compute_values_checksum(students: bytes) -> str:
    """Copies differ in line ends, number formats and an index column, so hash only what is used."""
    hundredths = (_select_complete_rows(students) * 100).round().astype("int64")
    return compute_sha256(hundredths.to_numpy().astype("<i8").tobytes())


SOURCE = Source(
    directory="law",
    url="https://storage.googleapis.com/lawschool_dataset/bar_pass_prediction.csv",
    checksums={
        "bar_pass_prediction.csv": (
            "0bc23cfc6cba4d7fdc81b010b423b1fcab09bcb094d24a01f1ba2e74a206fe8e"
        )
    },
    checksum_of=compute_values_checksum,
)


def build(students: bytes) -> pd.DataFrame:
    raw = _select_complete_rows(students)
    return pd.DataFrame(
        {
            "sex": label_condition(raw["male"] == 1, "Male", "Female"),
            "race": label_condition(raw["race"] == 7, "White", "Non-white"),
            "first_year_decile": raw["decile1b"].astype("int64"),
            "third_year_decile": raw["decile3"].astype("int64"),
            "lsat": raw["lsat"],
            "undergraduate_gpa": raw["ugpa"],
            "first_year_gpa_z": raw["zfygpa"],
            "cumulative_gpa_z": raw["zgpa"],
            "enrollment": label_condition(raw["fulltime"] == 1, "full-time", "part-time"),
            "family_income": raw["fam_inc"].map("band {:.0f}".format),
            "school_tier": raw["tier"].map("tier {:.0f}".format),
            "bar_exam": label_condition(raw["pass_bar"] == 1, "passed", "not passed"),
        }
    )
