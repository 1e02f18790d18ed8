"""`lineament evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

import lineament
from lineament.cli.shared import MODEL_HELP, DatasetPath, DetectorName, Effort, SchemeName
from lineament.progress import bars

_COLUMNS = {
    "count": "d",
    "misses": "d",
    "median": ".2f",
    "mean": ".2f",
    "mean_found": ".2f",
    "failure_rate": ".1%",
    "auc": ".3f",
    "median_ms": ".2f",
}


def evaluate(
    dataset: DatasetPath,
    model: Annotated[
        list[str] | None, typer.Option("--model", "-m", help=f"{MODEL_HELP} Repeat it to compare.")
    ] = None,
    measure: Annotated[
        str | None,
        typer.Option(help="me17, ec68 or size. By default, the usual one for the scheme."),
    ] = None,
    boxes: Annotated[
        Path | None,
        typer.Option(help="Start from these boxes (image,x0,y0,x1,y1), not the detector."),
    ] = None,
    scheme: SchemeName = None,
    detector: DetectorName = None,
    effort: Effort = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON line a model.")] = False,
) -> None:
    """Measure models' errors on labelled images. A miss is an infinite error."""
    from lineament.cli.json_lines import to_json

    models = {name: lineament.load(name) for name in model or ["face68"]}
    data = lineament.read_dataset(dataset, scheme)
    results = {
        name: lineament.evaluate(
            one, data, measure, boxes=boxes, detector=detector, effort=effort, progress=bars
        )
        for name, one in models.items()
    }
    if as_json:
        print(*(to_json({"model": name} | r.summary) for name, r in results.items()), sep="\n")
        return
    chosen = next(iter(results.values())).measure
    print(f"{data.name}, {chosen.name}: {chosen.description}. A failure is above {chosen.failure}.")
    rows = [["model", "start", *_COLUMNS]]
    for name, result in results.items():
        figures = result.summary
        rows.append(
            [name, result.start, *(format(figures[key], form) for key, form in _COLUMNS.items())]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
