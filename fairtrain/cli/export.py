"""``fairtrain export``: write a model as ONNX."""

from argparse import Namespace
from pathlib import Path

from fairtrain.cli.console import print_message
from fairtrain.cli.inputs import open_model
from fairtrain.deploy.onnx import export_onnx
from fairtrain.deploy.storage import resolve_model_file
from fairtrain.errors import format_values
from fairtrain.files import check_output


def run(arguments: Namespace) -> None:
    output = arguments.output or arguments.file or Path("model.onnx")
    check_output(output, arguments.force, resolve_model_file(arguments.model))
    model = open_model(arguments.model, arguments)
    graph = export_onnx(model, output).graph
    print_message(f"Wrote {output}")
    print_message(f"Inputs:  {format_values(value.name for value in graph.input)}")
    print_message(f"Outputs: {format_values(value.name for value in graph.output)}")
    if model.legal_notice:
        print_message(f"note: {model.legal_notice}")
