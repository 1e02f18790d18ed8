"""The 3D head: its fit against the formula, and all that a `Fit` takes from it."""

import pickle
import runpy
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

import lineament
from lineament import Fit, LineamentError
from lineament.core.geometry import similarity, transform
from lineament.eyes.gaze import gaze_along
from lineament.head.expression import EXPRESSIONS, expression_of
from lineament.head.fit import Head, fit_head, matrix_of
from lineament.head.landmarks import landmarks_of
from lineament.head.model import EYEBALL_VERTICES, head_model
from lineament.head.pose import head_of, pose_of
from lineament.schemes import BUILT_IN, conversion
from lineament.schemes.faces import IBUG68
from lineament.shape.visibility import chance_in_frame

MODEL = head_model()
SIZE = (400, 400)


def made(yaw=0, pitch=0, roll=0, person=None, **weights):
    """The mean head, or a seeded person's, at 12 px to a centimetre."""
    identity = np.random.default_rng(person).normal(size=MODEL.identities) * (person is not None)
    expression = np.array([weights.pop(name, 0.0) for name in MODEL.expressions])
    assert not weights
    return Head(matrix_of(yaw, pitch, roll, 12, 200, 160), identity, expression)


def seen(head, scheme=IBUG68, **fields):
    points = head.project(head.own_landmarks(scheme))[:, :2].copy()
    return Fit(points, np.zeros((len(scheme), 2, 2)), 1.0, scheme, image_size=SIZE, **fields)


def degrees_apart(one, other):
    return np.degrees(Rotation.from_matrix(one.rotation @ other.rotation.T).magnitude())


def at(mask, point):
    return mask[round(point[1]), round(point[0])]


def test_the_fit_minimises_its_formula():
    rng = np.random.default_rng(0)
    points = seen(made(35, -15, 100, person=1, jawOpen=0.4, eyeBlinkLeft=1)).points
    points += rng.normal(0, 0.7, points.shape)
    roots = rng.normal(0, 0.7, (68, 2, 2))
    covariance = roots @ roots.swapaxes(1, 2)
    weights = rng.uniform(0.2, 1, 68)
    prior = lineament.Identity(rng.normal(0, 0.3, MODEL.identities), 2 * np.eye(MODEL.identities))
    head = fit_head(points, IBUG68, covariance, weights, prior)

    # The slack and the jaw's stations are those of the fitted pose.
    slack = landmarks_of(IBUG68).slack
    along = slack[:, 1:] @ head.matrix[:2, :3].T
    covariance += (head.scale * slack[:, :1, None]) ** 2 * np.eye(2)
    covariance += along[:, :, None] * along[:, None]
    whiten = np.linalg.inv(np.linalg.cholesky(covariance / weights[:, None, None]))
    count = MODEL.identities
    units = np.vstack([np.eye(count + len(MODEL.expressions)), np.zeros(len(MODEL.shapes) - 1)])
    *modes, mean = (landmarks_of(IBUG68).at(u[:count], u[count:], head.angles[0]) for u in units)
    modes = np.array(modes) - mean
    root = np.linalg.cholesky(MODEL.expression_precision.astype(float)).T
    shift = np.linalg.solve(root.T, MODEL.expression_cost)

    def residuals(values):
        matrix = matrix_of(*values[:6])[:2]
        fitted = (mean + np.tensordot(values[6:], modes, 1)) @ matrix[:, :3].T + matrix[:, 3]
        identity, expression = np.split(values[6:], [count])
        misfit = whiten @ (points - fitted)[..., None]
        return np.r_[misfit.ravel(), 2**0.5 * (identity - prior.mean), root @ expression + shift]

    is_weight = np.arange(6 + len(modes)) >= 6 + count
    start = np.r_[35, -15, 100, 12, 200, 160, 0.1 * is_weight[6:]]
    bounds = np.where(is_weight, 0, -np.inf), np.where(is_weight, 1, np.inf)
    best = least_squares(residuals, start, bounds=bounds).x
    assert_allclose(np.r_[head.angles, head.scale, head.matrix[:2, 3]], best[:6], atol=0.15)
    assert_allclose(head.identity, best[6 : 6 + count], atol=0.05)
    assert_allclose(head.expression, best[is_weight], atol=0.02)


