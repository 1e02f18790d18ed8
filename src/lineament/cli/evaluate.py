"""`lineament evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lineament
from lineament.cli.convert import Coordinates
from lineament.cli.options import (
    MODEL_HELP,
    DatasetPath,
    DetectorName,
    Effort,
    Scale,
    SchemeName,
    StrategyName,
    say,
)
from lineament.core.bundled import DEFAULT_MODEL
from lineament.core.errors import LineamentError, missing_extra
from lineament.core.files import protect
from lineament.core.progress import bars

if TYPE_CHECKING:
    from lineament.evaluation.tables import Results

_SUSPICIOUS = 0.1  # A failure rate.


def evaluate(
    dataset: DatasetPath,
    model: Annotated[
        list[str] | None, typer.Option("--model", "-m", help=f"{MODEL_HELP} Repeat it to compare.")
    ] = None,
    predictions: Annotated[
        list[Path] | None,
        typer.Option(help="Score another tool's JSON lines or folder of .pts files."),
    ] = None,
    predictions_scheme: Annotated[
        str | None, typer.Option(help="Their scheme, if they do not name it.")
    ] = None,
    measure: Annotated[
        str | None,
        typer.Option(
            help="me17, pe17, mem17, ec68 (the inter-ocular NME), ec51, ec49, rms, weighted or "
            "size. By default, the usual one for the scheme."
        ),
    ] = None,
    unit: Annotated[
        str | None,
        typer.Option(help="The name of the scale's unit, such as mm. px ignores the scales."),
    ] = None,
    scale: Scale = None,
    within: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DISTANCES",
            help="Give the share of points within these distances, such as 2,2.5,3,4. "
            "By default, distances that suit the objects' size.",
        ),
    ] = None,
    by_landmark: Annotated[
        bool, typer.Option("--by-landmark", help="Also print each landmark's errors.")
    ] = False,
    boxes: Annotated[
        Path | None,
        typer.Option(help="Start from these boxes (image,x0,y0,x1,y1), not the detector."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="Write an HTML page of charts and the worst fits.")
    ] = None,
    scheme: SchemeName = None,
    coordinates: Coordinates = None,
    detector: DetectorName = None,
    effort: Effort = 1,
    strategy: StrategyName = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON line a model.")] = False,
) -> None:
    """Measure models' errors on labelled images. A miss is an infinite error."""
    from lineament.cli.first_run import announce_compiling
    from lineament.datasets.alignment import check_alignment
    from lineament.datasets.write import sources_of
    from lineament.evaluation.tables import notes

    distances = _distances(within) if within else None
    announce_compiling()
    names = model or ([] if predictions else [DEFAULT_MODEL])
    models = {name: lineament.load(name).with_strategy(strategy) for name in names}
    data = lineament.read_dataset(dataset, scheme, coordinates=coordinates)
    if report is not None:
        protect([*sources_of(data), boxes, *map(Path, models), *(predictions or ())], [report])
        with missing_extra("plots", "A report"):
            import matplotlib  # noqa: F401  Found missing now, and not after the work.
    results = {}
    for path in predictions or ():
        results[str(path)] = lineament.evaluate_predictions(
            path, data, measure, scheme=predictions_scheme, unit=unit, scale=scale, within=distances
        )
    for name, one in models.items():
        results[name] = lineament.evaluate(
            one,
            data,
            measure,
            unit=unit,
            scale=scale,
            within=distances,
            boxes=boxes,
            detector=detector,
            effort=effort,
            progress=bars,
        )
    # Labels that lie wrongly on their images make every model fail. The check is slow, so it
    # waits for that sign.
    if all(float(result.summary["failure_rate"]) > _SUSPICIOUS for result in results.values()):
        check_alignment(data)
    if as_json:
        _print_json(results, by_landmark)
    else:
        _print_tables(results, by_landmark)
    for note in notes(results):
        say(note)
    for name, one in models.items():
        if one.name == data.name:
            say(
                f"{name} is named after this data set. If it learnt from these images, its errors "
                f"on them are far too low: `lineament info {name}` has those on held-out images."
            )
    if report is not None:
        lineament.write_report(results, report)


def _distances(options: list[str]) -> list[float]:
    text = " ".join(options)
    try:
        return [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise LineamentError(
            f"--within takes numbers such as 2,2.5,3,4, and --unit their unit; got {text!r}"
        ) from None


def _print_json(results: "Results", by_landmark: bool) -> None:
    from lineament.datasets.formats.json_lines import to_json

    for name, result in results.items():
        record: dict[str, object] = {"model": name, **result.summary}
        if by_landmark:
            record["landmarks"] = result.by_landmark
        print(to_json(record))


def _print_tables(results: "Results", by_landmark: bool) -> None:
    from lineament.evaluation.tables import landmark_table, measure_table, radial_table

    first = next(iter(results.values()))
    print(f"{first.dataset.name}, {first.caption}")
    print(measure_table(results).text())
    print(
        f"\nIn {first.units.spelled_out}: the mean radial error and its standard deviation, "
        "and the share of points within each distance."
    )
    print(radial_table(results).text())
    if by_landmark:
        for name, result in results.items():
            print(f"\n{name}, by landmark: the median is by {first.measure.name}.")
            print(landmark_table(result).text())
