"""`lineament info`."""

import textwrap
from typing import Annotated

import typer

import lineament
from lineament.cli.shared import MODEL_HELP


def info(
    model: Annotated[str, typer.Argument(help=MODEL_HELP)] = "face68",
    points: Annotated[
        bool, typer.Option("--points", help="List each point's number and name.")
    ] = False,
) -> None:
    """Show a model's card: its scheme, data, terms, recipe and figures."""
    loaded = lineament.load(model)
    scheme, sizes = loaded.scheme, (f"{stage.framing.size:.0f}" for stage in loaded.cascade.stages)
    facts = {
        "name": loaded.name,
        "scheme": f"{scheme.name}, {len(scheme)} points",
        "groups": ", ".join(scheme.groups) or "none",
        "stages": f"the object at {', '.join(sizes)} px",
        **loaded.card,
    }
    for key, value in facts.items():
        print(textwrap.fill(f"{key:<9} {value}", 100, subsequent_indent=" " * 10))
    if points:
        print(*(f"{number:>4}  {name}" for number, name in enumerate(scheme.points)), sep="\n")
