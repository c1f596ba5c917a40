"""Run the study of Kuratomi et al., and write its results, figures and tables."""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from benchmarks.paper import figures, study, tables
from benchmarks.paper.protocol import CLASSIFIERS
from fairtrain import FairtrainError
from fairtrain.files import write_text
from fairtrain.report.figures import save_png

ROOT = Path(__file__).resolve().parents[2]
WORK, DOCS = ROOT / "benchmarks" / ".work" / "paper", ROOT / "docs"
BEGIN, END = "<!-- Written by python -m benchmarks.paper --docs -->\n", "<!-- End of tables -->\n"
FIGURES_IN_DOCS = ("fnr", "burden")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    add = parser.add_argument
    add("--datasets", nargs="+", choices=CLASSIFIERS, metavar="NAME", help="default: all 11")
    add("--grid-search", action="store_true", help="search for each classifier (slow)")
    add("--fresh", action="store_true", help="measure again what an earlier run measured")
    add("--docs", action="store_true", help="refresh the tables and images of docs/paper.md")
    add("--output", type=Path, default=WORK, help="default: benchmarks/.work/paper")
    options = parser.parse_args(arguments)
    if options.docs and (options.datasets or options.grid_search):
        parser.error("--docs shows the published classifiers on all datasets")
    return options


def update_docs(directory: Path) -> None:
    page = DOCS / "paper.md"
    before, rest = page.read_text("utf-8").split(BEGIN)
    written = (directory / "tables.md").read_text("utf-8")
    write_text(page, f"{before}{BEGIN}\n{written}\n{rest[rest.index(END) :]}")
    for name in FIGURES_IN_DOCS:
        shutil.copyfile(directory / f"{name}.png", DOCS / "images" / f"paper-{name}.png")


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    directory = options.output / "grid-search" if options.grid_search else options.output
    caches = {
        name: directory / "datasets" / f"{name}.csv" for name in options.datasets or CLASSIFIERS
    }
    if options.fresh:  # all at once, so that a resumed run never mixes old results with new
        for cache in caches.values():
            cache.unlink(missing_ok=True)
    for name, cache in caches.items():
        print(f"{name}: {'cached' if cache.exists() else 'measuring'}", flush=True)
        if not cache.exists():
            write_text(cache, study.measure(name, options.grid_search).to_csv(index=False))
    results = study.beside_published(pd.concat(map(pd.read_csv, caches.values())))
    write_text(directory / "results.csv", results.to_csv(index=False, float_format="%.6g"))
    write_text(directory / "tables.md", tables.markdown(results))
    for name, figure in figures.draw(results).items():
        save_png(figure, directory / f"{name}.png")
    if options.docs:
        update_docs(directory)
    print(f"Results, tables and figures are in {directory}")


if __name__ == "__main__":
    try:
        main()
    except FairtrainError as error:
        raise SystemExit(str(error)) from None
