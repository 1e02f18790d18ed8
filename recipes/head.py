"""Build the compact 3D head from ICT-FaceKit and the open photos' points.

It reads nothing outside the data folder's open/.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import ict
import numpy as np
from head_mesh import compact_mesh
from head_places import named_places, sliding_jaw, view_table, with_points_between
from open_labels import definition, labelled_faces
from open_meshes import meshes
from sklearn.linear_model import LogisticRegression

from lineament.core.files import write_atomically
from lineament.core.storage import pack
from lineament.head.expression import SMILES
from lineament.head.fit import HeadFitter, matrix_of
from lineament.head.identity import Identity
from lineament.head.landmarks import landmarks_on
from lineament.head.model import HEAD_FILE, JAW_POINTS, KINDS, VIEW_PITCHES, VIEW_YAWS, HeadModel
from lineament.schemes.faces import IBUG68, STASM77
from lineament.schemes.tables import MEAN_FACES_FILE

IDENTITIES = 26  # With the pose, the expressions and the mean, they fill seven vectors of eight.
EXPRESSIONS = [
    "browDownLeft",
    "browDownRight",
    "browInnerUp",
    "browOuterUpLeft",
    "browOuterUpRight",
    "eyeBlinkLeft",
    "eyeBlinkRight",
    "eyeWide",
    "jawLeft",
    "jawOpen",
    "jawRight",
    "mouthFrown",
    "mouthFunnel",
    "mouthLeft",
    "mouthLowerDown",
    "mouthPucker",
    "mouthRight",
    "mouthRollLower",
    "mouthRollUpper",
    "mouthSmileLeft",
    "mouthSmileRight",
    "mouthStretch",
    "mouthUpperUp",
]
# How much people at rest differ by what looks like an expression: standard deviations of weights.
RESTING = {
    "browDown": 0.3,
    "browInnerUp": 0.3,
    "browOuterUp": 0.3,
    "eyeBlink": 0.12,
    "mouthSmile": 0.08,
    "mouthPucker": 0.1,
}
MARKINGS = 8  # Modes that move the points alone: brows and lips are drawn on skin, in many ways.
# Each run of iBUG's points may be defined as on the photos, as on ICT's vertices, or otherwise.
PARTS = (range(17, 27), range(27, 36), range(36, 48), range(48, 68))
# The prior on each weight. Brows must be cheap to raise, or resting brows explain it all.
_IS_BROW = np.char.startswith(EXPRESSIONS, "brow")
COSTS = np.where(_IS_BROW, 1.5, 3.5)
SPREADS = np.where(_IS_BROW, 1.0, 0.35)
# A precision on the difference of left and right; or if negative on their sum, for opposites.
ALIKE = {"browDown": 100, "browOuterUp": 30, "mouthSmile": 100, "jaw": -200, "mouth": -60}
_SMILE_FREEDOM = 0.1  # More tells smiles a little better, and finds more of them at rest.
_BY_MODE = ("shapes", "places", "jaw", "ict_identity", "resting", "smile_in_identity")


def expression_precision(correlations):
    precision = np.linalg.inv(correlations) / np.outer(SPREADS, SPREADS)
    for name, strength in ALIKE.items():
        left, right = (EXPRESSIONS.index(name + side) for side in ("Left", "Right"))
        precision[[left, right], [left, right]] += abs(strength)
        precision[[left, right], [right, left]] -= strength
    return precision


def strangers_heads(model, shapes):
    """Fitted to the shapes, and then to their mirror images."""
    fitter = HeadFitter(model, landmarks_on(model, IBUG68))
    prior = Identity(np.zeros(model.identities), np.eye(model.identities))
    return [fitter.fit(points, None, None, prior) for points in IBUG68.with_mirrors(shapes)]


def with_learnt_prior(model, shapes):
    """Weights go together as in the photos: a smile tends to bare the teeth."""
    weights = [head.expression for head in strangers_heads(model, shapes)]
    correlations = 0.9 * np.corrcoef(np.transpose(weights)) + 0.1 * np.eye(len(EXPRESSIONS))
    return replace(model, expression_precision=expression_precision(correlations))


def with_learnt_smile(model, data, work):
    """By logistic regression, which tells London's smiling photos from its neutral ones.

    Only the neutral ones have manual points, so MediaPipe's are used for both.
    """
    london = [mesh for mesh in meshes(data, work, "train", ["london"]) if mesh.steady]
    heads = strangers_heads(model, np.array([definition(data, work)(m.points) for m in london]))
    smiling = 2 * [mesh.photo.path.parent.name.startswith("smiling") for mesh in london]
    smiles = np.isin(EXPRESSIONS, SMILES)
    percent = 100  # In this unit, the penalty hardly touches the smile's own coefficient.
    inputs = [[percent * head.expression[smiles].mean(), *head.identity] for head in heads]
    regression = LogisticRegression(C=_SMILE_FREEDOM, max_iter=2000).fit(inputs, smiling)
    own, *others = regression.coef_[0]
    return replace(model, smile_in_identity=rounded(np.array(others) / (own * percent)))


def whole_model(full):
    """With all of ICT's modes of identity, and those of resting."""
    vertices, triangles = compact_mesh(full)
    places = named_places(full)
    jaw = sliding_jaw(full)
    resting = [
        [spread * name.startswith(stem) for name in EXPRESSIONS] for stem, spread in RESTING.items()
    ]
    expressions = np.array([full.expression(name) for name in EXPRESSIONS])
    at_rest = np.tensordot(np.float32(resting), expressions, 1)
    shapes = np.concatenate([full.identity, at_rest, expressions, full.mean[None]])
    slid = jaw.reshape(-1, len(full.mean)) @ shapes
    count = len(full.identity) + len(resting)
    return HeadModel(
        shapes[:, vertices],
        triangles,
        tuple(EXPRESSIONS),
        tuple(places),
        np.array(list(places.values())) @ shapes,
        slid.reshape(len(shapes), *jaw.shape[:2], 3),
        np.zeros((len(VIEW_YAWS), len(VIEW_PITCHES), len(places) + JAW_POINTS)),
        expression_precision(np.eye(len(EXPRESSIONS))),
        COSTS,
        np.eye(count, len(full.identity)),
        np.vstack([np.zeros((len(full.identity), len(EXPRESSIONS))), resting]),
        vertices,
        np.zeros(count),
    )


