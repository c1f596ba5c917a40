"""A model as one safetensors file: tensors, and a JSON header. Loading runs no stored code."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from fairtrain import __version__
from fairtrain.data.column import Column
from fairtrain.data.encoding import Encoder
from fairtrain.data.labels import Labels
from fairtrain.data.schema import Feature
from fairtrain.deploy.model import Model
from fairtrain.deploy.reject import RejectOption
from fairtrain.errors import FairtrainError
from fairtrain.files import stage_file
from fairtrain.migration import FORMAT_VERSION, migrate_model_header
from fairtrain.model_files import FAIRTRAIN, detect_file_kind, get_advice
from fairtrain.nn.mlp import StackedMLP
from fairtrain.nn.modules import ModuleStack, NetworkFactory
from fairtrain.nn.stack import InputLayer, Stack
from fairtrain.precision import use_plain_torch
from fairtrain.recourse.axes import evaluate_positions
from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.recourse.cost import BUILT_IN, Cost, Tabulated, as_cost
from fairtrain.recourse.pool import Pool
from fairtrain.recourse.space import Space

FILE_NAME = "model.safetensors"
PROBE_ROWS = 16
TUPLE = "<tuple>"


def resolve_model_file(path: str | Path) -> Path:
    """The file meant by ``path``, which may also be a run's directory or its ``model/``."""
    path = Path(path).expanduser()
    if (path / "model" / FILE_NAME).is_file():
        return path / "model" / FILE_NAME
    return path / FILE_NAME if path.is_dir() else path


def save_model(model: Model, path: str | Path, include_pool: bool = False) -> Path:
    """Write the model atomically. The pool is people's rows, so it is left out unless asked for."""
    tensors = {f"network.{name}": value for name, value in model.network.state_dict().items()}
    if model.vae:
        tensors |= {f"vae.{name}": value for name, value in model.vae.state_dict().items()}
    if include_pool:
        if model.pool is None:
            raise FairtrainError("This model has no pool of training rows to save.")
        tensors |= {"pool.rows": model.pool.rows, "pool.desired": model.pool.desired}
    header = json.dumps(
        {
            "features": [asdict(column) for column in model.encoder.features],
            "context": [asdict(column) for column in model.encoder.context],
            "sensitive": [asdict(feature) for feature in model.sensitive],
            "columns": model.columns,
            "target": model.target,
            "labels": asdict(model.labels) if model.labels else None,
            "cost": _serialise_cost(model),
            "cut": model.cut,
            "reject": asdict(model.reject) if model.reject else None,
            "settings": model.settings,
            "weight": model.weight,
            "arguments": _mark_tuples(model.arguments),
            "probe": _compute_probe_outputs(model).tolist()
            if model.settings.get("network")
            else None,
            "notice": model.legal_notice,
            "fairtrain": __version__,
        },
        default=lambda value: value.item(),  # numpy scalars among the declared levels
    )
    tensors = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
    metadata = {"fairtrain_format": str(FORMAT_VERSION), "model": header}
    file = resolve_model_file(path)
    with stage_file(file) as scratch:
        scratch.write_bytes(
            save(tensors, metadata | {"sha256": _compute_checksum(header, tensors)})
        )
    return file


@use_plain_torch()
def load_model(path: str | Path, network: NetworkFactory | None = None) -> Model:
    """``network`` is the factory of a model that was trained with one."""
    file = resolve_model_file(path)
    if not file.is_file():
        raise FairtrainError(f"There is no model at {path}.")
    if (kind := detect_file_kind(file)) != FAIRTRAIN:
        raise FairtrainError(f"{file} is {kind}, not a fairtrain model. {get_advice(kind)}")
    damaged = FairtrainError(f"{file} is damaged: it was cut short or changed after it was saved.")
    try:
        with safe_open(file, "pt") as stored:
            metadata, names = stored.metadata() or {}, stored.keys()
            tensors = {name: stored.get_tensor(name).clone() for name in names}
        version = int(metadata["fairtrain_format"])
    except (SafetensorError, KeyError, ValueError) as error:
        raise damaged from error
    if version > FORMAT_VERSION:
        raise FairtrainError(
            f"{file} has format version {version}, but this fairtrain reads up to "
            f"{FORMAT_VERSION}. Upgrade fairtrain to open it."
        )
    if metadata.get("sha256") != _compute_checksum(metadata.get("model", ""), tensors):
        raise damaged
    header = json.loads(metadata["model"], object_hook=_restore_tuples)
    header = migrate_model_header(header, version)
    model = _build_model(header, tensors, network)
    if (probe := header.get("probe")) and not np.allclose(
        _compute_probe_outputs(model), probe, 1e-3, 1e-3
    ):
        raise FairtrainError(
            f"That is not the network that was saved, {model.settings['network']}: the weights "
            "fit it, but it gives other outputs. Give it the same layers and arguments."
        )
    return model