@given(
    st.floats(-90, 90), st.floats(-45, 45), st.floats(-180, 180), st.integers(0, 99), st.booleans()
)
def test_any_pose_is_found_even_from_one_side_of_the_face(yaw, pitch, roll, person, one_sided):
    head = made(yaw, pitch, roll, person, jawOpen=0.2)
    points = seen(head).points
    one_sided &= abs(yaw) > 45
    if one_sided:
        points[head_of(IBUG68)[:, 0] * yaw > 1] = np.nan
    assert degrees_apart(fit_head(points), head) < (12 if one_sided else 5)


@pytest.mark.parametrize("scheme", BUILT_IN.values(), ids=BUILT_IN)
def test_every_face_scheme_is_on_the_head_and_has_the_documented_signs(scheme):
    mean = head_of(scheme)
    assert_allclose(mean[scheme.mirror_order] * (-1, 1, 1), mean, atol=0.02)
    assert mean[scheme.index("right_eye_outer"), 0] < 0
    for angles in ((70, 0, 0), (0, 25, 0), (0, 0, 25)):
        assert_allclose(seen(made(*angles), scheme).pose, angles, atol=0.2)
    nose = scheme.index("nose_base" if scheme.has("nose_base") else "nose_tip")
    ahead = seen(made(), scheme).points[nose]
    assert seen(made(yaw=25), scheme).points[nose, 0] > ahead[0] + 10
    assert seen(made(pitch=25), scheme).points[nose, 1] < ahead[1] - 10
    assert seen(made(roll=25), scheme).points[nose, 0] < ahead[0] - 10


@pytest.mark.parametrize("yaw", [15, 30, 45])
def test_the_far_jaw_lies_on_the_outline(yaw):
    fit = seen(made(yaw))
    step = (0.35 * 12, 0)
    assert np.isinf(fit.mesh.depth_at(fit[12:17] + step)[[0, 2, 4]]).all()
    assert np.isfinite(fit.mesh.depth_at(fit[12:17] - step)).all()


def test_hidden_uncertain_and_outside_points_are_ignored():
    true = seen(made(20, 10, person=2))
    lower = true.points[:, 1] > 200
    wrong = replace(true, points=true.points + lower[:, None] * (25, 15))
    assert np.abs(np.subtract(wrong.pose, true.pose)).max() > 5
    without = replace(true, points=np.where(lower[:, None], np.nan, true.points))
    for excuse in (
        {"unoccluded": 1.0 * ~lower},
        {"covariance": 1e4 * lower[:, None, None] * np.eye(2)},
        {"image_size": (400, 205)},
    ):
        assert_allclose(replace(wrong, **excuse).pose, without.pose, atol=0.5)
    assert_allclose(replace(true, unoccluded=np.zeros(68)).pose, true.pose, atol=8)


def test_a_missing_point_is_unseen_and_its_covariance_is_not_read():
    whole = seen(made(20))
    fit = seen(made(20))
    fit.points[3] = fit.covariance[3] = np.nan
    assert_allclose(fit.pose, whole.pose, atol=0.1)
    assert np.flatnonzero(fit.visibility < whole.visibility - 0.1).tolist() == [3]


@given(st.floats(-130, 130), st.floats(0.1, 30))
def test_the_shortcut_for_faces_well_inside_changes_no_chance(shift, spread):
    fit = seen(made())
    fit = replace(fit, points=fit.points + shift, covariance=fit.covariance + spread**2 * np.eye(2))
    assert_allclose(fit._in_frame, chance_in_frame(fit.points, fit.covariance, SIZE), atol=1e-4)


def test_a_fit_refuses_what_it_cannot_use():
    fit = seen(made())
    with pytest.raises(LineamentError, match="unoccluded of shape"):
        replace(fit, unoccluded=np.ones(3))
    with pytest.raises(LineamentError, match="margin"):
        fit.crop_transform(margin=np.inf)
    with pytest.raises(LineamentError, match="some points"):
        replace(fit, points=fit.points * np.nan).crop_transform()


