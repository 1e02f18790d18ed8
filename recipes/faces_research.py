"""The data of face68, deep68 and their detector. Most of it is for research only."""

from dataclasses import replace
from functools import partial

import joblib
import numpy as np
import open_backdrops
import open_sets
import pseudo_labels
from data import backgrounds, muct_people, pick, wider, wild_faces
from face_plan import (
    HARD,
    NETWORK,
    DetectorRun,
    Faces,
    LandmarkRun,
    Plan,
    RescorerRun,
    TeacherRun,
    around,
)
from hard_sets import crowds, frontals, masked, profiles
from profiles import completed_profiles
from turned import turned

from lineament import Scene, Schedule, TeacherSettings
from lineament.training.data.augmentation import STRONG
from lineament.training.data.scenes import Scenes
from lineament.training.data.split import validation_fraction
from lineament.training.neural.detector_samples import FaceSource, from_brows
from lineament.training.neural.rescorer_samples import SceneSet

ON_LABELS = replace(
    NETWORK,
    sizes=(24, *NETWORK.sizes),
    units=(8, *NETWORK.units),
    augmentation=STRONG,
    dropout=0.15,
    schedule=Schedule(views=2_300_000, reuse=14, batch=512, rate=2e-3, decay=0.25),
)
# With a teacher, it does as well without its first stage.
DISTILLED = replace(
    NETWORK,
    augmentation=STRONG,
    dropout=0.05,
    schedule=Schedule(views=680_000, reuse=4, batch=256, rate=5e-4, decay=0.1),
    teacher=TeacherSettings(keep=True),
)
ON_HARD_FACES = replace(
    NETWORK, schedule=Schedule(views=1_000_000, reuse=5, batch=256, rate=6e-4, decay=0.1)
)
# That run costs precision on ordinary faces, which a short one with fewer profiles wins back.
SETTLING = replace(
    NETWORK,
    augmentation=replace(HARD, stretch=0.06, bend=0.8, morph=0.4),
    dropout=0.03,
    schedule=Schedule(views=260_000, reuse=4, batch=256, rate=2.5e-4, decay=0.1),
)
TEACHER_ON_HARD_FACES = Schedule(views=20_000, reuse=1, batch=16, rate=1.5e-4, decay=0.02)
ON_MORE_FACES = replace(
    SETTLING,
    augmentation=replace(SETTLING.augmentation, gape=0.08),
    dropout=0.02,
    schedule=Schedule(views=900_000, reuse=4, batch=512, rate=4e-4, decay=0.05, muon=True),
)
CALIBRATING = replace(ON_MORE_FACES, schedule=Schedule(views=0))
_WIDE_OPEN = 0.3  # The gap between the lips, over the mouth's width.
_TERMS = "Non-commercial, academic use only, as the data's terms require"
_SETS = (
    "300-W's training faces (Sagonas et al. 2013), less 138 that calibrate it; the profiles of 370 "
    "people in CFP (Sengupta et al. 2016); 70% of the photos at hand of WIDER FACE (Yang et al. "
    "2016) and of masked faces (Ge et al. 2017); MUCT (Milborrow, Morkel and Nicolls 2010); and "
    "backgrounds (J. Söderberg's haarcascade-negatives)"
)
_THINGS = "It also saw the open pictures of things, places and hands that open68's did"
_LABELLED = (
    "Also CFP's frontal photos, YouTube Faces (Wolf et al. 2011), FairFace (Kärkkäinen and Joo "
    "2021) and SFHQ-T2I's generated faces (Beniaguev). The points of all but 300-W and CFP's "
    "profiles are model-labelled by its teacher, and the far side of those profiles by a 3D head. "
    "Some are turned on that head, which is from ICT-FaceKit (USC Institute for Creative "
    "Technologies), with hair from the London set (DeBruine and Jones 2017) and open backdrops"
)


def plan(data, work):
    more_faces = partial(_hard, data, work, profile_step=3, again=True)
    return Plan(
        name="face68",
        deep=("deep68", TeacherRun(first=2, after=4, schedule=TEACHER_ON_HARD_FACES)),
        card={"data": f"{_SETS}. {_LABELLED}", "terms": _TERMS},
        landmark_runs=[
            LandmarkRun(ON_LABELS, partial(_labelled, data)),
            LandmarkRun(DISTILLED, partial(_with_unlabelled, data)),
            LandmarkRun(ON_HARD_FACES, partial(_hard, data, work)),
            LandmarkRun(SETTLING, partial(_hard, data, work, profile_step=3)),
            LandmarkRun(ON_MORE_FACES, more_faces),
            LandmarkRun(CALIBRATING, more_faces, averages=True),
        ],
        detector_name="network",
        detector_file="detector",
        detector_card={"name": "detector", "data": f"{_SETS}. {_THINGS}", "terms": _TERMS},
        detector_run=DetectorRun(
            Schedule(views=1_250_000, reuse=5, batch=128, rate=4e-3, decay=0.05, muon=True),
            partial(_sources, data, work),
            masks=0.03,
        ),
        rescorer_runs=[
            RescorerRun(
                "quick",
                Schedule(views=1_200_000, reuse=2, batch=256, rate=4e-3, decay=0.1, muon=True),
                partial(_mined, data, work),
            ),
            RescorerRun(
                "thorough",
                Schedule(views=2_200_000, reuse=1.6, batch=256, rate=4e-3, decay=0.15, muon=True),
                partial(_mined, data, work),
            ),
            # A second opinion on what is still in doubt, from one that has seen more masks.
            RescorerRun(
                "thorough",
                Schedule(views=1_600_000, reuse=1.6, batch=256, rate=4e-3, decay=0.15, muon=True),
                partial(_mined_with_more_masks, data, work),
                seed=1,
            ),
        ],
        least_proposed=-2.5,
        tuning=lambda: _boxed(data, "tune") + backgrounds(data, "tune"),
    )


