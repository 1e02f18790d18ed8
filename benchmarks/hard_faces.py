"""Crowds, masks, profiles and wide-open mouths at default settings, beside MediaPipe."""

import cv2
import numpy as np
from contenders import MODELS, all_labelled_faces, at, finders, found_in_pixels, has_folder, share
from data import backgrounds
from finding import tally
from hard_sets import NOSE_ROOT, PROFILE_POINTS, crowds, masked, profiles
from harness import table

import lineament
from lineament.core.geometry import bounding_box, transform
from lineament.evaluation.evaluate import on_object

GOOD_PROFILE = 0.08  # Of the distance from the nose's root to the chin.
_WANTED = 32  # px
_EAR = 0  # In CFP's points, the top of the jaw.
# PROFILE_POINTS among iBUG's, for a face that looks to the image's right, and to its left.
_FACING_RIGHT = [36, 30, 33, 48, 51, 57, 8]
_FACING_LEFT = [45, 30, 33, 54, 51, 57, 8]
_TURNS = (0, -20, -10, 10, 20)  # Degrees.


def report(data, models=MODELS, part="test"):
    tools = finders(models)
    if has_folder(data, "research"):
        _report_finding(data, tools, part)
        _report_profiles(profiles(data, part), tools)
    _report_mouths(all_labelled_faces(data, part), tools)


def _report_finding(data, tools, part):
    crowd = crowds(data, part)
    with_masks = [scene for scene in masked(data, part, "HaveMask") if len(scene.boxes)]
    empty = [scene.image for scene in backgrounds(data, part)]
    rows = []
    for label, find in tools.items():
        hits, false, wanted = _tallies(find, crowd, _WANTED)
        masks_found, _, masks = _tallies(find, with_masks, 0)
        shares = (hits / wanted, hits / (hits + false), masks_found / masks)
        rows.append([label, *(f"{one:.1%}" for one in shares), sum(map(len, find(empty)))])
    title = (
        f"The tools look for the {wanted:,} faces of {_WANTED} px or more in {len(crowd)} "
        f"full-size WIDER FACE photos, and for {masks} faces that wear masks:"
    )
    header = ["Tool", "Recall in crowds", "Precision in crowds", "Masked faces found"]
    table(title, [*header, f"False faces in {len(empty)} pictures with no face"], rows)


def _tallies(find, scenes, smallest):
    found = find([scene.image for scene in scenes])
    boxes = ([bounding_box(shape) for shape in shapes] for shapes in found)
    return np.sum([tally(*pair, smallest) for pair in zip(boxes, scenes, strict=True)], axis=0)


def _report_profiles(sideways, tools):
    rows = []
    for label, find in tools.items():
        pairs = zip(find(list(sideways)), sideways.values(), strict=True)
        errors = np.array([profile_error(on_object(found, truth), truth) for found, truth in pairs])
        good = errors < GOOD_PROFILE
        rows.append([label, share(np.isfinite(errors)), share(good), 100 * np.median(errors)])
    header = ["Tool", "Found", "Good", "Median error, %"]
    table(f"They find and fit {len(sideways)} of CFP's profiles:", header, rows)


def profile_error(shape, truth):
    """The mean over the side that the labels show, as a share of the nose's root to the chin."""
    if shape is None:
        return np.inf
    faces_right = truth[PROFILE_POINTS["nose_tip"], 0] > truth[_EAR, 0]
    found = at(shape, _FACING_RIGHT if faces_right else _FACING_LEFT)
    length = np.linalg.norm(truth[NOSE_ROOT] - truth[PROFILE_POINTS["chin"]])
    return np.linalg.norm(found - truth[list(PROFILE_POINTS.values())], axis=1).mean() / length


def _report_mouths(faces, tools):
    wide_open = [face for face in faces if _gap(face.points) > _span(face.points, 48, 54) / 2]
    if not wide_open:
        print("\nLeft out: none of these faces has a wide-open mouth.")
        return
    # So few mouths are this open that each is also shown turned and mirrored.
    pictures, truths = zip(*(view for face in wide_open for view in _views(face)), strict=True)
    rows = []
    for label, found in found_in_pixels(tools, pictures).items():
        shapes = map(on_object, found, truths)
        gaps = np.array([0 if shape is None else _gap(shape) for shape in shapes])
        ratios = (gaps / list(map(_gap, truths))).reshape(len(wide_open), -1)
        short = ratios < 0.5
        rows.append([label, share(short[:, 0]), share(short), np.median(ratios)])
    title = (
        f"They fit {len(wide_open)} wide-open mouths. A fit fails if the face is missed, or if its "
        "lips are less than half as far apart as the labelled ones:"
    )
    header = ["Tool", "Failures in the photos", f"Failures in all {len(truths)} views"]
    table(title, [*header, "Median of fitted gap over labelled gap"], rows)


def _views(face):
    """Pictures and their points. The first is the photo as it is."""
    image = lineament.read_image(face.image)
    size = image.shape[1::-1]
    mirrored = (image[:, ::-1].copy(), (size[0] - 1, 0) + (-1, 1) * face.points)
    for pixels, points in ((image, face.points), mirrored):
        for degrees in _TURNS:
            turn = cv2.getRotationMatrix2D(tuple(points.mean(axis=0)), degrees, 1)
            turned = cv2.warpAffine(pixels, turn, size, borderMode=cv2.BORDER_REPLICATE)
            yield turned, transform(turn, points)


def _gap(shape):
    return _span(shape, 62, 66)


def _span(shape, *ends):
    return np.linalg.norm(np.subtract(*at(shape, ends)))
