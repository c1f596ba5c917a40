"""``fairtrain explain`` for another library's model, or for ours under further constraints."""

import sys
from argparse import Namespace
from dataclasses import replace

import pandas as pd

from fairtrain.auditing.explain import explain_prepared
from fairtrain.auditing.files import split_target
from fairtrain.auditing.preparation import prepare_audit
from fairtrain.cli.any_model import build_declaration, open_any, parse_number_rows, read_files
from fairtrain.cli.console import print_message
from fairtrain.cli.inputs import read_options, resolve_component
from fairtrain.data.declaration import as_tuple
from fairtrain.data.frames import match_header_case
from fairtrain.data.inference import require_columns
from fairtrain.data.tables import read_chunks
from fairtrain.deploy.model import Model
from fairtrain.errors import FairtrainError


def explain_any(arguments: Namespace) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The columns to copy, and the reasons under the rows' positions."""
    declared, model = build_declaration(arguments), open_any(arguments.model, arguments)
    if isinstance(model, Model):
        declared = replace(declared, target=declared.target or model.target)
    elif not (arguments.train and declared.desired):
        raise FairtrainError(
            "Another library's model needs --train and --desired; and --target, the training "
            "rows' outcomes, to learn which way each feature helps."
        )
    elif not (declared.fixed or declared.sensitive):
        print_message(
            "note: Any feature may be asked to change. List others after --fixed.", sys.stderr
        )
    # Applicants have no outcome yet.
    paths = [arguments.data, *filter(None, [arguments.train])]
    X, *training = read_files(paths, model, replace(declared, target=None), arguments)
    if training and isinstance(model, Model):
        training = read_files(paths[1:], model, declared, arguments)
    if training and arguments.target:
        training = [match_header_case(training[0], [arguments.target])]
        require_columns(training[0], [arguments.target])
    X = split_target(match_header_case(X, as_tuple(declared.target)), declared)[0]
    X_train, y_train = split_target(training[0], declared) if training else (None, None)
    columns = declared.to_keywords()
    weights = parse_number_rows("cost_weights", arguments) or None
    settings = {"cost": resolve_component("cost", arguments.cost), "cost_weights": weights}
    for name in ("monotone", "threshold", "approval_rate", "accept", "inputs"):
        settings[name] = getattr(arguments, name)
    subject, request = prepare_audit(
        model, X, X_train=X_train, y_train=y_train, methods=["spheres"],
        random_state=arguments.seed, **settings, **columns,
    )  # fmt: skip
    print_message(
        f"note: A row is accepted where {subject.rule}. {subject.notice or ''}".strip(), sys.stderr
    )
    keep, kept = list(dict.fromkeys(arguments.keep)), X[[]]
    if keep:
        expect = [*keep, *subject.finder.space.encoder.inputs]
        written = read_chunks(arguments.data, expect=expect, options=read_options(arguments))
        kept = pd.concat(cells[keep] for cells, _ in written)
    return kept, explain_prepared(subject, request, arguments.max_changes, arguments.alternatives)
