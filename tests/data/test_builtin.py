"""The built-in tables, checked against the authors' own preprocessed tables and counts."""

import functools
import gzip
import subprocess
import sys
from io import BytesIO

import numpy as np
import pandas as pd
import pytest

from fairtrain.data.builtin import NAMES, load_config, load_dataset, load_table, sources
from fairtrain.data.builtin.catalogue import EXTRACTS
from fairtrain.data.builtin.recipes import adult, german, law
from fairtrain.data.declaration import Declaration
from fairtrain.errors import FairtrainError

# Our columns, each with the authors' name for it.
PAPER_COLUMNS = {
    "adult": """
        sex=Sex race=Race age_group=AgeGroup native_country=NativeCountry work_class=WorkClass
        education_number=EducationNumber education_level=EducationLevel occupation=Occupation
        marital_status=MaritalStatus relationship=Relationship capital_gain=CapitalGain
        capital_loss=CapitalLoss hours_per_week=HoursPerWeek""",
    "kdd_census": """
        sex=Sex race=Race age=Age wage_per_hour=WageHour capital_gain=CapitalGain
        capital_loss=CapitalLoss dividends=Dividends weeks_worked=WorkWeeksYear industry=Industry
        occupation=Occupation""",
    "german": """
        sex=Sex single=Single unemployed=Unemployed age=Age credit_amount=Credit
        duration_months=LoanDuration purpose=PurposeOfLoan installment_rate=InstallmentRate
        housing=Housing""",
    "dutch": """
        sex=Sex age_group=Age education_level=EducationLevel household_position=HouseholdPosition
        household_size=HouseholdSize country_of_birth=Country economic_status=EconomicStatus
        industry=CurEcoActivity marital_status=MaritalStatus""",
    "bank": """
        in_default=Default housing_loan=Housing personal_loan=Loan age_group=AgeGroup
        balance=Balance contact_day=Day contact_seconds=Duration campaign_contacts=Campaign
        days_since_previous_contact=Pdays previous_contacts=Previous job=Job
        marital_status=MaritalStatus education=Education contact_type=Contact contact_month=Month
        previous_outcome=Poutcome""",
    "credit": """
        sex=isMale marital_status=isMarried age_group=AgeGroup education=EducationLevel
        largest_bill=MaxBillAmountOverLast6Months largest_payment=MaxPaymentAmountOverLast6Months
        months_paid_above_bill=MonthsWithZeroBalanceOverLast6Months
        months_low_spending=MonthsWithLowSpendingOverLast6Months
        months_high_spending=MonthsWithHighSpendingOverLast6Months
        latest_bill=MostRecentBillAmount latest_payment=MostRecentPaymentAmount
        overdue_spells=TotalOverdueCounts total_months_overdue=TotalMonthsOverdue
        ever_overdue=HasHistoryOfOverduePayments""",
    "compas": "race=Race sex=Sex priors_count=PriorsCount charge_degree=ChargeDegree",
    "diabetes": """
        race=Race sex=Sex age_group=AgeGroup a1c_result=A1CResult metformin=Metformin
        chlorpropamide=Chlorpropamide glipizide=Glipizide rosiglitazone=Rosiglitazone
        acarbose=Acarbose miglitol=Miglitol diabetes_medication=DiabetesMed
        days_in_hospital=TimeInHospital procedures=NumProcedures medications=NumMedications
        emergency_visits=NumEmergency""",
    "student": """
        age_group=AgeGroup school=School sex=Sex address=Address family_size=FamilySize
        parents_live=ParentStatus school_support=SchoolSupport family_support=FamilySupport
        paid_classes=ExtraPaid activities=ExtraActivities attended_nursery=Nursery
        wants_higher_education=HigherEdu internet=Internet in_relationship=Romantic
        mother_education=MotherEducation father_education=FatherEducation mother_job=MotherJob
        father_job=FatherJob school_reason=SchoolReason travel_time_band=TravelTime
        past_failures=ClassFailures going_out=GoOut""",
    "oulad": """
        sex=Sex disability=Disability region=Region module=CodeModule presentation=CodePresentation
        highest_education=HighestEducation deprivation_band=IMDBand age_group=AgeGroup
        previous_attempts=NumPrevAttempts studied_credits=StudiedCredits""",
    "law": """
        first_year_decile=Decile1stYear third_year_decile=Decile3rdYear lsat=LSAT
        undergraduate_gpa=UndergradGPA first_year_gpa_z=FirstYearGPA cumulative_gpa_z=CumulativeGPA
        enrollment=WorkFullTime family_income=FamilyIncome sex=Sex school_tier=Tier race=Race""",
}
# The authors' label column, and its code for the outcome that a person really wants.
PAPER_LABELS = {
    "adult": ("label", 1),
    "kdd_census": ("Label", 1),
    "german": ("Label", 1),
    "dutch": ("Occupation", 0),
    "bank": ("Subscribed", 1),
    "credit": ("NoDefaultNextMonth (label)", 1),
    "compas": ("TwoYearRecid (label)", 0),
    "diabetes": ("Label", 1),
    "student": ("Grade", 1),
    "oulad": ("Grade", 1),
    "law": ("BarExam", 1),
}
INVERTED_IN_THE_PAPER = {"german", "dutch", "credit"}
REORDERED = {("adult", "education_level"), ("dutch", "age_group"), ("bank", "education")}
REORDERED |= {("student", name) for name in ("paid_classes", "wants_higher_education", "internet")}
EXTRA_FEATURES = {"compas": {"age", "juvenile_felonies", "juvenile_misdemeanors", "juvenile_other"}}

