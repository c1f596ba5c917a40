"""KDD Census: who earns over $50,000 a year (US Census Bureau; Lane and Kohavi 2000)."""

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from fairtrain.data.builtin.recoding import label_condition
from fairtrain.data.builtin.sources import Source

SOURCE = Source(
    directory="kdd_census",
    url="https://archive.ics.uci.edu/static/public/117/census+income+kdd.zip",
    archives=("census+income+kdd.zip", "census.tar.gz"),
    checksums={
        "census-income.data": "3676a81db7d3528f3f8b9f3c699d0f0aa28db45e6e994fa0b8ed38327539ee86",
        "census-income.test": "98402b1ab879573d0a7f38a699a40258080e25e33d3401e7bf9c96d3fa0fab8c",
    },
)
# The files have no header, so Arrow names their 42 columns by position.
COLUMNS = {
    "f12": "sex",
    "f10": "race",
    "f0": "age",
    "f5": "wage_per_hour",
    "f16": "capital_gain",
    "f17": "capital_loss",
    "f18": "dividends",
    "f39": "weeks_worked",
    "f8": "industry",
    "f9": "occupation",
    "f41": "income",
}
# The paper's five classes of each. Whatever is not listed makes the fifth.
INDUSTRIES = {
    "Education": "education",
    "Hospital services": "health or utilities",
    "Medical except hospital": "health or utilities",
    "Utilities and sanitary services": "health or utilities",
    "Armed Forces": "armed forces",
    "Not in universe or children": "not applicable",
}
OCCUPATIONS = {
    "Precision production craft & repair": "production, technical or farming",
    "Machine operators assmblrs & inspctrs": "production, technical or farming",
    "Technicians and related support": "production, technical or farming",
    "Farming forestry and fishing": "production, technical or farming",
    "Professional specialty": "professional, executive or sales",
    "Executive admin and managerial": "professional, executive or sales",
    "Sales": "professional, executive or sales",
    "Armed Forces": "armed forces",
    "Not in universe": "not applicable",
}


def build(train: bytes, test: bytes) -> pd.DataFrame:
    raw = (
        pa.concat_tables([_read_people(train), _read_people(test)])
        .rename_columns(COLUMNS)
        .to_pandas()
    )
    # On a categorical column, map calls its function once a category and not once a row.
    return raw.assign(
        sex=raw["sex"].map(str.strip).astype("str"),
        race=label_condition(raw["race"] == " White", "White", "Non-white"),
        industry=raw["industry"].map(lambda name: INDUSTRIES.get(name.strip(), "other")),
        occupation=raw["occupation"].map(lambda name: OCCUPATIONS.get(name.strip(), "other")),
        income=label_condition(raw["income"] == " 50000+.", ">50K", "<=50K"),
    )


def _read_people(people: bytes) -> pa.Table:
    """Arrow gets through these 156 MB several times faster than pandas' own parser."""
    return csv.read_csv(
        pa.BufferReader(people),
        read_options=csv.ReadOptions(autogenerate_column_names=True),
        convert_options=csv.ConvertOptions(include_columns=list(COLUMNS), auto_dict_encode=True),
    )
