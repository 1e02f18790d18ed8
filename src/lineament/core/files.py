"""Writing files safely, and naming one file from another's folder."""

import errno
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, groupby
from pathlib import Path
from typing import IO

from lineament.core.errors import LineamentError
from lineament.core.locks import holding

_LEFTOVER = re.compile(r"\.[0-9a-f]{12}\.(partial|lock)")
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/[^/]+)/fd/\d+")


def real(path: str | os.PathLike[str]) -> Path:
    """Where `path` leads. Unlike `Path.resolve`, it stands a loop of links."""
    return Path(os.path.realpath(path))


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device or an open descriptor, which cannot be replaced."""
    if _DESCRIPTOR.fullmatch(path.as_posix()):
        return True
    try:
        mode = path.stat().st_mode
    except (OSError, ValueError):
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def is_closed_pipe(error: OSError) -> bool:
    """Windows calls a write to one an invalid argument."""
    on_windows = os.name == "nt" and error.errno == errno.EINVAL and error.filename is None
    return on_windows or isinstance(error, BrokenPipeError)


@contextmanager
def writing(name: object) -> Iterator[None]:
    """Turns the system's errors into one that names the file. A closed pipe is no error."""
    try:
        yield
    except OSError as error:
        if is_closed_pipe(error):
            raise
        raise LineamentError(f"cannot write {name}: {error.strerror or error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path`, and its mode, only once it is whole.

    A link or a pipe is written through. If `path` cannot be replaced, as when a spreadsheet has it
    open, the finished file is kept beside it under the name that the error gives.
    """
    with writing(path):
        if is_stream(path):
            with path.open("ab") as stream:
                yield stream
            return
        target = real(path)
        if target.is_dir():
            raise LineamentError(f"cannot write {path}: it is a folder")
        with _partial_in(target.parent) as partial, _filling(partial, target, path) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())


def replace_each(files: Iterable[tuple[Path, Iterable[bytes]]]) -> None:
    """As `replacing`, for files and their pieces, but several times quicker for many small ones.

    New files in one folder share a lock. They put no earlier file at risk, so nothing waits for
    them to reach the disk.
    """
    for folder, run in groupby(files, lambda file: file[0].parent):
        with ExitStack() as stack:
            partial = None
            for path, pieces in run:
                with writing(path):
                    if os.path.lexists(path) or is_stream(path):
                        opened = replacing(path)
                    else:
                        partial = partial or stack.enter_context(_partial_in(real(folder)))
                        opened = _filling(partial, partial.with_name(path.name), path)
                    with opened as file:
                        file.writelines(pieces)


@contextmanager
def _partial_in(folder: Path) -> Iterator[Path]:
    """A name for an unfinished file, whose lock keeps `remove_leftovers` from deleting it."""
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{secrets.token_hex(6)}.partial"
    with holding(partial.with_suffix(".lock")):
        yield partial


@contextmanager
def _filling(partial: Path, target: Path, name: Path) -> Iterator[IO[bytes]]:
    """The file `partial`, which then becomes `target`. `name` is the user's for that."""
    try:
        with partial.open("xb") as file:
            _copy_access(target, partial)
            yield file
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    _put_in_place(partial, target, name)


def _copy_access(old: Path, new: Path) -> None:
    """As far as the file system and the user's rights allow."""
    with suppress(OSError):
        status = old.stat()
        new.chmod(stat.S_IMODE(status.st_mode))
        if hasattr(os, "chown"):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)


def _put_in_place(partial: Path, target: Path, name: Path) -> None:
    try:
        partial.replace(target)
    except OSError as error:
        marks = (".new" if number == 1 else f".new-{number}" for number in count(1))
        names = (target.with_name(target.stem + mark + target.suffix) for mark in marks)
        kept = next(other for other in names if not os.path.lexists(other))
        shutil.move(partial, kept)
        raise LineamentError(
            f"cannot replace {name}: {error.strerror or error}. Is it open in another program? "
            f"The finished file is kept as {kept}"
        ) from None


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def remove_leftovers(folder: Path) -> None:
    """Deletes the partial files and locks that killed processes left in `folder`."""
    with suppress(OSError), os.scandir(folder) as entries:
        for stem in {Path(entry.name).stem for entry in entries if _LEFTOVER.fullmatch(entry.name)}:
            with suppress(OSError), holding(folder / f"{stem}.lock") as abandoned:
                if abandoned:
                    (folder / f"{stem}.partial").unlink(missing_ok=True)


def protect(inputs: Iterable[object], outputs: Iterable[Path]) -> None:
    """Refuse to write over an input, under any of its names, or in place of a folder."""
    existing = {}
    for path in outputs:
        if os.path.isdir(path):  # noqa: PTH112  `Path.is_dir` raises if the name is too long.
            raise LineamentError(f"cannot write {path}: it is a folder")
        if (identity := _identity(path)) is not None:
            existing[identity] = path
    for source in inputs if existing else ():
        if isinstance(source, Path) and (identity := _identity(source)) in existing:
            raise LineamentError(f"refusing to write over the input {existing[identity]}")


def _identity(path: Path) -> object:
    """Of a regular file. A terminal can be both read and written."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    # Some of Windows's network drives number every file 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(real(path))


def relative_path(path: str | os.PathLike[str], folder: str | os.PathLike[str]) -> str:
    """The way from `folder` to `path`, with forward slashes. It is absolute across drives."""
    try:
        way = os.path.relpath(path, folder)
    except ValueError:
        way = os.path.abspath(path)  # noqa: PTH100  Links are not to be followed.
    return way.replace(os.sep, "/")


def common_folder(folders: Iterable[Path]) -> Path | None:
    """The deepest that holds all of them. None if there are none, or they are on several drives."""
    try:
        return Path(os.path.commonpath(list(folders)))
    except ValueError:
        return None