@pytest.mark.parametrize("value", [np.nan, np.inf, 0, 1e300])
def test_points_that_show_no_head_give_none(value):
    fit = replace(seen(made()), points=np.full((68, 2), value), image_size=None)
    assert fit.pose is fit.mesh is fit.expression is fit.frontal is fit.opening is None


@given(st.integers(0, 999), st.sampled_from([(1, 1), (1, 0), (1e-4, 1e4)]))
def test_nonsense_gives_numbers_or_nothing(seed, stretch):
    points = np.random.default_rng(seed).normal(0, 50, (68, 2)) * stretch
    fit = replace(seen(made()), points=points)
    assert fit.pose is None or np.isfinite([*fit.pose, *fit.mesh.vertices.ravel()]).all()
    assert np.all((fit.visibility >= 0) & (fit.visibility <= 1))
    assert fit.pose is None or np.isfinite(fit.learnt_identity().mean).all()


def test_another_object_has_no_head_whatever_its_points_are_called():
    cat = replace(seen(made()), scheme=replace(IBUG68, is_face=False))
    assert cat.pose is cat.mesh is cat.expression is cat.learnt_identity() is None
    assert pose_of(cat.points, cat.scheme) is None
    assert seen(made(), BUILT_IN["bioid20"]).expression is None
    with pytest.raises(LineamentError, match="needs a face"):
        cat.crop_transform(template="ffhq")


def test_a_pose_is_three_angles_and_keeps_its_matrix():
    head = made(40, -10, 5)
    pose = seen(head).pose
    assert (len(pose), list(pose._asdict())) == (3, ["yaw", "pitch", "roll"])
    assert_allclose(pickle.loads(pickle.dumps(pose)).matrix, head.matrix, atol=0.05)
    assert_allclose(lineament.Pose(*pose).matrix[:3, :3], head.rotation, atol=0.005)


def test_frontal_points_and_openings_ignore_the_pose():
    ahead = seen(made(mouthSmileLeft=0.5, mouthSmileRight=0.5))
    assert_allclose(ahead.frontal[[36, 45]], [[-0.5, 0], [0.5, 0]], atol=0.005)
    for angles in ((25, 15, -30), (-90, 0, 0)):
        turned = seen(made(*angles, mouthSmileLeft=0.5, mouthSmileRight=0.5))
        assert np.abs(ahead.frontal - turned.frontal).max() < 0.04
    speaking = seen(made(25, 15, -30, jawOpen=0.4)).opening
    assert speaking.mouth > seen(made()).opening.mouth + 0.2
    assert speaking.left_eye == pytest.approx(seen(made()).opening.left_eye, abs=0.01)


def test_a_point_that_the_head_lacks_is_still_seen_from_the_front():
    scheme = replace(IBUG68, points=(*IBUG68.points, "mole"))
    fit = seen(made(30), scheme)
    fit.points[68] = fit.points[30]
    assert_allclose(fit.frontal[68], fit.frontal[30], atol=1e-3)


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_each_weight_answers_to_its_own_expression_once_the_person_is_known(name):
    identity = None
    for yaw in np.linspace(-30, 30, 60):
        identity = seen(made(yaw, person=3), identity=identity).learnt_identity()
    paired = "Smile" in name or "Outer" in name  # The prior expects these on both sides.
    both = {name.replace("Left", "Right"), name.replace("Right", "Left")} if paired else {name}
    fit = seen(made(20, -10, person=3, **dict.fromkeys(both, 0.7)), identity=identity)
    assert fit.expression[name] > 0.4
    assert max(weight for other, weight in fit.expression.items() if other not in both) < 0.15


