"""Dutch Census 2001: who has a high-level occupation (Statistics Netherlands; Le Quy et al. 2022).

The file holds only codes. Their names follow the IPUMS International codebook for this census.
"""

from io import BytesIO

import pandas as pd

from fairtrain.data.builtin.recoding import label_condition
from fairtrain.data.builtin.sources import Source

SOURCE = Source(
    directory="dutch",
    url=(
        "https://raw.githubusercontent.com/tailequy/fairness_dataset/"
        "abb5a18b822ba56a221c5311082e192e85000b95/Dutch_census/dutch_census_2001.arff"
    ),
    checksums={
        "dutch_census_2001.arff": "0e7e3f32668919c239db820f625815e1ea834c71402cdea595e03ef08c8616ef"
    },
)
COLUMNS = (
    "sex",
    "age_group",
    "household_position",
    "household_size",
    "previous_residence",
    "citizenship",
    "country_of_birth",
    "education_level",
    "economic_status",
    "industry",
    "marital_status",
    "occupation",
)
CODEBOOK = {
    "sex": {1: "Male", 2: "Female"},
    "age_group": {code: f"{5 * code - 5}-{5 * code - 1}" for code in range(4, 16)},
    "household_position": {
        1110: "child",
        1121: "married without children",
        1122: "married with children",
        1131: "cohabiting without children",
        1132: "cohabiting with children",
        1140: "lone parent",
        1210: "living alone",
        1220: "other",
    },
    "household_size": {
        111: "1 person",
        112: "2 people",
        113: "3 people",
        114: "4 people",
        125: "5 people",
        126: "6 or more people",
    },
    "country_of_birth": {1: "Netherlands", 2: "rest of Europe", 3: "rest of the world"},
    "education_level": {
        0: "pre-primary",
        1: "primary",
        2: "lower secondary",
        3: "upper secondary",
        4: "post-secondary",
        5: "tertiary",
    },
    "economic_status": {111: "employee", 112: "student with a job", 120: "self-employed or other"},
    "industry": {
        111: "agriculture and fishing",
        122: "mining, manufacturing and utilities",
        124: "construction",
        131: "trade and repair",
        132: "hotels and restaurants",
        133: "transport and communication",
        134: "finance",
        135: "real estate and business services",
        136: "public administration",
        137: "education",
        138: "health and social work",
        139: "other services",
    },
    "marital_status": {1: "single", 2: "married", 3: "widowed", 4: "divorced"},
}


def build(census: bytes) -> pd.DataFrame:
    # Every line of an ARFF header starts with "@".
    raw = pd.read_csv(BytesIO(census), names=COLUMNS, comment="@")
    features = pd.DataFrame({column: raw[column].map(names) for column, names in CODEBOOK.items()})
    # Classes 1 and 2 are managers and professionals; 4, 5 and 9 clerical, service and elementary.
    return features.assign(
        occupation=label_condition(raw["occupation"] == "2_1", "high-level", "low-level")
    )
