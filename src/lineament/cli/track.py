"""`lineament track`."""

import math
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from lineament.cli.options import (
    Covariance,
    DetectorName,
    Effort,
    Jobs,
    MaxFaces,
    MinFace,
    ModelName,
    Show,
    StrategyName,
    Threshold,
    keep_blas_to_one_thread,
)
from lineament.cli.output import close_with, progress_for
from lineament.core.bundled import DEFAULT_MODEL


class Format(StrEnum):
    jsonl = "jsonl"
    csv = "csv"
    dlc = "dlc"


def track(
    videos: Annotated[
        list[str],
        typer.Argument(help="Video files, folders of them or of frames, or a camera's number."),
    ],
    model: ModelName = DEFAULT_MODEL,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A .csv or .jsonl file; for many videos, a folder.",
        ),
    ] = None,
    file_format: Annotated[
        Format | None,
        typer.Option("--format", case_sensitive=False, help="By default, from the output's name."),
    ] = None,
    draw: Annotated[
        str | None,
        typer.Option(
            metavar="PATH", help="Save an overlay as this video; for many, in this folder."
        ),
    ] = None,
    show: Show = "",
    start: Annotated[float, typer.Option(min=0, help="Begin here, in seconds.")] = 0.0,
    end: Annotated[float, typer.Option(min=0, help="Stop here, in seconds.")] = math.inf,
    fps: Annotated[float, typer.Option(help="The rate of a folder of frames.")] = 30.0,
    smoothing: Annotated[
        bool, typer.Option(help="Steady the points. Turn it off to measure motion.")
    ] = True,
    remove_pose: Annotated[
        bool, typer.Option("--remove-pose", help="Give points as if seen from the front.")
    ] = False,
    covariance: Covariance = False,
    boxes: Annotated[
        bool, typer.Option("--boxes", help="Follow faces' boxes alone, with no landmarks.")
    ] = False,
    hold: Annotated[
        float | None,
        typer.Option(min=0, help="With --boxes: seconds for which a lost box is still given."),
    ] = None,
    detect_every: Annotated[
        float | None, typer.Option(min=0, help="Seconds between looks for newcomers, 1 by default.")
    ] = None,
    max_gap: Annotated[
        float | None, typer.Option(min=0, help="Seconds for which a lost id is kept, 5 by default.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Track only the videos that have no results yet.")
    ] = False,
    jobs: Jobs = None,
    min_face: MinFace = None,
    threshold: Threshold = None,
    max_faces: MaxFaces = None,
    detector: DetectorName = None,
    effort: Effort = 1,
    strategy: StrategyName = None,
) -> None:
    """Follow faces, or a model's objects, through videos. Every frame gets a row.

    The frames of a damaged video that can be read are kept, and the exit status is then 1.
    """
    keep_blas_to_one_thread()
    from lineament.batch.track_to_file import track_to_file
    from lineament.cli.first_run import announce_compiling

    announce_compiling(will_fit=not boxes)
    # Each of the two trackers refuses the other's options, so only those that were set go on.
    options: dict[str, Any] = {
        "smoothing": None if smoothing else False,
        "effort": effort if effort > 1 else None,
        "detect_every": detect_every,
        "max_gap": max_gap,
        "hold": hold,
    }
    summary = track_to_file(
        map(_file_or_camera, videos),
        output,
        model,
        format=file_format and file_format.value,
        draw=draw,
        show=show,
        resume=resume,
        start=start,
        end=end,
        fps=fps,
        remove_pose=remove_pose,
        covariance=covariance,
        boxes=boxes,
        strategy=strategy,
        jobs=jobs,
        progress=progress_for(output),
        min_face=min_face,
        threshold=threshold,
        max_faces=max_faces,
        detector=detector,
        **{name: value for name, value in options.items() if value is not None},
    )
    close_with(summary)


def _file_or_camera(given: str) -> str | int:
    if camera := re.fullmatch(r"/dev/video(\d+)", given):
        return int(camera[1])
    return int(given) if given.isdecimal() and not Path(given).exists() else given