def test_what_a_smile_adds_to_the_identity_counts_unless_it_is_the_persons_own():
    along = MODEL.smile_in_identity / np.linalg.norm(MODEL.smile_in_identity)
    smiling = made(mouthSmileLeft=0.3, mouthSmileRight=0.3)
    head = replace(smiling, identity=2 * along)
    assert expression_of(head, None)["mouthSmileLeft"] > 0.4
    known = lineament.Identity(head.identity, np.eye(MODEL.identities))
    assert expression_of(head, known) == pytest.approx(expression_of(smiling, None), abs=1e-6)


def test_left_is_the_subjects_own():
    winking = seen(made(eyeBlinkLeft=1))
    assert winking.opening.left_eye < 0.1 < winking.opening.right_eye
    assert winking["left_eye"][0, 0] > winking["right_eye"][0, 0]


def test_a_learnt_identity_stops_expression_from_moving_the_pose():
    errors = []
    for person in range(6):
        identity = None
        for yaw in 40 * np.sin(np.arange(80) / 6):
            identity = seen(made(yaw, person=person), identity=identity).learnt_identity()
        smiling = seen(made(person=person, mouthSmileLeft=1, mouthSmileRight=1, browInnerUp=1))
        errors.append(
            [abs(replace(smiling, identity=known).pose.pitch) for known in (None, identity)]
        )
    stranger, friend = np.mean(errors, axis=0)
    assert friend < 0.6 * stranger
    doubted = replace(smiling, identity=identity, confidence=0.0).learnt_identity()
    assert_allclose(doubted.mean, identity.mean, atol=1e-4)
    with pytest.raises(LineamentError, match="modes"):
        _ = replace(smiling, identity=lineament.Identity(np.zeros(2), np.eye(2))).pose


def test_the_head_hides_its_far_side_smoothly():
    assert seen(made()).visibility.min() > 0.95
    chances = np.array([seen(made(yaw)).visibility for yaw in range(91)])
    assert np.abs(np.diff(chances, axis=0)).max() < 0.15
    near = [*range(9), *range(17, 21), 30, 33, 36, 48, 51, 57]
    assert chances[:, near].min() > 0.9
    assert chances[90, [14, 16, 26, 35, 42, 45]].max() < 0.1
    assert chances[90, 54] < 0.5  # It shows through an open mouth.
    assert chances[30, 9:17].min() > 0.8  # The far jaw is the outline, which shows.
    assert_allclose(seen(made(-60)).visibility[IBUG68.mirror_order], chances[60], atol=0.02)


def test_the_mesh_is_a_surface_that_faces_outward_and_meets_the_points(face):
    mesh = face.mesh
    edges = Counter(zip(mesh.triangles.flat, np.roll(mesh.triangles, 1, axis=1).flat, strict=True))
    assert max(edges.values()) == 1
    assert len(np.unique(mesh.triangles)) == len(mesh.vertices)
    a, b, c = mesh.vertices[mesh.triangles.T]
    assert np.cross(b - a, c - a).sum(axis=0)[2] < 0
    apart = np.linalg.norm(face.points[27:, None] - mesh.vertices[:, :2], axis=2).min(axis=1)
    assert apart.mean() < 1.2
    assert mesh.vertices[:, 1].min() < face["nose_root"][1] - 35


def test_the_eyeballs_follow_the_gaze(face):
    looking = replace(face)
    looking.__dict__["eyes"] = replace(face.eyes, pupils=face.pupils + (3, 0))
    poles = [-2 * EYEBALL_VERTICES, -EYEBALL_VERTICES]
    assert_allclose(face.mesh.vertices[poles, :2], face.pupils, atol=2)
    centres = looking._head.project(looking._head.own_eyeballs())
    for axis in looking.mesh.vertices[poles] - centres:
        assert_allclose(gaze_along(axis / np.linalg.norm(axis)), looking.gaze, atol=6)
    assert looking.gaze.yaw > 15


@given(st.floats(-1, 11), st.floats(-1, 11))
def test_depth_is_that_of_the_nearest_triangle(x, y):
    corners = np.array([(0, 0, 0), (10, 0, 10), (0, 10, 20), (0, 0, 5), (10, 0, 5), (0, 10, 5)])
    depth = lineament.Mesh(corners, np.array([(0, 1, 2), (5, 4, 3), (0, 0, 1)])).depth_at((x, y))
    if abs(inside := min(x, y, 10 - x - y)) > 1e-6:
        assert depth == pytest.approx(min(x + 2 * y, 5) if inside > 0 else np.inf)


