import json
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fairtrain
from fairtrain.cli import components
from fairtrain.data.builtin import NAMES, load_config
from fairtrain.deploy.model import Model
from fairtrain.files import CONF
from fairtrain.runs.config import read_yaml, resolve_dataset
from fairtrain.training.module import FairModule
from fairtrain.training.settings import Settings
from tests.support import LOANS_OVERRIDES, loans

GERMAN = ["train", "dataset=german", "epochs=4", "methods=[gradient]"]


def test_the_three_files_agree_with_each_other_and_with_the_model(compas_run):
    metrics, predictions, found = (
        pd.read_csv(compas_run / f"{name}.csv")
        for name in ("metrics", "predictions", "counterfactuals")
    )
    assert (
        " ".join(metrics)
        == "lambda_nawb seed split method attribute group metric value ci_low ci_high"
    )
    assert " ".join(predictions) == "lambda_nawb row label score decision race sex"
    assert " ".join(found).startswith(
        "lambda_nawb method row cf_found cf_distance age priors_count"
    )
    assert set(metrics.split) == {"train", "val", "test"}

    desired = predictions.query("label == 1")
    missed = found.merge(desired, on=["lambda_nawb", "row"], validate="many_to_one")
    assert (
        len(missed) == len(found) == 3 * (desired.decision == 0).sum() and not missed.decision.any()
    )
    total = missed.groupby(["lambda_nawb", "method", "race"]).cf_distance.sum()
    nawb = total / desired.groupby(["lambda_nawb", "race"]).size() / 6
    reported = metrics.query("split == 'test' and metric == 'nawb' and attribute == 'race'").rename(
        columns={"group": "race"}
    )
    reported = reported.set_index(list(nawb.index.names)).value
    np.testing.assert_allclose(reported[nawb.index], nawb)

    model, (X, y, _) = fairtrain.load(compas_run / "model"), fairtrain.load_dataset("compas")
    saved = predictions.query("lambda_nawb == 0.5")
    np.testing.assert_array_equal(saved.label, y[saved.row] == "no recidivism")
    np.testing.assert_array_equal(
        saved.decision, model.predict(X.loc[saved.row]) == "no recidivism"
    )
    assert (model.predict(found.query("lambda_nawb == 0.5 and cf_found")) == "no recidivism").all()


def test_the_main_job_shows_a_trade_off_at_one_approval_rate(compas_run):
    metrics, frontier = (
        pd.read_csv(compas_run / f"{name}.csv") for name in ("metrics", "frontier")
    )
    points = frontier.query("split == 'test' and method.isna() and lambda_nawb > 0")
    left = points.pivot(index="lambda_nawb", columns="model", values="net_gap_left")
    assert left.index.tolist() == [0.125, 0.5, 2, 8]
    assert (left.trained < 1.1).all() and left.group_aware.min() < 0.5
    assert left.fnr_penalty[8] > max(left.trained[8], 1)
    assert (points.accuracy_change > -0.02).all() and points.rate_held.all()
    assert points[points.requested | points.chosen].lambda_nawb.tolist() == [0.5]
    assert set(metrics.lambda_nawb) == {0, 0.5}

    summary = (compas_run / "summary.txt").read_text()
    assert summary.startswith("Is there a fairer model") and len(summary.splitlines()) <= 24
    assert max(map(len, summary.splitlines())) <= 100
    for text in (summary, (compas_run / "report.html").read_text()):
        for expected in ("Some laws forbid", "(fnr_penalty) widens the gap", "set n_folds=5"):
            assert expected in " ".join(text.split())
    assert (
        np.ptp(
            metrics.query(
                "split == 'train' and metric == 'approval_rate' and attribute.isna()"
            ).value
        )
        < 0.005
    )
    control = pd.read_csv(compas_run / "frontier.csv").query("model == 'control' and method.isna()")
    assert len(control) == 3 and control.approval_rate.is_monotonic_increasing


