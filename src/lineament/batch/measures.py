"""What is measured on a face besides its points and pose, for JSON lines and for CSV's columns."""

import math
from collections.abc import Mapping
from typing import Any

from lineament.head.expression import EXPRESSIONS
from lineament.head.opening import Opening
from lineament.model.fit import Fit

_SIDES = ("right", "left")  # The subject's.
OPENING_COLUMNS = tuple(f"{part}_opening" for part in Opening._fields)
# The keys of `measures_of`, each with a column for each of its numbers.
_COLUMNS = {
    "opening": OPENING_COLUMNS,
    "pupils": tuple(f"pupil_{side}_{axis}" for side in _SIDES for axis in "xy"),
    "iris_radii": tuple(f"{side}_iris_radius" for side in _SIDES),
    "shut": tuple(f"{side}_eye_shut" for side in _SIDES),
    "gaze": ("gaze_yaw", "gaze_pitch"),
    "gaze_in_head": ("gaze_in_head_yaw", "gaze_in_head_pitch"),
    "expression": tuple(EXPRESSIONS),
}
MEASURE_COLUMNS = tuple(column for columns in _COLUMNS.values() for column in columns)


def measures_of(fit: Fit) -> dict[str, Any]:
    """Rounded, as JSON holds them. What the fit lacks is left out."""
    measures: dict[str, Any] = {}
    if fit.opening is not None:
        measures["opening"] = _rounded(fit.opening._asdict(), 4)
    if (eyes := fit.eyes) is not None:
        measures["pupils"] = eyes.pupils.round(2).tolist()
        measures["iris_radii"] = eyes.iris_radii.round(2).tolist()
        measures["shut"] = eyes.shut.round(3).tolist()
    for key, gaze in (("gaze", fit.gaze), ("gaze_in_head", fit.gaze_in_head)):
        if gaze is not None and not math.isnan(gaze.yaw):
            measures[key] = _rounded(gaze._asdict(), 1)
    if fit.expression is not None:
        measures["expression"] = _rounded(fit.expression, 3)
    return measures


def measure_cells(measures: Mapping[str, Any]) -> dict[str, float]:
    """The same by their columns."""
    cells: dict[str, float] = {}
    for key, value in measures.items():
        if key == "pupils":
            value = [*value[0], *value[1]]
        numbers = value.values() if isinstance(value, dict) else value
        cells.update(zip(_COLUMNS[key], numbers, strict=True))
    return cells


def _rounded(numbers: Mapping[str, float], decimals: int) -> dict[str, float]:
    return {name: round(number, decimals) for name, number in numbers.items()}