def _compute_probe_outputs(model: Model) -> np.ndarray:
    """Outputs on made-up rows. A factory with the right shapes can still be another function."""
    cells = torch.arange(PROBE_ROWS * model.encoder.width, dtype=torch.float64)
    return model.outputs((cells.square() * 0.618 % 1).view(PROBE_ROWS, -1)).numpy()


def _mark_tuples(value: Any) -> Any:
    """JSON would turn them into lists, and a loaded estimator's arguments would not be equal."""
    if isinstance(value, dict):
        return {key: _mark_tuples(item) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return value
    items = [_mark_tuples(item) for item in value]
    return {TUPLE: items} if isinstance(value, tuple) else items


def _restore_tuples(stored: dict[str, Any]) -> Any:
    return tuple(stored[TUPLE]) if stored.keys() == {TUPLE} else stored


def _serialise_cost(model: Model) -> dict[str, Any]:
    """A user's own cost is stored as its table of positions, so that no code is needed."""
    cost = model.cost
    stored: dict[str, Any] = {"name": cost.name, "weights": dict(cost.weights)}
    if cost.name not in BUILT_IN:
        tables = {
            c.name: np.stack(evaluate_positions(c, cost)).tolist() for c in model.encoder.scalars
        }
        stored |= {"switch": cost.switch, "blank": cost.blank, "tables": tables}
    return stored


def _restore_cost(weights: dict[str, float], **stored: Any) -> Cost:
    return as_cost(Tabulated(**stored) if "tables" in stored else stored["name"], weights)


def _restore_network(
    state: dict[str, Tensor],
    is_desired: tuple[bool, ...],
    factory: NetworkFactory | None,
    own: str | None,
) -> Stack:
    """``own`` stands in for the user's factory in the model's settings, if it had one."""
    input_layer = InputLayer(**_select_by_prefix(state, "input_layer."))
    if not own:
        weights, biases = (
            [state[f"{prefix}{index}"] for index in range(len(_select_by_prefix(state, prefix)))]
            for prefix in ("weights.", "biases.")
        )
        return StackedMLP(input_layer, weights, biases, is_desired)
    if factory is None:
        raise FairtrainError(
            f"This model's network is {own}, and no code is ever stored. Give the same factory, "
            "as in fairtrain.load(path, network=...) or --network my_module.MyNetwork."
        )
    network = ModuleStack(input_layer, factory, is_desired, [0])
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()[:300]
        raise FairtrainError(f"That is not the network that was saved, {own}. {cause}") from None
    return network


def _select_by_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}


def _compute_checksum(header: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{list(tensor.shape)}{tensor.numpy().dtype}".encode())
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


def _build_model(
    header: dict[str, Any], tensors: dict[str, Tensor], factory: NetworkFactory | None
) -> Model:
    def columns(stored: list[dict[str, Any]]) -> list[Column]:
        return [
            Column(Feature(**_freeze_lists(c.pop("feature"))), **_freeze_lists(c)) for c in stored
        ]

    encoder = Encoder(columns(header["features"]), columns(header["context"]))
    labels = Labels(**_freeze_lists(header["labels"])) if header["labels"] else None
    state, vae, pool = (
        _select_by_prefix(tensors, prefix) for prefix in ("network.", "vae.", "pool.")
    )
    is_desired, cost = labels.is_desired if labels else (), _restore_cost(**header["cost"])
    network = _restore_network(state, is_desired, factory, header["settings"].get("network"))
    return Model(
        encoder=encoder,
        network=network.eval().requires_grad_(False),
        columns=tuple(header["columns"]),
        target=header["target"],
        labels=labels,
        sensitive=tuple(Feature(**_freeze_lists(feature)) for feature in header["sensitive"]),
        cost=cost,
        cut=header["cut"],
        reject=RejectOption(**_freeze_lists(header["reject"])) if header["reject"] else None,
        vae=CCHVAE.restore(Space(encoder, cost), vae) if vae else None,
        pool=Pool(**pool, ids=torch.arange(len(pool["rows"]))) if pool else None,
        settings=header["settings"],
        weight=header.get("weight"),
        arguments=header.get("arguments", {}),
    )


def _freeze_lists(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}
