"""A run touches its own directory alone, and exits 0 only when it has finished."""

import multiprocessing
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from pytorch_lightning.utilities.rank_zero import rank_zero_only

import fairtrain
from fairtrain.cli.main import main
from fairtrain.cli.stopping import Terminated, unwind_on_sigterm
from fairtrain.report import pages
from fairtrain.training.isolation import terminate_children_on_error
from fairtrain.training.module import FairModule
from tests.support import LOANS, loans, short_fits

JOB = ["train", "dataset=german", "epochs=2", "batch_size=256", "methods=[nn]", "searches=[nn]"]
SECOND_EPOCH = 4  # a step in it
SLURM = {"SLURM_NTASKS": "4", "SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "job", "SLURM_PROCID": "3"}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    directory = tmp_path_factory.mktemp("whole")
    with short_fits():
        assert main([*JOB, f"output_dir={directory}"]) == 0
    return directory


def same_result(directory, other):
    return (
        Path(directory, "predictions.csv").read_bytes() == (other / "predictions.csv").read_bytes()
    )


def sigterm_at(monkeypatch, owner, name, nth=1):
    """Returns the calls, as they are made."""
    original, calls = getattr(owner, name), []

    def counted(*arguments):
        calls.append(arguments)
        if len(calls) == nth:
            signal.raise_signal(signal.SIGTERM)
        return original(*arguments)

    monkeypatch.setattr(owner, name, counted)
    return calls


def test_sigterm_in_training_then_in_writing_loses_no_epoch(cli, monkeypatch, whole):
    handler = signal.getsignal(signal.SIGTERM)
    steps = sigterm_at(monkeypatch, FairModule, "training_step", SECOND_EPOCH)
    sigterm_at(monkeypatch, pages, "write_report")
    for _ in range(2):
        assert cli(*JOB, "output_dir=out", status=143).count("Terminated") == 1
        assert not list(Path().rglob("*.partial*"))
    assert "no finished run" in cli("compare", "out", status=2)
    cli(*JOB, "output_dir=out")
    # Two phases of two epochs' steps each, and the interrupted step again.
    assert same_result("out", whole) and len(steps) == 4 * (SECOND_EPOCH - 1) + 1
    assert signal.getsignal(signal.SIGTERM) == handler


def test_sigterm_ends_a_sweep_and_a_cut_checkpoint_starts_again(cli, monkeypatch, whole):
    sigterm_at(monkeypatch, FairModule, "training_step", SECOND_EPOCH)
    printed = cli(*JOB, "-m", "seed=0,1", "output_dir=sweep", status=143)
    assert "Job 1" not in printed and not Path("sweep/failed").exists()
    (checkpoint,) = Path("sweep").rglob("*.ckpt")
    os.truncate(checkpoint, checkpoint.stat().st_size // 2)
    directory = checkpoint.parents[1]
    assert "trained from the start" in cli(*JOB, f"output_dir={directory}")
    assert same_result(directory, whole)


def test_sigterm_leaves_no_part_of_a_comparison(cli, monkeypatch, whole):
    sigterm_at(monkeypatch, pages, "write_comparison")
    cli("compare", whole, status=143)
    assert not list(Path().iterdir())


def test_sigterm_gets_past_a_finaliser_and_a_library_that_renames_it():
    class Finalised:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(Terminated), unwind_on_sigterm():
        Finalised()
        for _ in range(3000):
            time.sleep(0.01)
    with pytest.raises(Terminated), unwind_on_sigterm():
        try:
            signal.raise_signal(signal.SIGTERM)
        except BaseException as error:
            raise ImportError from error


def test_a_fit_that_stops_ends_its_processes():
    child = multiprocessing.get_context("spawn").Process(target=time.sleep, args=[60])
    with pytest.raises(Terminated), terminate_children_on_error():
        child.start()
        raise Terminated
    assert child.exitcode == -signal.SIGKILL


def test_slurm_and_strays_change_nothing(cli, monkeypatch, whole):
    def scores():
        model = fairtrain.FairClassifier(**LOANS, epochs=1, lambda_nawb=0).fit(X, y)
        return model.predict_proba(X).tolist()

    X, y = loans(200)
    clean, step, handlers = scores(), FairModule.training_step, set()

    def watched(*arguments):
        handlers.add((signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGUSR1)))
        return step(*arguments)

    monkeypatch.setattr(FairModule, "training_step", watched)
    monkeypatch.setattr(rank_zero_only, "rank", 3)  # as Lightning reads it on import
    for name, value in SLURM.items():
        monkeypatch.setenv(name, value)
    Path("hpc_ckpt_1.ckpt").write_text("another job's")
    assert scores() == clean
    assert handlers == {(signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGUSR1))}

    Path("out").mkdir()
    for left_by_a_kill in (".lock", scratch := f".{'0' * 32}.partial.json"):
        Path("out", left_by_a_kill).touch()
    cli(*JOB, "trainer.strategy=ddp", "logger=csv", "output_dir=out")
    assert same_result("out", whole) and Path("out/logs/version_0/metrics.csv").exists()
    assert sorted(map(str, Path().iterdir())) == ["hpc_ckpt_1.ckpt", "out"]
    assert not Path("out", scratch).exists()


def test_a_launcher_must_start_as_many_processes_as_there_are_devices(cli, monkeypatch):
    ddp = [*JOB, "trainer.strategy=ddp"]
    assert "under srun or torchrun" in cli(*ddp, "trainer.num_nodes=2", status=2)
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "3")
    assert "started 3 processes" in cli(*ddp, "trainer.devices=2", status=2)


def test_a_finished_run_says_what_it_has_lost(cli, whole):
    shutil.copytree(whole, "out")
    assert "finished already" in cli(*JOB, "output_dir=out")
    shutil.rmtree("out/model")
    Path("out/summary.txt").unlink()
    assert "'summary.txt', 'model/model.safetensors'" in cli(*JOB, "output_dir=out", status=2)
    os.truncate("out/frontier.csv", 900)
    assert "'frontier.csv'" in cli("compare", "out", status=2)
    os.truncate("out/run.json", 50)
    assert "run.json is damaged" in cli(*JOB, "output_dir=out", status=2)
    assert same_result("out", whole)
