"""Putting a section's tables into a Markdown page, between two comments that name it."""

import threading

from lineament.core.files import write_atomically

_EDITING = threading.Lock()


def markers(name):
    return f"<!-- begin {name} -->", f"<!-- end {name} -->"


def has_place(path, name):
    return _around(path, name) is not None


def fill(path, name, tables):
    """The page is read afresh, so that what was written to it meanwhile is kept."""
    with _EDITING:
        before, after = _around(path, name)
        write_atomically(path, f"{before}\n\n{tables}\n\n{after}".encode())


def _around(path, name):
    """The text up to the section's tables and the text after them, or None."""
    begin, end = markers(name)
    before, _, rest = path.read_text(encoding="utf-8").partition(begin)
    _, found, after = rest.partition(end)
    return (before + begin, end + after) if found else None
