"""A trained model: find objects, fit their landmarks, save and load."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lineament.core import storage
from lineament.core.arrays import Array, Float64Array, UInt8Array, freeze, frozen, require
from lineament.core.boxes import checked_box
from lineament.core.bundled import BUNDLED_MODELS as BUNDLED_MODELS
from lineament.core.bundled import DEFAULT_MODEL as DEFAULT_MODEL
from lineament.core.bundled import KNOWN_MODELS, bundled_file
from lineament.core.errors import LineamentError, ModelError
from lineament.core.files import write_atomically
from lineament.core.geometry import size_of
from lineament.detection.registry import DEFAULT_DETECTOR, DetectorChoice, get_detector
from lineament.detection.templates import TemplateDetector
from lineament.eyes.window import cut_eyes
from lineament.fitting.calibration import CONFIDENT, LOST
from lineament.fitting.cascade import Cascade, Outcome
from lineament.fitting.clm.strategies import Strategy
from lineament.fitting.ensemble import averaged
from lineament.fitting.handedness import HANDEDNESS, in_mirror, reflected_outcome
from lineament.fitting.multiview import Multiview, Submodels
from lineament.fitting.objects import ObjectSubmodels
from lineament.fitting.parts.framing import PartFraming
from lineament.fitting.parts.search import PartSearch
from lineament.fitting.stage import Stage, search
from lineament.fitting.starts import AtPoints, InBox, InPose
from lineament.images.read import ImageSource, Reduced, as_pixels, read_reduced
from lineament.model.arguments import (
    Pins,
    check_effort,
    check_max_faces,
    check_min_face,
    checked_logit,
    checked_pins,
    checked_start,
    has_extent,
    require_extent,
)
from lineament.model.face_finder import FaceFinder
from lineament.model.fit import Fit
from lineament.model.object_finder import ObjectFinder
from lineament.model.reduced_decode import first_decoding, larger_side
from lineament.model.registry import KINDS
from lineament.schemes import Scheme
from lineament.shape.pca import ShapeModel

_FLEXIBLE = 0.02  # Of the size: how far points stray from the mean shape. A wing's stray 0.01.
_WORTH_DETAIL = 1.5  # Times the object's size in the crop of `detail`.


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained landmark model, as `load` and `train` return it.

    It plays the parts of both dlib's detector and its shape predictor. It is immutable, picklable,
    and safe to share between threads.

    Attributes
    ----------
    scheme : Scheme
        What each of its n points means.
    card : mapping
        Its data, terms, recipe and figures. Read-only.
    strategies : mapping
        A Bayesian ASM's ways to search, by name, each tuned in training.
    cascade, multiview
        The stages that fit the points; and a three-quarter submodel, if there is one.
    placement : (n, 2) ndarray
        Where the points usually lie, as shares of the image's width and height.
    shapes
        A PCA of the training shapes.
    locator
        Proposes where an object that is not a face lies.
    detail
        A last stage for objects much larger than its crop. The tracker does without it.
    detector : str
        The name of the face detector that `find` uses unless it is given another.
    search, closer
        For other objects, where training found that they help: a search of the whole image for
        each point on its own, and a last, closer look at each.
    handedness : str
        "mixed" if it learnt from both left and right specimens; "one" if from one side, which it
        can tell from the other; and "none" if it never looks for a mirror image.

    Examples
    --------
    >>> model = lineament.load("face68")
    >>> model
    Model('face68', 68 points in scheme ibug68)
    >>> len(model.find("photo.jpg"))
    1
    """

    scheme: Scheme
    cascade: Cascade
    placement: Float64Array
    shapes: ShapeModel
    multiview: Multiview | None = None
    card: Mapping[str, Any] = field(default_factory=dict)
    strategies: Mapping[str, Strategy] = field(default_factory=dict)
    locator: TemplateDetector | None = None
    detail: Stage | None = None
    detector: str = DEFAULT_DETECTOR
    search: PartSearch | None = None
    closer: Stage | None = None
    handedness: str = "none"

    def __post_init__(self) -> None:
        counts = {len(self.cascade.mean), len(self.shapes.mean)}
        if self.multiview is not None:
            counts.add(len(self.multiview.turned.mean))
        if self.locator is not None:
            counts.add(len(self.locator.shape))
        if self.search is not None:
            counts.add(len(self.search.cascade.mean))
        counts |= {stage.point_count for stage in (self.detail, self.closer) if stage}
        require(self.handedness in HANDEDNESS, f"unknown handedness {self.handedness!r}")
        require(counts == {len(self.scheme)}, "a model's scheme has other points")
        freeze(self, "placement", np.float64, len(self.scheme), 2)
        object.__setattr__(self, "card", frozen(self.card))
        object.__setattr__(self, "strategies", frozen(self.strategies))

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {len(self.scheme)} points in scheme {self.scheme.name})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (storage.pack(self, _KINDS),)

    @property
    def name(self) -> str:
        """The name on its card."""
        return str(self.card.get("name", "unnamed"))

    @property
    def is_loose(self) -> bool:
        """Whether training found that its points move too freely to be fitted as one shape."""
        return self.search is not None and self.search.rigidity is None

    @cached_property
    def sees_colour(self) -> bool:
        """Whether it should be given images in colour. Most models see only grey."""
        stages = (*(self.search.cascade.stages if self.search else ()), self.closer)
        framings = [stage.framing for stage in stages if stage]
        return any(isinstance(one, PartFraming) and one.colour for one in framings)

    def find(
        self,
        image: ImageSource,
        min_face: float | None = None,
        *,
        threshold: float | None = None,
        max_faces: int | None = None,
        any_rotation: bool = False,
        detector: DetectorChoice | None = None,
        effort: int = 1,
        strategy: str | None = None,
    ) -> list[Fit]:
        """Find every object in an image, and fit its landmarks.

        Parameters
        ----------
        image : path, bytes, PIL image or ndarray
            See `read_image`.
        min_face : float, optional
            The smallest face to look for, as a share of the image's longer side. By default it is
            48 pixels or 0.05, whichever is smaller.
        threshold : float, optional
            The least chance of being a face that is kept, 0.9 by default. Lower it to miss fewer
            faces, at the cost of some false ones. For other objects it is the least `confidence`
            of each but the best, 0.5 by default.
        max_faces : int, optional
            Keep only this many, from the front of the list. By default all are kept, or 1 if the
            model `seeks_one`.
        any_rotation : bool
            Also find sideways and upside-down faces, at four times the cost.
        detector : str or callable, optional
            "network" (the default), "viola-jones", or a function from an 8-bit image to rows of
            x0, y0, x1, y1. A function's boxes are never rejected: filter on `confidence`.
        effort, strategy
            See `fit`.

        Returns
        -------
        list of Fit
            Faces come largest first, and those mostly outside the picture last. Other objects come
            surest first; if the model is sure of none, it gives its one best fit.

        Raises
        ------
        ImageError
            If the image cannot be read, or is over a limit.
        LineamentError
            If an option is out of range.

        Examples
        --------
        >>> (face,) = lineament.load("stasm77").find("photo.jpg", max_faces=1)
        >>> face.points.shape
        (77, 2)
        """
        check_effort(effort)
        model = self.with_strategy(strategy)
        finder = model.finder(
            min_face,
            threshold=threshold,
            max_faces=max_faces,
            any_rotation=any_rotation,
            detector=detector,
        )
        if finder.needs_original:
            decoded = Reduced(as_pixels(image, grey=False))
        else:
            decoded = first_decoding(image, min_face)
        found = finder.search(decoded.pixels, decoded.step)
        while side := larger_side(decoded, found, model._finest):
            decoded = read_reduced(image, side)
            found = finder.search(decoded.pixels, decoded.step)
        return [model._finished(decoded, outcome, None, effort) for outcome in found]

    def fit(
        self,
        image: ImageSource,
        box: Sequence[float] | Array | None = None,
        *,
        start: ArrayLike | None = None,
        pins: Pins | None = None,
        effort: int = 1,
        strategy: str | None = None,
    ) -> Fit:
        """Fit one object, starting from `box`, from `start`, or from two or more `pins`.

        With none of those, a face model takes the largest face that it finds, and another model
        its surest object.

        Parameters
        ----------
        image : path, bytes, PIL image or ndarray
            See `read_image`.
        box : sequence of 4 floats, optional
            x0, y0, x1, y1, from any detector.
        start : (n, 2) array_like, optional
            A shape to begin from. Missing points may be NaN.
        pins : mapping, optional
            Positions by point name or number. They come back exactly, and pull the other points.
        effort : int
            Searches to average, from 1 to 64: each from another start, and every other one on the
            mirrored image. Time grows in step with it.
        strategy : str, optional
            For a Bayesian ASM, one of its `strategies`.

        Returns
        -------
        Fit
            There is always a result, so check its `confidence`.

        Raises
        ------
        ImageError
            If the image cannot be read.
        LineamentError
            If the box, start or pins are malformed, or both a box and a start are given.

        Examples
        --------
        >>> model = lineament.load()
        >>> fit = model.fit("photo.jpg", (178, 85, 272, 178), pins={"chin": (225, 176)})
        >>> fit["chin"].tolist()
        [225.0, 176.0]
        """
        check_effort(effort)
        model = self.with_strategy(strategy)
        pixels = as_pixels(image, grey=not model.sees_colour)
        pinned = checked_pins(pins, self.scheme)
        outcome = model._search_one(pixels, box, start, pinned)
        return model._finished(Reduced(pixels), outcome, pinned, effort)

    def with_strategy(self, name: str | None) -> "Model":
        """This Bayesian ASM, searching in another of the ways that Martins et al. (2012) compare.

        Parameters
        ----------
        name : str or None
            One of its `strategies`. None changes nothing.

        Raises
        ------
        LineamentError
            If it has no such strategy.

        Examples
        --------
        >>> mean_shift = lineament.load("basm68").with_strategy("scms")
        >>> len(mean_shift.fit("photo.jpg"))
        68
        """
        if name is None:
            return self
        key = name.lower().replace("_", "-")
        if key not in self.strategies:
            choices = ", ".join(self.strategies) or "only a model trained as basm has any"
            raise LineamentError(f"{self.name} has no strategy {name!r} ({choices})")
        if key not in self._by_strategy:
            stages = (self.strategies[key].applied(s, self.shapes) for s in self.cascade.stages)
            cascade = replace(self.cascade, stages=tuple(stages))
            self._by_strategy[key] = replace(self, cascade=cascade, strategies={})
        return self._by_strategy[key]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `load` reads.

        Parameters
        ----------
        path : path
            A file that is already there is replaced only once the new one is whole.

        Raises
        ------
        LineamentError
            If the file cannot be written.

        Examples
        --------
        >>> lineament.load("basm68").save("copy.lineament")
        >>> lineament.load("copy.lineament").name
        'basm68'
        """
        write_atomically(Path(path), storage.pack(self, _KINDS))

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        outputs: Sequence[str] | None = None,
        min_face: float | None = None,
        threshold: float | None = None,
        max_faces: int | None = None,
        detector: str | None = None,
    ) -> None:
        """Write the model as one ONNX graph, from an 8-bit image to the fields of each `Fit`.

        It runs in ONNX Runtime, in a browser or on a phone, with no code before or after it. Given
        boxes it does as `fit`, given the last frame's points it follows them, and otherwise it does
        as `find`. It needs the extra `export`.

        Parameters
        ----------
        path : path
            A file that is already there is replaced only once the new one is whole.
        outputs : sequence of str, optional
            Which of "covariance", "confidence", "visibility", "pupils" and "pose" it gives beside
            the points. By default, all that the model has. Fewer take less time.
        min_face, threshold, max_faces, detector
            See `find`. They are fixed in the file.

        Raises
        ------
        ModelError
            If a part of the model has no form in ONNX, as with the ASMs. The message names it.
        LineamentError
            If an option is out of range, or the file cannot be written.

        Examples
        --------
        >>> lineament.load().export("faces.onnx", max_faces=1)
        """
        from lineament.model.export import exported

        options = {"min_face": min_face, "threshold": threshold, "max_faces": max_faces}
        write_atomically(Path(path), exported(self, outputs, detector=detector, **options))

    def finder(
        self,
        min_face: float | None = None,
        *,
        threshold: float | None = None,
        max_faces: int | None = None,
        any_rotation: bool = False,
        detector: DetectorChoice | None = None,
    ) -> FaceFinder | ObjectFinder:
        """For Lineament's own use: what searches an image for `find` and for the tracker.

        `min_face`, `threshold`, `max_faces`, `any_rotation` and `detector` are those of `find`.
        """
        check_min_face(min_face)
        check_max_faces(max_faces)
        least_logit = checked_logit(threshold)
        if detector is None and not self.scheme.is_face:
            least = threshold or CONFIDENT
            most = max_faces or (1 if self.seeks_one else None)
            return replace(self._object_finder, max_objects=most, least_confidence=least)
        return FaceFinder(
            submodels=self.submodels,
            # A model trained without negatives doubts all faces but those of its own data.
            lost=CONFIDENT if self.cascade.calibration.saw_scenes else LOST,
            detector=get_detector(self.detector if detector is None else detector),
            min_face=min_face,
            max_faces=max_faces,
            any_rotation=any_rotation,
            least_logit=least_logit,
        )

    @property
    def seeks_one(self) -> bool:
        """Whether it finds and follows only one object, unless `max_faces` asks for more.

        That is so of a flexible object that was alone in each training image, such as a mouse.
        Parts of it, its shadow and its reflection could each pass for another.

        Examples
        --------
        >>> lineament.load().seeks_one
        False
        """
        deviation = math.sqrt(self.shapes.variances.sum() / len(self.scheme))
        return self.search is not None and deviation > _FLEXIBLE

    @cached_property
    def submodels(self) -> Submodels:
        """For Lineament's own use: what runs a search from a start shape."""
        if self.multiview is None and not self.scheme.is_face:
            parts = (self.cascade, self.closer, self.handedness, self.search)
            return ObjectSubmodels(self.scheme, *parts)
        return Submodels(self.scheme, self.cascade, self.multiview)

    def _search_one(
        self,
        pixels: UInt8Array,
        box: Sequence[float] | Array | None,
        start: ArrayLike | None,
        pins: Float64Array | None,
    ) -> Outcome:
        if start is not None:
            if box is not None:
                raise LineamentError("give a box or a start shape, not both")
            points = checked_start(start, self.scheme)
            yaw = self.submodels.yaw_from_points(points)
            outcome = self.submodels.search(pixels, AtPoints(points), pins, yaw)
        elif box is not None:
            corners = checked_box(box)
            yaw = self.submodels.yaw_from_points(pins)
            outcome = self.submodels.search(pixels, InBox(corners), pins, yaw)
            is_doubtful = outcome.confidence < CONFIDENT and not self.is_loose
            if is_doubtful and pins is None:  # A box has no way up.
                return self._object_finder.bettered(pixels, outcome, corners)[0]
        elif pins is not None:
            require_extent(pins, "without a box or a start, the pins")
            return self._from_pins(pixels, pins)
        else:
            found = self.finder(max_faces=1).search(pixels)
            return found[0] if found else self._object_finder.in_usual_place(pixels)
        if pins is not None and outcome.confidence < LOST and has_extent(pins):
            # Pins pull only their neighbours, so they cannot fetch a shape from far away.
            rival = self._from_pins(pixels, pins)
            if rival.confidence >= CONFIDENT:
                return rival
        return outcome

    def _from_pins(self, pixels: UInt8Array, pins: Float64Array) -> Outcome:
        yaw = self.submodels.yaw_from_points(pins)
        return self.submodels.search(pixels, InPose(pins), pins, yaw)

    def _finished(
        self, decoded: Reduced, outcome: Outcome, pins: Float64Array | None, effort: int
    ) -> Fit:
        """The refinements that only a kept result is worth, and the way back to full size."""
        pixels = decoded.pixels
        if outcome.mirrored:
            own = reflected_outcome(outcome, pixels.shape[1])
            outcome = in_mirror(partial(self._refined, own, effort, decoded.step), pixels, pins)
        else:
            outcome = self._refined(outcome, effort, decoded.step, pixels, pins)
        points = outcome.points
        covariance = outcome.covariance
        eye_window = cut_eyes(pixels, points, self.scheme, decoded.step, decoded.origin)
        if decoded.step > 1:
            points = points * decoded.step + decoded.origin
            covariance = covariance * decoded.step**2
        image_size = decoded.full_size or (pixels.shape[1], pixels.shape[0])
        return Fit(
            points=points,
            covariance=covariance,
            confidence=outcome.confidence,
            scheme=self.scheme,
            image_size=image_size,
            unoccluded=outcome.unoccluded,
            mirrored=outcome.mirrored,
            eye_window=eye_window,
        )

    def _refined(
        self,
        outcome: Outcome,
        effort: int,
        step: int,
        pixels: UInt8Array,
        pins: Float64Array | None,
    ) -> Outcome:
        outcome = self.submodels.settled(pixels, outcome, pins)
        if effort > 1 and not self.is_loose:  # A search of the whole image has no start to vary.
            outcome = averaged(self.submodels.pair(outcome.side), pixels, outcome, pins, effort)
        outcome = self.submodels.closer_look(pixels, outcome, pins)
        detail = self.detail
        if detail is None or size_of(outcome.points) * step < _WORTH_DETAIL * detail.framing.size:
            return outcome
        return outcome._replace(points=search([detail], pixels, outcome.points, pins).points)

    @cached_property
    def _object_finder(self) -> ObjectFinder:
        return ObjectFinder(
            submodels=Submodels(self.scheme, self.cascade, self.multiview),
            templates=self.locator,
            placement=self.placement,
            parts=self.search,
            handedness=self.handedness,
            needs_original=self.sees_colour,
        )

    @cached_property
    def _finest(self) -> float:
        """The object's size in the largest crop that any stage reads."""
        stages = (*self.cascade.stages, self.detail, self.closer)
        return max(stage.framing.size for stage in stages if stage)

    @cached_property
    def _by_strategy(self) -> dict[str, "Model"]:
        return {}


