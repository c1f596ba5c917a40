import os
from contextlib import nullcontext
from pathlib import Path

import pytest

import fairtrain
from fairtrain.cli.main import main
from fairtrain.report import figures
from fairtrain.training import frontier
from tests.support import LOANS, loans, short_fits


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a fitted model go to one worker, so that it is fitted once."""
    for item in items:
        group = "main job" if "compas_run" in item.fixturenames else str(item.path)
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(autouse=True)
def _short_fits(request):
    with nullcontext() if request.node.get_closest_marker("full_fits") else short_fits():
        yield


@pytest.fixture(autouse=True)
def _quick_pages(request, monkeypatch):
    """Figures are always built. Laying them out in a page takes half of a tiny run."""
    if not request.node.get_closest_marker("full_pages"):
        monkeypatch.setattr(figures, "to_svg", lambda figure: "<svg></svg>")


@pytest.fixture(autouse=True)
def _skip_frontier(request, monkeypatch):
    """It would take three quarters of each run."""
    if not request.node.get_closest_marker("with_frontier"):
        monkeypatch.setattr(frontier, "train_frontier", lambda training: [])


@pytest.fixture(scope="session")
def data_dir():
    place = os.environ.get("FAIRTRAIN_DATA_DIR")
    if not place or not Path(place).is_dir():
        pytest.skip("FAIRTRAIN_DATA_DIR does not name a directory with the origin files")
    return Path(place)


@pytest.fixture(scope="session")
def lender():
    return fairtrain.FairClassifier(**LOANS, epochs=12).fit(*loans())


@pytest.fixture(scope="session")
def compas_run(tmp_path_factory):
    """The main job, with its defaults."""
    directory = tmp_path_factory.mktemp("compas")
    assert main(["train", "dataset=compas", "lambda_nawb=0.5", f"output_dir={directory}"]) == 0
    return directory


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in a scratch directory, check its exit status, and return its output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        returned = main([str(argument) for argument in arguments])
        printed = "".join(capsys.readouterr())
        assert returned == status, printed
        assert "Traceback" not in printed
        return printed

    return run
