"""``fairtrain predict``: score a file in chunks."""

import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from fairtrain.cli.console import print_message
from fairtrain.cli.inputs import iterate_chunks, open_model
from fairtrain.data.column import ImputationLog
from fairtrain.data.levels import format_level
from fairtrain.data.tables import open_table_writer
from fairtrain.deploy.model import Model
from fairtrain.files import check_output, get_table_name
from fairtrain.report.data import join_columns


def run(arguments: Namespace) -> None:
    output = arguments.output or Path(f"{get_table_name(arguments.data)}.predictions.csv")
    check_output(output, arguments.force, arguments.data, arguments.model)
    model, repairs, n_rows = open_model(arguments.model, arguments), ImputationLog(), 0
    if model.legal_notice:
        print_message(f"note: {model.legal_notice}", sys.stderr)
    with open_table_writer(output) as write:
        for kept, values in iterate_chunks(model.encoder, arguments):
            rows = torch.from_numpy(model.encoder.encode(values, repairs))
            write(join_columns(_score_rows(model, rows), kept, ours_first=False))
            n_rows += len(rows)
    repairs.report()
    print_message(f"Scored {n_rows:,} rows into {output}")


def _score_rows(model: Model, rows: torch.Tensor) -> pd.DataFrame:
    if model.labels is None:
        return pd.DataFrame({"prediction": model.outputs(rows)[:, 0].numpy()})
    prediction, classes = model.predict(rows), model.labels.classes
    names = pd.Series([format_level(c) if isinstance(c, str) else c for c in classes])
    return pd.DataFrame(
        {
            "score": prediction.score,
            "decision": prediction.accepted.astype(np.int8),
            "prediction": names.array.take(prediction.classes),
        }
    )
