"""Options and checks that several commands have in common."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

import lineament
from lineament.errors import LineamentError

SCHEMES = "ibug68, stasm77, muct76, xm2vts68, imm58, ar22, bioid20 or me17"
MODEL_HELP = "A bundled model (face68, stasm77, basm68) or a model file."
ModelName = Annotated[str, typer.Option("--model", "-m", help=MODEL_HELP)]
MinFace = Annotated[float, typer.Option(help="The smallest face, as a share of the longer side.")]
MaxFaces = Annotated[int | None, typer.Option(min=1, help="Keep only the largest faces.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, max=1024, help="Threads. By default, all cores."),
]
StrategyName = Annotated[
    str | None, typer.Option(help="How a Bayesian ASM searches. `info` lists its strategies.")
]
DatasetPath = Annotated[
    Path, typer.Argument(help="A .shape file, or a folder of images with a .pts file beside each.")
]
SchemeName = Annotated[str | None, typer.Option(help=f"What the data's points mean: {SCHEMES}.")]
DetectorName = Annotated[
    str | None, typer.Option(help="The face detector: network (the default) or viola-jones.")
]
Effort = Annotated[
    int, typer.Option(min=1, max=64, help="Searches to average: 2 is more accurate, and slower.")
]


def complain(error: object) -> None:
    print(f"lineament: {error}", file=sys.stderr)


def files_of(path: Path, dataset: "lineament.Dataset") -> list[Path]:
    """The files that a data set was, or may have been, read from."""
    images = [Path(sample.name) for sample in dataset]
    return [
        path,
        *images,
        *(image.with_suffix(ending) for image in images for ending in (".pts", ".PTS")),
    ]


def protect(inputs: Iterable[object], outputs: Iterable[Path]) -> None:
    """Refuse to write over an input, under any of its names, or in place of a folder."""
    existing = {}
    for path in outputs:
        if path.is_dir():
            raise LineamentError(f"cannot write {path}: it is a folder")
        if path.exists():
            existing[_identity(path)] = path
    for source in inputs if existing else ():
        if isinstance(source, Path) and source.exists() and _identity(source) in existing:
            raise LineamentError(f"refusing to write over the input {existing[_identity(source)]}")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
