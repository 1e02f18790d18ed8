"""`lineament export`."""

from pathlib import Path
from typing import Annotated

import typer

import lineament
from lineament.cli.options import DetectorName, MaxFaces, MinFace, Threshold, say
from lineament.core.errors import LineamentError
from lineament.core.files import protect


def export(
    model: Annotated[str, typer.Argument(help="A model file or a bundled model.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")],
    outputs: Annotated[
        str | None,
        typer.Option(
            help="What it gives beside points, joined by commas: covariance, confidence, "
            "visibility, pupils, pose. By default, all. Fewer take less time."
        ),
    ] = None,
    min_face: MinFace = None,
    threshold: Threshold = None,
    max_faces: MaxFaces = None,
    detector: DetectorName = None,
) -> None:
    """Write a model as one ONNX graph, from an image to landmarks, for browsers and phones."""
    protect([Path(model)], [output])
    if output.is_file() and output.suffix.lower() != ".onnx":
        raise LineamentError(f"refusing to write over {output}: give a name that ends in .onnx")
    lineament.load(model).export(
        output,
        outputs=None if outputs is None else [name.strip() for name in outputs.split(",")],
        min_face=min_face,
        threshold=threshold,
        max_faces=max_faces,
        detector=detector,
    )
    from lineament.core.onnx_file import metadata_of  # Only now is the extra known to be there.

    megabytes = output.stat().st_size / 1e6
    say(f"Wrote {output} (ONNX, {megabytes:.1f} MB). The terms of the weights in it are:")
    for line in metadata_of(output)["terms"].splitlines():
        say(f"  {line}")
