"""The 3D head beside MediaPipe's mesh: yaw, depth, expression and speed. And faces at any roll."""

import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from contenders import MESH, MODELS, has_folder, loaded
from data import camera_of, muct76, muct_people
from finding import photos_of_one_face
from fitting import fit_on_object, test_sets
from harness import side_by_side, speed_table, table, tool, untimed
from open_sets import photos, tilt_and_pan
from scipy.optimize import least_squares
from scipy.spatial import Delaunay, KDTree
from sklearn.metrics import roc_auc_score

import lineament
from lineament.core.geometry import transform
from lineament.head.expression import EXPRESSIONS, SMILES
from lineament.head.fit import fit_head, matrix_of
from lineament.head.model import head_model
from lineament.schemes.faces import MUCT76

_WRONG = 20  # The ec68 above which a fit is wrong, and not merely poor.
_MISSED_YAW = 45  # Degrees of error.
_ACTED = 0.7
_SIDES = ("front", "left_3quarter", "right_3quarter")
_IRISES = tool("mediapipe", irises=True)
# Pairs of the mesh's points across the face, and down it.
_ACROSS = [(33, 263), (133, 362), (61, 291), (234, 454)]
_DOWN = (10, 152)
# MUCT's points that stay in one place on the skin: not the outline, nor the inside of the mouth.
_ON_SKIN = [point for point in range(15, 76) if not 60 <= point <= 66]


def report(data, models=MODELS, part="test"):
    chosen = loaded(models)
    if has_folder(data, "open"):
        report_yaw(data, chosen, part)
        report_expression(data, chosen, part)
        report_made_expressions(data, *next(iter(chosen.items())), part)
        report_learnt_identity(data, chosen, part)
    if part == "test":
        report_depth(data, chosen)
        report_speed(data, chosen)
        report_consistency(data)


def report_yaw(data, models, part):
    paths = _open_photos(data, part, "pointing")
    paths = [path for path in paths if abs(tilt_and_pan(path)[0]) <= 30]
    truth = -np.array([tilt_and_pan(path)[1] for path in paths])
    yaws = {
        label: [fit.pose.yaw if fit else np.nan for fit in _largest(model, paths)]
        for label, model in models.items()
    }
    yaws[MESH] = [_yaw_of(found[0]) if found else np.nan for found in untimed(_IRISES, "3d", paths)]
    rows = []
    for label, found in yaws.items():
        errors = np.nan_to_num(np.abs(found - truth), nan=_MISSED_YAW)
        bands = (errors[np.isin(abs(truth), pans)] for pans in ((0, 15, 30), (45, 60), (75, 90)))
        means = (f"{some.mean():.1f}°" for some in (errors, *bands))
        rows.append([label, *means, f"{np.isnan(found).mean():.1%}"])
    table(
        f"This is the mean error of yaw in {len(paths)} Pointing'04 photos, by how far the head is "
        f"turned. A miss counts as {_MISSED_YAW}°:",
        ["Tool", "All", "Turned 0–30°", "45–60°", "75–90°", "Faces missed"],
        rows,
    )


def _yaw_of(mesh):
    across = sum(mesh[left] - mesh[right] for right, left in _ACROSS)
    down = mesh[_DOWN[1]] - mesh[_DOWN[0]]
    back = np.cross(across, down)
    return np.degrees(
        np.arctan2(across[2] / np.linalg.norm(across), back[2] / np.linalg.norm(back))
    )