every_dataset = pytest.mark.parametrize("name", NAMES)
loaded = functools.cache(load_table)


def declared(name, corrected=False):
    return Declaration.from_mapping(load_config(name, corrected=corrected))


def paper_columns(name):
    return dict(pair.split("=") for pair in PAPER_COLUMNS[name].split())


def is_desired(name, table):
    declaration = declared(name)
    return table[declaration.target].isin(declaration.desired)


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setattr(sources, "download", lambda url: pytest.skip(f"no local copy of {url}"))


@pytest.fixture(scope="module")
def local_file(data_dir):
    def read(relative):
        plain, zipped = data_dir / relative, data_dir / f"{relative}.gz"
        if zipped.is_file():
            return gzip.decompress(zipped.read_bytes())
        return plain.read_bytes() if plain.is_file() else pytest.skip(f"there is no {plain}")

    return read


@pytest.fixture(scope="module")
def paper(local_file):
    return functools.cache(lambda name: pd.read_csv(BytesIO(local_file(f"paper/{name}.csv"))))


@pytest.fixture
def table(name, request):
    """As the paper's study reads it."""
    if name not in EXTRACTS:
        request.getfixturevalue("data_dir")
    return loaded(name, corrected=False)


@pytest.fixture
def paper_rows(name, table, local_file):
    """Our table, less the one set of rows that the paper leaves out."""
    if name != "diabetes":
        return table
    raw = pd.read_csv(BytesIO(local_file("diabetes/diabetic_data.csv")), engine="pyarrow")
    raw = raw[(raw["race"] != "?") & raw["gender"].isin(["Male", "Female"])]
    return table[(raw["readmitted"] != "NO").to_numpy()].reset_index(drop=True)


@every_dataset
def test_config_holds_only_known_keys_and_gives_each_feature_one_kind(name):
    config, declaration = load_config(name), declared(name)
    assert config["name"] == name
    assert set(config) <= {"name", "regression_target", *declaration.to_mapping()}
    kinds = [*declaration.real, *declaration.count, *declaration.categorical, *declaration.ordinal]
    assert sorted(kinds) == sorted({*paper_columns(name), *EXTRA_FEATURES.get(name, ())})
    assert {*declaration.sensitive, *declaration.fixed} <= set(kinds)
    assert set(declaration.increase_only) <= set(kinds) - set(declaration.categorical)


@pytest.mark.parametrize(
    ("name", "corrected"),
    [*((name, True) for name in NAMES), ("german", False), ("diabetes", False)],
)
def test_table_is_as_declared(name, corrected, table):
    declaration = declared(name, corrected)
    table = loaded(name, corrected=corrected)
    text = [declaration.target, *declaration.categorical, *declaration.ordinal]
    assert table.dtypes.astype(str).to_dict() == (
        dict.fromkeys(text, "str")
        | dict.fromkeys([*declaration.count, *declaration.drop], "int64")
        | dict.fromkeys(declaration.real, "float64")
    )
    pd.testing.assert_index_equal(table.index, pd.RangeIndex(len(table)), exact=True)
    assert table.notna().all(axis=None)
    assert table[declaration.target].nunique() == 2
    assert is_desired(name, table).any()
    for column, levels in declaration.ordinal.items():
        assert set(table[column].unique()) == set(levels)
    for column, (low, high) in declaration.bounds.items():
        assert table[column].between(low, high).all()


@every_dataset
def test_labels_are_the_papers_with_the_truly_desired_one_declared(name, paper_rows, paper):
    column, wanted = PAPER_LABELS[name]
    np.testing.assert_array_equal(is_desired(name, paper_rows), paper(name)[column] == wanted)


@every_dataset
def test_features_are_the_papers_up_to_recoding(name, paper_rows, paper):
    declaration = declared(name)
    for column, paper_column in paper_columns(name).items():
        ours, theirs = paper_rows[column], paper(name)[paper_column]
        if column in (*declaration.real, *declaration.count):
            np.testing.assert_array_equal(ours, theirs, err_msg=column)
            continue
        if (name, column) == ("dutch", "age_group"):
            ours = ours.replace("15-19", "70-74")  # The authors merged the two by accident.
        # Codes given in order of first appearance agree only if the recoding is one to one.
        np.testing.assert_array_equal(
            ours.factorize()[0], theirs.factorize(use_na_sentinel=False)[0], err_msg=column
        )
        if column in declaration.ordinal and (name, column) not in REORDERED:
            codes = theirs.groupby(ours).first()[list(declaration.ordinal[column])]
            assert codes.is_monotonic_increasing, column


