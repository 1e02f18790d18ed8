"""`lineament annotate`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import lineament
from lineament.cli.convert import Coordinates
from lineament.cli.options import MODEL_HELP, Scale, SchemeName
from lineament.core.errors import LineamentError, missing_extra


def annotate(
    path: Annotated[
        Path, typer.Argument(help="A folder of images, or a partly labelled landmark file.")
    ],
    model: Annotated[
        str | None, typer.Option("--model", "-m", help=f"To propose points at first. {MODEL_HELP}")
    ] = None,
    scheme: SchemeName = None,
    labels: Annotated[
        Path | None, typer.Option(help="A landmark file that lies outside its images' folder.")
    ] = None,
    scale: Scale = None,
    coordinates: Coordinates = None,
    pretrained: Annotated[
        bool, typer.Option(help="Learn by the method pretrained too, if its extra is installed.")
    ] = True,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="By default the last one used, or any free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, when run from a terminal.")] = True,
) -> None:
    """Label images in a browser, with the help of a model that learns as you go.

    Prints the page's address. Every change is saved, and running it again resumes.
    """
    with missing_extra("annotate", "The annotator"):
        from lineament.annotator.server import serve
    from lineament.annotator.actions import set_common_scale
    from lineament.annotator.api import Api
    from lineament.annotator.sources import Source
    from lineament.annotator.study import Study
    from lineament.features.backbone import is_installed
    from lineament.images.read import has_image_ending

    if not path.exists():
        raise LineamentError(f"cannot read {path}: no such file or folder")
    if path.is_dir():
        source = Source(path, labels, coordinates)
    elif labels is not None or has_image_ending(path.name):
        raise LineamentError(f"{path} is a file: give the folder of images, {path.parent}")
    else:
        source = Source(path.parent, path, coordinates)
    given = None if model is None else lineament.load(model)
    if scheme is not None:
        study = Study(source, lineament.read_scheme(scheme))
    else:
        study = Study(source, given.scheme if given else None)
    api = Api(study, given, pretrained and is_installed())
    if scale is not None:
        set_common_scale(study, scale)

    def announce(url: str) -> None:
        print(url, flush=True)
        print(f"Saving to {study.home}. Ctrl-C stops.", file=sys.stderr)
        if browser and sys.stdout.isatty():
            typer.launch(url)

    with suppress(KeyboardInterrupt):
        serve(api, port, announce)