def test_tensorboards_fairness_curves_end_at_the_figures_of_metrics_csv(compas_run):
    def events(name):
        return EventAccumulator(str(compas_run / "tensorboard" / name)).Reload()

    trained = events("lambda=0.5/seed=0")
    member_epochs = list(range(Settings.epochs + 1, Settings.epochs + 11))
    for tag in ("loss/train", "loss/penalty", "loss/val", "accuracy/val", "val_fnr/sex/Male"):
        assert [point.step for point in trained.Scalars(tag)] == member_epochs
    reference = events("lambda=0/seed=0")
    assert [point.step for point in reference.Scalars("loss/val")] == list(range(1, 61))
    assert {point.value for point in reference.Scalars("loss/penalty")} == {0}
    assert all(0.3 < point.value < 1 for point in trained.Scalars("loss/penalty"))
    assert len(reference.Scalars("nawb_gap/val")) == len(trained.Scalars("nawb_gap/val")) == 10
    metrics = pd.read_csv(compas_run / "metrics.csv").query("split == 'val'")
    metrics = metrics.fillna(dict.fromkeys(["method", "attribute", "group"], ""))
    value = metrics.set_index(["lambda_nawb", "method", "attribute", "group", "metric"]).value
    distances = [value[s, "latent", "", "", "true_negative_distance"] for s in (0.5, 0)]
    last_points = {
        "val_burden_nn/race/Caucasian": value[0.5, "nn", "race", "Caucasian", "burden"],
        "val_nawb_gradient/sex/Male": value[0.5, "gradient", "sex", "Male", "nawb"],
        "val_gap_nawb_latent/race": value[0.5, "latent", "race", "", "nawb_gap"],
        "val_resistance/latent": distances[0] / distances[1],
    }
    for tag, last in last_points.items():
        points = trained.Scalars(tag)
        assert [point.step for point in points] == member_epochs
        assert points[-1].value == pytest.approx(last)
        assert points[-2].value == pytest.approx(last, rel=0.5)
    fnr = trained.Scalars("val_fnr/sex/Male")
    assert fnr[-1].value == pytest.approx(value[0.5, "", "sex", "Male", "fnr"])
    assert fnr[-2].value == pytest.approx(fnr[-1].value, abs=0.02)
    layout = events("lambda=0/seed=0").Tensors("custom_scalars__config__")[0]
    assert b"val_nawb_gradient/sex/Female" in layout.tensor_proto.string_val[0]
    assert events("frontier").Tags()["images"] == ["frontier"]
    overall = "split == 'test' and lambda_nawb == 0.5 and method.isna() and requested"
    left = pd.read_csv(compas_run / "frontier.csv").query(overall).gap_left.item()
    (logged,) = events("frontier/lambda=0.5").Scalars("frontier/test_gap_left")
    assert logged.value == pytest.approx(left)
    assert events("frontier/group_aware/lambda=8").Scalars("frontier/test_gap_left")


def test_the_config_and_the_settings_have_the_same_defaults():
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = components.shorten_config(OmegaConf.to_container(compose("config")))
    assert Settings.from_mapping(config) == Settings()


@pytest.mark.parametrize("name", NAMES)
def test_every_dataset_composes(cli, name):
    assert f"name: {name}" in cli("train", f"dataset={name}", "--cfg", "job")