@pytest.mark.parametrize("name", [name for name in NAMES if name != "diabetes"])
def test_groups_have_the_counts_of_table_1(name, table, paper):
    test_size = len(table) - int(0.7 * len(table))
    test = table.iloc[np.random.RandomState(54321).permutation(len(table))[:test_size]]
    positive = is_desired(name, test) ^ (name in INVERTED_IN_THE_PAPER)
    ours = {
        (paper_columns(name)[column], group): (len(members), members.sum())
        for column in declared(name).sensitive
        for group, members in positive.groupby(test[column])
    }
    published = paper("results").query("dataset == @name").itertuples()
    assert ours == {(row.feature, row.group): (row.n_test, row.positives) for row in published}


@pytest.mark.parametrize("name", ["diabetes"])
def test_diabetes_keeps_the_patients_who_never_came_back(table):
    assert table["within_30_days"].value_counts().to_dict() == {
        "not readmitted": 35_007 + 53_316,
        "readmitted": 11_169,
    }


def test_diabetes_has_one_row_for_each_patient_who_could_come_back(local_file):
    raw = pd.read_csv(BytesIO(local_file("diabetes/diabetic_data.csv")), engine="pyarrow")
    first = raw[raw.encounter_id == raw.groupby("patient_nbr").encounter_id.transform("min")]
    kept = first.query(
        "discharge_disposition_id not in (11, 13, 14, 19, 20, 21)"
        " and race != '?' and gender in ('Male', 'Female')"
    )
    X, y, _ = load_dataset("diabetes")
    assert len(X) == kept.patient_nbr.nunique() == 68_054
    np.testing.assert_array_equal(X.medications, kept.num_medications)
    np.testing.assert_array_equal(y == "readmitted", kept.readmitted == "<30")


def test_german_has_the_corrected_names_and_no_sex():
    X, _, described = load_dataset("german")
    assert (described["sensitive"], described["edges"]) == (("age",), {"age": (26,)})
    assert not {"sex", "single"} & set(X)
    assert X.personal_status.value_counts().to_dict() == {
        "married or widowed man": 548,
        "non-single woman or single man": 310,
        "single woman": 92,
        "divorced or separated man": 50,
    }
    # South German Credit codes these three 1, 0 and 3 for purpose, and 3, 1 and 1 for housing.
    rows = X.set_index("credit_amount").loc[[12579, 2718, 6199]]
    assert rows.purpose.tolist() == ["new car", "other", "furniture or equipment"]
    assert rows.housing.tolist() == ["own", "free", "free"]
    assert rows.installment_rate.tolist() == ["under 20%", "20% to <25%", "under 20%"]


@pytest.mark.parametrize("name", ["student"])
def test_students_grade_is_a_regression_target_and_no_feature(name, table):
    assert load_config(name)["regression_target"] == "final_grade"
    assert declared(name).drop == ("final_grade",)
    np.testing.assert_array_equal(table["final_grade"] >= 10, is_desired(name, table))


def test_compas_ages_fall_in_the_papers_age_groups(paper):
    groups = np.digitize(loaded("compas")["age"], [0, 25, 45])
    np.testing.assert_array_equal(groups, paper("compas")["AgeGroup"])


def test_adults_education_levels_rise_with_its_education_number():
    numbers = loaded("adult").groupby("education_level")["education_number"].max()
    assert numbers[list(declared("adult").ordinal["education_level"])].is_monotonic_increasing


@pytest.mark.parametrize(
    ("name", "recipe", "files"),
    [("adult", adult, ["adult.data", "adult.test"]), ("german", german, ["german.data"])],
)
def test_extract_is_what_its_recipe_builds(name, recipe, files, local_file):
    built = recipe.build(*(local_file(f"{name}/{file}") for file in files))
    pd.testing.assert_frame_equal(loaded(name), built)


def test_law_is_recognised_by_its_values_and_not_its_bytes(local_file):
    file = "bar_pass_prediction.csv"
    raw = pd.read_csv(BytesIO(local_file(f"law/{file}")), low_memory=False)

    def recognised(frame):
        return law.SOURCE.recognises(file, frame.to_csv(index=True).encode())

    assert recognised(raw)
    assert not recognised(raw.iloc[1:])
    assert not recognised(raw.replace({"lsat": {44: 45}}))
    assert not recognised(raw.drop(columns="tier"))


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>\n", b"\xff\xfe", b"lsat\nhigh"])
def test_law_does_not_recognise_some_other_file(content):
    assert not law.SOURCE.recognises("bar_pass_prediction.csv", content)


@pytest.mark.parametrize("load", [load_table, load_config])
def test_unknown_name_gets_a_suggestion(load):
    with pytest.raises(FairtrainError, match=r"no built-in dataset 'compass'.*mean 'compas'"):
        load("compass")


def test_shipped_table_loads_without_heavy_imports():
    script = (
        "import sys; from fairtrain.data.builtin import load_table; load_table('compas');"
        "print(sorted({'torch', 'sklearn', 'hydra', 'pooch'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