def misfits(model, shapes, stiffness):
    """(m, 68, 2) cm by which faces at rest depart from the head, its identity that much stiffer."""
    model = replace(model, expression_cost=np.full(len(EXPRESSIONS), 1e6))
    landmarks = landmarks_on(model, IBUG68)
    prior = Identity(np.zeros(model.identities), stiffness * np.eye(model.identities))
    fitter = HeadFitter(model, landmarks)
    found = []
    for points in IBUG68.with_mirrors(shapes):
        head = fitter.fit(points, None, None, prior)
        fitted = head.project(landmarks.at(head.identity, head.expression, head.angles[0]))
        found.append((points - fitted[:, :2]) @ head.matrix[:2, :2] / head.scale**2)
    return np.array(found)


def as_places(model, moves):
    """(..., 68, 2) moves of iBUG's points as (..., p, 3). The jaw stays on the surface."""
    spread = np.zeros((*moves.shape[:-2], len(model.names), 3))
    for number, name in list(enumerate(IBUG68.points))[JAW_POINTS:]:
        spread[..., model.names.index(name), :2] = moves[..., number, :]
    return spread


def with_markings(model, shapes):
    """With each point where it is labelled on average, and with modes of how people's differ."""
    offsets = misfits(model, shapes, 1e6).mean(axis=0)
    places = model.places.copy()
    places[-1] += as_places(model, offsets)
    model = replace(model, places=places)
    rest = misfits(model, shapes, 1)
    rest[:, :JAW_POINTS] = 0
    _, sizes, axes = np.linalg.svd(rest.reshape(len(rest), -1) / np.sqrt(len(rest)))
    markings = [*(sizes[:MARKINGS, None] * axes[:MARKINGS]).reshape(-1, 68, 2)]
    markings += [offsets * np.isin(range(68), part)[:, None] for part in PARTS]

    def widened(array):
        return np.concatenate([np.zeros((len(markings), *array.shape[1:])), array])

    return replace(
        model,
        places=np.concatenate([as_places(model, np.array(markings)), places]),
        **{name: widened(getattr(model, name)) for name in _BY_MODE if name != "places"},
    )


def reduced(model):
    """With the mixes of its modes of identity that the points show best, other than as pose."""
    landmarks = landmarks_on(model, IBUG68)
    count = model.identities
    still = np.zeros(len(EXPRESSIONS))
    # What shows from the front and from both sides, against each point's slack.
    shown = []
    for yaw in (-45, 0, 0, 45):
        view = matrix_of(yaw, 0, 0)[:2, :3]
        mean = landmarks.at(np.zeros(count), still, yaw)
        moves = [landmarks.at(unit, still, yaw) - mean for unit in np.eye(count)]
        rigid = [mean, *(np.cross(axis, mean) for axis in np.eye(3))]
        rigid += [np.broadcast_to(axis, mean.shape) for axis in view]
        moves, rigid = (
            (np.array(some) @ view.T / landmarks.slack[:, :1]).reshape(len(some), -1)
            for some in (moves, rigid)
        )
        shown.append(moves - moves @ np.linalg.pinv(rigid) @ rigid)
    mixes = np.linalg.svd(np.hstack(shown))[0].T[:IDENTITIES]
    mixes *= np.sign(mixes[np.arange(IDENTITIES), np.abs(mixes).argmax(axis=1)])[:, None]
    arrays = {name: getattr(model, name) for name in _BY_MODE}
    return replace(
        model,
        **{
            name: rounded(np.concatenate([np.tensordot(mixes, array[:count], 1), array[count:]]))
            for name, array in arrays.items()
        },
    )


def rounded(array):
    """Lengths to a hundredth of a millimetre, so that the file compresses."""
    return np.round(array * 1024) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--work", type=Path, default=Path("checkpoints/open68"))
    options = parser.parse_args()
    model = whole_model(ict.read_ict(options.data))
    faces = labelled_faces(options.data, options.work, "train")
    at_rest = faces.where(lambda sample: "model-labelled" not in sample.tags)
    model = reduced(with_markings(model, at_rest.shapes))
    model = with_points_between(with_learnt_prior(model, faces.shapes))
    model = with_learnt_smile(model, options.data, options.work)
    model = replace(model, in_view=view_table(model))
    write_atomically(HEAD_FILE, pack(model, KINDS))
    means = {
        s.name: landmarks_on(model, s).mean[:, :2].round(2).tolist() for s in (IBUG68, STASM77)
    }
    write_atomically(MEAN_FACES_FILE, json.dumps(means).replace("]], ", "]],\n").encode() + b"\n")


if __name__ == "__main__":
    main()
