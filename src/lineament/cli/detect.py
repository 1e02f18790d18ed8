"""`lineament detect`."""

from contextlib import closing

from lineament.cli.find import images_named
from lineament.cli.options import (
    AnyRotation,
    DetectorName,
    Images,
    Jobs,
    MaxFaces,
    MinFace,
    ModelName,
    Threshold,
    keep_blas_to_one_thread,
)
from lineament.cli.output import close_with
from lineament.core.bundled import DEFAULT_MODEL


def detect(
    inputs: Images,
    model: ModelName = DEFAULT_MODEL,
    jobs: Jobs = None,
    min_face: MinFace = None,
    threshold: Threshold = None,
    max_faces: MaxFaces = None,
    any_rotation: AnyRotation = False,
    detector: DetectorName = None,
) -> None:
    """Find faces' boxes and scores, with no landmarks. Prints one JSON line an image.

    It uses the face detector that the model names.

    An image that cannot be read gets a record of its error, and the exit status is then 1.
    """
    keep_blas_to_one_thread()
    from lineament.batch.box_lines import box_lines
    from lineament.batch.outputs import write_pieces
    from lineament.batch.summary import Summary
    from lineament.cli.first_run import announce_compiling
    from lineament.model.detect import detector_of

    announce_compiling(will_fit=False)
    summary = Summary()
    lines = box_lines(
        images_named(inputs),
        summary,
        jobs,
        min_face=min_face,
        threshold=threshold,
        max_faces=max_faces,
        any_rotation=any_rotation,
        detector=detector or detector_of(model),
    )
    with closing(lines):
        write_pieces(None, lines)
    close_with(summary)
