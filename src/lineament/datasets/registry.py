"""The landmark formats, one record each. It imports nothing heavy, so `--help` can list them."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from lineament.core.errors import DatasetError


@dataclass(frozen=True, kw_only=True)
class Format:
    """How a format is read and written, and what it can hold.

    Attributes:
        reader: "module:name" in `datasets.formats` of a function from a path, a wanted scheme and
            an `ImageLinks` to `Labels`. Formats with one ending share a reader.
        writer: The same, of a subclass of `Writer`.
        holds: Which of "names", "ids", "scales" and "boxes" come back.
        file_a_shape: Whether a data set is a folder of files, each of a shape or of an image.
        appendable: Whether it is a header and then records, with nothing after them.
        marks_empty, marks_confidence, marks_errors: Whether it can say that an image has no
            object, how sure a model was, and that an image could not be read.
        marks_visibility: Whether it can say that a point is hidden.
    """

    name: str
    ending: str
    reader: str
    writer: str
    holds: tuple[str, ...] = ()
    file_a_shape: bool = False
    appendable: bool = False
    marks_empty: bool = True
    marks_confidence: bool = True
    marks_errors: bool = False
    marks_visibility: bool = False

    def load(self, part: str) -> Any:
        """Its `reader` or `writer`."""
        return resolve_name(f"lineament.datasets.formats.{part}")


DEEPLABCUT_LABELS = "CollectedData_"  # How such a file's name begins, before the scorer.
_EVERYTHING = ("names", "ids", "scales", "boxes")
# Of those that share an ending, the first is meant by it.
_RECORDS = (
    Format(
        name="jsonl",
        ending=".jsonl",
        reader="json_lines:read_json_lines",
        writer="json_lines:JsonLinesWriter",
        holds=_EVERYTHING,
        marks_visibility=True,
        appendable=True,
        marks_errors=True,
    ),
    Format(
        name="csv",
        ending=".csv",
        reader="csv:read_csv",
        writer="csv_writers:WideWriter",
        holds=_EVERYTHING,
        marks_visibility=True,
        appendable=True,
        marks_errors=True,
    ),
    Format(
        name="csv-long",
        ending=".csv",
        reader="csv:read_csv",
        writer="csv_writers:LongWriter",
        holds=_EVERYTHING,
        marks_visibility=True,
        appendable=True,
        marks_errors=True,
    ),
    Format(
        name="muct",
        ending=".csv",
        reader="csv:read_csv",
        writer="csv_writers:MuctWriter",
        appendable=True,
        marks_confidence=False,
    ),
    Format(
        name="tps",
        ending=".tps",
        reader="tps:read_tps",
        writer="tps:TpsWriter",
        holds=("ids", "scales"),
        appendable=True,
    ),
    Format(
        name="tpsdig",
        ending=".tps",
        reader="tps:read_tps",
        writer="tps:TpsDigWriter",
        holds=("ids", "scales"),
        appendable=True,
    ),
    Format(
        name="xml",
        ending=".xml",
        reader="imglab:read_xml",
        writer="imglab:ImglabWriter",
        holds=("names", "ids", "boxes"),
        marks_visibility=True,
    ),
    Format(
        name="coco",
        ending=".json",
        reader="coco:read_json",
        writer="coco_writers:CocoWriter",
        holds=_EVERYTHING,
        marks_visibility=True,
    ),
    Format(
        name="coco-results",
        ending=".json",
        reader="coco:read_json",
        writer="coco_writers:CocoResultsWriter",
        holds=("ids", "scales"),
        marks_visibility=True,
        marks_empty=False,
    ),
    Format(name="shape", ending=".shape", reader="stasm:read_shapes", writer="stasm:ShapeWriter"),
    Format(name="ss", ending=".shape", reader="stasm:read_shapes", writer="stasm:OldShapeWriter"),
    Format(
        name="pts",
        ending=".pts",
        reader="pts:read_pts_file",
        writer="pts:PtsWriter",
        file_a_shape=True,
        marks_empty=False,
        marks_confidence=False,
    ),
    Format(
        name="asf",
        ending=".asf",
        reader="asf:read_asf_file",
        writer="asf:AsfWriter",
        file_a_shape=True,
        marks_empty=False,
    ),
    Format(
        name="dlc",
        ending=".csv",
        reader="csv:read_csv",
        writer="deeplabcut:LabelsWriter",
        holds=("names",),
        marks_confidence=False,
    ),
    Format(
        name="dlc-scored",
        ending=".csv",
        reader="csv:read_csv",
        writer="deeplabcut:ScoredWriter",
        holds=("names",),
        marks_visibility=True,
    ),
    Format(
        name="cvat",
        ending=".xml",
        reader="imglab:read_xml",
        writer="cvat_writer:CvatWriter",
        holds=("names", "ids", "scales"),
        marks_visibility=True,
    ),
    Format(
        name="labelme",
        ending=".json",
        reader="labelme:read_labelme",
        writer="labelme:LabelMeWriter",
        holds=_EVERYTHING,
        file_a_shape=True,
        marks_visibility=True,
    ),
    Format(
        name="yolo",
        ending=".txt",
        reader="projects:read_project",
        writer="yolo_writer:YoloWriter",
        holds=("names", "boxes"),
        file_a_shape=True,
        marks_confidence=False,
        marks_visibility=True,
    ),
)
FORMATS = {record.name: record for record in _RECORDS}
BY_ENDING = {record.ending: record.name for record in reversed(_RECORDS)}
# YOLO's text files mean nothing without the YAML file that describes them.
BY_ENDING |= dict.fromkeys((".yaml", ".yml"), BY_ENDING.pop(".txt"))
_OF_OTHER_TOOLS = {
    ".fcsv": "3D Slicer's",
    ".h5": "HDF5, of which DeepLabCut keeps a copy as CSV",
    ".mat": "MATLAB's",
    ".nts": "NTSYS's",
    ".ods": "a spreadsheet's",
    ".slp": "SLEAP's",
    ".tem": "PsychoMorph's",
    ".txt": "bare text (save a table as CSV in UTF-8, and for YOLO give its data.yaml)",
    ".xls": "Excel's",
    ".xlsx": "Excel's",
}


def format_of(path: Path | None, named: str | None = None) -> str | None:
    """The format that is named, or else that `path` ends in. None for a folder."""
    if named is not None:
        if named.lower() not in FORMATS:
            raise DatasetError(f"unknown format {named!r}: choose from {', '.join(FORMATS)}")
        return named.lower()
    if path is None or not path.suffix or path.is_dir():
        return None
    ending = path.suffix.lower()
    if ending not in BY_ENDING:
        whose = f"its format is {_OF_OTHER_TOOLS[ending]}; " if ending in _OF_OTHER_TOOLS else ""
        raise DatasetError(
            f"{path}: {whose}expected a folder, or a name ending in {', '.join(sorted(BY_ENDING))}"
        )
    return BY_ENDING[ending]


def not_ours(path: Path, whose: str) -> DatasetError:
    """For a file that has one of our endings, but another tool's layout."""
    return DatasetError(
        f"{path} is {whose}, which Lineament does not read. Export COCO keypoints, or a CSV file "
        "with the columns image, point, x and y"
    )
