"""`lineament convert`."""

from pathlib import Path
from typing import Annotated

import typer

import lineament
from lineament.cli.shared import SCHEMES, DatasetPath, files_of, protect


def convert(
    dataset: DatasetPath,
    output: Annotated[
        Path, typer.Argument(help="A .shape file, a .pts file, or a folder for .pts files.")
    ],
    scheme: Annotated[
        str | None, typer.Option(help=f"The scheme to convert to: {SCHEMES}.")
    ] = None,
    from_scheme: Annotated[
        str | None, typer.Option(help="The input's scheme, if it is not recognised.")
    ] = None,
) -> None:
    """Convert labels to another format or scheme. Points that cannot be derived are missing."""
    from lineament.formats.datasets import dataset_files
    from lineament.formats.files import write_atomically

    data = lineament.read_dataset(dataset, from_scheme)
    files = dataset_files(data if scheme is None else data.to(scheme), output)
    protect(files_of(dataset, data), files)
    for path, text in files.items():
        write_atomically(path, text.encode())