def test_help_and_mistakes_import_nothing_slow():
    program = (
        "import sys; from fairtrain.cli.main import main\n"
        "assert (main(['train', '--help']), main(['train', 'epochs=0'])) == (0, 2)\n"
        "assert not {'torch', 'pandas', 'pytorch_lightning'} & set(sys.modules)\n"
        "import fairtrain.runs.comparison; assert 'torch' not in sys.modules"
    )
    assert (
        "lambda_nawb"
        in subprocess.run(
            [sys.executable, "-c", program], check=True, capture_output=True, text=True
        ).stdout
    )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("lamda_nawb=1", "no setting 'lamda_nawb'. Did you mean 'lambda_nawb'"),
        ("+extra=1", "no setting '+extra'"),
        ("dataset=compass", "Did you mean 'compas'"),
        ("lambda_nawb=high", "lambda_nawb should be a number, a list or auto, not 'high'"),
        ("lambda_nawb=0.1,0.5", "--multirun"),
        ("methods=[dice]", "no method 'dice'"),
        ("acf=maybe", "acf should be a valid boolean"),
        ("epochs=true", "epochs should be a valid integer"),
        ("cost=rang", "Did you mean 'range'"),
        ("searches=[nn,mo]", "no option of searches 'mo'"),
        ("penalty.stepps=1", "Did you mean 'steps'"),
        ("n_folds=0", "n_folds should be greater than or equal to 1"),
        ("trainer.devices=0", "trainer.devices should be greater than or equal to 1"),
        ("network._target_=nowhere.Net", "Cannot make nowhere.Net: No module named"),
        ("network.width=3", "network has arguments but no _target_"),
        ("dataset.desired=paid (late", "needs inner quotes"),
        ("dataset.desired=>50K", "desired value '>50K' is not in the target"),
        ("dataset=table", "needs 'dataset.path', 'dataset.target'"),
        ("dataset.test_size=0.9", "should be less than 1"),
        ("n_seeds=100000", "200,000 models; the limit is 2,000"),
        ("compas", "key=value"),
        ("target=status", "Did you mean 'dataset.target'"),
        ("dataset=loans.csv", "dataset=table dataset.path=loans.csv"),
        pytest.param(
            "trainer.accelerator=gpu",
            "needs 1 CUDA device",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_a_wrong_key_or_value_gets_a_short_message(cli, override, message):
    printed = cli("train", override, status=2)
    assert message in printed and len(printed.splitlines()) <= 6


def test_a_run_never_overwrites_another(cli, tmp_path):
    printed = cli(*GERMAN, "output_dir=out")
    assert "tensorboard --logdir out" in printed and "GPU available" not in printed
    written = (tmp_path / "out/metrics.csv").stat().st_mtime_ns
    assert "finished already" in cli(*GERMAN, "output_dir=out")
    assert "nothing is overwritten" in cli(*GERMAN, "seed=1", "output_dir=out", status=2)
    assert "nothing is overwritten" in cli(*GERMAN, "output_dir=out/model", status=2)
    assert (tmp_path / "out/metrics.csv").stat().st_mtime_ns == written


def test_an_interrupted_run_resumes_to_the_same_result(cli, tmp_path, monkeypatch):
    job = [*GERMAN, "lambda_nawb=[0.5,1]", "trainer.max_members=2"]
    cli(*job, "output_dir=whole")
    step, steps, handler = FairModule.training_step, [], signal.getsignal(signal.SIGINT)

    def interrupted_in_the_second_stack(module, *arguments):
        steps.append(module.global_step)
        if len(steps) == 4 * 19 + 78 + 45:  # the reference's, and three epochs of 26 steps
            raise KeyboardInterrupt
        return step(module, *arguments)

    monkeypatch.setattr(FairModule, "training_step", interrupted_in_the_second_stack)
    assert "Interrupted" in cli(*job, "output_dir=resumed", status=130)
    assert signal.getsignal(signal.SIGINT) == handler
    cli(*job, "output_dir=resumed")
    assert steps[4 * 19 + 78 + 45 :] == list(range(26, 78))
    for name in ("metrics.csv", "predictions.csv", "counterfactuals.csv"):
        assert (tmp_path / "resumed" / name).read_bytes() == (
            tmp_path / "whole" / name
        ).read_bytes()


def test_the_strength_is_chosen_on_validation_means(cli, tmp_path):
    cli(
        "train",
        "dataset=compas",
        "epochs=8",
        "methods=[gradient]",
        "lambda_nawb=[0.3,1,20]",
        "n_seeds=2",
        "max_accuracy_drop=0.1",
        "output_dir=out",
    )
    metrics = pd.read_csv(tmp_path / "out/metrics.csv").query("split == 'val'")
    accuracy = metrics.query("metric == 'accuracy'").groupby("lambda_nawb").value.mean()
    gap = (
        metrics.query("metric == 'nawb_gap' and attribute in ['race', 'sex']")
        .groupby("lambda_nawb")
        .value.mean()
    )
    distance = (
        metrics.query("metric == 'true_negative_distance'").groupby("lambda_nawb").value.mean()
    )
    gap /= (distance / distance[0]).clip(upper=1)
    allowed = accuracy >= accuracy[0] - 0.001
    assert not allowed.all() and set(metrics.seed) == {0, 1}
    assert fairtrain.load(tmp_path / "out").lambda_nawb_ == gap[allowed].idxmin()


def test_the_chain_shows_a_plain_model_and_says_what_it_needs(cli, tmp_path):
    printed = cli(*GERMAN, "acf=true", "reweight=true", "reject_option=true", "output_dir=out")
    notice = "needs the sensitive columns"
    assert notice in printed and "plain" in printed
    assert (
        notice in (tmp_path / "out/report.html").read_text()
        and notice in fairtrain.load(tmp_path / "out").model_.legal_notice
    )
    rates = pd.read_csv(tmp_path / "out/metrics.csv").query(
        "split == 'train' and metric == 'approval_rate' and attribute.isna()"
    )
    assert rates.lambda_nawb.isna().sum() == 1 and np.ptp(rates.value) < 0.005


def test_regression_on_students_final_grade(cli, tmp_path, data_dir):
    job = ["train", "dataset=student", "task=regression", "acf=true", "output_dir=out"]
    assert "must be 0 in regression" in cli(*job, "lambda_nawb=0.5", status=2)
    assert "mean prediction" in cli(*job)
    rows = pd.read_csv(tmp_path / "out/predictions.csv")
    metrics = pd.read_csv(tmp_path / "out/metrics.csv").query(
        "split == 'test' and lambda_nawb == 0 and attribute == 'sex'"
    )
    reported = metrics.dropna(subset="group").pivot(index="group", columns="metric", values="value")
    assert rows.label.between(0, 20).all()
    np.testing.assert_allclose(reported.mean_prediction, rows.groupby("sex").score.mean())
    np.testing.assert_allclose(
        reported.rmse, ((rows.score - rows.label) ** 2).groupby(rows.sex).mean() ** 0.5
    )
    assert "rmse" in cli("compare", "out")


def own_table(cli, directory, *overrides):
    return cli(
        "train",
        *LOANS_OVERRIDES,
        "epochs=2",
        "methods=[gradient]",
        f"output_dir={directory}",
        *overrides,
    )


def test_a_table_as_excel_saves_it_and_its_yaml_give_the_clean_result(cli, tmp_path):
    X, y = loans(500)
    table = X.assign(status=y, job=X.job.replace({"clerk": "NA", "driver": "None"})).round(4)
    table.to_csv("clean.csv", index=False)
    messy = table.assign(
        sex=X.sex.mask(X.index % 7 == 0, X.sex.str.upper() + " "),
        status=y.mask(y.index % 9 == 0, y.str.title()),
    )
    text = messy.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    (tmp_path / "données 1.csv").write_bytes(f"Loans, 2026\r\n\r\n{text}\r\n\r\n".encode("utf-16"))
    table.to_parquet("clean.parquet")

    printed = own_table(cli, "clean", "dataset.path=clean.csv")
    assert "income     count" in printed and "age        real         fixed" in printed
    own_table(cli, "messy", "dataset.path=données 1.csv")
    own_table(cli, "parquet", "dataset.path=clean.parquet")
    cli(
        "train", "dataset=clean/dataset.yaml", "epochs=2", "methods=[gradient]", "output_dir=reused"
    )
    for other in ("messy", "parquet", "reused"):
        assert (tmp_path / other / "metrics.csv").read_bytes() == (
            tmp_path / "clean/metrics.csv"
        ).read_bytes()
    assert read_yaml(tmp_path / "clean/dataset.yaml")["categorical"] == [
        "education",
        "job",
        "owner",
        "sex",
    ]


def test_declared_constraints_and_each_kind_of_split(cli, tmp_path):
    X, y = loans(600)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        np.random.default_rng(0).permutation(600), "D"
    )
    table = X.assign(status=y, day=days, person=[f"p{row // 3}" for row in X.index])
    table.to_csv("all.csv", index=False)
    later, outcomes = loans(100, seed=1)
    later.assign(status=outcomes).to_csv("later.csv", index=False)

    def test_rows(directory, *overrides):
        own_table(cli, directory, "dataset.path=all.csv", *overrides)
        return pd.read_csv(tmp_path / directory / "predictions.csv").query("lambda_nawb == 0").row

    assert set(test_rows("a", "dataset.split_by_date=day", "dataset.drop=[person]")) == set(
        table.day.nlargest(120).index
    )
    assert (
        table.person[
            test_rows("b", "dataset.split_by_person=person", "dataset.drop=[day]")
        ].value_counts()
        == 3
    ).all()
    limits = [
        "dataset.bounds=[[income,0,45000]]",
        "dataset.ordinal=[[education,none,school,college,degree]]",
    ]
    limits += [
        "dataset.increase_only=[education]",
        "dataset.sensitive=[age]",
        "dataset.edges=[[age,40]]",
    ]
    assert list(
        test_rows("c", "dataset.test_path=later.csv", "dataset.drop=[day,person]", *limits)
    ) == list(range(100))
    found = pd.read_csv(tmp_path / "c/counterfactuals.csv")
    assert (found.income.to_numpy() <= later.income[found.row].clip(lower=45_000)).all()
    assert json.loads((tmp_path / "c/run.json").read_text())["rows"] == {
        "train": 480,
        "val": 120,
        "test": 100,
    }


