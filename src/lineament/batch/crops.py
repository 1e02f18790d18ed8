"""Which faces of an image are cropped, and how."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from lineament.batch.face_files import Made
from lineament.batch.results import Result
from lineament.core.errors import LineamentError
from lineament.core.resampling import to_grey
from lineament.features.sharpness import sharpness
from lineament.images.read import read_image
from lineament.images.write import encoded
from lineament.model.fit import Fit
from lineament.model.model import Model

FORMATS = ("png", "jpg")
_SHARPNESS_SIZE = 96  # px. It is measured on the face alone, at one size for all crops.


@dataclass(frozen=True, kw_only=True)
class Cropping:
    """The options of `crop_to_folder`, under the same names."""

    template: str | None
    size: int | None
    margin: float
    crop_format: str
    max_yaw: float | None
    max_pitch: float | None
    min_visibility: float | None
    min_sharpness: float | None
    min_confidence: float | None

    def check(self, model: Model) -> None:
        if self.crop_format not in FORMATS:
            raise LineamentError(f"a crop is {' or '.join(FORMATS)}, not {self.crop_format!r}")
        for name in ("max_yaw", "max_pitch"):
            if (degrees := getattr(self, name)) is not None:
                if not model.scheme.is_face:
                    raise LineamentError(f"{name} is for faces, and {model.name} is not of faces")
                if not degrees >= 0:
                    raise LineamentError(f"{name} is in degrees either way, from 0; got {degrees}")
        for name in ("min_visibility", "min_sharpness", "min_confidence"):
            if (share := getattr(self, name)) is not None and not 0 <= share <= 1:
                raise LineamentError(f"{name} is from 0 to 1; got {share}")
        mean = model.cascade.mean
        usual = Fit(100 * mean, np.tile(np.eye(2), (len(mean), 1, 1)), 1.0, model.scheme)
        usual.crop_transform(self.size, self.margin, self.template)

    def crops(self, result: Result) -> Iterator[Made]:
        """The image is decoded again, since finding may have read it in grey, and reduced."""
        pixels = cache(partial(read_image, result.image))
        for fit in result.faces:
            if cause := self._cause_to_leave_out(fit):
                yield Made(None, {"left_out": cause})
                continue
            sharp = round(sharpness(to_grey(fit.crop(pixels(), _SHARPNESS_SIZE, 0.0))), 3)
            if sharp < (self.min_sharpness or 0):
                yield Made(None, {"left_out": "sharpness", "sharpness": sharp})
                continue
            crop = fit.crop(pixels(), self.size, self.margin, self.template)
            matrix = fit.crop_transform(self.size, self.margin, self.template)
            details = {"sharpness": sharp, "crop_transform": matrix.round(6).tolist()}
            yield Made(encoded(crop, f".{self.crop_format}"), details)

    def _cause_to_leave_out(self, fit: Fit) -> str | None:
        for axis, most in (("yaw", self.max_yaw), ("pitch", self.max_pitch)):
            if most is not None and (fit.pose is None or abs(getattr(fit.pose, axis)) > most):
                return axis
        if fit.confidence < (self.min_confidence or 0):
            return "confidence"
        return "visibility" if fit.visibility.mean() < (self.min_visibility or 0) else None
