"""`crop_to_folder`: from images to a folder of aligned faces."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lineament.batch.crops import FORMATS, Cropping
from lineament.batch.face_files import FaceFolder
from lineament.batch.find_all import require_jobs
from lineament.batch.find_jobs import Destination, find_in_images
from lineament.batch.find_run import FindRun
from lineament.batch.find_to_file import PathChoice
from lineament.batch.summary import Summary
from lineament.core.errors import LineamentError
from lineament.core.progress import Progress, silent
from lineament.images.read import SUFFIXES
from lineament.model.choice import ModelChoice, chosen, file_of
from lineament.model.model import DEFAULT_MODEL

INDEX = "crops.jsonl"


def crop_to_folder(
    inputs: PathChoice | Iterable[PathChoice],
    folder: PathChoice,
    model: ModelChoice = DEFAULT_MODEL,
    *,
    template: str | None = None,
    size: int | None = None,
    margin: float = 0.25,
    format: str = "png",
    max_yaw: float | None = None,
    max_pitch: float | None = None,
    min_visibility: float | None = None,
    min_sharpness: float | None = None,
    min_confidence: float | None = None,
    resume: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Summary:
    """Save an aligned crop of every face in many images, as `lineament crop` does.

    The faces of `a.jpg` become `a.face0.png`, `a.face1.png` and so on. The folder also gets
    `crops.jsonl`, which is what `find_to_file` would write, with each face's crop or the filter
    that left it out. An image that cannot be read is logged and counted, and the run goes on.

    Parameters
    ----------
    inputs : path, or an iterable of paths
        Images, folders and glob patterns.
    folder : path
        Where the crops go.
    model : Model, str or path, optional
        A model, a bundled model's name or a model file.
    template, size, margin : optional
        As for `Fit.crop`.
    format : {"png", "jpg"}, optional
        Of the crops.
    max_yaw, max_pitch : float, optional
        Leave out faces that are turned or tilted by more degrees than this, either way.
    min_visibility : float, optional
        Leave out faces whose points have a lower mean `visibility`.
    min_sharpness : float, optional
        Leave out faces that are less sharp, from 0 to 1, when they are 96 px across. A clear
        face has 0.5 or more, and a plainly blurred one under 0.4.
    min_confidence : float, optional
        Leave out fits with a lower `confidence`.
    resume : bool, optional
        Keep the crops that are there, and add those that are lacking.
    jobs, progress : optional
        As for `find_to_file`.
    **options
        As for `Model.find`.

    Returns
    -------
    Summary
        What was saved, filtered out, passed over, unreadable or doubtful.

    Raises
    ------
    LineamentError
        If an option is out of range, another run is cropping to the folder, or `resume` would mix
        the results of different models or options.

    Examples
    --------
    >>> lineament.crop_to_folder("photo.jpg", "crops", template="arcface", max_yaw=30).saved
    1
    >>> lineament.read_image("crops/photo.face0.png").shape
    (112, 112, 3)
    """
    require_jobs(jobs)
    path = Path(folder)
    if os.path.isfile(path) or (path.suffix.lower() in SUFFIXES and not path.is_dir()):  # noqa: PTH113
        raise LineamentError(f"{path} names a file, but crops go in a folder")
    cropping = Cropping(
        template=template and template.lower(),
        size=size,
        margin=margin,
        crop_format=format.lower().replace("jpeg", "jpg"),
        max_yaw=max_yaw,
        max_pitch=max_pitch,
        min_visibility=min_visibility,
        min_sharpness=min_sharpness,
        min_confidence=min_confidence,
    )
    run = FindRun(model=chosen(model), options=options, jobs=jobs, progress=progress)
    cropping.check(run.model)
    ending = f".{cropping.crop_format}"
    others = frozenset(f".{name}" for name in FORMATS) - {ending}
    destination = Destination(
        file=path / INDEX,
        format="jsonl",
        faces=FaceFolder(path, ending, "crop", cropping.crops, others),
        settings={"command": "crop", **asdict(cropping)},
        resume=resume,
        model_file=file_of(model),
    )
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    with ExitStack() as stack:
        find_in_images(run, given, destination, stack)
    return run.summary
