"""A missing optional dependency is reported with its cause, in Python and on the command line."""

import sys
from types import SimpleNamespace

import pytest
from sklearn.linear_model import LogisticRegression

import fairtrain
from fairtrain import extras
from tests.onnx_graphs import convert_linear_model
from tests.support import loans


@pytest.mark.parametrize("module", ["onnxruntime", "catboost"])
@pytest.mark.parametrize(
    ("version", "cause"), [((3, 14), "is not installed"), ((3, 15), "has no build for Python 3.15")]
)
def test_missing_extra_names_the_module_and_the_cause(
    module, version, cause, cli, tmp_path, monkeypatch
):
    X, y = loans(200)
    X.assign(status=y).to_csv("loans.csv", index=False)
    graph = convert_linear_model(LogisticRegression().fit(X[["debt"]], (y == "repaid") * 1))
    file = tmp_path / ("model.onnx" if module == "onnxruntime" else "model.cbm")
    file.write_bytes(graph.SerializeToString() if module == "onnxruntime" else b"CBM1" + bytes(64))
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(extras, "sys", SimpleNamespace(version_info=version))

    expected = f"needs {module}, which {cause}"
    with pytest.raises(fairtrain.FairtrainError, match=expected):
        fairtrain.audit(file, X, y, sensitive=["sex"], desired="repaid")
    options = "--target", "status", "--desired", "repaid", "--sensitive", "sex"
    assert expected in cli("audit", file, "loans.csv", *options, status=2)
