"""Only a config or a flag that the user passes may name code."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest
from tensorboard import context
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.plugins import base_plugin
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

import fairtrain
from fairtrain.files import CONF
from fairtrain.runs.config import read_yaml

QUICK = ["train", "dataset=compas", "epochs=2", "methods=[nn]", "searches=[nn]"]
SOURCE = """
import pathlib
from tests.support import Ladder, RootCost, Variance, nn
pathlib.Path("imported").touch()

def wide(n_inputs, n_outputs, width=4):
    return nn.Sequential(nn.Linear(n_inputs, width), nn.ReLU(), nn.Linear(width, n_outputs))
"""


@pytest.fixture
def mine(cli, monkeypatch):
    """Writes ``mine.py`` in the working directory. Calling it forgets that it was imported."""

    def forget():
        sys.modules.pop("mine", None)
        Path("imported").unlink(missing_ok=True)

    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text(SOURCE)
    yield forget
    forget()


def test_opening_a_run_or_its_model_imports_nothing_that_it_names(cli, mine):
    own = ["cost._target_=mine.RootCost", "cost.power=2", "objective._target_=mine.Variance"]
    own += ["searches.ladder._target_=mine.Ladder", "methods=[ladder,nn]"]
    assert "at the root_cost cost" in cli(*QUICK, *own, "output_dir=a")
    assert "objective_variance" in set(pd.read_csv("a/metrics.csv").metric)
    network = ["network._target_=mine.wide", "network.width=9"]
    cli(*QUICK, *network, "output_dir=b")
    fairtrain.load_dataset("compas")[0][:50].to_csv("people.csv", index=False)
    mine()

    cli("audit", "a", "--methods", "nn", "-o", "audit")
    then, now = (pd.read_csv(f"{directory}/metrics.csv") for directory in ("a", "audit"))
    then = then.query("split == 'test' and lambda_nawb == 0.5")
    query = "method == 'nn' and metric == 'nawb'"
    assert now.query(query).value.tolist() == pytest.approx(then.query(query).value.tolist())
    cli("explain", "a", "people.csv")
    assert "cost=mine.RootCost(power=2)" in cli("compare", "a", "b")
    for command in (["predict", "b", "people.csv"], ["audit", "b"]):
        assert "--network" in cli(*command, status=2)
    assert not Path("imported").exists()

    assert "not the network" in cli(
        "predict", "b", "people.csv", "--network", "mine.wide", status=2
    )
    cli("predict", "b", "people.csv", "--network", "b/config.yaml")
    assert "own MLP" in cli("export", "b", "--network", "b/config.yaml", status=2)
    assert "under ladder" in cli(
        "audit", "a", "--methods", "mine.Ladder", "--cost", "mine.RootCost"
    )


def test_editing_a_part_makes_another_job(cli, mine):
    job = [*QUICK, "lambda_nawb=0", "network._target_=mine.wide", "output_dir=a"]
    cli(*job)
    assert "finished already" in cli(*job)
    mine()
    Path("mine.py").write_text(SOURCE.replace("ReLU", "Softplus"))
    assert "nothing is overwritten" in cli(*job, status=2)


def test_a_callback_stops_a_run_and_a_wrong_one_gets_a_message(cli):
    stopping = ["callbacks=early_stopping", "callbacks.early_stopping.patience=1"]
    cli(
        *QUICK,
        "epochs=10",
        *stopping,
        "callbacks.early_stopping.min_delta=9",
        "logger=csv",
        "output_dir=a",
    )
    assert pd.read_csv("a/logs/version_0/metrics.csv").epoch.max() == 1  # stopped early
    assert json.loads(Path("a/run.json").read_text())["finished"]
    # A callback that never fires must leave the reference its epochs, so it needs finite figures.
    for name, extra in (("b", [stopping[0], "callbacks.early_stopping.patience=99"]), ("c", [])):
        cli(*QUICK, *extra, f"output_dir={name}")
    assert Path("b/predictions.csv").read_bytes() == Path("c/predictions.csv").read_bytes()
    wrong = cli(*QUICK, *stopping, "callbacks.early_stopping.monitor=val_loss", status=2)
    assert "`val_loss` which is not available" in wrong and "loss/val" in wrong
    assert "Lightning Callback" in cli(*QUICK, "callbacks.a._target_=fairtrain.Gap", status=2)


def test_hparams_shows_every_setting_of_every_job(cli):
    cli(
        *QUICK,
        "-m",
        "dataset=compas,german",
        "penalty.harm_weight=4",
        "lambda_nawb=0",
        "output_dir=s",
    )
    events = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory("s").Reload()
    provider = data_provider.MultiplexerDataProvider(events, "s")
    backend = backend_context.Context(base_plugin.TBContext(data_provider=provider))
    request = api_pb2.ListSessionGroupsRequest(
        slice_size=9, allowed_statuses=api_pb2.Status.values()
    )
    rows = list_session_groups.Handler(context.RequestContext(), backend, "", request).run()
    assert {row.hparams["dataset"].string_value for row in rows.session_groups} == {
        "compas",
        "german",
    }
    defaults = read_yaml(CONF / "config.yaml")
    keys = set(defaults) - {"defaults", "hydra", "output_dir", "trainer", "penalty"}
    keys |= {"cost", "network", "searches", "objective", "dataset.sensitive", "trainer.devices"}
    for row in rows.session_groups:
        assert keys <= set(row.hparams) and row.hparams["penalty.harm_weight"].number_value == 4
        assert "frontier/test_accuracy" in {value.name.tag for value in row.metric_values}
