"""`lineament crop`."""

from pathlib import Path
from typing import Annotated

import typer

from lineament.cli.find import images_named
from lineament.cli.options import (
    AnyRotation,
    DetectorName,
    Effort,
    Images,
    Jobs,
    MaxFaces,
    MinFace,
    ModelName,
    Threshold,
    keep_blas_to_one_thread,
)
from lineament.cli.output import close_with, progress_for
from lineament.core.bundled import DEFAULT_MODEL


def crop(
    inputs: Images,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the crops.")],
    template: Annotated[
        str | None, typer.Option(help="arcface or ffhq. By default, upright and centred.")
    ] = None,
    size: Annotated[
        int | None, typer.Option(help="The side in pixels. By default the template's, or 256.")
    ] = None,
    margin: Annotated[
        float, typer.Option(help="With no template: what is kept on each side, as a share.")
    ] = 0.25,
    file_format: Annotated[str, typer.Option("--format", help="png or jpg.")] = "png",
    max_yaw: Annotated[
        float | None, typer.Option(help="Leave out faces turned by more degrees.")
    ] = None,
    max_pitch: Annotated[
        float | None, typer.Option(help="Leave out faces tilted up or down by more degrees.")
    ] = None,
    min_visibility: Annotated[
        float | None, typer.Option(help="Leave out faces with a smaller share of points in view.")
    ] = None,
    min_sharpness: Annotated[
        float | None, typer.Option(help="Leave out blurred faces: from 0 to 1, such as 0.4.")
    ] = None,
    min_confidence: Annotated[
        float | None, typer.Option(help="Leave out doubtful fits: from 0 to 1, such as 0.5.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Add only the crops that the folder lacks.")
    ] = False,
    model: ModelName = DEFAULT_MODEL,
    jobs: Jobs = None,
    min_face: MinFace = None,
    threshold: Threshold = None,
    max_faces: MaxFaces = None,
    any_rotation: AnyRotation = False,
    detector: DetectorName = None,
    effort: Effort = 1,
) -> None:
    """Save an aligned crop of every face, and a list of them in crops.jsonl.

    An image that cannot be read gets a record of its error, and the exit status is then 1.
    """
    keep_blas_to_one_thread()
    from lineament.batch.crop_to_folder import crop_to_folder
    from lineament.cli.first_run import announce_compiling

    announce_compiling()
    summary = crop_to_folder(
        images_named(inputs),
        output,
        model,
        template=template,
        size=size,
        margin=margin,
        format=file_format,
        max_yaw=max_yaw,
        max_pitch=max_pitch,
        min_visibility=min_visibility,
        min_sharpness=min_sharpness,
        min_confidence=min_confidence,
        resume=resume,
        jobs=jobs,
        progress=progress_for(output),
        min_face=min_face,
        threshold=threshold,
        max_faces=max_faces,
        any_rotation=any_rotation,
        detector=detector,
        effort=effort,
    )
    close_with(summary, always=True)