def test_an_obj_file_holds_the_mesh_upright_with_the_photo_as_its_texture(face, tmp_path):
    face.mesh.save(tmp_path / "face.OBJ")
    lines = [line.split() for line in (tmp_path / "face.OBJ").read_text("utf-8").splitlines()]
    v, vt, f = ([rest for kind, *rest in lines if kind == one] for one in ("v", "vt", "f"))
    assert_allclose(np.array(v, float) * (1, -1, -1), face.mesh.vertices, atol=1e-3)
    assert_allclose(
        np.array(vt, float) * (512, -512) + (-0.5, 511.5), face.mesh.vertices[:, :2], 1e-4
    )
    assert f == [[f"{n + 1}/{n + 1}" for n in triangle] for triangle in face.mesh.triangles]
    for name, cause in (("photo.jpg", "end in .obj"), ("face.OBJ/a.obj", "a.obj")):
        with pytest.raises(LineamentError, match=cause):
            face.mesh.save(tmp_path / name)
    with pytest.raises(LineamentError, match="shape"):
        face.mesh.depth_at([1, 2, 3])


@pytest.mark.parametrize("yaw", [0, 40])
def test_the_skin_reaches_the_forehead_and_leaves_out_the_eyes_and_mouth(yaw):
    head = made(yaw, jawOpen=0.3)
    fit = seen(head)
    skin = fit.mask("skin")
    forehead, cheek, hair = head.project(np.array([(0, -5.5, -2), (-4, 4, -1), (0, -8, 0)]))
    assert (at(skin, forehead), at(skin, cheek), at(fit.mask("face"), forehead)) == (1, 1, 0)
    holes = [fit[part].mean(axis=0) for part in ("right_eye", "left_eye", "mouth")]
    assert [at(skin, point) for point in (*holes, hair, fit["chin"] + (0, 4))] == [0] * 5
    assert not replace(fit, points=fit.points - 900).mask("skin", visible_only=True).any()


def test_a_mask_can_leave_out_what_is_hidden():
    fit = seen(made())
    masked = replace(fit, unoccluded=np.where(fit.points[:, 1] > 190, 0.05, 0.95))
    skin = masked.mask("skin", visible_only=True)
    assert (at(skin, (200, 110)), at(skin, (150, 240)), at(skin, (200, 275))) == (1, 0, 0)
    assert masked.mask("lips").any()
    assert not masked.mask("lips", visible_only=True).any()
    profile = seen(made(85))
    assert profile.mask("left_eye").any()
    assert not profile.mask("left_eye", visible_only=True).any()
    for part in ("right_eye", "lips"):
        assert_allclose(profile.mask(part, visible_only=True), profile.mask(part))


def test_the_irises_are_masked_apart_or_together_and_not_without_an_image(face):
    right, left = (face.mask(f"{side}_iris") for side in ("right", "left"))
    assert (at(right, face.pupils[0]), at(right, face.pupils[1])) == (1, 0)
    assert_allclose(face.mask("iris", visible_only=True), right + left)
    with pytest.raises(LineamentError, match="read from the image"):
        seen(made()).mask("iris")


def test_the_iris_of_a_turned_head_is_masked_at_its_true_height(face):
    turned = replace(face)
    turned.__dict__["_head"] = made(45)
    wide_open = face.pupils[:, None] + 3 * (face.eyes.lids - face.pupils[:, None])
    turned.__dict__["eyes"] = replace(face.eyes, lids=wide_open)
    height = turned.mask("right_iris").sum(axis=0).max()
    assert height == pytest.approx(2 * face.eyes.iris_radii[0] / 0.8, rel=0.1)


