"""How `scripts/docs` has Sphinx build the manual and the API reference as one site.

The source is the whole repository, so that links which work in a repository view work here too.
"""

import inspect
import re
from pathlib import Path

import lineament

ROOT = Path(__file__).resolve().parents[2]

# The reference groups the public names by the package that defines them.
REFERENCE_SECTIONS = {
    "Finding and fitting": ("model",),
    "The head and the eyes": ("head", "eyes"),
    "Images and video": ("images",),
    "Many files at once": ("batch",),
    "Tracking": ("tracking",),
    "Data sets and schemes": ("datasets", "schemes"),
    "Training": ("training", "features"),
    "Evaluation": ("evaluation",),
    "Errors": ("core",),
}

project = "Lineament"
release = lineament.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/reference/**", "examples/**"]
exclude_patterns = [".*", "**/node_modules", "benchmarks", "build"]
templates_path = [str(ROOT / "docs/site/templates")]
myst_heading_anchors = 4
suppress_warnings = ["ref.footnote"]  # A docstring may list a reference that it does not cite.

default_role = "py:obj"  # So that `Fit` in a docstring is a link.
autodoc_typehints = "none"  # The docstrings give the types, with the arrays' shapes.
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
napoleon_custom_sections = [("Attributes", "params_style")]  # One entry may name several.
napoleon_use_param = False
napoleon_use_rtype = False

html_theme = "sphinx_book_theme"
html_title = f"Lineament {release}"
html_theme_options = {
    "use_download_button": False,
    "footer_content_items": [],
    "navbar_persistent": [],
}
html_copy_source = False


def write_reference_index():
    """Autosummary then makes a page for each name in it."""
    functions_first = sorted(lineament.__all__, key=str.swapcase)
    unlisted = {name: getattr(lineament, name).__module__ for name in functions_first}
    text = "API reference\n=============\n\n.. currentmodule:: lineament\n\n"
    text += "These pages are made from the docstrings. Their examples assume ``import lineament``, "
    text += "``import numpy as np``, and files such as ``photo.jpg``.\n"
    for title, packages in REFERENCE_SECTIONS.items():
        text += f"\n{title}\n{'-' * len(title)}\n\n.. autosummary::\n"
        text += "   :toctree:\n   :nosignatures:\n   :template: name.rst\n\n"
        for name, module in list(unlisted.items()):
            if module.split(".")[1] in packages:
                text += f"   {name}\n"
                del unlisted[name]
    if unlisted:
        raise ValueError(f"REFERENCE_SECTIONS has no place for {unlisted}")
    (ROOT / "docs/reference").mkdir(exist_ok=True)
    (ROOT / "docs/reference/index.rst").write_text(text, "utf-8")


def add_navigation(app, page, source):
    """The README's tables of pages are also the site's table of contents."""
    if page != root_doc:
        return
    _, manual = source[0].split("\n## Manual\n")
    tables = re.findall(r"(?m)^\| (.*?) \|.*\n\| ---.*\n((?:\|.*\n)+)", manual)
    for caption, rows in tables:
        pages = [f"{title} <{file}>" for title, file in re.findall(r"\[(.*?)\]\((.*?)\.md\)", rows)]
        if caption == "Reference":
            pages.insert(0, "docs/reference/index")
        source[0] += "\n".join(
            ["\n```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```"]
        )


def skip_internal(app, what, name, member, skip, options):
    """Attributes are described in their class's docstring, and some members are not for users."""
    is_field = type(member).__name__ == "_tuplegetter"
    return skip or is_field or (inspect.getdoc(member) or "").startswith("For Lineament's own use")


def setup(app):
    write_reference_index()
    app.connect("source-read", add_navigation)
    app.connect("autodoc-skip-member", skip_internal)
