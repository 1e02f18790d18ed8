"""The rules for every output of `find`, `crop` and `track`: one writer, and no mixing."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NoReturn

from lineament.batch.inputs import OVERLAY
from lineament.batch.ledger import Entry, Ledger
from lineament.batch.recipe import Recipe, difference
from lineament.core.errors import LineamentError
from lineament.core.files import is_stream, real, replacing, writing
from lineament.core.locks import sole_writer
from lineament.core.text import encoded
from lineament.datasets.registry import DEEPLABCUT_LABELS
from lineament.images import read
from lineament.images.video_file import VIDEO_SUFFIXES

_LONGEST_STEM = 200  # bytes
# Results are text, which the programs that open these would call corrupt.
_BINARY_ENDINGS = (".xlsx", ".xls", ".ods", ".h5", ".parquet", ".npy", ".npz", ".mat", ".pkl")
Write = Callable[[str], None]


class CannotResumeError(LineamentError):
    """An output is not one that this run may add to."""


def refuse_to_resume(path: Path, cause: object) -> NoReturn:
    raise CannotResumeError(f"cannot resume from {path}: {cause}") from None


def require_recipe(entry: Entry, recipe: Recipe, path: Path) -> None:
    if other := difference(entry.recipe, recipe):
        refuse_to_resume(path, f"it was made with {other}. Use the same, or another output")


def require_fitting_name(path: Path) -> None:
    """Refuses a name for results that belongs to another kind of file."""
    if path.suffix.lower() in _BINARY_ENDINGS:
        raise LineamentError(
            f"cannot write {path}: {path.suffix} is not among the formats. "
            "Use .csv, which spreadsheets open, or .jsonl"
        )
    # An image or a video may become an input, under whatever name or link it is reached.
    if {path.suffix.lower(), real(path).suffix.lower()} & {*read.SUFFIXES, *VIDEO_SUFFIXES}:
        raise LineamentError(
            f"refusing to write over {path}, which names an image or video: overlays go to --draw"
        )
    if os.path.isfile(path) and not is_stream(path):  # noqa: PTH113  It never raises.
        if real(path).name.startswith(DEEPLABCUT_LABELS):
            raise LineamentError(
                f"refusing to write over {path}, which holds a DeepLabCut project's labels"
            )
        try:
            read.image_size(path)
        except LineamentError:
            return
        raise LineamentError(f"refusing to write over {path}, which is an image")


@contextmanager
def claimed(path: Path) -> Iterator[Path]:
    """Holds an output against other runs, and gives the place where it really lies."""
    target = real(path)
    with ExitStack() as stack:
        with writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(sole_writer(target))
        yield target


def short_stem(image: str) -> str:
    """An image's name with no ending, and with room left for what an output adds to it."""
    return os.fsencode(Path(image).stem)[:_LONGEST_STEM].decode(errors="ignore")


def own_or_new_name(
    ledger: Ledger,
    source: str | None,
    name_for: Callable[[str], str],
    recipe: Recipe,
    contents: str | None = None,
) -> Entry:
    """For an overlay of `source`: the name of its last one, or else a name that nothing has.

    With `contents`, the overlay of another file that was once in the same place is left alone.
    """
    ending = Path(name_for("")).suffix
    for entry in ledger.made_from(source) if source else ():
        is_ours = entry.fingerprint is None or ledger.is_intact(entry)
        is_overlay = OVERLAY in entry.name and entry.name.endswith(ending)
        is_of_it = contents is None or entry.notes.get("contents") in (None, contents)
        if is_ours and is_overlay and is_of_it:
            return Entry(entry.name, recipe, source)
    return ledger.reserve(name_for, recipe, source)


def write_all(file: IO[bytes], data: bytes) -> None:
    """An unbuffered file may take only a part at a time."""
    while (written := file.write(data)) < len(data):
        data = data[written:]


@contextmanager
def text_writer(path: Path | None) -> Iterator[Write]:
    """UTF-8 to stdout or a pipe as it comes, or to a file that appears only once it is whole."""
    if path is not None and not is_stream(path):
        with replacing(path) as file:
            yield lambda text: write_all(file, encoded(text))
        return
    with ExitStack() as stack:
        stream = _stdout() if path is None else stack.enter_context(replacing(path))

        def write(text: str) -> None:
            with writing(path or "stdout"):
                write_all(stream, encoded(text))
                stream.flush()

        yield write


def write_pieces(path: Path | None, pieces: Iterable[str]) -> None:
    with text_writer(path) as write:
        for piece in pieces:
            write(piece)


def _stdout() -> IO[bytes]:
    if not hasattr(sys.stdout, "buffer"):
        raise LineamentError("cannot write stdout: it is closed, or takes no bytes")
    with writing("stdout"):
        sys.stdout.flush()
    return sys.stdout.buffer


def redirection_of(stream: Path | None) -> Path | None:
    """The file outside the working folder in which a stream ends, if the system tells of one."""
    with suppress(OSError, ValueError, AttributeError):
        file = real(stream or f"/dev/fd/{sys.stdout.fileno()}")
        if file.is_file() and file.parent not in (real("."), real("/dev/fd")):
            return file
    return None
