"""`lineament find`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from lineament.cli.shared import MODEL_HELP, DetectorName, Effort, complain
from lineament.errors import ImageError, LineamentError
from lineament.formats.files import protect
from lineament.progress import bars, silent


def find(
    inputs: Annotated[list[str], typer.Argument(help="Images, or folders of them.")],
    model: Annotated[str, typer.Option("--model", "-m", help=MODEL_HELP)] = "face68",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the lines to this file.")
    ] = None,
    draw: Annotated[Path | None, typer.Option(help="Save overlays in this folder.")] = None,
    min_face: Annotated[
        float, typer.Option(help="The smallest face, as a share of the longer side.")
    ] = 0.05,
    max_faces: Annotated[
        int | None, typer.Option(min=1, help="Keep only the largest faces.")
    ] = None,
    any_rotation: Annotated[
        bool, typer.Option("--any-rotation", help="Find sideways and upside-down faces too.")
    ] = False,
    covariance: Annotated[
        bool, typer.Option("--covariance", help="Print and draw each point's uncertainty.")
    ] = False,
    detector: DetectorName = None,
    effort: Effort = 1,
) -> None:
    """Find faces and their landmarks. Prints one JSON line an image.

    An image that cannot be read gets a line with its error, and the exit status is then 1.
    """
    from lineament import drawing
    from lineament.cli.json_lines import error_line, fits_line
    from lineament.formats.images import write_image
    from lineament.model import load

    images, landmarker = [name for given in inputs for name in _expanded(given)], load(model)
    overlays = [] if draw is None else _overlay_paths(images, draw)
    protect(map(Path, [*images, model]), [*overlays, *([output] if output else [])])
    progress = bars if len(images) > 1 and (output or not sys.stdout.isatty()) else silent
    failed = False
    with _line_writer(output) as write:
        for number, name in enumerate(progress(images, "Finding", len(images))):
            try:
                fits = landmarker.find(
                    name,
                    min_face,
                    max_faces=max_faces,
                    any_rotation=any_rotation,
                    detector=detector,
                    effort=effort,
                )
                if overlays:
                    write_image(overlays[number], drawing.draw(name, fits, ellipses=covariance))
                write(fits_line(name, fits, covariance=covariance))
            except ImageError as error:
                failed = True
                complain(error)
                write(error_line(name, error))
    raise typer.Exit(int(failed))


def _expanded(given: str) -> list[str]:
    from lineament.formats.folders import images_in

    if not Path(given).is_dir():
        return [given]
    if not (paths := images_in(Path(given), recursive=True)):
        raise LineamentError(f"there are no images in the folder {given}")
    return [str(path) for path in paths]


def _overlay_paths(images: list[str], folder: Path) -> list[Path]:
    """Named after the images, with a number where two share a name."""
    seen: dict[str, int] = {}
    paths = []
    for stem in (Path(name).stem for name in images):
        count = seen[stem.casefold()] = seen.get(stem.casefold(), 0) + 1
        paths.append(folder / f"{stem}.landmarks{f'-{count}' if count > 1 else ''}.jpg")
    return paths


@contextmanager
def _line_writer(output: Path | None) -> Iterator[Callable[[str], object]]:
    from lineament.formats.files import replacing

    if output is None:
        yield lambda line: print(line, flush=True)
    else:
        with replacing(output) as file:
            yield lambda line: file.write(f"{line}\n".encode())