def report_expression(data, models, part):
    paths = _open_photos(data, part, "london")
    rows = []
    for label, model in models.items():
        for view, title in (("front", "front"), ("3quarter", "three-quarter")):
            some = [path for path in paths if path.parent.name.endswith(view)]
            smiling = np.array([path.parent.name.startswith("smiling") for path in some])
            fits = _largest(model, some)
            found = np.array([fit is not None for fit in fits])
            weights = {
                n: np.array([f.expression[n] if f else np.nan for f in fits]) for n in EXPRESSIONS
            }
            smile = weights["mouthSmileLeft"] + weights["mouthSmileRight"]
            # A miss ranks as wrongly as it can.
            area = roc_auc_score(smiling, np.where(found, smile, np.where(smiling, -1, 3)))
            at_rest = {name: np.nanmean(values[~smiling]) for name, values in weights.items()}
            worst = max(at_rest, key=at_rest.get)
            rows.append([label, title, len(some), f"{area:.3f}", f"{at_rest[worst]:.2f}, {worst}"])
    table(
        "The smile's weight should tell London's smiling photos from its neutral ones, and every "
        "weight should be near 0 in the latter:",
        ["Tool", "View", "Photos", "ROC AUC of the smile", "Largest mean weight in neutral photos"],
        rows,
    )


def report_learnt_identity(data, models, part):
    """A person's photos from other sides stand in for the earlier frames of a video."""
    paths = [p for p in _open_photos(data, part, "london") if "profile" not in p.parent.name]
    rows = []
    for label, model in models.items():
        people = defaultdict(dict)
        for path, fit in zip(paths, _largest(model, paths), strict=True):
            people[path.stem[:3]][path.parent.name] = fit
        people = [fits for fits in people.values() if len(fits) == 6 and all(fits.values())]
        rows.append([label, "as a stranger's", *_steadiness(people)])
        rows.append([label, "with the identity", *_steadiness(list(map(_known, people)))])
    table(
        "Each of London's neutral photos is fitted alone, and with the identity that is learnt "
        "from the same person's four photos from other sides, two of them smiling. Turning from "
        "the front to three-quarters should change neither the pitch nor the head's size:",
        ["Tool", "Fitted", "People", "Mean smile", "Change of pitch", "Change of size"],
        rows,
    )


def _known(fits):
    known = {}
    for side in _SIDES:
        identity = None
        for name, fit in fits.items():
            if not name.endswith(side):
                identity = replace(fit, identity=identity).learnt_identity(seconds=1)
        known[f"neutral_{side}"] = replace(fits[f"neutral_{side}"], identity=identity)
    return known


def _steadiness(people):
    faces = [[fits[f"neutral_{side}"] for side in _SIDES] for fits in people]
    smiles = [face.expression[name] for some in faces for face in some for name in SMILES]
    poses = [[(f.pose.pitch, np.linalg.norm(f.pose.matrix[0, :3])) for f in some] for some in faces]
    pitches, sizes = np.transpose(poses, (2, 1, 0))
    nod = np.abs(pitches[1:] - pitches[0]).mean()
    growth = np.abs(sizes[1:] / sizes[0] - 1).mean()
    return len(people), f"{np.mean(smiles):.3f}", f"{nod:.1f}°", f"{growth:.1%}"


def report_made_expressions(data, label, model, part):
    """Few expressions have labelled photos, so the head's own are added to real faces' points."""
    paths = [path for path in _open_photos(data, part, "london") if "neutral_front" in path.parts]
    strangers = [fit for fit in _largest(model, paths) if fit]
    known = strangers
    for _ in range(32):
        known = [replace(fit, identity=fit.learnt_identity()) for fit in known]
    rows = []
    for name in EXPRESSIONS:
        acted = ([_acting(fit, name) for fit in some] for some in (strangers, known))
        means = (np.mean([fit.expression[name] for fit in some]) for some in (strangers, *acted))
        rows.append([name, *means])
    table(
        f"An expression of weight {_ACTED} is added to the points of {len(strangers)} neutral "
        f"faces, and `{label}` gives these mean weights:",
        ["Weight", "With nothing added", "Added, in a photo", "Added, after 4 s of video at rest"],
        rows,
    )


