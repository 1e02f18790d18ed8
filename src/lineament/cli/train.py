"""`lineament train`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import lineament
from lineament.cli.shared import DatasetPath, SchemeName, protect
from lineament.progress import bars


def train(
    dataset: DatasetPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    method: Annotated[
        str,
        typer.Option(
            help="regression (seconds), network (the most accurate with many images; needs "
            "PyTorch) or hat (the thesis's Active Shape Model)."
        ),
    ] = "regression",
    scheme: SchemeName = None,
    subject: Annotated[
        str | None,
        typer.Option(
            help="A regular expression for the part of an image's name that says who is in it."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same model.")] = 0,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Keep network training's progress here, and resume from it.")
    ] = None,
) -> None:
    """Train a model on labelled images."""
    data = lineament.read_dataset(dataset, scheme, subject=subject)
    images = [sample.image for sample in data if isinstance(sample.image, Path)]
    protect([dataset, *images, *(image.with_suffix(".pts") for image in images)], [output])
    model = lineament.train(data, method, seed=seed, checkpoint=checkpoint, progress=bars)
    replace(model, card={**model.card, "name": output.stem}).save(output)
    print(f"Saved {output}, trained on {model.card['data']}.", file=sys.stderr)