@pytest.mark.full_pages
def test_users_text_stays_text(cli, tmp_path):
    X, y = loans(500)
    X = X.assign(
        sex=X.sex.map({"female": "<script>alert(1)</script>", "male": "$a_b_c$"}),
        job=X.job.replace("nurse", "=1+1"),
    )
    X.rename(columns={"debt": "${x}", "owner": "<b>owner", "income": "row"}).assign(
        status=y
    ).to_csv("odd.csv", index=False)
    own_table(cli, "out", "dataset.path=odd.csv", "dataset.decrease_only=['${x}']")
    page = (tmp_path / "out/report.html").read_text()
    assert "<script" not in page and "<b>owner" not in page and "&lt;script&gt;alert(1)" in page
    assert "<span>$a_b_c$</span>" in page and "&lt;b&gt;owner" in page
    assert OmegaConf.load(tmp_path / "out/config.yaml").dataset.decrease_only[0] == "${x}"
    found = pd.read_csv(tmp_path / "out/counterfactuals.csv")
    assert "'=1+1" in set(found.job) and "=1+1" not in set(found.job) and "row_" in found
    assert "$a_b_c$" in cli("audit", "out", "--methods", "nn")


def test_codes_truths_and_edits_to_the_inferred_yaml(cli, tmp_path):
    X, y = loans(400)
    table = X.assign(
        status=y, branch=np.array(["01", "02", "10"])[X.index % 3], owner=X.owner == "yes"
    )
    table.to_csv("loans.csv", index=False)
    assert "branch     categorical" in cli(
        "train", *LOANS_OVERRIDES[1:], "dataset.path=loans.csv", "epochs=2", "output_dir=a"
    )
    model = fairtrain.load(tmp_path / "a")
    np.testing.assert_array_equal(
        model.predict_proba(table.astype({"owner": int})), model.predict_proba(table)
    )

    inferred = (tmp_path / "a/dataset.yaml").read_text()
    (tmp_path / "mine.yaml").write_text(
        inferred + "ordinal: [[education, none, school, college, degree]]\n"
    )
    printed = cli(
        "train", "dataset=mine.yaml", "dataset.count=[branch]", "epochs=2", "output_dir=b"
    )
    assert "branch     count" in printed and "education  ordinal" in printed
    (tmp_path / "mine.yaml").write_text(inferred + "fixed: [job]\n")
    assert "duplicate key fixed" in cli("train", "dataset=mine.yaml", status=2)


