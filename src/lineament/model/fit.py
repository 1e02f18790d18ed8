"""The result of landmarking one object."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from lineament.core.arrays import Array, Box, Float32Array, Float64Array, UInt8Array
from lineament.core.errors import LineamentError
from lineament.core.geometry import bounding_box
from lineament.eyes.eyes import IRIS_MASKS, Eyes, iris_mask
from lineament.eyes.gaze import Gaze, gaze_along
from lineament.eyes.reader import bundled_reader
from lineament.eyes.window import EyeWindow
from lineament.head.expression import expression_of
from lineament.head.fit import Head, fit_head, learnt_identity
from lineament.head.identity import Identity
from lineament.head.masks import firmly, hide, skin_mask
from lineament.head.mesh import Mesh, mesh_of
from lineament.head.opening import Opening, opening_of, outlines_openings
from lineament.head.pose import Pose, pose_from, without_pose
from lineament.head.templates import template_transform
from lineament.images.read import ImageSource, read_image
from lineament.model.cropping import checked_size, cropped, upright_transform
from lineament.schemes import PointKey, Scheme, get_scheme
from lineament.schemes.conversion import convert, shares_of_doubt
from lineament.schemes.masks import mask_of, parts_of
from lineament.shape.visibility import chance_in_frame

_LEAST_WEIGHT = 1e-4  # Of a hidden point in the head's fit, so that a hidden face has a pose.
_WELL_INSIDE = 6  # Standard deviations from the image's edge.


@dataclass(frozen=True, eq=False)
class Fit:
    """The landmarks of one object, as `find` returns them.

    It is a sequence of n points, which can also be indexed by the name of a point or a group.

    Attributes
    ----------
    points : (n, 2) ndarray
        x, y in pixels. (0, 0) is the centre of the top left pixel.
    covariance : (n, 2, 2) ndarray
        Each point's uncertainty, in px². It is zero for a pinned point.
    confidence : float
        The chance, from 0 to 1, that the object is there and the fit is good.
    scheme : Scheme
        What each point means.
    track_id : int or None
        From a `Tracker`: the same for one object in every frame.
    image_size : tuple of 2 ints or None
        The width and height of the image that it is in.
    unoccluded : (n,) ndarray or None
        The part of `visibility` that is read from the image: the chance that each point is there,
        with no other thing in front of it. None if the model cannot tell.
    mirrored : bool
        Whether it is the mirror image of most specimens that the model learnt from, as a right wing
        is of left ones. Always False for faces, and for schemes with mirror pairs.
    identity : Identity or None
        What is already known of the shape of this person's head. A `Tracker` fills it in.
    eye_window : EyeWindow or None
        For Lineament's own use: the few pixels that `eyes` is read from.

    Raises
    ------
    LineamentError
        If the arrays do not have the scheme's number of points.

    Examples
    --------
    >>> (face,) = lineament.find("photo.jpg")
    >>> len(face), np.asarray(face).shape
    (68, (68, 2))
    >>> face["chin"].shape, face["left_eye"].shape, face[36:48].shape
    ((2,), (6, 2), (12, 2))
    """

    points: Float64Array
    covariance: Float64Array
    confidence: float
    scheme: Scheme
    track_id: int | None = None
    image_size: tuple[int, int] | None = None
    unoccluded: Float64Array | None = None
    mirrored: bool = False
    identity: Identity | None = None
    eye_window: EyeWindow | None = None

    def __post_init__(self) -> None:
        count = len(self.scheme.points)
        shapes: dict[str, tuple[int, ...]] = {"points": (count, 2), "covariance": (count, 2, 2)}
        if self.unoccluded is not None:
            shapes["unoccluded"] = (count,)
        for name, shape in shapes.items():
            array = np.asarray(getattr(self, name), np.float64)
            if array.shape != shape:
                raise LineamentError(f"expected a fit's {name} of shape {shape}, got {array.shape}")
            object.__setattr__(self, name, array)

    def __len__(self) -> int:
        return len(self.points)

    def __iter__(self) -> Iterator[Float64Array]:
        return iter(self.points)

    def __getitem__(self, key: PointKey | slice) -> Float64Array:
        """A point, (2,), by name or number; or several, (k, 2), by a group's name or a slice."""
        if isinstance(key, slice):
            return self.points[key]
        if isinstance(key, int | np.integer) and -len(self) <= key < 0:
            key = int(key) + len(self)
        selected: Float64Array = self.points[self.scheme.select(key)]
        return selected

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        points = np.asarray(self.points, dtype)
        return points.copy() if copy else points

    def __repr__(self) -> str:
        box = ", ".join(f"{edge:.1f}" for edge in self.box)
        return f"Fit({self.scheme.name}, box=({box}), confidence={self.confidence:.2f})"

    @cached_property
    def box(self) -> Box:
        """x0, y0, x1, y1 around the points. A face's box runs from its brows to its chin.

        Examples
        --------
        >>> x0, y0, x1, y1 = lineament.find("photo.jpg")[0].box
        >>> round(x1 - x0, -1)
        90.0
        """
        return bounding_box(self.points.take(self.scheme.boxed, axis=0))

    @cached_property
    def visibility(self) -> Float64Array:
        """(n,) the chance that each point is hidden by neither a thing, the head nor the frame.

        Examples
        --------
        >>> bool(lineament.find("photo.jpg")[0].visibility[30] > 0.5)
        True
        """
        chances = self._uncovered * self._in_view
        if not self._is_well_inside:
            chances[np.isnan(self.points[:, 0])] = 0
        return chances

    @cached_property
    def pose(self) -> Pose | None:
        """A face's yaw, pitch and roll in degrees, and its `matrix`. None for other objects.

        Examples
        --------
        >>> abs(lineament.find("photo.jpg")[0].pose.yaw) < 10
        True
        """
        return None if self._head is None else pose_from(self._head)

    @cached_property
    def mesh(self) -> Mesh | None:
        """A face's surface in 3D, with eyeballs that follow the gaze. None for other objects.

        Examples
        --------
        >>> lineament.find("photo.jpg")[0].mesh.vertices.shape[1]
        3
        """
        if self._head is None:
            return None
        return mesh_of(self._head, self.image_size, self._sight_in_head)

    @cached_property
    def expression(self) -> Mapping[str, float] | None:
        """Weights from 0 to 1 by ARKit's names. None unless the scheme outlines the eyes and lips.

        They are like MediaPipe's blendshapes, but fewer. Those of a hidden part are near 0.

        Examples
        --------
        >>> lineament.find("photo.jpg")[0].expression["mouthSmileLeft"] > 0.3
        True
        """
        if not outlines_openings(self.scheme) or self._head is None:
            return None
        return expression_of(self._head, self.identity)

    @cached_property
    def frontal(self) -> Float64Array | None:
        """A face's (n, 2) points with its pose, place and size taken out. None for other objects.

        They lie on its 3D head, whose outer eye corners are 1 apart, either side of the origin.

        Examples
        --------
        >>> lineament.find("photo.jpg")[0].frontal[[36, 45], 0].round(1).tolist()
        [-0.5, 0.5]
        """
        return None if self._head is None else without_pose(self.points, self.scheme, self._head)

    @cached_property
    def opening(self) -> Opening | None:
        """How open the eyes and mouth are. None if the scheme does not outline them.

        It does the job of the eye aspect ratio, and is less swayed by pose and by any one point.

        Examples
        --------
        >>> lineament.find("photo.jpg")[0].opening.left_eye > 0.2
        True
        """
        if not outlines_openings(self.scheme) or self.frontal is None:
            return None
        return opening_of(self.frontal, self.scheme)

    @cached_property
    def eyes(self) -> Eyes | None:
        """The pupils, irises and lids, and whether each eye is shut, all read from the image.

        It is None for other objects, for a fit that no model made, and if the eyes are outside the
        image.

        Examples
        --------
        >>> (lineament.find("photo.jpg")[0].eyes.shut > 0.5).tolist()
        [False, False]
        """
        return None if self.eye_window is None else bundled_reader().read(self.eye_window)

    @property
    def pupils(self) -> Float64Array | None:
        """(2, 2): x, y of each pupil, the subject's right first. None if `eyes` is.

        Examples
        --------
        >>> lineament.find("photo.jpg")[0].pupils.shape
        (2, 2)
        """
        return None if self.eyes is None else self.eyes.pupils

    @property
    def gaze(self) -> Gaze | None:
        """Where the eyes look, in degrees from the lens. NaN if they are shut; None if `eyes` is.

        Examples
        --------
        >>> abs(lineament.find("photo.jpg")[0].gaze.yaw) < 10
        True
        """
        return None if self._sight is None else gaze_along(self._sight)

    @property
    def gaze_in_head(self) -> Gaze | None:
        """As `gaze`, but in degrees from straight ahead of the face.

        Examples
        --------
        >>> abs(lineament.find("photo.jpg")[0].gaze_in_head.yaw) < 15
        True
        """
        return None if self._sight_in_head is None else gaze_along(self._sight_in_head)

    def learnt_identity(self, seconds: float = 0.125) -> Identity | None:
        """This fit's `identity`, improved by what this one frame of video shows of the person.

        A `Tracker` hands it to the same person's next fit. It is None for other objects.

        Parameters
        ----------
        seconds : float
            How much video the frame stands for. Give 1 for a separate photo of the person.

        Examples
        --------
        >>> lineament.find("photo.jpg")[0].learnt_identity().mean.ndim
        1
        """
        if self._head is None:
            return self.identity
        trusted = self.confidence * seconds
        return learnt_identity(self._head, self.identity, trusted if trusted > 0 else 0)

    def to(self, scheme: str | Scheme) -> "Fit":
        """This fit in another scheme.

        Parameters
        ----------
        scheme : str or Scheme
            The scheme, or the name of a built-in one.

        Returns
        -------
        Fit
            Points that cannot be derived are NaN.

        Raises
        ------
        LineamentError
            If the scheme is unknown, or has no point in common with this fit's.

        Examples
        --------
        >>> len(lineament.find("photo.jpg")[0].to("bioid20"))
        20
        """
        target = get_scheme(scheme)
        if target == self.scheme:
            return self
        points = convert(self.points, self.scheme, target)
        weights = shares_of_doubt(self.scheme, target)
        covariance = np.tensordot(weights, np.nan_to_num(self.covariance), 1)
        covariance[np.isnan(points[:, 0])] = np.nan
        unoccluded = None if self.unoccluded is None else weights @ self.unoccluded
        return replace(
            self, points=points, covariance=covariance, scheme=target, unoccluded=unoccluded
        )

    def mask(self, group: str, visible_only: bool = False) -> Float32Array:
        """A smooth, anti-aliased mask of a part, for retouching.

        Parameters
        ----------
        group : str
            One of the scheme's groups; "lips", which leaves out the teeth; "face", from the brows
            down, which for other objects is "all"; "skin", up to the top of the forehead and
            without the eyes and mouth; or "iris", "right_iris" or "left_iris".
        visible_only : bool
            Leave out what is hidden, by a thing or by the head itself. That is judged at the points
            alone, so the edge of a hand or a mask is only roughly followed.

        Returns
        -------
        (height, width) ndarray of float32
            The share of each pixel that the part covers.

        Raises
        ------
        LineamentError
            If there is no such part, or the fit has no `image_size`.

        Examples
        --------
        >>> lips = lineament.find("photo.jpg")[0].mask("lips")
        >>> lips.shape, float(lips.max())
        ((512, 512), 1.0)
        """
        if self.image_size is None:
            raise LineamentError("a mask needs the fit's image_size")
        parts = parts_of(self.scheme)
        if group == "iris" and self.scheme.is_face and group not in parts:
            right, left = (self.mask(f"{side}_iris", visible_only) for side in ("right", "left"))
            both: Float32Array = np.maximum(right, left)
            return both
        mask = self._whole_mask(group, self.image_size)
        if visible_only:
            around = parts.get(group) or parts.get(group.replace("iris", "eye"))
            if around:
                mask *= firmly(self._in_view[list(around)].max())
            if self.unoccluded is not None:
                hide(mask, self.points, self.unoccluded, self._in_view * self._in_frame)
        return mask

    def crop(
        self,
        image: ImageSource,
        size: int | None = None,
        margin: float = 0.25,
        template: str | None = None,
    ) -> UInt8Array:
        """A square picture of the object: centred, and upright if it is a face.

        Parameters
        ----------
        image : path, bytes, PIL image or ndarray
            The image that the fit was made in.
        size : int, optional
            The side of the picture, in pixels: 256, or the template's own.
        margin : float
            What is kept on each side, as a share of the object's longer side. A template has its
            own.
        template : {"arcface", "ffhq"}, optional
            Align a face as ArcFace's recognisers expect, at 112 px and black beyond the image; or
            as in the FFHQ data set, at 1024 px and with the image mirrored beyond its edges.

        Returns
        -------
        (size, size) or (size, size, 3) ndarray of uint8

        Raises
        ------
        LineamentError
            If the image cannot be read, `size` or `margin` is out of range, or the template is
            unknown or is asked of another object than a face.

        Examples
        --------
        >>> lineament.find("photo.jpg")[0].crop("photo.jpg", template="arcface").shape
        (112, 112, 3)
        """
        size = checked_size(size, margin, template)
        matrix = self.crop_transform(size, margin, template)
        return cropped(read_image(image), matrix, size, template)

    def crop_transform(
        self, size: int | None = None, margin: float = 0.25, template: str | None = None
    ) -> Float64Array:
        """The similarity transform from the image's pixels to those of `crop`.

        Parameters
        ----------
        size, margin, template
            See `crop`.

        Returns
        -------
        (2, 3) ndarray

        Examples
        --------
        >>> (face,) = lineament.find("photo.jpg")
        >>> matrix = face.crop_transform(size=112)
        >>> in_crop = face.points @ matrix[:, :2].T + matrix[:, 2]
        >>> bool(in_crop.max() < 112)
        True
        """
        size = checked_size(size, margin, template)
        if template is not None:
            return template_transform(template, size, self.points, self.scheme, self._head)
        roll = self.pose.roll if self.pose else 0
        return upright_transform(self.points[self.scheme.boxed], roll, size, margin)

    def _whole_mask(self, group: str, size: tuple[int, int]) -> Float32Array:
        parts = parts_of(self.scheme)
        if group in parts:
            return mask_of(self.points, self.scheme, group, size)
        others = ("skin", *IRIS_MASKS) if self.scheme.is_face else ()
        if group not in others:
            choices = ", ".join([*parts, *others])
            name = self.scheme.name
            raise LineamentError(f"scheme {name} has no mask {group!r}: choose from {choices}")
        if group == "skin" and self._head is not None:
            mesh = mesh_of(self._head, size, None)
            return skin_mask(mesh, self.points, self.scheme, self._in_view, size)
        if group != "skin" and self.eyes is not None:
            if self._head is None or self._sight is None:
                return iris_mask(self.eyes, group, size, np.full(3, np.nan))
            radii = self.eyes.iris_radii / bundled_reader().eyeball.narrowed(self._head.rotation)
            return iris_mask(replace(self.eyes, iris_radii=radii), group, size, self._sight)
        # As with any part, the mask is empty if it is outside the image or its points are missing.
        if group != "skin" and self._in_frame.min() > 0.5:
            raise LineamentError("the irises are read from the image, and no model made this fit")
        return np.zeros(size[::-1], np.float32)

    @cached_property
    def _is_well_inside(self) -> bool:
        """Whether every point is present and surely in the frame, as they mostly are."""
        if self.image_size is None:
            return False
        clear = min(self.points.min(), -1 - (self.points - self.image_size).max())
        return bool(clear > _WELL_INSIDE * math.sqrt(abs(self.covariance.max())))

    @cached_property
    def _in_frame(self) -> Float64Array:
        if self.image_size is None or self._is_well_inside:
            return np.ones(len(self))
        return chance_in_frame(self.points, self.covariance, self.image_size)

    @cached_property
    def _uncovered(self) -> Float64Array:
        if self.unoccluded is None:
            return self._in_frame
        return self.unoccluded if self._is_well_inside else self._in_frame * self.unoccluded

    @cached_property
    def _in_view(self) -> Float64Array:
        return np.ones(len(self)) if self._head is None else self._head.in_view(self.scheme)

    @cached_property
    def _head(self) -> Head | None:
        if not self.scheme.is_face:
            return None
        weights = np.square(self._uncovered) + _LEAST_WEIGHT
        return fit_head(self.points, self.scheme, self.covariance, weights, self.identity)

    @cached_property
    def _sight(self) -> Float64Array | None:
        """The gaze as a unit vector in the camera's axes."""
        if self._head is None or self.eyes is None:
            return None
        return bundled_reader().eyeball.direction(self.eyes, self._head.rotation)

    @cached_property
    def _sight_in_head(self) -> Float64Array | None:
        if self._head is None or self._sight is None:
            return None
        return self._sight @ self._head.rotation