def test_the_arcface_crop_is_insightfaces(face, portrait):
    template = [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366)]
    template += [(41.5493, 92.3655), (70.7299, 92.2041)]
    five = np.array(
        [face[36:42].mean(axis=0), face[42:48].mean(axis=0), *face.points[[30, 48, 54]]]
    )
    x, y = five.T
    rows = np.stack([np.c_[x, -y, x * 0 + 1, x * 0], np.c_[y, x, x * 0, x * 0 + 1]], axis=1)
    a, b, *shift = np.linalg.lstsq(rows.reshape(10, 4), np.ravel(template), rcond=None)[0]
    matrix = np.c_[[[a, -b], [b, a]], shift]
    assert_allclose(face.crop_transform(template="arcface"), matrix, atol=1e-6)
    cut = portrait[:, 200:]
    shifted = replace(face, points=face.points - (200, 0))
    theirs = cv2.warpAffine(cut, shifted.crop_transform(template="arcface"), (112, 112))
    assert np.abs(shifted.crop(cut, template="arcface") - theirs.astype(int)).mean() < 2


@given(st.floats(0.1, 10), st.floats(-180, 180), st.sampled_from([0, 70]))
def test_the_ffhq_crop_is_the_papers_square(scale, degrees, yaw):
    fit = seen(made(yaw))
    fit = replace(fit, points=transform(similarity(scale, degrees, 7, 9), fit.points))
    right, left = fit[36:42].mean(axis=0), fit[42:48].mean(axis=0)
    across, down = left - right, (fit[48] + fit[54] - right - left) / 2
    x = across + (down[1], -down[0])
    x *= max(2 * np.hypot(*across), 1.8 * np.hypot(*down)) / np.hypot(*x)
    y = np.array([-x[1], x[0]])
    corners = (right + left) / 2 + 0.1 * down + [-x - y, x - y, x + y]
    expected = [(-0.5, -0.5), (1023.5, -0.5), (1023.5, 1023.5)]
    assert_allclose(transform(fit.crop_transform(template="ffhq"), corners), expected, atol=1e-6)


def test_the_head_stands_in_for_a_templates_missing_point():
    whole, tipless = (seen(made(20), scheme) for scheme in (IBUG68, BUILT_IN["imm58"]))
    moved = [
        transform(fit.crop_transform(template="arcface"), whole.points) for fit in (whole, tipless)
    ]
    assert_allclose(*moved, atol=1)
    with pytest.raises(LineamentError, match="choose from arcface, ffhq"):
        whole.crop_transform(template="vggface")


def test_without_the_learnt_mixes_points_of_the_same_name_are_copied(face, monkeypatch):
    monkeypatch.setattr(conversion, "has_mixes", lambda: False)
    weights = conversion.conversion.__wrapped__(IBUG68, BUILT_IN["stasm77"])
    assert weights[BUILT_IN["stasm77"].index("nose_tip"), 30] == 1
    assert set(weights.flat) == {0, 1}


def test_the_example_hangs_a_rim_around_each_eye(
    face, portrait, portrait_path, tmp_path, monkeypatch
):
    script = Path(__file__).parents[1] / "examples" / "glasses.py"
    monkeypatch.setattr(sys, "argv", ["", str(portrait_path), str(tmp_path / "worn.png")])
    runpy.run_path(str(script))
    drawn = np.abs(lineament.read_image(tmp_path / "worn.png") - portrait.astype(int)).sum(2) > 30
    assert_allclose(np.argwhere(drawn).mean(axis=0)[::-1], face.pupils.mean(axis=0), atol=3)
    regions, _ = ndimage.label(~drawn)
    assert len({0, regions[0, 0], *(at(regions, pupil) for pupil in face.pupils)}) == 4
    monkeypatch.setattr(sys, "argv", ["", *[str(tmp_path / "worn.png")] * 2])
    with pytest.raises(SystemExit):
        runpy.run_path(str(script))


def test_plain_find_fits_no_head(portrait, monkeypatch):
    monkeypatch.setattr("lineament.model.fit.fit_head", None)
    (found,) = lineament.find(portrait)
    with pytest.raises(TypeError):
        _ = found.pose