def _acting(fit, name):
    """One eye blinks alone. The brows and the smile move on both sides."""
    stem = name if "Blink" in name else name.removesuffix("Left").removesuffix("Right")
    head = fit_head(fit.points)
    weights = _ACTED * np.char.startswith(head_model().expressions, stem)
    move = (
        replace(head, expression=head.expression + weights).own_landmarks() - head.own_landmarks()
    )
    return replace(fit, points=fit.points + move @ head.matrix[:2, :3].T)


def report_depth(data, models):
    """Camera a's manual points take their depth from a mesh, and are turned to meet b's and c's."""
    people = {sample.subject for sample in muct_people(data)[1]}
    shots = defaultdict(dict)
    for sample in muct76(data).where(lambda sample: sample.subject in people):
        shots[Path(sample.name).stem[:5]][camera_of(sample)] = sample
    shots = [shot for shot in shots.values() if shot.keys() >= set("abc")]
    paths = [shot["a"].image for shot in shots]
    meshes = {
        label: [fit and fit.mesh for fit in _largest(model, paths)]
        for label, model in models.items()
    }
    meshes[MESH] = [
        lineament.Mesh(found[0][:468], Delaunay(found[0][:468, :2]).simplices) if found else None
        for found in untimed(_IRISES, "3d", paths)
    ]
    errors = {
        label: np.array(
            [_turned_errors(mesh, shot) for mesh, shot in zip(some, shots, strict=True)]
        )
        for label, some in meshes.items()
    }
    rows = [
        [
            label,
            *found.mean(axis=0),
            "" if label == MESH else f"{np.mean(found < errors[MESH]):.0%}",
        ]
        for label, found in errors.items()
    ]
    table(
        f"In {len(shots)} MUCT shots, points with the mesh's depth are turned to meet a side "
        "camera's labels. This is their mean error, in percent of the eye-corner distance:",
        ["Tool", "Camera b", "Camera c", "Views nearer than MediaPipe's"],
        rows,
    )


def _turned_errors(mesh, shot):
    if mesh is None:
        return [np.inf, np.inf]
    flat = shot["a"].points[_ON_SKIN]
    depths = mesh.depth_at(flat)
    nearest = KDTree(mesh.vertices[:, :2]).query(np.nan_to_num(flat))[1]
    solid = np.c_[flat, np.where(np.isinf(depths), mesh.vertices[nearest, 2], depths)]
    unit = MUCT76.eye_corner_distance(shot["a"].points)
    return [100 * _rigid_error(solid, shot[camera].points[_ON_SKIN]) / unit for camera in "bc"]


def _rigid_error(solid, flat):
    """In the solid's unit, under the best rotation and scaled orthographic camera."""
    present = ~np.isnan(solid[:, 0] + flat[:, 0])
    solid, flat = (some[present] - some[present].mean(axis=0) for some in (solid, flat))
    best = least_squares(
        lambda pose: (solid @ matrix_of(*pose)[:2, :3].T - flat).ravel(), (25, 0, 0, 1), method="lm"
    )
    return np.linalg.norm(best.fun.reshape(-1, 2), axis=1).mean() / abs(best.x[3])


def report_speed(data, models):
    tools = {label: tool("lineament", model=label) for label in models} | {MESH: _IRISES}
    with tempfile.TemporaryDirectory() as folder:
        paths = photos_of_one_face(test_sets(data)["common"], folder)
        runs = side_by_side(tools, "3d", paths, colour=True, rounds=5)
    speed_table(
        "`find` with the mesh, gaze and expression is timed beside MediaPipe's mesh with irises, "
        f"on {len(paths)} photos of one face at 640×480:",
        runs,
    )


def _open_photos(data, part, source):
    with tempfile.TemporaryDirectory() as work:
        return [photo.path for photo in photos(data, Path(work), part, [source])]


def _largest(model, paths):
    return [next(iter(model.find(path)), None) for path in paths]


