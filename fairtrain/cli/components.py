"""The user's own code, made from the ``_target_`` entries of a config that they pass.

Nothing else in fairtrain imports by name, so opening a model or a run never does.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate
from omegaconf import DictConfig, OmegaConf

from fairtrain.data.declaration import as_tuple
from fairtrain.errors import FairtrainError
from fairtrain.files import CONF
from fairtrain.runs.escaping import escape_interpolations

GROUPS = ("network", "cost", "objective", "searches", "callbacks", "logger")
TARGET = "_target_"


def shorten_config(config: dict[str, Any]) -> dict[str, Any]:
    """``config``, with each built-in part as its name, and ``searches`` as a list."""
    searches, network = config["searches"], config["network"]
    if isinstance(searches, dict):
        named = (_get_builtin_name("searches", {key: node}) for key, node in searches.items())
        searches = [name or node for name, node in zip(named, searches.values(), strict=True)]
    return (
        config
        | {
            group: _get_builtin_name(group, config[group]) or config[group]
            for group in ("cost", "objective")
        }
        | {
            "searches": searches,
            "network": None if _get_builtin_name("network", network) else network,
        }
        | {group: config.get(group) or None for group in ("callbacks", "logger")}
    )


def _get_builtin_name(group: str, node: Any) -> str | None:
    options = (CONF / group).glob("*.yaml")
    return next((file.stem for file in options if yaml.safe_load(file.read_bytes()) == node), None)


def build_components(config: dict[str, Any]) -> dict[str, Any]:
    """The settings of a :func:`shorten_config` config that are parts, as names or objects."""
    parts = {key: _instantiate_component(key, config[key]) for key in ("cost", "objective")}
    for key in ("searches", "methods"):
        nodes = [config[key]] if isinstance(config[key], dict) else as_tuple(config[key])
        parts[key] = [_instantiate_component(key, node) for node in nodes]
    return parts | {"network": _instantiate_component("network", config["network"], _partial_=True)}


def build_trainer_extras(composed: DictConfig, directory: Path) -> dict[str, Any]:
    """New callbacks and a new logger, in which ``${output_dir}`` is the job's own directory."""
    from pytorch_lightning import Callback
    from pytorch_lightning.loggers import Logger

    config = composed.copy()
    config.output_dir = escape_interpolations(str(directory))

    def made(key: str, node: Any, base: type) -> Any:
        plain = OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node
        if not isinstance(part := _instantiate_component(key, plain), base):
            raise FairtrainError(f"{key} must have a {TARGET} that is a Lightning {base.__name__}.")
        return part

    callbacks, logger = config.get("callbacks") or {}, config.get("logger")
    return {
        "callbacks": [made(f"callbacks.{key}", callbacks[key], Callback) for key in callbacks],
        "logger": made("logger", logger, Logger) if logger else None,
    }


def build_from_flag(key: str, given: str) -> Any:
    """From an import path, or from a YAML file with a target and its arguments."""
    node: Any = {TARGET: given}
    if given.endswith((".yaml", ".yml")):
        from fairtrain.runs.config import read_yaml

        node = read_yaml(Path(given).expanduser())
        if TARGET not in node:  # a run's config, or an option of the group searches
            node = node.get(key) or next(iter(node.values()), {})
        if not isinstance(node, dict):
            raise FairtrainError(f"{given} has no {TARGET} for a {key}.")
    return _instantiate_component(key, node, _partial_=key == "network")


def compute_code_digest(node: Any) -> str:
    """Of the files that define the targets in ``node``, so that editing one makes another job."""
    digest = hashlib.sha256()
    for target in sorted(_iterate_targets(node)):
        with _import_from_working_directory(target):
            module = inspect.getmodule(get_object(target))
        if file := getattr(module, "__file__", None):
            digest.update(Path(file).read_bytes())
    return digest.hexdigest()


def _iterate_targets(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        yield from filter(None, [node.get(TARGET)])
    for child in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        yield from _iterate_targets(child)


def _instantiate_component(key: str, node: Any, **options: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if not node.get(TARGET):
        raise FairtrainError(f"{key} has arguments but no {TARGET}, such as my_module.MyClass.")
    with _import_from_working_directory(node[TARGET]):
        return instantiate(node, _convert_="all", **options)


@contextmanager
def _import_from_working_directory(target: str) -> Iterator[None]:
    """The working directory is searched too, as it is under ``python train.py``."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        yield
    except (InstantiationException, ImportError, ValueError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise FairtrainError(f"Cannot make {target}: {cause}") from None