_KINDS = KINDS.new_child({"model": Model})


def _unpickled(data: bytes) -> object:
    """The table of kinds stays out of the pickle, since a user's own may not go into one."""
    return storage.unpack(data, _KINDS, "the pickled model")


def load(model: str | os.PathLike[str] = DEFAULT_MODEL) -> Model:
    """Load a bundled model, or one that `Model.save` wrote. No code in the file is run.

    Parameters
    ----------
    model : str or path
        "face68", "deep68", "open68", "stasm77", "basm68", or a model file.

    Returns
    -------
    Model
        A bundled model is read only once, and then shared.

    Raises
    ------
    ModelError
        If the file is missing, damaged, or from a later release.

    Examples
    --------
    >>> lineament.load("stasm77").scheme.name
    'stasm77'
    """
    if isinstance(model, str) and model.lower() in KNOWN_MODELS:
        return _bundled(model.lower())
    if not Path(model).exists() or Path(model).is_dir():
        hint = f"the bundled models are {', '.join(BUNDLED_MODELS)}"
        if Path(with_ending := f"{os.fspath(model)}.lineament").is_file():
            hint = f"did you mean {with_ending}?"
        raise ModelError(f"there is no model file {os.fspath(model)}; {hint}")
    loaded = storage.read_parts(Path(model), _KINDS)
    if not isinstance(loaded, Model):
        raise ModelError(f"{os.fspath(model)} is not a landmark model")
    return loaded


@cache
def _bundled(name: str) -> Model:
    return load(bundled_file(name))


def find(
    image: ImageSource,
    min_face: float | None = None,
    *,
    threshold: float | None = None,
    max_faces: int | None = None,
    any_rotation: bool = False,
    detector: DetectorChoice | None = None,
    effort: int = 1,
) -> list[Fit]:
    """Find every face in an image, with the 68 landmarks that dlib's predictor gives.

    This is ``load("face68").find(...)``.

    Parameters
    ----------
    image : path, bytes, PIL image or ndarray
        See `read_image`.
    min_face, threshold, max_faces, any_rotation, detector, effort
        See `Model.find`.

    Returns
    -------
    list of Fit
        The largest face first. It is empty if there is no face.

    Raises
    ------
    ImageError
        If the image cannot be read, or is over a limit.
    LineamentError
        If an option is out of range.

    Examples
    --------
    >>> (face,) = lineament.find("photo.jpg")
    >>> bool(np.abs(face["nose_tip"] - (225, 127.5)).max() < 1)
    True
    """
    return load().find(
        image,
        min_face,
        threshold=threshold,
        max_faces=max_faces,
        any_rotation=any_rotation,
        detector=detector,
        effort=effort,
    )
