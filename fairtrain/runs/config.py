"""A run's config as plain values, read from and written to YAML."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fairtrain.checks import Flag, check
from fairtrain.data import builtin
from fairtrain.data.declaration import DIRECTIONS, NAME_LISTS, Declaration, as_tuple
from fairtrain.errors import FairtrainError, build_unknown_name_error, format_values
from fairtrain.files import get_table_name
from fairtrain.runs.escaping import (
    NUMERIC,
    as_typed,
    escape_interpolations,
    unescape_interpolations,
)

Config = dict[str, Any]
PATHS = ("path", "val_path", "test_path")
KINDS = ("real", "count", "categorical", "ordinal")
HELD_OUT = {"val_size": 0.2, "test_size": 0.2}


class _Dumper(yaml.SafeDumper):
    """Also quotes text such as 2e1, which is a number to OmegaConf though not to PyYAML."""


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+\d_.]+[eE][-+]?\d+$"), None
)


def to_yaml(values: Mapping[str, Any]) -> str:
    """So that Hydra would read a user's text as text."""
    text = escape_interpolations(dict(values))
    return yaml.dump(
        text, None, _Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None
    )


def read_yaml(path: Path) -> Config:
    with _translate_yaml_errors(path):
        values = OmegaConf.to_container(OmegaConf.load(path))  # it refuses a repeated key
    return _require_mapping(path, values)


def _read_dataset_file(path: Path) -> Config:
    with _translate_yaml_errors(path):
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
        values = {
            key: None if node.tag.endswith(":null") else _convert_node(node, key)
            for key, node in (
                _get_entries(root) if isinstance(root, yaml.MappingNode) else {}
            ).items()
        }
    return _require_mapping(path, values or None)


def _get_entries(node: yaml.MappingNode) -> dict[str, yaml.Node]:
    entries = {}
    for key, value in node.value:
        if (name := str(key.value)) in entries:
            raise yaml.YAMLError(f"found duplicate key {name}\n{key.start_mark}")
        entries[name] = value
    return entries


def _convert_node(node: yaml.Node, key: str, starts_row: bool = False, depth: int = 0) -> Any:
    if isinstance(node, yaml.MappingNode):
        return {name: _convert_node(item, key) for name, item in _get_entries(node).items()}
    if isinstance(node, yaml.SequenceNode):
        return [
            _convert_node(item, key, depth > 0 and not i, depth + 1)
            for i, item in enumerate(node.value)
        ]
    assert isinstance(node, yaml.ScalarNode)
    if node.style or starts_row:  # quoted, or a column's name
        return node.value
    if key not in NUMERIC:
        return as_typed(node.value, key)
    for kind in (int, float):
        with suppress(ValueError):
            return kind(node.value)
    return None if node.tag.endswith(":null") else node.value


@contextmanager
def _translate_yaml_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (yaml.YAMLError, OmegaConfBaseException, UnicodeError, RecursionError) as error:
        raise FairtrainError(f"{path} is not valid YAML: {error}") from None


def _require_mapping(path: Path, values: Any) -> Config:
    if not isinstance(values, dict):
        raise FairtrainError(f"{path} must hold keys and values.")
    return unescape_interpolations(values)


def _drop_overridden_columns(defaults: Config, overrides: Config) -> Config:
    """``defaults``, without the columns to which ``overrides`` give a rival role."""
    kept = dict(defaults)
    for roles in (KINDS, tuple(DIRECTIONS), ("fixed", "increase_only", "decrease_only")):
        taken = Declaration.from_mapping({role: overrides.get(role) for role in roles}).columns
        if "either_way" in roles:  # a column that loses its order loses its direction
            taken += [str(name) for name in as_tuple(overrides.get("categorical"))]
        for role in set(roles) & set(NAME_LISTS) & defaults.keys():
            kept[role] = [name for name in as_tuple(defaults[role]) if str(name) not in taken]
    return kept


def resolve_dataset(given: Config, monotone: bool = True) -> Config:
    """Fill the keys that were left out from the dataset's ``file``, and make paths absolute.

    Overrides win over a file's or a built-in dataset's roles. Unless ``monotone``, a built-in
    dataset's directions are left out.
    """
    values = dict(given)
    if file := values.pop("file", None):
        file = Path(str(file)).expanduser()
        for key, value in _drop_overridden_columns(_read_dataset_file(file), values).items():
            if key not in values:
                raise build_unknown_name_error(f"key, in {file},", key, values)
            if values[key] is None:
                is_path = value and key in PATHS
                values[key] = file.parent / Path(str(value)).expanduser() if is_path else value
    for key in PATHS:
        if values[key] is not None:
            values[key] = str(Path(str(values[key])).expanduser().resolve())
    is_own = values["name"] is None or values["path"] is not None
    if not is_own and values["name"] in builtin.NAMES:
        shipped = builtin.load_config(values["name"])
        values["corrected"] = check("dataset.corrected", values["corrected"], Flag | None)
        if values["corrected"] is False:
            earlier = builtin.load_config(values["name"], corrected=False)
            untouched = [key for key in earlier if values[key] in (None, shipped.get(key))]
            values, shipped = values | {key: earlier[key] for key in untouched}, earlier
        kept = {key: value for key, value in shipped.items() if values[key] == value}
        if kept.get("edges"):  # they go with the shipped sensitive columns
            values["edges"] = [
                row for row in kept.pop("edges") if row[0] in as_tuple(values["sensitive"])
            ]
        values |= _drop_overridden_columns(
            kept, {key: values[key] for key in values.keys() - kept.keys()}
        )
        values |= {key: None for key in DIRECTIONS if key in kept and not monotone}
    if is_own and (missing := [f"dataset.{k}" for k in ("path", "target") if values[k] is None]):
        raise FairtrainError(f"Your own table needs {format_values(missing)}.")
    values["name"] = str(values["name"] or get_table_name(Path(values["path"])))
    return values | {key: share for key, share in HELD_OUT.items() if values[key] is None}


def flatten_config(config: Config) -> Config:
    """Each setting under the key that overrides it, such as ``dataset.name``."""
    flat: Config = {}
    for key, value in config.items():
        if key in ("dataset", "penalty", "trainer"):
            flat |= {f"{key}.{name}": item for name, item in value.items()}
        elif key != "output_dir":
            flat[key] = _as_call(value)
    return flat | {"network": flat.get("network") or "mlp"}


def _as_call(value: Any) -> Any:
    """A user's part as text, such as ``my.Cost(scale=2)``."""
    if isinstance(value, list):
        return [_as_call(item) for item in value]
    if not isinstance(value, dict):
        return value
    arguments = ", ".join(f"{k}={_as_call(v)}" for k, v in value.items() if k != "_target_")
    return f"{value['_target_']}({arguments})" if "_target_" in value else arguments
