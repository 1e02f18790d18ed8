"""The JSON line that `lineament find` prints for each image."""

from collections.abc import Iterable

from lineament.fit import Fit
from lineament.formats.json_lines import to_json


def fits_line(image: str, fits: Iterable[Fit], *, covariance: bool = False) -> str:
    return to_json({"image": image, "faces": [fit_record(fit, covariance) for fit in fits]})


def error_line(image: str, error: Exception) -> str:
    return to_json({"image": image, "error": str(error)})


def fit_record(fit: Fit, covariance: bool = False) -> dict[str, object]:
    record: dict[str, object] = {
        "points": fit.points.round(2).tolist(),
        "confidence": round(fit.confidence, 4),
        "scheme": fit.scheme.name,
        "box": [round(edge, 2) for edge in fit.box],
    }
    if fit.pose is not None:
        record["pose"] = {axis: round(angle, 1) for axis, angle in fit.pose._asdict().items()}
    if covariance:
        record["covariance"] = fit.covariance.round(4).tolist()
    return record