def _wild(data):
    """Those to learn from, and those that calibrate, as `train` itself divides them."""
    faces = wild_faces(data)
    return faces.split(validation_fraction(len(faces)))


def _studio(data):
    return muct_people(data)[0].where(lambda sample: pick([True, False, False], sample.image))


def _at_brows(scenes):
    return [Scene(scene.image, from_brows(scene.boxes)) for scene in scenes]


def _boxed(data, part):
    """Every face in these has a box."""
    return _at_brows(crowds(data, part) + masked(data, part))


def _labelled(data, _model):
    return Faces(wild_faces(data), None, wider(data, "train") + backgrounds(data, "train"))


def _with_unlabelled(data, model):
    studio = around((sample.image, sample.points) for sample in _studio(data))
    return _labelled(data, model)._replace(unlabelled=wider(data, "train") + studio)


def _hard(data, work, teacher, profile_step=1, again=False):
    """`again` is for the teacher's second labelling, of more and smaller faces."""
    wild, set_aside = _wild(data)
    plain, with_masks = _taught(data, work, teacher, again)
    taught = pseudo_labels.samples_of(plain)
    # Unusual shapes are drawn more often as it is, so 300-W's faces are listed more often.
    samples = [*wild, *wild, *wild, *taught[: len(wild)], *taught]
    if again:
        samples += 3 * [sample for sample in taught if _is_wide_open(sample.points)]
    sideways = [*completed_profiles(data, "train"), *turned(wild, data, work, 1200, side_views=0.5)]
    samples += sideways[::profile_step]
    samples += [
        pseudo_labels.behind_a_mask(sample, wild.scheme)
        for sample in pseudo_labels.samples_of(with_masks)
    ]
    scenes = wider(data, "train") + backgrounds(data, "train") + masked(data, "train")[::2]
    validation = wild.with_samples(
        [*set_aside, *map(_manual_only, completed_profiles(data, "tune")[::2])]
    )
    return Faces(wild.with_samples(samples), validation, _at_brows(scenes))


def _is_wide_open(points):
    gap, width = np.linalg.norm(points[[62, 48]] - points[[66, 54]], axis=1)
    return gap > _WIDE_OPEN * width


def _manual_only(sample):
    points = sample.points.copy()
    points[list(sample.predicted)] = np.nan
    return replace(sample, points=points)


def _taught(data, work, teacher, again):
    """The teacher's fits to faces without masks, and with them. Later runs use the same ones."""
    path = work / ("taught-again.joblib" if again else "taught.joblib")
    if not path.exists():
        extent = {"smallest": 48, "most_in_a_photo": 8} if again else {}
        label = partial(pseudo_labels.in_scenes, teacher, **extent)
        photos = open_sets.photos(data, work, "train", ["fairface", "generated"])
        frames = sorted((data / "research" / "youtube").rglob("*0.jpg"))[::2]
        celebrities = frontals(data, "train")[:: 1 if again else 3]
        portraits = [*frames, *celebrities, *(photo.path for photo in photos)]
        boxed = _at_brows(crowds(data, "train") + masked(data, "train", "NoMask"))
        boxed += around((sample.image, sample.points) for sample in _studio(data)[::3])
        plain = pseudo_labels.again(teacher, _wild(data)[0])
        plain += label(boxed + [Scene(image, []) for image in portraits], 0.85)
        with_masks = label(_at_brows(masked(data, "train", "HaveMask")), 0.3)
        joblib.dump((plain, with_masks), path.with_suffix(".partial"))
        path.with_suffix(".partial").rename(path)
    return joblib.load(path)


def _sources(data, work):
    def whole(scenes):
        return FaceSource.of_scenes(Scenes.read(scenes, longest_side=1024))

    full_size = crowds(data, "train")
    names = {scene.image.stem for scene in full_size}
    small = [scene for scene in wider(data, "train") if scene.image.stem not in names]
    with_masks = Scenes.read(_at_brows(masked(data, "train")))
    return {
        whole(_at_brows(full_size)): 0.45,
        whole(_at_brows(small)): 0.09,
        FaceSource.of_scenes(with_masks): 0.14,
        whole(backgrounds(data, "train") + _things(data, work)): 0.09,
        FaceSource.of_landmarks(_wild(data)[0]): 0.16,
        FaceSource.of_landmarks(_studio(data)): 0.015,
        FaceSource.of_landmarks(completed_profiles(data, "train")): 0.055,
    }


def _mined(data, work):
    wild = around((sample.image, sample.points) for sample in wild_faces(data))
    return [
        SceneSet(_boxed(data, "train"), passes=4, is_complete=True),
        SceneSet(backgrounds(data, "train"), passes=12, is_complete=True),
        SceneSet(_things(data, work), passes=3, is_complete=True),
        SceneSet(around(profiles(data, "train").items()), passes=3, is_complete=False),
        SceneSet(wild, passes=2, is_complete=False),
    ]


def _mined_with_more_masks(data, work):
    with_masks = _at_brows(masked(data, "train", "HaveMask"))
    return [*_mined(data, work), SceneSet(with_masks, passes=10, is_complete=False)]


def _things(data, work):
    """Open pictures with no face."""
    things = open_backdrops.backdrops(data, work, "train")
    things += open_backdrops.hands(data, "train")[::4]
    return [Scene(image, []) for image in things]
