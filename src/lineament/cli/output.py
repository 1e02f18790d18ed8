"""Where the commands' lines go, and what their output files are called."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lineament.formats.files import replacing

Write = Callable[[str], object]


@contextmanager
def text_writer(output: Path | None) -> Iterator[Write]:
    """To stdout, or to a file that appears only once it is whole."""
    if output is None:
        yield lambda text: (sys.stdout.write(text), sys.stdout.flush())
    else:
        with replacing(output) as file:
            yield lambda text: file.write(text.encode(errors="surrogateescape"))


class UniqueStems:
    """Names for outputs, after their inputs, with a number where two would be the same."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def next(self, source: str, suffix: str = "") -> str:
        stem = name = (Path(source).stem or Path(source).resolve().name) + suffix
        while name.casefold() in self._counts:
            self._counts[stem.casefold()] += 1
            name = f"{stem}-{self._counts[stem.casefold()]}"
        self._counts[name.casefold()] = 1
        return name
