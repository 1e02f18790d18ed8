"""`find_to_file`: from images, or a partly labelled landmark file, to an output and overlays."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lineament.batch.face_files import FaceFolder, Made
from lineament.batch.find_all import require_jobs
from lineament.batch.find_jobs import Destination, fill_in_file, find_in_images
from lineament.batch.find_run import FindRun
from lineament.batch.growing import GROWING
from lineament.batch.overlays import style_of
from lineament.batch.results import Result
from lineament.batch.summary import Summary
from lineament.core.errors import LineamentError
from lineament.core.files import is_stream
from lineament.core.progress import Progress, silent
from lineament.datasets.labels import checked_scale
from lineament.datasets.registry import BY_ENDING, FORMATS, format_of
from lineament.model.choice import ModelChoice, chosen, file_of
from lineament.model.model import DEFAULT_MODEL

PathChoice = str | os.PathLike[str]


def find_to_file(
    inputs: PathChoice | Iterable[PathChoice],
    output: PathChoice | None,
    model: ModelChoice = DEFAULT_MODEL,
    *,
    format: str | None = None,
    draw: PathChoice | None = None,
    show: str | Iterable[str] = (),
    meshes: PathChoice | None = None,
    resume: bool = False,
    covariance: bool = False,
    measures: bool = False,
    scale: float | None = None,
    coordinates: str | None = None,
    strategy: str | None = None,
    jobs: int | None = None,
    client: Any = None,
    progress: Progress = silent,
    **options: Any,
) -> Summary:
    """Landmark many images and save the results, as `lineament find` does.

    Memory stays flat in every format, and a run that is cut off can be resumed. An image that
    cannot be read is logged and counted, and the run goes on.

    Parameters
    ----------
    inputs : path, or an iterable of paths
        Images, folders and glob patterns. Or one landmark file, whose unlabelled specimens are
        filled in.
    output : path or None
        A file, or for "pts", "asf", "labelme" and "yolo" a folder. None is standard output.
    model : Model, str or path, optional
        A model, a bundled model's name or a model file.
    format : str, optional
        Any that `write_dataset` takes. By default it follows the ending of `output`, except that
        ".json" and unknown endings get JSON lines. Binary formats' endings, such as ".xlsx", are
        refused.
    draw : path, optional
        Save an overlay of each image in this folder.
    show : iterable of {"mesh", "eyes"}, optional
        What overlays have besides the points: see `draw`.
    meshes : path, optional
        Save each face's `mesh` in this folder, as `NAME.face0.obj` and so on.
    resume : bool, optional
        Keep all that `output` holds, and add the images that it lacks.
    covariance : bool, optional
        Add each point's covariance to JSON lines, and its ellipse to overlays.
    measures : bool, optional
        Add each face's openings, pupils, irises, gaze and expression to JSON lines or CSV.
    scale : float, optional
        Units a pixel, for the specimens that have no scale. By default a DICOM image gives its
        own, in millimetres.
    coordinates : str, optional
        For a landmark file, as for `read_dataset`.
    strategy : str, optional
        For a Bayesian ASM, one of its `strategies`.
    jobs, client : optional
        As for `find_all`.
    progress : callable, optional
        Is given an iterable, a label and a total, and yields the same items.
    **options
        As for `Model.find`.

    Returns
    -------
    Summary
        What was done, passed over, unreadable or doubtful.

    Raises
    ------
    LineamentError
        If the output would replace an input, cannot hold a name, or is being written by another
        run; or if `resume` would mix the results of different models or options.

    Examples
    --------
    >>> lineament.find_to_file("photo.jpg", "faces.tps").processed
    1
    >>> summary = lineament.find_to_file("photo.jpg", "faces.tps", resume=True)
    >>> summary.processed, summary.kept
    (0, 1)
    """
    require_jobs(jobs)
    path = None if output is None else Path(output)
    format = _format_for(path, format)
    is_file = path is not None and not is_stream(path)
    if not is_file and (resume or FORMATS[format].file_a_shape):
        raise LineamentError(f"{'resuming' if resume else format} needs an output that is no pipe")
    run = FindRun(
        model=chosen(model).with_strategy(strategy),
        options=options,
        scale=checked_scale(scale),
        covariance=covariance,
        measures=measures,
        jobs=jobs,
        client=client,
        progress=progress,
    )
    if (measures or meshes is not None) and not run.model.scheme.is_face:
        raise LineamentError(f"only faces have measures and meshes, and {run.model.name} has none")
    if measures and format not in GROWING:
        raise LineamentError(f"{format} has no place for measures: choose {', '.join(GROWING)}")
    destination = Destination(
        file=path if is_file else None,
        stream=None if is_file else path,
        format=format,
        draw=None if draw is None else Path(draw),
        style=style_of(show, run.model, ellipses=covariance, is_drawn=draw is not None),
        faces=None if meshes is None else FaceFolder(Path(meshes), ".obj", "mesh", _meshes_of),
        resume=resume,
        model_file=file_of(model),
    )
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    if not isinstance(given, Iterator):
        given = list(given)
    with ExitStack() as stack:
        if isinstance(given, list) and len(given) == 1 and _is_landmark_file(given[0]):
            if measures or meshes is not None:
                raise LineamentError("measures and meshes are made from images, not from labels")
            fill_in_file(run, Path(given[0]), coordinates, destination, stack)
        elif coordinates is not None:
            raise LineamentError("coordinates are those of a landmark file, and none was given")
        else:
            find_in_images(run, given, destination, stack)
    return run.summary


def _meshes_of(result: Result) -> Iterator[Made]:
    for fit in result.faces:
        yield Made(None if fit.mesh is None else fit.mesh.to_obj().encode(), {})


def _format_for(path: Path | None, named: str | None) -> str:
    ending = path.suffix.lower() if path else ""
    usual = "jsonl" if ending == ".json" else BY_ENDING.get(ending, "jsonl")
    return str(format_of(None, named or usual))


def _is_landmark_file(given: object) -> bool:
    if not isinstance(given, str | os.PathLike):
        return False
    return Path(given).suffix.lower() in BY_ENDING and not Path(given).is_dir()
