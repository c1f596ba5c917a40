"""Names, levels and paths arrive as they were typed."""

from pathlib import Path

import pytest

from fairtrain.runs import job
from fairtrain.runs.config import read_yaml, resolve_dataset, to_yaml

TEXTS = ["2e1", "01", "010", "yes", "No", "null", "1_000", "1.50", "True", "nan", "10:30", "+1"]
TEXTS += ["2024-01-31", "<=50K", "género", "a b", "0x1F"]


@pytest.fixture
def configs(cli, monkeypatch):
    """The config of each job that a command would train."""

    def run(*overrides):
        seen = []
        monkeypatch.setattr(job, "run_job", lambda given, *_: seen.append(given.config))
        cli("train", *overrides, status=2 if "-m" in overrides else 0)  # with nothing to compare
        return seen

    return run


def test_on_the_command_line(configs):
    items = ",".join(TEXTS)
    (config,) = configs(
        f"dataset.ordinal=[[1.50,{items},${{x}},'${{y',7,0.5,false]]",
        f"dataset.drop=[{items}, true, 'a,b',c\\,d]",
        "dataset.desired=2e1",
        "dataset.target=null",
        "dataset.bounds=[[2e1,null,2e1],[01,0,1]]",
        "dataset.missing={a:[2e1,-9],b:1,c:2}",
        "dataset.val_size=1e-1",
        "cost_weights=[[1.50,2e1]]",
    )
    dataset = config["dataset"]
    assert dataset["ordinal"] == [["1.50", *TEXTS, "${x}", "${y", 7, 0.5, False]]
    assert dataset["drop"] == [*TEXTS, "true", "a,b", "c,d"]
    assert (dataset["desired"], dataset["target"], dataset["val_size"]) == ("2e1", None, 0.1)
    assert dataset["bounds"] == [["2e1", None, 20], ["01", 0, 1]]
    assert dataset["missing"] == {"a": ["2e1", -9], "b": 1, "c": 2}
    assert config["cost_weights"] == [["1.50", 20]]


@pytest.mark.parametrize("path", ["C:\\runs\\", "\\\\host\\c$\\", "O'Brien (1)/2e1"])
def test_paths(configs, path):
    (config,) = configs(f"output_dir={path}", f"dataset.path={path}${{x}}")
    assert (config["output_dir"], config["dataset"]["path"]) == (path, path + "${x}")


def test_in_a_sweep(configs):
    jobs = configs("-m", "dataset.desired=2e1,${x}", "dataset.drop=['${x}']", "output_dir=a\\")
    assert [config["dataset"]["desired"] for config in jobs] == ["2e1", "${x}"]
    assert jobs[0]["dataset"]["drop"] == ["${x}"]


def test_in_a_file(configs):
    Path("typed.yaml").write_text(
        f"path: app.2024.csv\ntarget: on\ndesired: yes\ndrop: [{', '.join(TEXTS)}, true]\n"
        "fixed:\n- ${x\nsheet: null\nval_size: 1e-1\nordinal: {01: [2e1, 7, '7', true]}\n"
        "bounds: [[2e1, null, 1_000]]",
        "utf-8",
    )
    dataset = resolve_dataset(configs("dataset=typed.yaml")[0]["dataset"])
    expected = {
        "name": "app.2024",
        "target": "on",
        "desired": "yes",
        "drop": [*TEXTS, "true"],
        "fixed": ["${x"],
        "sheet": None,
        "val_size": 0.1,
        "ordinal": {"01": ["2e1", 7, "7", True]},
        "bounds": [["2e1", None, 1000]],
    }
    assert {key: dataset[key] for key in expected} == expected
    Path("written.yaml").write_text(to_yaml(dataset), "utf-8")
    assert read_yaml(Path("written.yaml")) == dataset
    again = resolve_dataset(configs("dataset=written.yaml")[0]["dataset"])
    assert {key: again[key] for key in expected} == expected