def report_consistency(data):
    model = lineament.load()
    faces = test_sets(data)["common"][::4]
    shots = defaultdict(dict)
    for sample in muct_people(data)[1]:
        shots[Path(sample.name).stem[:5]][camera_of(sample)] = model.fit(sample.image).pose
    table(
        f"The pose is checked for consistency on {len(shots)} MUCT shots and {len(faces)} faces of "
        "300-W common:",
        ["Check", "Result"],
        [*_camera_rows(shots.values()), *_transform_rows(model, faces)],
    )

    rows = []
    for roll in (0, 30, 60, 90, 135, 180):
        default = _found_and_wrong(model, faces, roll, any_rotation=False)
        rotating = _found_and_wrong(model, faces, roll, any_rotation=True)
        rows.append([f"{roll}°", *(f"{fraction:.1%}" for fraction in (*default, *rotating))])
    table(
        "The same faces are turned in the image's plane. A fit is wrong if it lies on the face "
        f"with an ec68 over {_WRONG}:",
        ["Roll", "Found", "Wrong", "Found with `any_rotation`", "Wrong with `any_rotation`"],
        rows,
    )


def _camera_rows(shots):
    """MUCT's five cameras fired at once, from known places."""
    yaws = [shot["a"].yaw < shot["b"].yaw < shot["c"].yaw for shot in shots]
    pitches = [shot["e"].pitch < shot["a"].pitch < shot["d"].pitch for shot in shots]
    return [
        ["Shots whose yaws are in the cameras' order", f"{np.mean(yaws):.1%}"],
        ["Shots whose pitches are in the cameras' order", f"{np.mean(pitches):.1%}"],
    ]


def _transform_rows(model, faces):
    roll_errors = []
    mirror_errors = []
    for sample, degrees in zip(faces, np.linspace(-60, 60, len(faces)), strict=True):
        image = lineament.read_image(sample.image)
        pose = _fit_on(model, image, sample.points).pose
        rotated = _fit_on(model, *_rotated(image, sample.points, degrees), any_rotation=True)
        roll_errors.append(abs(rotated.pose.roll - pose.roll - degrees) if rotated else np.inf)
        mirror_points = faces.scheme.mirrored(sample.points, image.shape[1])
        mirrored = _fit_on(model, image[:, ::-1], mirror_points)
        mirror_errors.append(
            np.abs(np.subtract(mirrored.pose, (-pose.yaw, pose.pitch, -pose.roll)))
        )
    means = ", ".join(f"{error:.1f}°" for error in np.mean(mirror_errors, axis=0))
    within = np.mean(np.less(roll_errors, 2))
    return [
        ["Faces whose roll is within 2° of a known turn of up to 60°", f"{within:.1%}"],
        ["Mean disagreement with the mirror image in yaw, pitch and roll", means],
    ]


def _found_and_wrong(model, faces, roll, any_rotation):
    """The fractions of faces, each rotated to that roll, alternately one way and the other."""
    errors = []
    for number, sample in enumerate(faces):
        x, y = sample.points[45] - sample.points[36]
        degrees = roll * (-1) ** number - np.degrees(np.arctan2(y, x))
        image, truth = _rotated(lineament.read_image(sample.image), sample.points, degrees)
        fit = _fit_on(model, image, truth, any_rotation=any_rotation)
        distance = np.linalg.norm(fit.points - truth, axis=1).mean() if fit else np.nan
        errors.append(100 * distance / np.hypot(x, y))
    return np.mean(np.less_equal(errors, _WRONG)), np.mean(np.greater(errors, _WRONG))


def _rotated(image, points, degrees):
    """Clockwise about the face, on a square canvas."""
    side = max(image.shape)
    centre = points.mean(axis=0)
    matrix = cv2.getRotationMatrix2D(centre.tolist(), -degrees, 1)
    matrix[:, 2] += side / 2 - centre
    return cv2.warpAffine(image, matrix, (side, side)), transform(matrix, points)


def _fit_on(model, image, truth, **options):
    return fit_on_object(model.find(image, **options), truth)
