"""Options and checks that several commands have in common."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from lineament.core.bundled import BUNDLED_MODELS
from lineament.datasets.registry import FORMATS

SCHEMES = "ibug68, stasm77, muct76, xm2vts68, imm58, ar22, bioid20, me17 or a TOML file"
MODEL_HELP = f"A bundled model ({', '.join(BUNDLED_MODELS)}) or a model file."
ModelName = Annotated[str, typer.Option("--model", "-m", help=MODEL_HELP)]
Images = Annotated[
    list[str], typer.Argument(help="Images, folders, glob patterns, or - for a list on stdin.")
]
MinFace = Annotated[
    float | None,
    typer.Option(help="The smallest face, as a fraction of the longer side. By default, 48 px."),
]
Threshold = Annotated[
    float | None,
    typer.Option(help="The least chance of being a face, 0.9 by default. Lower finds more."),
]
AnyRotation = Annotated[
    bool, typer.Option("--any-rotation", help="Find sideways and upside-down faces too.")
]
MaxFaces = Annotated[
    int | None,
    typer.Option(min=1, help="Keep only this many: the largest faces, or the best other objects."),
]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", min=1, max=1024, help="Cores to use. By default, all.")
]
StrategyName = Annotated[
    str | None, typer.Option(help="How a Bayesian ASM searches. `info` lists its strategies.")
]
DatasetPath = Annotated[
    Path,
    typer.Argument(
        help="A landmark file (.tps, .csv, .xml, .json, .jsonl, .shape, .yaml), or a folder of "
        "images that has .pts, .asf or LabelMe files or was annotated."
    ),
]
SchemeName = Annotated[str | None, typer.Option(help=f"What the data's points mean: {SCHEMES}.")]
DetectorName = Annotated[
    str | None,
    typer.Option(help="A face detector, such as viola-jones. By default, the model's own."),
]
FormatName = Annotated[
    str | None,
    typer.Option("--format", help=f"{', '.join(FORMATS)}. By default, from the output's name."),
]
Scale = Annotated[
    float | None, typer.Option(help="Units a pixel, for the specimens that have no scale.")
]
Covariance = Annotated[
    bool, typer.Option("--covariance", help="Add each point's uncertainty to results and overlays.")
]
Show = Annotated[
    str, typer.Option(metavar="PARTS", help="Also draw these in overlays: mesh, eyes or mesh,eyes.")
]
Effort = Annotated[
    int, typer.Option(min=1, max=64, help="Searches to average: 2 is more accurate, and slower.")
]


def say(message: str) -> None:
    """On stderr. If that is closed or full, the work goes on."""
    if sys.stderr is not None:
        with suppress(OSError):
            print(message, file=sys.stderr)


def complain(error: object) -> None:
    say(f"lineament: {error}")


def keep_blas_to_one_thread() -> None:
    """Before NumPy is imported. Its idle threads would spin on the cores that ours need."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
