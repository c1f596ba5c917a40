"""The paper's saved distances as a reference for our encoding and search, and its study."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.paper import __main__ as command
from benchmarks.paper import protocol, study
from fairtrain.data.builtin import NAMES
from fairtrain.data.declaration import Declaration
from fairtrain.data.encoding import Encoder
from fairtrain.data.inference import infer_schema
from fairtrain.recourse.cost import Range
from fairtrain.recourse.searches.neighbours import build_distance_function
from fairtrain.recourse.space import Space

pytestmark = pytest.mark.full_fits

# In the authors' tables: the label, the code that they treat as desired, the features that they
# hold fixed, and those that they one-hot encode. All other columns are numbers to them.
AUTHORS = {
    "adult": ("label", 1, "Sex Race AgeGroup", "WorkClass MaritalStatus Occupation Relationship"),
    "kdd_census": ("Label", 1, "Sex Race", "Industry Occupation"),
    "german": ("Label", 0, "Sex", "PurposeOfLoan InstallmentRate Housing"),
    "bank": ("Subscribed", 1, "AgeGroup MaritalStatus", "Job Education Contact Month Poutcome"),
    "credit": ("NoDefaultNextMonth (label)", 0, "isMale isMarried EducationLevel", ""),
    "compas": ("TwoYearRecid (label)", 0, "Sex Race AgeGroup", ""),
    "student": ("Grade", 1, "Sex AgeGroup", "MotherJob FatherJob SchoolReason"),
}


@pytest.fixture(scope="module")
def paper(data_dir):
    def read(name):
        path = next(data_dir.glob(f"paper/{name}.csv*"), None)
        table = pd.read_csv(path or pytest.skip(f"there is no paper/{name}.csv in {data_dir}"))
        # They never encode the row number or Student's misspelt second address column, and they
        # treat a gap as one more category.
        return table.drop(columns=["Unnamed: 0", "address"], errors="ignore").fillna(0)

    return read


def nearest_by_the_authors_rule(table, rows, target, desired, fixed, categorical):
    """Distances to the nearest other desired training row with the same fixed features."""
    train = table.loc[protocol.split(table[target])[0]]
    declared = Declaration(
        target, fixed=fixed.split(), categorical=categorical.split(), finds_links=False
    )
    encoder = Encoder.fit(
        train, infer_schema(train, declared, use_sensitive=True), keep_far_values=True
    )
    people, pool = (
        torch.from_numpy(encoder.encode(part)).clamp(0, 1)
        for part in (table.loc[rows], train[train[target] == desired])
    )
    space = Space(encoder, Range())
    differences = people[:, None] != pool
    allowed = differences.any(-1) & ~differences[..., space.n_movable :].any(-1)
    squared = build_distance_function(space, space.as_candidates(pool))(people)
    squared = squared.where(allowed, torch.inf)
    return squared.amin(1).clamp(min=0).sqrt().numpy()


def test_every_saved_distance_is_compared(paper):
    saved = paper("false_negatives")
    assert (len(saved), set(saved.dataset)) == (2258, set(AUTHORS))


@pytest.mark.parametrize("name", AUTHORS)
def test_neighbour_distances_are_the_authors(name, paper):
    saved = paper("false_negatives").query("dataset == @name")
    ours = nearest_by_the_authors_rule(paper(name), saved.row, *AUTHORS[name])
    np.testing.assert_allclose(ours, saved.nn, rtol=0, atol=0.001)


def test_every_dataset_has_a_classifier_and_published_figures():
    published = pd.read_csv(study.PUBLISHED, comment="#")
    assert tuple(protocol.CLASSIFIERS) == tuple(published.dataset.unique()) == NAMES


def test_the_study_keeps_the_papers_german():
    X, _, described = protocol.load("german")
    assert X.sex.value_counts().to_dict() == {"Male": 690, "Female": 310}
    assert described["sensitive"] == ("sex",) and "edges" not in described


def test_the_study_keeps_every_stay_in_diabetes(data_dir):
    if not any(data_dir.glob("diabetes/diabetic_data.csv*")):
        pytest.skip(f"there is no diabetes/diabetic_data.csv in {data_dir}")
    assert len(protocol.load("diabetes")[0]) == 99_492


def test_study_runs_and_then_resumes_to_refresh_the_docs(tmp_path, monkeypatch):
    command.main(["--datasets", "german", "--output", str(tmp_path)])
    results = pd.read_csv(tmp_path / "results.csv")
    assert list(results.method) == list(np.repeat(protocol.METHODS, 2))
    assert list(results.group) == ["Male", "Female"] * 4
    np.testing.assert_allclose(results.nawb, results.fnr * results.burden / 9, rtol=1e-4)
    assert {path.stem for path in tmp_path.glob("*.png")} == {"fnr", "burden", "plane", "nawb"}

    docs = shutil.copytree(command.DOCS, tmp_path / "docs")
    monkeypatch.setattr(command, "DOCS", docs)
    monkeypatch.setattr(command, "CLASSIFIERS", ["german"])
    monkeypatch.setattr(study, "measure", lambda *_: pytest.fail("measured again"))
    command.main(["--docs", "--output", str(tmp_path)])
    page = (docs / "paper.md").read_text("utf-8")
    assert (tmp_path / "tables.md").read_text("utf-8") in page
    assert "| adult |" not in page
    assert (docs / "images/paper-fnr.png").read_bytes() == (tmp_path / "fnr.png").read_bytes()


def test_grid_search_picks_the_best_family(monkeypatch):
    X = pd.DataFrame({"amount": np.arange(200.0) % 20, "sex": ["F", "M"] * 100})
    svm, tree = protocol.GRIDS[0][0], protocol.GRIDS[2][0]
    grids = [(svm, {"kernel": ["linear"]}), (tree, {"max_depth": [1, 2]})]
    monkeypatch.setattr(protocol, "GRIDS", grids)
    best = protocol.search(X, X.amount.between(5, 14), {"real": ["amount"], "categorical": ["sex"]})
    assert (type(best), best.max_depth) == (type(tree), 2)


def test_docs_are_not_refreshed_from_part_of_the_study(capsys):
    with pytest.raises(SystemExit):
        command.main(["--docs", "--datasets", "german"])
    assert "on all datasets" in capsys.readouterr().err