def test_a_strength_that_misses_the_approval_rate_is_marked_and_off_the_front(cli, monkeypatch):
    held_at = Model.held_at
    monkeypatch.setattr(Model, "held_at", lambda model, _, *rows: held_at(model, 0.99, *rows))
    printed = cli("train", "dataset=compas", "lambda_nawb=[1,2]", "epochs=1", "output_dir=run")
    assert printed.count("approval rate missed") == 2 and "0 (saved)" in printed
    frontier = pd.read_csv("run/frontier.csv")
    assert set(frontier.lambda_nawb[frontier.pareto]) == {0}
    assert set(frontier.lambda_nawb[~frontier.rate_held]) == {1, 2}
    compared = cli("compare", "run")
    assert compared.count("approval rate missed") == 2 and compared.count("Pareto front") == 1


def test_directions_are_printed_written_and_can_be_overridden(cli, tmp_path):
    X, y = loans(1500)
    is_late = X.debt + np.random.default_rng(0).normal(0, 0.03, len(X)) > 0.4  # not a banding
    X.assign(status=y, overdue=np.where(is_late, "yes", "no")).to_csv("loans.csv", index=False)
    printed = own_table(cli, "a", "dataset.path=loans.csv", "cost_weights=[[debt,2]]")
    assert "Higher is better: income" in printed and "debt, overdue (no)." in printed
    written = read_yaml(tmp_path / "a/dataset.yaml")
    assert written["lower_is_better"] == ["debt", "overdue"] and "either_way" not in written
    assert written["ordinal"] == [["overdue", "no", "yes"]]
    assert fairtrain.load("a").model_.cost.weights == {"debt": 2}

    again = ["train", "dataset=a/dataset.yaml", "epochs=1", "methods=[gradient]"]
    assert "Lower is better: overdue" in cli(*again, "dataset.either_way=[debt]", "output_dir=b")
    free = own_table(cli, "free", "dataset.path=loans.csv", "monotone=false", "cost=range")
    assert "No feature has a direction" in free and "at the range cost," in free
    assert "either_way" not in read_yaml(tmp_path / "free/dataset.yaml")

    # A baseline is measured as the model is, so a model is no better or worse than itself.
    cli(
        "audit",
        "free",
        "--baseline",
        "free",
        "--higher-is-better",
        "income",
        "--methods",
        "nn",
        "-o",
        "c",
    )
    assert (pd.read_csv("c/comparison.csv").change.dropna() == 0).all()
    assert "different directions" not in cli("audit", "a", "--baseline", "free", "--methods", "nn")


