"""``fairtrain audit``: a saved model, ours or another library's, on a table."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from fairtrain.auditing.audit import audit
from fairtrain.auditing.fairtrain_model import merge_model_groups
from fairtrain.auditing.files import split_target
from fairtrain.auditing.preparation import copy_directions
from fairtrain.auditing.result import AuditResult
from fairtrain.cli.any_model import build_declaration, open_any, parse_number_rows, read_files
from fairtrain.cli.console import print_message
from fairtrain.cli.inputs import resolve_component
from fairtrain.data.declaration import Declaration, as_tuple
from fairtrain.deploy.model import Model
from fairtrain.deploy.storage import resolve_model_file
from fairtrain.errors import FairtrainError
from fairtrain.files import require_empty_directory
from fairtrain.migration import migrate_run_config
from fairtrain.runs.config import read_yaml
from fairtrain.runs.directory import read_record
from fairtrain.runs.loading import build_dataset
from fairtrain.training.settings import Settings

Labelled = tuple[pd.DataFrame, pd.Series]


def run(arguments: Namespace) -> None:
    if arguments.output:
        require_empty_directory(arguments.output)
    declared = build_declaration(arguments)
    model = open_any(arguments.model, arguments)
    if isinstance(model, Model):
        declared = merge_model_groups(model, declared)
        desired = model.labels.desired if model.labels else ()
        declared = replace(
            declared, target=declared.target or model.target, desired=declared.desired or desired
        )
    elif not (declared.desired and declared.sensitive and arguments.data and arguments.train):
        raise FairtrainError(
            "Another library's model needs DATA, --train, --desired and --sensitive; and --target, "
            "if the true outcomes are known."
        )
    settings = {
        "methods": arguments.methods
        and [resolve_component("search", name) for name in arguments.methods],
        "cost": resolve_component("cost", arguments.cost),
        "cost_weights": parse_number_rows("cost_weights", arguments) or None,
        "monotone": arguments.monotone,
    }
    if arguments.baseline:
        other = open_any(arguments.baseline, arguments)
        weights = [each.weight for each in (model, other) if isinstance(each, Model)]
        declared = replace(declared, weight=next(filter(None, [declared.weight, *weights]), None))
    result = _audit_model(model, declared, settings, arguments)
    baseline = None
    if arguments.baseline:  # measured as the model is, whatever it was trained under
        own = model.cost if isinstance(model, Model) else None
        settings["cost"] = settings["cost"] or own or result.cost
        settings["cost_weights"] = settings["cost_weights"] or (
            model.cost.weights if isinstance(model, Model) else {}
        )
        if settings["monotone"] is None:
            settings["monotone"] = set(result.directions.values()) != {"either"}
        alike = copy_directions(result.features, result.directions, other, declared)
        baseline = _audit_model(other, alike, settings, arguments)
    print_message(result.summary(baseline))
    if arguments.output:
        directory = result.save(arguments.output, baseline, impact_against=arguments.impact_against)
        print_message(f"\nFiles: {directory}  (start with report.html)")


def _audit_model(
    model: Any, declared: Declaration, settings: dict[str, Any], arguments: Namespace
) -> AuditResult:
    person = arguments.person
    if not arguments.data:
        (X, y), (X_train, y_train), own = _load_run_rows(
            resolve_model_file(arguments.model).parent.parent
        )
        person = person or own
    else:
        declared = replace(declared, drop=(*declared.drop, *as_tuple(person)))
        paths = [arguments.data, *filter(None, [arguments.train])]
        tables = [
            split_target(table, declared) for table in read_files(paths, model, declared, arguments)
        ]
        (X, y), (X_train, y_train) = [*tables, (None, None)][:2]
    described = declared.to_keywords()
    described["missing"] = {
        n: codes for n, codes in declared.missing.items() if n != declared.target
    }
    if not (isinstance(model, Model) and arguments.baseline):
        described |= {"accept": arguments.accept, "inputs": arguments.inputs}
    return audit(
        model, X, y, X_train=X_train, y_train=y_train, **described, **settings,
        person=person, threshold=arguments.threshold,
        approval_rate=arguments.approval_rate, device=arguments.device, random_state=arguments.seed,
    )  # fmt: skip


def _load_run_rows(directory: Path) -> tuple[Labelled, Labelled, str | None]:
    """The test rows and the training rows of the run in ``directory``, and its column of people."""
    if not (record := read_record(directory)):
        raise FairtrainError("Name the DATA to audit: this model is not in a run's directory.")
    config = migrate_run_config(read_yaml(directory / "config.yaml"), record["fairtrain_format"])
    # Only the rows are wanted, so no direction is inferred.
    deciding = {key: config[key] for key in ("task", "seed", "use_sensitive")}
    settings = Settings.from_mapping(deciding | {"monotone": False})
    earlier = {"corrected": False} if record["fairtrain_format"] == 1 else {}
    dataset = build_dataset(config["dataset"] | earlier, settings, fold_count=config["n_folds"])
    if dataset.fingerprint != record["data_fingerprint"]:
        raise FairtrainError(
            "The run's table has changed since it was trained. Name the DATA to audit."
        )
    test, train = (dataset.table.iloc[dataset.rows[split]] for split in ("test", "train"))
    target, person = dataset.target, config["dataset"].get("split_by_person")
    first, second = ((rows.drop(columns=target), rows[target]) for rows in (test, train))
    return first, second, str(person) if person and test[str(person)].notna().all() else None
