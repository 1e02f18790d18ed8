"""Reading text and writing files safely."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from lineament.errors import DatasetError, LineamentError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DatasetError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DatasetError(f"cannot read {path}: it is not UTF-8 text; save it as UTF-8") from None


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that hold something, stripped, with their 1-based numbers."""
    lines = enumerate(map(str.strip, read_text(path).splitlines()), start=1)
    return [(number, line) for number, line in lines if line]


def parse_numbers(fields: list[str], count: int, path: Path, line: int) -> list[float]:
    """`count` numbers. The fields are already apart, so a comma in one is a decimal comma."""
    try:
        numbers = [float(field.replace(",", ".")) for field in fields]
    except ValueError:
        numbers = []
    if len(numbers) != count:
        found = " ".join(fields)[:60]
        raise DatasetError(f"{path}, line {line}: expected {count} numbers, found {found!r}")
    return numbers


def split_fields(line: str) -> list[str]:
    """Numbers set apart by spaces, tabs or semicolons, or else by commas."""
    fields = [field.strip(",") for field in line.replace(";", " ").split()]
    return [field for field in (fields if len(fields) > 1 else line.split(",")) if field]


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole."""
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise LineamentError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if partial.exists():
            partial.unlink()


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)