def test_a_built_in_datasets_roles_give_way():
    def resolved(monotone=True, **overrides):
        defaults = read_yaml(CONF / "config.yaml")["dataset"]
        return resolve_dataset(defaults | load_config("compas") | overrides, monotone)

    assert resolved(False)["lower_is_better"] is None
    assert resolved(False, lower_is_better=["age"])["lower_is_better"] == ["age"]
    assert resolved(increase_only=["age"])["fixed"] == []
    coded = resolved(categorical=["race", "sex", "juvenile_other"])
    assert "juvenile_other" not in [*coded["count"], *coded["lower_is_better"]]


def test_folds_test_every_row_once_and_pool_before_the_gap_is_taken(cli, tmp_path):
    X, y = loans(900)
    X.assign(status=y, person=X.index // 3).to_csv("loans.csv", index=False)
    options = "dataset.path=loans.csv", "dataset.split_by_person=person", "n_folds=3"
    printed = own_table(cli, "out", *options)
    assert "On 900 test rows" in printed and "n_folds=5" not in printed
    predictions, found, metrics = (
        pd.read_csv(f"out/{name}.csv").query("lambda_nawb == 0.5")
        for name in ("predictions", "counterfactuals", "metrics")
    )
    assert sorted(predictions.row) == list(range(900))
    for fold in np.split(predictions.row.to_numpy(), 3):
        assert (np.unique(fold // 3, return_counts=True)[1] == 3).all()
    nawb = (
        found.groupby(X.sex[found.row].to_numpy()).cf_distance.sum()
        / X.sex[y == "repaid"].value_counts()
        / 6
    )
    reported = metrics.query("split == 'test' and group.isna()").groupby("metric").value.first()
    assert reported["nawb_gap"] == pytest.approx(np.ptp(nawb))
    assert reported["accuracy"] == pytest.approx((predictions.label == predictions.decision).mean())
    assert "300" in cli("audit", "out", "--methods", "nn")  # the saved model's own fold
    assert "fixes the test rows" in cli(
        "train", *LOANS_OVERRIDES, *options, "dataset.test_path=loans.csv", status=2
    )


@pytest.mark.with_frontier
@pytest.mark.parametrize(
    ("override", "kinds"),
    [
        ("n_folds=2", {"trained", "group_aware", "fnr_penalty"}),
        (
            "network._target_=tests.support.dropout_network",
            {"trained", "group_aware", "fnr_penalty"},
        ),
        ("acf=true", {"trained", "fnr_penalty"}),
        ("objective=equal_opportunity", {"trained", "group_aware"}),
    ],
)
def test_the_frontier_changes_nothing_that_was_requested(cli, tmp_path, override, kinds):
    job = [*GERMAN, "epochs=1", "searches=[nn]", "methods=[nn]", "lambda_nawb=8", override]
    cli(*job, "output_dir=with")
    cli(*job, "frontier=false", "output_dir=without")
    for name in ("metrics.csv", "predictions.csv"):
        assert (tmp_path / "with" / name).read_bytes() == (tmp_path / "without" / name).read_bytes()
    extra = pd.read_csv("with/frontier.csv").query("not requested and model != 'control'")
    assert set(extra.model) == kinds and set(extra.lambda_nawb) == {2, 8, 32}
    assert not (extra.chosen | extra.pareto).any() and extra.gap.notna().all()
    assert "lambda=32" in cli("compare", "with", "without")
