"""Student Performance: who passes mathematics (Cortez and Silva 2008)."""

from io import BytesIO

import pandas as pd

from fairtrain.data.builtin.recoding import label_condition
from fairtrain.data.builtin.sources import Source

SOURCE = Source(
    directory="student",
    url="https://archive.ics.uci.edu/static/public/320/student+performance.zip",
    archives=("student+performance.zip", "student.zip"),
    checksums={
        "student-mat.csv": "e47f9ee225e1ee6e69b7564e6dac7123e80b8486677fe111f351964cef5dec80"
    },
)
EDUCATION = {0: "no schooling", 1: "4th grade", 2: "5th-9th grade", 3: "secondary", 4: "higher"}
PASS_MARK = 10


def build(students: bytes) -> pd.DataFrame:
    raw = pd.read_csv(BytesIO(students), sep=";")
    return pd.DataFrame(
        {
            "sex": label_condition(raw["sex"] == "M", "Male", "Female"),
            "age_group": label_condition(raw["age"] < 18, "<18", ">=18"),
            "school": label_condition(
                raw["school"] == "GP", "Gabriel Pereira", "Mousinho da Silveira"
            ),
            "address": label_condition(raw["address"] == "U", "urban", "rural"),
            "family_size": label_condition(raw["famsize"] == "LE3", "up to 3", "over 3"),
            "parents_live": label_condition(raw["Pstatus"] == "T", "together", "apart"),
            "mother_education": raw["Medu"].map(EDUCATION),
            "father_education": raw["Fedu"].map(EDUCATION),
            "mother_job": raw["Mjob"].replace("at_home", "at home"),
            "father_job": raw["Fjob"].replace("at_home", "at home"),
            "school_reason": raw["reason"],
            "school_support": raw["schoolsup"],
            "family_support": raw["famsup"],
            "paid_classes": raw["paid"],
            "activities": raw["activities"],
            "attended_nursery": raw["nursery"],
            "wants_higher_education": raw["higher"],
            "internet": raw["internet"],
            "in_relationship": raw["romantic"],
            "travel_time_band": raw["traveltime"],
            "past_failures": raw["failures"],
            "going_out": raw["goout"],
            "final_grade": raw["G3"],
            "result": label_condition(raw["G3"] >= PASS_MARK, "pass", "fail"),
        }
    )
